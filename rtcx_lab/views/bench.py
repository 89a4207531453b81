"""A timing and a comparison as HTML. Plots are boxes with inline styles, since a sanitizer drops SVG."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from rtcx_lab.measure.bench import Timing, conditions_of
from rtcx_lab.measure.compare.result import Comparison, ComparisonRow
from rtcx_lab.measure.text import percent_text, point_text
from rtcx_lab.util.amounts import time_text
from rtcx_lab.util.tables import Table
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
    left_aligned,
    mono,
    muted,
    table,
    table_of_rows,
    tag,
)

GREY = "#8a919c"
_STATUS_COLOURS = {"FAST": GOOD, "SLOW": BAD, "SAME": GREY}
_BINS, _BIN_WIDTH, _HISTOGRAM_HEIGHT = 32, 5, 30
_METER_WIDTH, _PLOT_WIDTH = 160, 360
_LEVELS, _TEXT_BAR = "▁▂▃▄▅▆▇█", 16
_TICK, _LEAST_REACH = 1e-8, 0.05


def box(width: float, height: float, colour: str = "", *content: object, style: str = "") -> Markup:
    background = f"background-color:{colour};" if colour else ""
    size = f"width:{width:.1f}px;height:{height:.1f}px;"
    return tag("span", *content, style=f"display:inline-block;{size}{background}{style}".rstrip(";"))


def stripe(width: float, height: float, colour: str, left: float = 0, gap: float = 0) -> Markup:
    """A bar on a line of its own."""
    place = f"width:{width:.1f}px;height:{height}px;margin:{gap}px 0 {gap}px {left:.1f}px"
    return tag("div", style=f"{place};background-color:{colour};border-radius:1px")


def footer(lines: Sequence[str]) -> Markup:
    """Draw the first line as the conditions, and the others as warnings."""
    return join([tag("div", muted(lines[0])), *(tag("div", coloured(WARN, "Note "), line) for line in lines[1:])])


def timing_html(timing: Timing, throughputs: Sequence[tuple[str, float | None, str]]) -> str:
    headline = tag("b", time_text(timing.median), style="font-size:18px;font-weight:600")
    rates = (
        tag("div", _meter(share or 0), " ", tag("b", rate), muted(f" · {share:.0%} of {peak}") if share else "")
        for rate, share, peak in throughputs
    )
    low, high = _range(timing.samples)
    spread = muted(f" {time_text(low)} to {time_text(high)}")
    return frame(
        tag("div", headline, muted(f" ± {percent_text(timing.noise)}")),
        tag("div", _histogram(timing.samples, low, high, ACCENT), spread),
        *rates,
        footer([f"Median of {len(timing.samples):,} samples on {conditions_of(timing)}.", *timing.notes]),
        edge=ACCENT,
    )


def comparison_html(comparison: Comparison, cells: Table, notes: Sequence[str]) -> str:
    rows = [
        [*texts[:-1], coloured(_STATUS_COLOURS[row.status], row.status)]
        for row, texts in zip(comparison.rows, cells.rows, strict=True)
    ]
    statuses = {row.status for row in comparison.rows} - {"SAME"}
    return frame(
        table(cells._replace(rows=rows)),
        _both_histograms(comparison.rows[0]) if len(rows) == 1 else _differences(comparison.rows),
        footer(notes),
        edge=WARN if len(statuses) > 1 else _STATUS_COLOURS[statuses.pop()] if statuses else RULE,
    )


def _meter(share: float) -> Markup:
    return box(_METER_WIDTH, 8, RULE, stripe(min(1.0, share) * _METER_WIDTH, 8, ACCENT), style="margin-right:6px")


def _range(*series: Sequence[float]) -> tuple[float, float]:
    """Return the samples' range without the few outliers, which would squeeze the rest into one bar."""
    ends = [np.percentile(samples, [1, 99], method="nearest") for samples in series]
    return float(min(low for low, _ in ends)), float(max(high for _, high in ends))


def _histogram(samples: Sequence[float], low: float, high: float, colour: str, width: int = _BIN_WIDTH) -> Markup:
    counts, _ = np.histogram(np.clip(samples, low, high), _BINS, (low - 1e-9, high + 1e-9))
    heights = np.ceil(counts / counts.max() * (_HISTOGRAM_HEIGHT - 2))
    bars = (box(width - 1, height, colour, style="margin-right:1px;vertical-align:bottom") for height in heights)
    style = f"border-bottom:1px solid {GREY};line-height:{_HISTOGRAM_HEIGHT}px;white-space:nowrap;margin-right:6px"
    levels = np.ceil(counts / counts.max() * (len(_LEVELS) - 1)).astype(int)
    as_text = fallback(mono("".join(_LEVELS[level] for level in levels)))
    return box(
        _BINS * width, _HISTOGRAM_HEIGHT, "", *bars, as_text, style=style + ";vertical-align:bottom;margin-bottom:5px"
    )


def _both_histograms(row: ComparisonRow) -> Markup:
    low, high = _range(row.ref.samples, row.cmp.samples)
    width, name_width = 2 * _BIN_WIDTH, 36
    lines = (
        tag(
            "div",
            box(name_width, 22, "", muted(name), fallback(" ")),
            _histogram(side.samples, low, high, colour, width),
        )
        for name, side, colour in (("Ref", row.ref, GREY), ("Cmp", row.cmp, ACCENT))
    )
    half = _BINS * width / 2
    ends = box(half, 18, "", time_text(low)), box(half, 18, "", time_text(high), style="text-align:right")
    scale = muted(ends[0], fallback(" to "), ends[1])
    return tag("div", *lines, tag("div", box(name_width, 1), scale, style="font-size:11px"), style="margin:6px 0")


def _differences(rows: Sequence[ComparisonRow]) -> Markup:
    """Bars of the times' ratio on a logarithmic scale, so that half and double are as long."""
    logs = [math.log(max(row.cmp.median, _TICK) / max(row.ref.median, _TICK)) for row in rows]
    reach, half = max(_LEAST_REACH, *map(abs, logs)), _PLOT_WIDTH / 2
    cell = "padding:0;white-space:nowrap;max-width:none;vertical-align:middle"

    def line(name: object, left: object, right: object, remark: object = "") -> Markup:
        cells = (
            tag("td", name, style=f"{cell};padding-right:10px;text-align:right"),
            tag("td", left, style=f"{cell};text-align:right;border-right:1px solid {GREY}"),
            tag("td", left_aligned(right), style=f"{cell};text-align:left"),
            tag("td", remark, style=f"{cell};padding-left:10px;text-align:left"),
        )
        return tag("tr", *cells, style="background-color:transparent")

    lines = [line("", muted("← faster\xa0\xa0"), muted("\xa0\xa0slower →"))]
    for row, log in zip(rows, logs, strict=True):
        length = max(1.0, abs(log) / reach * half)
        bar = stripe(length, 12, _STATUS_COLOURS[row.status], half - length if log < 0 else 0, 3)
        bar += fallback("█" * math.ceil(length / half * _TEXT_BAR))
        remark = "" if row.status == "SAME" else f"{math.exp(abs(log)):.2f}× {'faster' if log < 0 else 'slower'}"
        lines.append(line(muted(point_text(row.values)), bar if log < 0 else "", "" if log < 0 else bar, remark))
    return table_of_rows(*lines, margin=6)
