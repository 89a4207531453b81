"""Arranges a timeline for display, as plain data, and draws that as text.

A notebook is idle nearly all the time, so each cell or burst of work is a section with a scale of its own.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from rtcx_lab.measure.timeline.event import Event, end_of, label_of
from rtcx_lab.util.amounts import counted

EMPTY = "Nothing has been built or launched."
_MAX_SECTIONS = 12
_MAX_ROWS = 24
_IDLE_SECONDS = 1.0
_SLOW_CHECK_SECONDS = 0.001
_TEXT_COLUMNS = 40
_TEXT_LABEL = 36
_LOOKUPS = {"miss": "miss", "memory": "memory hit", "disk": "disk hit"}


@dataclass
class Row:
    """The events of one name in one section."""

    kind: str
    """An event's kind, or "gpu" or "simulator"."""
    name: str
    note: str = ""
    color: int | None = None
    bars: list[tuple[float, float]] = field(default_factory=list)
    """The start, from the section's, and the length of each event."""
    count: int = 0
    flags: Counter[str] = field(default_factory=Counter)
    failed: bool = False
    more_followed: bool = False

    @property
    def seconds(self) -> float:
        return sum(length for _, length in self.bars)

    @property
    def remark(self) -> str:
        flags = [f"{n:,} × {flag}" if n > 1 else flag for flag, n in self.flags.items()]
        times = f"× {self.count:,}+" if self.more_followed else f"× {self.count:,}" if self.count > 1 else ""
        return ", ".join(filter(None, [self.note, times, *flags]))

    def filled(self, seconds: float, columns: int) -> list[tuple[int, int]]:
        """Returns the ranges of columns that its bars cover, each at least one column wide."""
        scale = columns / seconds if seconds else 0.0
        stretches: list[tuple[int, int]] = []
        for start, length in sorted(self.bars):
            first = min(max(0, round(start * scale)), columns - 1)
            last = min(max(first + 1, round((start + length) * scale)), columns)
            if stretches and first <= stretches[-1][1]:
                first, before = stretches.pop()
                last = max(last, before)
            stretches.append((first, last))
        return stretches


@dataclass(frozen=True)
class Section:
    title: str
    code: str
    seconds: float
    rows: list[Row]
    left_out: str


@dataclass(frozen=True)
class Chart:
    totals: list[tuple[str, str]]
    """Each kind of row, and its total time."""
    sections: list[Section]
    notes: list[str]


def chart(events: Sequence[Event], notes: Sequence[str], recorded: bool) -> Chart:
    groups = _groups(events, math.inf if recorded else _IDLE_SECONDS)
    notes = [*_clock_notes(events, recorded), *notes]
    if len(groups) > _MAX_SECTIONS:
        notes.append(f"These are the last {_MAX_SECTIONS} of {len(groups):,} sections. save(path) writes them all.")
    return Chart(_totals(events), [_section(group, len(groups) == 1) for group in groups[-_MAX_SECTIONS:]], notes)


def as_text(shown: Chart) -> str:
    lines = [f"Timeline: {', '.join(f'{kind} {amount}' for kind, amount in shown.totals)}".rstrip(": ")]
    labels = [[_text_label(row) for row in section.rows] for section in shown.sections]
    width = max((len(label) for group in labels for label in group), default=0)
    for section, group in zip(shown.sections, labels, strict=True):
        lines += ["", "  ".join(filter(None, [section.title, duration(section.seconds), _one_line(section.code)]))]
        for row, label in zip(section.rows, group, strict=True):
            bar = ["·"] * _TEXT_COLUMNS
            for first, last in row.filled(section.seconds, _TEXT_COLUMNS):
                bar[first:last] = {"gpu": "▓", "mark": "|"}.get(row.kind, "█") * (last - first)
            time = "" if row.kind == "mark" else f"{duration(row.seconds):>8} {clock(row.kind)}"
            lines.append(f"  {label:<{width}}  {''.join(bar)} {time:<13}  {row.remark}".rstrip())
        lines += [f"  {section.left_out}"] if section.left_out else []
    return "\n".join([*lines, *([""] if shown.sections and shown.notes else []), *shown.notes])


def clock(kind: str) -> str:
    return "GPU" if kind == "gpu" else "host"


def verb(kind: str) -> str:
    return {"gpu": "run", "simulator": "simulate"}.get(kind, kind)


def duration(seconds: float) -> str:
    size, unit = next(((s, u) for s, u in ((1.0, "s"), (1e-3, "ms")) if seconds >= 0.9995 * s), (1e-6, "µs"))
    value = seconds / size
    return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f} {unit}"


