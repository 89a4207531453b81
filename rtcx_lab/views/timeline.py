"""A timeline as script-free HTML: a table whose middle column holds the bars."""

from __future__ import annotations

from markupsafe import Markup

from rtcx_lab.measure.timeline.chart import Chart, Row, Section, clock, duration, verb
from rtcx_lab.tracing.ranges import COLORS
from rtcx_lab.views.html import (
    BAD,
    GOOD,
    MONO,
    MUTED,
    RULE,
    WASH,
    fallback,
    frame,
    join,
    left_aligned,
    mono,
    muted,
    tag,
)

_COLUMNS, _TEXT_COLUMNS = 250, 40
_COLOURS: dict[str, str] = {
    **{str(kind): f"#{argb & 0xFFFFFF:06x}" for kind, argb in COLORS.items()},
    "gpu": GOOD,
    "simulator": "#c95fa5",
    "range": "#8a919c",
    "mark": "#8a919c",
}
_CELL = "border:none;padding:1px 10px 1px 0;vertical-align:middle;white-space:nowrap;line-height:19px"
_CLIPPED = f"{_CELL};text-align:left;overflow:hidden;text-overflow:ellipsis"


def timeline_html(shown: Chart) -> str:
    totals = (
        tag(
            "span",
            _swatch(_COLOURS[kind.lower()]),
            muted(kind),
            " ",
            amount,
            style="margin-left:10px;white-space:nowrap",
        )
        for kind, amount in shown.totals
    )
    heading = tag("div", tag("b", "Timeline"), " ", join(totals, " \u2002"))
    notes = (tag("div", *_with_code(note), style=f"{MUTED};font-size:12px") for note in shown.notes)
    return frame(heading, *map(_section, shown.sections), *notes)


def _section(section: Section) -> Markup:
    total = tag("b", duration(section.seconds), style="float:right;margin:0 45px 0 10px")
    title = join([tag("b", section.title), muted(mono(section.code)) if section.code else ""], "\u2003")
    heading = tag(
        "div",
        total,
        fallback(" · "),
        tag("span", title, style=f"{_CLIPPED};display:block"),
        style=f"border-bottom:1px solid {RULE}",
    )
    style = "table-layout:fixed;width:100%;margin:0;border:none;border-collapse:collapse;font-size:12px"
    rows = tag("table", *(_row(row, section.seconds) for row in section.rows), style=style)
    left_out = tag("div", muted(section.left_out)) if section.left_out else ""
    return tag("div", heading, rows, left_out, style="max-width:980px;margin:8px 0;font-size:12px")


def _row(row: Row, seconds: float) -> Markup:
    colour = _COLOURS[row.kind] if row.color is None else _visible(row.color)
    words = (
        tag("span", verb(row.kind), style=f"{MUTED};display:inline-block;width:60px"),
        tag("span", row.name, style=f"{MONO};margin-right:4px"),
        tag("span", row.remark, style=f"color:{BAD}" if row.failed else MUTED),
    )
    title = " ".join(filter(None, [verb(row.kind), row.name, row.remark]))
    clipped = tag("div", join(words, " "), style="overflow:hidden;text-overflow:ellipsis")
    label = tag("td", left_aligned(clipped), title=title, style=f"{_CLIPPED};width:36%")
    bars, reached = [], 0
    for first, last in row.filled(seconds, _COLUMNS):
        place = f"margin-left:{100 * (first - reached) / _COLUMNS:g}%;width:{100 * (last - first) / _COLUMNS:g}%"
        bars.append(tag("div", style=f"float:left;{place};height:11px;border-radius:2px;background:{colour}"))
        reached = last
    busy = {column for first, last in row.filled(seconds, _TEXT_COLUMNS) for column in range(first, last)}
    as_text = fallback(mono("".join("█" if column in busy else "·" for column in range(_TEXT_COLUMNS))))
    track = tag("td", tag("div", *bars, style=f"height:11px;border-radius:2px;background:{WASH}"), as_text, style=_CELL)
    if row.kind == "mark":
        return _line(label, track, *_time("", ""))
    unit = tag("span", clock(row.kind), style=f"color:{GOOD};font-weight:600" if row.kind == "gpu" else MUTED)
    return _line(label, track, *_time(duration(row.seconds), unit))


def _time(amount: object, unit: object) -> tuple[Markup, Markup]:
    return (
        tag("td", amount, style=f"{_CELL};text-align:right;padding-right:5px;width:59px"),
        tag("td", unit, style=f"{_CELL};text-align:left;width:30px"),
    )


def _line(*cells: Markup) -> Markup:
    return tag("tr", *cells, style="background:transparent;border:none")


def _swatch(colour: str) -> Markup:
    style = f"display:inline-block;width:9px;height:9px;margin-right:5px;border-radius:2px;background:{colour}"
    return tag("span", style=style)


def _visible(argb: int) -> str:
    """Return the colour mixed with grey, so that white and black show on either page."""
    red, green, blue = (round(0.7 * (argb >> shift & 0xFF) + 0.3 * 128) for shift in (16, 8, 0))
    return f"#{red:02x}{green:02x}{blue:02x}"


def _with_code(note: str) -> list[object]:
    return [mono(part) if number % 2 else part for number, part in enumerate(note.split("`"))]
