"""Reads what compute-sanitizer prints."""

from __future__ import annotations

import re
from dataclasses import dataclass

from rtcx_lab.formats.rows import Dim3, Frame

_PREFIX = "========="
_TRIPLE = r"\((\d+),(\d+),(\d+)\)"
_PLACE = re.compile(r"0x[0-9a-f]+\]? in (.+):(\d+)$")
_INLINED_PLACE = re.compile(r"Device Frame: ?.*?\) in (.+):(\d+)$")
_THREAD = re.compile(rf"(?:(Read|Write) Thread|by thread) {_TRIPLE}")
_BLOCK = re.compile(rf"in block {_TRIPLE}")
_ADDRESS = re.compile(r"(?:Address|Access (?:at|to)|at __shared__) (0x[0-9a-f]+)(?: is (.*?)\.?$)?")
_ACCESS = re.compile(r"Invalid __(\w+)__ (\w+) of size (\d+)")
_SUMMARY = re.compile(r"(?:ERROR|RACECHECK) SUMMARY")
_TROUBLE = re.compile(r"(?:Internal Sanitizer Error|Error|Fatal|Warning): ", re.IGNORECASE)
# These only repeat that the process was ended, or that its kernel failed.
_AFTERMATH = re.compile(r"didn't terminate successfully|couldn't find exit code|Maximum number of hazards")


@dataclass(frozen=True)
class Access:
    """What one thread did."""

    kind: str
    """`read`, `write` or `atomic`. Empty if the finding is not about one."""
    thread: Dim3 | None
    frames: tuple[Frame, ...]
    """Its own line, then its callers'."""


@dataclass(frozen=True)
class Finding:
    title: str
    """In the sanitizer's words."""
    accesses: tuple[Access, ...]
    """Two for a race."""
    block: Dim3 | None
    space: str = ""
    """`global`, `shared` or `local`."""
    size: int = 0
    address: int | None = None
    problem: str = ""
    """Such as `out of bounds` or `misaligned`."""


@dataclass(frozen=True)
class SanitizerReport:
    findings: tuple[Finding, ...]
    troubles: tuple[str, ...]
    """Reasons why it may have checked nothing."""
    is_complete: bool


def read_sanitizer_report(text: str) -> SanitizerReport:
    entries: list[list[str]] = []
    for line in text.splitlines():
        body = line.removeprefix(_PREFIX).rstrip()
        if not line.startswith(_PREFIX) or not body:
            continue
        if body.startswith("    ") and entries:
            entries[-1].append(body.strip())
        else:
            entries.append([body.strip()])
    findings, troubles = [], []
    for entry in entries:
        if any(_THREAD.search(row) or row.startswith("at ") for row in entry[1:]):
            findings.append(_finding(entry))
        elif _TROUBLE.match(entry[0]) and not _AFTERMATH.search(entry[0]):
            troubles.append(_TROUBLE.sub("", entry[0], count=1))
    return SanitizerReport(
        tuple(findings), tuple(dict.fromkeys(troubles)), any(_SUMMARY.match(entry[0]) for entry in entries)
    )


def _finding(entry: list[str]) -> Finding:
    title, *rows = entry
    block = next(filter(None, map(_BLOCK.search, entry)), None)
    address = next(filter(None, map(_ADDRESS.search, entry)), None)
    invalid = _ACCESS.search(title)
    starts = [index for index, row in enumerate(rows) if re.match(r"(Read|Write) Thread", row)] or [0]
    parts = [rows[start:end] for start, end in zip(starts, [*starts[1:], len(rows)], strict=True)]
    return Finding(
        title=_TROUBLE.sub("", title, count=1).rstrip(" :"),
        accesses=tuple(_access(part, invalid[2] if invalid else "") for part in parts),
        block=block and _triple(block),
        space=invalid[1] if invalid else "shared" if "__shared__" in title else "",
        size=int(invalid[3]) if invalid else 0,
        address=int(address[1], 16) if address else None,
        problem=(address and address[2]) or "",
    )


def _access(rows: list[str], kind: str) -> Access:
    thread = next(filter(None, map(_THREAD.search, rows)), None)
    places = filter(None, (_PLACE.search(row) or _INLINED_PLACE.search(row) for row in rows))
    frames = tuple(Frame(place[1], int(place[2])) for place in places)
    return Access(thread[1].lower() if thread and thread[1] else kind, thread and _triple(thread), frames)


def _triple(match: re.Match[str]) -> Dim3:
    x, y, z = map(int, match.groups()[-3:])
    return x, y, z
