"""The result of `rtcx.sweep`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from rtcx_lab import _service
from rtcx_lab.api.kernel import Kernel
from rtcx_lab.errors import LaunchError, RtcxError, UnknownNameError
from rtcx_lab.formats.rows import Dim3
from rtcx_lab.measure.bench import Timing
from rtcx_lab.measure.sweep.tuned_sizes import TunedSizes
from rtcx_lab.measure.tables import label, percent_text, plain, point_text
from rtcx_lab.util.amounts import counted
from rtcx_lab.util.durations import time_text
from rtcx_lab.util.tables import ExportPath, Table, exported, json_text

Outcome = Literal["ok", "wrong", "build failed", "launch failed", "fault", "not run"]

_COLUMNS = ("Time", "Noise", "Vs Best", "Registers", "Spills", "Occupancy", "Status")
_FIGURES = ("seconds", "noise", "registers", "spill_bytes", "occupancy", "status", "error")
_ROWS_IN_REPR = 20
_LONGEST_REASON = 160


@dataclass(frozen=True)
class SweepRow:
    """One variant. What could not be found out is None."""

    values: Mapping[str, Any]
    """The value on each axis."""
    status: Outcome
    grid: Dim3
    block: Dim3
    shared: int = 0
    error: str | None = None
    timing: Timing | None = None
    kernel: Kernel | None = field(default=None, repr=False)
    _sizes: TunedSizes | None = field(default=None, repr=False, compare=False)

    @property
    def registers(self) -> int | None:
        return self.kernel.registers if self.kernel else None

    @property
    def spill_bytes(self) -> int | None:
        return self.kernel.spill_bytes if self.kernel else None

    @property
    def occupancy(self) -> float | None:
        return self.kernel.occupancy(self.block, self.shared) if self.kernel else None

    @property
    def _seconds(self) -> float:
        return self.timing.median if self.timing else math.inf

    @property
    def _reason(self) -> str:
        """The line of the error that says most."""
        lines = (self.error or "").splitlines() or [""]
        line = next((line for line in lines if "error: " in line), lines[0])
        return line if len(line) <= _LONGEST_REASON else line[: _LONGEST_REASON - 1] + "…"


@dataclass(frozen=True, repr=False)
class HeatMap:
    """For each pair of values on two axes, the fastest variant that has them."""

    _x: str
    _y: str | None
    _columns: list[Any]
    _rows: list[Any]
    _cells: dict[tuple[Any, Any], SweepRow]
    """By column and row."""
    _other_axes: list[str]

    def __repr__(self) -> str:
        def text(row: SweepRow | None) -> str:
            return "" if row is None else time_text(row.timing.median) if row.timing else row.status

        heading = [f"{self._y} \\ {self._x}" if self._y else self._x, *map(label, self._columns)]
        body = (
            [label(y) if self._y else "", *(text(self._cells.get((x, y))) for x in self._columns)] for y in self._rows
        )
        return Table(heading, list(body)).pipes().rstrip()

    def _repr_html_(self) -> str:
        return str(_service("heat_map_html")(self))


@dataclass(frozen=True, repr=False)
class Sweep:
    """Variants of a kernel, each checked and timed."""

    _in_order: tuple[SweepRow, ...]
    _checked: bool = False

    @property
    def rows(self) -> tuple[SweepRow, ...]:
        """The fastest first, and those that failed last."""
        return tuple(sorted(self._in_order, key=lambda row: row._seconds))

    @cached_property
    def best_row(self) -> SweepRow:
        row = min(self._in_order, key=lambda row: row._seconds)
        if row.timing is None:
            raise RtcxError(f"No variant works. The first, {point_text(row.values)}, has this error:\n{row.error}")
        return row

    @property
    def best(self) -> Kernel:
        """The fastest kernel. `best_row` has its macros' values and its launch shape."""
        kernel = self.best_row.kernel
        assert kernel is not None
        return kernel

    def launch(self, *args: Any) -> None:
        """Launches the fastest kernel, with the grid and the block that it was timed with.

        Raises `LaunchError` for a larger problem than that, which the grid may not cover.
        """
        row = self.best_row
        if row._sizes and (excess := row._sizes.excess(args)):
            raise LaunchError(
                f"{self.best.name}: {excess}, so the grid that was tuned, {row.grid}, may not cover it.\n"
                f"Give it a grid for this size: sweep.best[grid, {row.block}, {row.shared}](...)."
            )
        self.best[row.grid, row.block, row.shared](*args)

    def heat_map(self, x: str | None = None, y: str | None = None) -> HeatMap:
        """Time over two axes. By default, those with the most values."""
        axes = {name: list(dict.fromkeys(row.values[name] for row in self._in_order)) for name in self._axes}
        for name in (x, y):
            if name is not None and name not in axes:
                raise UnknownNameError(f"The sweep has no axis {name!r}. Its axes: {', '.join(axes) or 'none'}.")
        if not axes or (x is not None and x == y):
            raise RtcxError(f"A heat map takes two different axes. The sweep's: {', '.join(axes) or 'none'}.")
        free = sorted((name for name in axes if name not in (x, y)), key=lambda name: -len(axes[name]))
        across = x or (free.pop(0) if free else None)
        down = y or (free.pop(0) if free else None)
        if across is None:
            across, down = str(down), None
        cells = {(row.values[across], down and row.values[down]): row for row in reversed(self.rows)}
        others = [name for name in free if len(axes[name]) > 1]
        return HeatMap(across, down, axes[across], axes[down] if down else [None], cells, others)

    def to_markdown(self, path: ExportPath = None) -> str:
        """Like the other exports, it is also written to `path` if one is given."""
        heading, *rows = self._cells()
        return exported("\n".join([Table(heading, rows, [len(heading) - 1]).markdown(), *self._footer()]) + "\n", path)

    def to_csv(self, path: ExportPath = None) -> str:
        """With times in seconds, and noise and occupancy as fractions."""
        rows = ([*map(label, row.values.values()), *_figures(row)] for row in self.rows)
        return exported(Table([*self._axes, *_FIGURES], list(rows)).csv(), path)

    def to_json(self, path: ExportPath = None) -> str:
        """With every sample, and each launch shape."""
        rows = [
            {
                "values": {name: plain(value) for name, value in row.values.items()},
                **{name: getattr(row, name) for name in ("grid", "block", "shared", *_FIGURES[2:])},
                "timing": row.timing and row.timing._summary(),
            }
            for row in self.rows
        ]
        first = self.rows[0].timing
        content = {"device": first and first.device, "flush": first and first._flushed, "checked": self._checked}
        return exported(json_text("sweep", {**content, "rows": rows}), path)

    def __repr__(self) -> str:
        heading, *rows = self._cells()
        more = [f"… and {len(rows) - _ROWS_IN_REPR:,} more, in .rows"] * (len(rows) > _ROWS_IN_REPR)
        table = Table(heading, rows[:_ROWS_IN_REPR], [len(heading) - 1]).pipes()
        return "\n".join([table.rstrip(), *more, "", *self._footer()])

    def _repr_html_(self) -> str:
        return str(_service("sweep_html")(self))

    @property
    def _axes(self) -> list[str]:
        return list(self._in_order[0].values)

    def _cells(self) -> list[list[str]]:
        rows = self.rows
        cells = [[*self._axes, *_COLUMNS]]
        for row in rows:
            times = resources = ["", "", ""]
            if row.timing:
                ratio = f"{row._seconds / rows[0]._seconds:.2f}×" if rows[0]._seconds else ""
                times = [time_text(row.timing.median), percent_text(row.timing.noise), ratio]
            if row.kernel:
                spills = "?" if row.spill_bytes is None else f"{row.spill_bytes:,} B"
                resources = [str(row.registers), spills, f"{row.occupancy:.0%}"]
            outcome = f"{row.status}: {row._reason}" if row.error else row.status
            cells.append([*map(label, row.values.values()), *times, *resources, outcome])
        return cells

    def _footer(self) -> list[str]:
        counts = Counter(row.status for row in self.rows)
        tally = f"{counted(len(self._in_order), 'variant')}: {', '.join(f'{n} {name}' for name, n in counts.items())}."
        timed = [row.timing for row in self._in_order if row.timing]
        if not timed:
            return [tally]
        checked = "Checked against the reference." if self._checked else "Results were not checked."
        notes = dict.fromkeys(note for timing in timed for note in timing.notes)
        return [f"{tally} {timed[0]._conditions()}. {checked}", *notes]


def _figures(row: SweepRow) -> list[object]:
    times = [row.timing.median, row.timing.noise] if row.timing else [None, None]
    return [*times, *(getattr(row, name) for name in _FIGURES[2:])]