def _groups(events: Iterable[Event], idle: float) -> list[list[Event]]:
    groups: list[list[Event]] = []
    end, in_cell = -math.inf, False
    for event in events:
        if event.kind == "cell" or not groups or event.start > end + (0.0 if in_cell else idle):
            groups.append([])
            end, in_cell = end_of(event), event.kind == "cell"
        elif not in_cell and not event.details.get("open"):
            end = max(end, end_of(event))
        groups[-1].append(event)
    return groups


def _section(events: list[Event], alone: bool) -> Section:
    head = events[0]
    cell = head if head.kind == "cell" else None
    # A range that goes on long after its cell must not squeeze the cell's own work into one column.
    scaled = [event for event in events if not cell or event is cell or event.gpu_start is not None]
    seconds = max(end_of(event) for event in scaled) - head.start
    rows = _rows(events[1:] if cell else events, head.start)
    # Every cell that uses a live library checks its headers. Show that only if it is slow.
    rows = [row for row in rows if row.kind != "cache" or row.flags or row.seconds > _SLOW_CHECK_SECONDS] or rows
    kept = set(map(id, sorted(rows, key=lambda row: (row.kind == "cache", -row.seconds))[:_MAX_ROWS]))
    hidden = len(rows) - len(kept)
    return Section(
        title=label_of(cell) if cell else "in all" if alone else f"from {head.start:,.1f} s",
        code=cell.details.get("code", "") if cell else "",
        seconds=seconds,
        rows=[row for row in rows if id(row) in kept],
        left_out=f"and {counted(hidden, 'shorter row')}" if hidden else "",
    )


def _rows(events: Iterable[Event], origin: float) -> list[Row]:
    families: dict[tuple[object, ...], list[Row]] = {}
    for event in events:
        kind, details = _row_kind(event), event.details
        note = "" if kind in ("cache", "simulator") else event.note or details.get("domain", "")
        if (key := (kind, event.name, note)) not in families:
            families[key] = [Row(kind, event.name, note, event.color)]
        family = families[key]
        row = family[0]
        row.bars.append((event.start - origin, event.seconds))
        row.count += kind != "cache"
        flags = [_LOOKUPS.get(details.get("result", "")), details.get("error"), details.get("open") and "still open"]
        row.flags.update(filter(None, flags))
        row.failed |= "error" in details
        row.more_followed |= "more_followed" in details
        if event.gpu_start is not None:
            if len(family) == 1:
                family.append(Row("gpu", event.name))
            family[1].bars.append((event.gpu_start - origin, event.gpu_seconds or 0.0))
            family[1].count += 1
    return [row for family in families.values() for row in family]


def _row_kind(event: Event) -> str:
    return "simulator" if (event.kind, event.note) == ("launch", "simulated") else event.kind


def _totals(events: Iterable[Event]) -> list[tuple[str, str]]:
    times: dict[str, list[float]] = {kind: [] for kind in ("compile", "link", "load", "launch", "simulator", "gpu")}
    for event in events:
        times.get(_row_kind(event), []).append(event.seconds)
        if event.gpu_seconds is not None:
            times["gpu"].append(event.gpu_seconds)
    return [("GPU" if kind == "gpu" else kind, duration(sum(found))) for kind, found in times.items() if found]


def _clock_notes(events: Sequence[Event], recorded: bool) -> list[str]:
    launches = [event for event in events if event.kind == "launch"]
    plain = [event for event in launches if not event.note]
    untimed = sum(event.gpu_start is None for event in plain)
    notes = []
    if plain:
        notes.append("A launch's host time is the call that queues the kernel, not the kernel's run.")
    if untimed < len(plain):
        notes.append("GPU times are between CUDA events, so each includes some microseconds of launch delay.")
    if untimed and recorded:
        notes.append(f"{untimed:,} of {len(plain):,} launches have no GPU time: unfinished, failed or past the limit.")
    if any(event.details.get("more_followed") for event in plain):
        notes.append("A + means that more launches followed: outside a recording, only the first few are kept.")
    if untimed and not recorded:
        notes.append("A `with rtcx.timeline() as t:` block records every launch, with its GPU time.")
    if any(event.note == "simulated" for event in launches):
        notes.append("The simulator runs on the CPU. Its time says nothing of a GPU's.")
    return notes


def _text_label(row: Row) -> str:
    label = _one_line(f"{verb(row.kind):<8} {row.name}")
    return label if len(label) <= _TEXT_LABEL else label[: _TEXT_LABEL - 1] + "…"


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
