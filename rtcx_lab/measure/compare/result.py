"""The result of `rtcx.compare`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rtcx_lab import _service
from rtcx_lab.measure.bench import Timing, conditions_of, summary_of
from rtcx_lab.measure.report import Report
from rtcx_lab.measure.statistics import Status
from rtcx_lab.measure.text import json_value, label, percent_text
from rtcx_lab.util.amounts import time_text
from rtcx_lab.util.tables import Table

_COLUMNS = ("Ref Time", "Ref Noise", "Cmp Time", "Cmp Noise", "Diff", "%Diff", "Status")
_CSV_COLUMNS = ("ref_seconds", "ref_noise", "cmp_seconds", "cmp_noise", "diff_seconds", "relative_diff", "status")


@dataclass(frozen=True)
class ComparisonRow:
    """The two timings at one point of the axes."""

    values: Mapping[str, Any]
    """The value on each axis."""
    ref: Timing
    cmp: Timing
    status: Status
    """Whether `cmp` is FAST, SLOW or the SAME."""

    @property
    def diff(self) -> float:
        """The difference in seconds, which is negative if `cmp` is faster."""
        return self.cmp.median - self.ref.median

    @property
    def relative_diff(self) -> float | None:
        """`diff` as a fraction of `ref`'s time, or None if that is zero."""
        return self.diff / self.ref.median if self.ref.median else None


@dataclass(frozen=True, repr=False)
class Comparison(Report):
    """Two pieces of work, timed in turn at each point of some axes."""

    rows: tuple[ComparisonRow, ...]
    _checked: bool = False

    def _numbers(self) -> Table:
        rows = [[*map(label, row.values.values()), *_figures(row)] for row in self.rows]
        return Table([*self.rows[0].values, *_CSV_COLUMNS], rows)

    def _document(self) -> dict[str, Any]:
        rows = [
            {
                "values": {name: json_value(value) for name, value in row.values.items()},
                "ref": summary_of(row.ref),
                "cmp": summary_of(row.cmp),
                "diff": row.diff,
                "relative_diff": row.relative_diff,
                "status": row.status,
            }
            for row in self.rows
        ]
        first = self.rows[0].ref
        return {"device": first.device, "flush": first.flushed, "checked": self._checked, "rows": rows}

    def __repr__(self) -> str:
        return "\n".join([self._table().pipes(), *self._footer()])

    def _repr_html_(self) -> str:
        return str(_service("comparison_html")(self, self._table(), self._footer()))

    def _table(self) -> Table:
        heading, rows = [*self.rows[0].values, *_COLUMNS], []
        for row in self.rows:
            sides = [text for side in (row.ref, row.cmp) for text in (time_text(side.median), percent_text(side.noise))]
            relative = "" if row.relative_diff is None else percent_text(row.relative_diff, "+")
            rows.append([*map(label, row.values.values()), *sides, time_text(row.diff, "+"), relative, row.status])
        return Table(heading, rows, [len(heading) - 1])

    def _footer(self) -> list[str]:
        checked = "Outputs agree." if self._checked else "Outputs were not checked."
        ref, cmp = ([note for row in self.rows for note in getattr(row, side).notes] for side in ("ref", "cmp"))
        notes = (f"{'Both' if n in ref and n in cmp else 'Ref' if n in ref else 'Cmp'}: {n}" for n in {*ref, *cmp})
        return [f"{conditions_of(self.rows[0].ref)}. {checked}", *sorted(notes)]


def _figures(row: ComparisonRow) -> list[object]:
    return [row.ref.median, row.ref.noise, row.cmp.median, row.cmp.noise, row.diff, row.relative_diff, row.status]
