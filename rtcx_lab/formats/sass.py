"""Reads what nvdisasm prints."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator

from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.ptx.parser import unescaped_path
from rtcx_lab.formats.rows import Frame, Row

_SECTION = re.compile(r"^//-+ (\S+) +-+$", re.MULTILINE)
_INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(\{?\s*(?:@!?\w+\s+)?([A-Z][\w.]*).*?)\s*;?$")
_MARK_OPENING = "//## File"
_LINE_MARK = re.compile(r'//## File "(.*?)", line (\d+)(?: inlined at "(.*)", line (\d+))?')
_FUNCTION = re.compile(r"^\s*\.type\s+(\S+),@function", re.MULTILINE)
_TARGET = re.compile(r"\.L_\w+")
_LIVE = re.compile(r"^\s*/\*([0-9a-f]{4,})\*/.*?// \|\s*(\d*)\s*\|", re.MULTILINE)


def without_repeated_marks(lines: Iterable[str]) -> Iterator[str]:
    """Drops repeated line marks. Where a template inlines itself, nvdisasm prints thousands for each instruction."""
    seen: set[str] = set()
    for line in lines:
        if line not in seen:
            yield line
            if _MARK_OPENING in line and " inlined at " in line:
                seen.add(line)
            else:
                seen.clear()


def sections(sass: str) -> dict[str, str]:
    """The text of each code section, by the symbol that it is named for."""
    heads = list(_SECTION.finditer(sass))
    ends = [*(head.start() for head in heads[1:]), len(sass)]
    return {head[1].removeprefix(".text."): sass[head.start() : end] for head, end in zip(heads, ends, strict=False)}


def sass_rows(section: str, symbol: str) -> list[Row]:
    """Parses a code section. nvdisasm's line marks become each instruction's `frames`."""
    functions = set(_FUNCTION.findall(section))
    rows: list[Row] = []
    frames: tuple[Frame, ...] = ()
    marks: list[str] = []
    for line in section.split("\n"):
        text = line.strip()
        if found := _INSTRUCTION.match(text):
            if marks:
                frames, marks = _frames(tuple(marks)), []
            rows.append(Row(" ".join(found[2].split()), "instruction", int(found[1], 16), found[3], frames, symbol))
        elif text.startswith(_MARK_OPENING):
            marks.append(text)
        elif text.endswith(":") and text[:-1] in functions:
            # A function that was compiled into its kernel is named `$kernel$function`.
            name = text[:-1].rpartition("$")[2] if text.startswith("$") else text[:-1]
            rows.append(Row(demangle(name), "function", symbol=symbol))
            frames = ()
        elif text:
            rows.append(Row(" ".join(text.split()), "label" if text.endswith(":") else "directive", symbol=symbol))
    return _without_idle_labels(_without_padding(rows))


def live_registers(section: str) -> dict[int, int]:
    """Returns the live registers at each byte offset of a section printed with `--life-range-mode count`."""
    return {int(offset, 16): int(count or 0) for offset, count in _LIVE.findall(section)}


@functools.lru_cache(maxsize=4096)
def _frames(marks: tuple[str, ...]) -> tuple[Frame, ...]:
    frames: list[Frame] = []
    has_ended = True
    # A mark with no call site ends a chain, and the last chain counts.
    for mark in filter(None, map(_LINE_MARK.match, marks)):
        places = [(mark[1], mark[2]), (mark[3], mark[4])]
        frames = [] if has_ended else frames
        frames += [Frame(unescaped_path(path), int(line)) for path, line in places if line]
        has_ended = mark[4] is None
    return tuple(dict.fromkeys(frames))


def _without_padding(rows: list[Row]) -> list[Row]:
    """Marks as padding the branch to itself and the NOPs that end a section."""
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
