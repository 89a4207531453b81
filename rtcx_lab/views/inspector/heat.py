"""What a trace and a profile share: figures beside source lines, each with a heat from 0 to 1."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rtcx_lab.backends.simulator.machine.trace import Line, spell_line
from rtcx_lab.views.inspector.sources import Sources


class Cell(NamedTuple):
    text: str = ""
    heat: float = 0.0
    detail: str = ""

    def __str__(self) -> str:
        return self.text


def spelled(sources: Sources, line: Line) -> str:
    return spell_line(line, lambda name, number: sources.named(name).place(number))


def heat_lines(sources: Sources, cells: Mapping[tuple[str, int], Sequence[Cell]]) -> dict[str, Any]:
    """Group the lines' cells by file, starting with the file in which the most lines ran."""
    lines: dict[str, list[Any]] = {}
    for (name, line), row in sorted(cells.items()):
        lines.setdefault(name, []).append([line, [[cell.text, round(cell.heat, 3), cell.detail] for cell in row]])
    ordered = sorted(lines.items(), key=lambda item: -len(item[1]))
    return {"files": [{**sources.named(name).data(), "cells": rows} for name, rows in ordered]}


def finding(sources: Sources, text: str, severity: str, line: tuple[str, int] | None) -> dict[str, Any]:
    return {"text": text, "severity": severity, "line": line and [sources.named(line[0]).name, line[1]]}


def uncertain_lines(sources: Sources, groups: Iterable[Iterable[tuple[str, int]]], what: str) -> list[dict[str, Any]]:
    """Return a note for each group of lines between which the line information cannot divide some instructions."""
    found = {frozenset(group) for group in groups}
    notes = []
    for lines in sorted(sorted(group) for group in found if len(group) > 1 and not any(group < each for each in found)):
        *first, last = (sources.named(name).place(line) for name, line in lines)
        text = (
            f"{', '.join(first)} and {last} share code, and the compiler does not always say for which call "
            f"an instruction runs. The split of {what} between them is an estimate."
        )
        notes.append(finding(sources, text, "note", lines[0]))
    return notes
