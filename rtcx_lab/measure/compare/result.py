"""The result of `rtcx.compare`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rtcx_lab import _service
from rtcx_lab.measure.bench import Timing
from rtcx_lab.measure.statistics import Status
from rtcx_lab.measure.tables import label, percent_text, plain
from rtcx_lab.util.durations import time_text
from rtcx_lab.util.tables import ExportPath, Table, exported, json_text

_COLUMNS = ("Ref Time", "Ref Noise", "Cmp Time", "Cmp Noise", "Diff", "%Diff", "Status")
_CSV_COLUMNS = ("ref_seconds", "ref_noise", "cmp_seconds", "cmp_noise", "diff_seconds", "relative_diff", "status")


@dataclass(frozen=True)
class ComparisonRow:
    values: Mapping[str, Any]
    """The value on each axis."""
    ref: Timing
    cmp: Timing
    status: Status
    """Of `cmp`, against `ref`."""

    @property
    def diff(self) -> float:
        """In seconds. It is negative where `cmp` is faster."""
        return self.cmp.median - self.ref.median

    @property
    def relative_diff(self) -> float | None:
        """As a fraction of the reference's time. None if that is zero."""
        return self.diff / self.ref.median if self.ref.median else None


@dataclass(frozen=True, repr=False)
class Comparison:
    """Two pieces of work, timed in turn at each point of some axes."""

    rows: tuple[ComparisonRow, ...]
    _checked: bool = False

    def to_markdown(self, path: ExportPath = None) -> str:
        """The table for a pull request. Like the other exports, it is also written to `path` if one is given."""
        heading, *rows = self._cells()
        table = Table(heading, rows, [len(heading) - 1]).markdown()
        return exported("\n".join([table, *self._footer()]) + "\n", path)

    def to_csv(self, path: ExportPath = None) -> str:
        """With times in seconds, and noise and `relative_diff` as fractions."""
        rows = ([*map(label, row.values.values()), *_figures(row)] for row in self.rows)
        return exported(Table([*self.rows[0].values, *_CSV_COLUMNS], list(rows)).csv(), path)

    def to_json(self, path: ExportPath = None) -> str:
        """With every sample."""
        rows = [
            {
                "values": {name: plain(value) for name, value in row.values.items()},
                "ref": row.ref._summary(),
                "cmp": row.cmp._summary(),
                "diff": row.diff,
                "relative_diff": row.relative_diff,
                "status": row.status,
            }
            for row in self.rows
        ]
        first = self.rows[0].ref
        content = {"device": first.device, "flush": first._flushed, "checked": self._checked, "rows": rows}
        return exported(json_text("comparison", content), path)

    def __repr__(self) -> str:
        heading, *rows = self._cells()
        return "\n".join([Table(heading, rows, [len(heading) - 1]).pipes(), *self._footer()])

    def _repr_html_(self) -> str:
        return str(_service("comparison_html")(self))

    def _cells(self) -> list[list[str]]:
        rows = [[*self.rows[0].values, *_COLUMNS]]
        for row in self.rows:
            sides = [text for side in (row.ref, row.cmp) for text in (time_text(side.median), percent_text(side.noise))]
            relative = "" if row.relative_diff is None else percent_text(row.relative_diff, "+")
            rows.append([*map(label, row.values.values()), *sides, time_text(row.diff, "+"), relative, row.status])
        return rows

    def _footer(self) -> list[str]:
        checked = "Outputs agree." if self._checked else "Outputs were not checked."
        ref, cmp = ([note for row in self.rows for note in getattr(row, side).notes] for side in ("ref", "cmp"))
        notes = (f"{'Both' if n in ref and n in cmp else 'Ref' if n in ref else 'Cmp'}: {n}" for n in {*ref, *cmp})
        return [f"{self.rows[0].ref._conditions()}. {checked}", *sorted(notes)]


def _figures(row: ComparisonRow) -> list[object]:
    return [row.ref.median, row.ref.noise, row.cmp.median, row.cmp.noise, row.diff, row.relative_diff, row.status]
