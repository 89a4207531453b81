"""A sweep and its heat map as HTML."""

from __future__ import annotations

import math
from collections.abc import Sequence

from markupsafe import Markup

from rtcx_lab.measure.sweep.result import HeatMap, Sweep, SweepRow, seconds_of, short_error
from rtcx_lab.measure.text import label, point_text
from rtcx_lab.util.amounts import time_text
from rtcx_lab.util.tables import Table
from rtcx_lab.views.bench import box, footer
from rtcx_lab.views.html import (
    ACCENT,
    BAD,
    GOOD,
    RULE,
    WARN,
    coloured,
    fallback,
    frame,
    join,
    muted,
    pre,
    scrolled,
    table,
    table_of_rows,
    tag,
)

_ROWS_IN_VIEW, _MAX_ROWS = 10, 500
_MAX_ERRORS, _LONGEST_ERROR = 10, 1500
_MAX_CELLS = 2500
# From the fastest to the slowest. Each cell has a background and a text colour of its own, for either theme.
_SCALE = ((253, 231, 37), (94, 201, 98), (33, 145, 140), (59, 82, 139), (68, 1, 84))
_DARK_TEXT_UP_TO = 0.42
_LEAST_SPREAD = 1.25
_LEGEND_STEPS = 24
_MAP_CELL = "padding:5px 9px;white-space:nowrap;text-align:center;max-width:none"


def sweep_html(sweep: Sweep, cells: Table, notes: Sequence[str]) -> str:
    rows = sweep.rows
    lines = [_line(row, texts) for row, texts in zip(rows[:_MAX_ROWS], cells.rows, strict=False)]
    parts = [_headline(rows[0]), scrolled(table(cells._replace(rows=lines)))]
    if len(rows) > _MAX_ROWS:
        parts.append(tag("div", muted(f"The table has the first {_MAX_ROWS} rows. .rows has all {len(rows):,}.")))
    elif len(rows) > _ROWS_IN_VIEW:
        parts.append(tag("div", muted(f"The table has {len(rows)} rows.")))
    if rows[0].timing and len(rows) > 1:
        parts.append(_map(sweep.heat_map()))
    if failed := [row for row in rows if row.error]:
        parts.append(_errors(failed))
    return frame(*parts, footer(notes), edge=GOOD if rows[0].timing else BAD)


def heat_map_html(heat_map: HeatMap) -> str:
    return frame(_map(heat_map), edge=ACCENT)


def _headline(best: SweepRow) -> Markup:
    if best.timing is None:
        return tag("div", coloured(BAD, "No variant works."))
    time = tag("b", time_text(best.timing.median), style="font-size:18px;font-weight:600")
    return tag("div", time, *([muted(" with "), tag("b", point_text(best.values))] if best.values else []))


def _line(row: SweepRow, texts: Sequence[object]) -> list[object]:
    *figures, spills, occupancy, _ = texts
    outcome = tag("span", coloured(BAD, row.status), title=short_error(row)) if row.error else muted(row.status)
    return [*figures, coloured(WARN, spills) if row.spill_bytes else spills, occupancy, outcome]


def _errors(failed: list[SweepRow]) -> Markup:
    alike: dict[str, list[SweepRow]] = {}
    for row in failed:
        alike.setdefault(f"{row.status} {short_error(row).rpartition('error: ')[2]}", []).append(row)
    parts = []
    for first, *others in list(alike.values())[:_MAX_ERRORS]:
        who = point_text(first.values) + (f", and {len(others):,} more" if others else "")
        parts += [tag("div", coloured(BAD, first.status), " ", who), pre((first.error or "")[:_LONGEST_ERROR])]
    if len(alike) > _MAX_ERRORS:
        parts.append(tag("div", muted("The other errors are in .rows.")))
    return tag("div", tag("b", f"Why {len(failed):,} failed"), scrolled(*parts, pixels=200), style="margin-top:6px")


def _map(heat_map: HeatMap) -> Markup:
    if len(heat_map.columns) * len(heat_map.rows) > _MAX_CELLS:
        return tag("div", muted(f"The heat map would have more than {_MAX_CELLS:,} cells."))
    times = [seconds_of(row) for row in heat_map.cells.values() if row.timing] or [0.0]
    # Differences that are only noise must not span the whole scale.
    best = max(min(times), 1e-9)
    spread = max(max(times) / best, _LEAST_SPREAD)

    def line(y: object) -> Markup:
        cells = (_cell(heat_map.cells.get((x, y)), best, spread) for x in heat_map.columns)
        name = tag("td", tag("b", label(y)) if heat_map.y else "", style=f"{_MAP_CELL};text-align:right")
        return tag("tr", name, *cells, style="background-color:transparent")

    axes = muted(f"{heat_map.y} ↓\u2003" if heat_map.y else "", f"{heat_map.x} →")
    names = (axes, *(tag("b", label(x)) for x in heat_map.columns))
    heading = tag("tr", *(tag("td", name, style=_MAP_CELL) for name in names))
    steps = (box(5, 9, _colour(step / (_LEGEND_STEPS - 1))) for step in range(_LEGEND_STEPS))
    over = f" · each cell is the fastest over {', '.join(heat_map.other_axes)}" if heat_map.other_axes else ""
    scale = join([*steps, fallback("★; the slowest takes up to")])
    legend = tag("div", muted("fastest "), scale, muted(f" {spread:.3g}× as long{over}"), style="font-size:12px")
    return join([table_of_rows(heading, *map(line, heat_map.rows)), legend])


def _cell(row: SweepRow | None, best: float, spread: float) -> Markup:
    style = f"{_MAP_CELL};border:1px solid {RULE}"
    if row is None:
        return tag("td", style=style)
    if row.timing is None:
        return tag("td", row.status, style=f"{style};color:{BAD}", title=short_error(row))
    place = math.log(max(seconds_of(row) / best, 1)) / math.log(spread)
    colours = f"background-color:{_colour(place)};color:{'#111111' if place < _DARK_TEXT_UP_TO else '#ffffff'}"
    text = time_text(seconds_of(row))
    content = tag("b", f"★ {text}") if seconds_of(row) <= best else text
    return tag("td", content, style=f"{style};{colours}", title=point_text(row.values))


def _colour(place: float) -> str:
    step = min(int(place * (len(_SCALE) - 1)), len(_SCALE) - 2)
    part = place * (len(_SCALE) - 1) - step
    mixed = (round(a + (b - a) * part) for a, b in zip(_SCALE[step], _SCALE[step + 1], strict=True))
    return "#" + "".join(f"{channel:02x}" for channel in mixed)
