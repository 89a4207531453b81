"""Reads what nvdisasm prints."""

from __future__ import annotations

import re

from rtcx_lab.analysis._rows import Frame, Row
from rtcx_lab.engine._demangle import demangle

_SECTION = re.compile(r"^//-+ (\S+) +-+$", re.MULTILINE)
_INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(\{?\s*(?:@!?\w+\s+)?([A-Z][\w.]*).*?)\s*;?$")
_LINE_MARK = re.compile(r'//## File "(.*?)", line (\d+)(?: inlined at "(.*)", line (\d+))?')
_FUNCTION = re.compile(r"^\s*\.type\s+(\S+),@function", re.MULTILINE)
_TARGET = re.compile(r"\.L_\w+")
_LIVE = re.compile(r"^\s*/\*([0-9a-f]{4,})\*/.*?// \|\s*(\d*)\s*\|", re.MULTILINE)


def sections(sass: str) -> dict[str, str]:
    """The text of each code section, by the symbol that it is named for."""
    heads = list(_SECTION.finditer(sass))
    ends = [*(head.start() for head in heads[1:]), len(sass)]
    return {head[1].removeprefix(".text."): sass[head.start() : end] for head, end in zip(heads, ends, strict=False)}


def sass_rows(section: str, symbol: str) -> list[Row]:
    """nvdisasm's line marks become each instruction's `frames`."""
    functions = set(_FUNCTION.findall(section))
    rows: list[Row] = []
    frames: tuple[Frame, ...] = ()
    marks: list[re.Match[str]] = []
    for line in section.split("\n"):
        text = line.strip()
        if found := _INSTRUCTION.match(text):
            if marks:
                frames, marks = _frames(marks), []
            rows.append(Row(" ".join(found[2].split()), "instruction", int(found[1], 16), found[3], frames, symbol))
        elif found := _LINE_MARK.match(text):
            marks.append(found)
        elif text.endswith(":") and text[:-1] in functions:
            # A function that was compiled into its kernel is named `$kernel$function`.
            name = text[:-1].rpartition("$")[2] if text.startswith("$") else text[:-1]
            rows.append(Row(demangle(name), "function", symbol=symbol))
            frames = ()
        elif text:
            rows.append(Row(" ".join(text.split()), "label" if text.endswith(":") else "directive", symbol=symbol))
    return _without_idle_labels(_without_padding(rows))


def live_registers(section: str) -> dict[int, int]:
    """By byte offset, from a section printed with `--life-range-mode count`."""
    return {int(offset, 16): int(count or 0) for offset, count in _LIVE.findall(section)}


def _frames(marks: list[re.Match[str]]) -> tuple[Frame, ...]:
    frames: list[Frame] = []
    # Each mark repeats the call site of the one before it. One that does not starts afresh.
    for mark in marks:
        own = Frame(mark[1], int(mark[2]))
        if frames[-1:] != [own]:
            frames = [own]
        if mark[3] is not None:
            frames.append(Frame(mark[3], int(mark[4])))
    return tuple(frames)


def _without_padding(rows: list[Row]) -> list[Row]:
    """A section ends in a branch to itself and a run of NOPs, which never run."""
    for index in range(len(rows) - 1, 0, -1):
        row = rows[index]
        if row.kind != "instruction":
            continue
        loops = row.mnemonic == "BRA" and row.text == f"BRA `({rows[index - 1].text[:-1]})"
        if loops or row.mnemonic == "NOP":
            rows[index] = row._replace(kind="directive", frames=())
        if row.mnemonic != "NOP":
            break
    return rows


def _without_idle_labels(rows: list[Row]) -> list[Row]:
    used = {name for row in rows if row.kind == "instruction" for name in _TARGET.findall(row.text)}
    return [
        row._replace(kind="directive") if row.kind == "label" and row.text[:-1] not in used else row for row in rows
    ]
