"""Parses the logs of NVRTC, ptxas and nvJitLink."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from rtcx_lab.errors import Diagnostic, Severity
from rtcx_lab.formats.demangle import demangle_within

_SEVERITY = r"(?P<severity>catastrophic error|internal error|fatal error|error|fatal|warning|remark|note)"
_NUMBER = r"(?: #\d+(?:-D)?)?"
_LOCATED = re.compile(rf"(?P<file>\S.{{0,4096}}?)\((?P<line>\d{{1,9}})\): {_SEVERITY}{_NUMBER}: (?P<message>.*)")
_TOOLS = r"nvrtc|ptxas|nvlink|nvJitLink|At end of source|Command-line|[^:]{1,512}: link error"
_TOOL = rf"(?:(?:{_TOOLS})\b[^;:]{{0,512}}[;:]? *)??"
_UNLOCATED = re.compile(rf"{_TOOL}{_SEVERITY}{_NUMBER} *: +(?P<message>.*)", re.IGNORECASE)
_CONTEXT = re.compile(r"\s+(?:detected during:?\s*)?(.*) at line (\d{1,9})(?: of (.*))?")
_CARET = re.compile(r"\s*\^")
_NOISE = re.compile(
    r"\s*detected during:$|\d+ (catastrophic )?errors? (and .* )?detected in|Compilation terminated"
    r"|Remark: The warnings can be|Error limit reached|.*Ptx assembly aborted|ptxas +(info|\.)|File name, phase name"
)
_STAGE = re.compile(r", (CUDA C\+\+ Frontend|NVVM Optimizer|PTX Translation), (\d+(?:\.\d+)?), ms$", re.MULTILINE)
_LINK_STAGE = re.compile(r"^nvJitLinkComplete time to (create PTX|finish): (\d+(?:\.\d+)?)", re.MULTILINE)
_STAGE_NAMES = {"CUDA C++ Frontend": "front end", "NVVM Optimizer": "optimiser", "create PTX": "optimiser"}
_SPILLS = re.compile(r"Function properties for (\S+)\n.*?(\d+) bytes spill stores, (\d+) bytes spill loads")
_MAX_NOTES_IN_A_ROW = 6


class Spills(NamedTuple):
    stores: int
    loads: int


def parse_log(log: str) -> list[Diagnostic]:
    """Returns a log's messages, with the file names and source lines that the compiler saw."""
    found: list[Diagnostic] = []
    rows = log.split("\n")
    continues = False
    for index, row in enumerate(rows):
        if not row.strip() or _NOISE.match(row) or _STAGE.search(row):
            continues = continues and row.strip() == "detected during:"
        elif continues and index + 1 < len(rows) and _CARET.fullmatch(rows[index + 1]):
            found[-1] = _with_caret(found[-1], row, rows[index + 1])
        elif _CARET.fullmatch(row):
            continue
        elif continues and (context := _CONTEXT.fullmatch(row)):
            file = context[3] or next((d.file for d in reversed(found) if d.severity != "note"), None)
            found.append(Diagnostic("note", f"during {context[1].strip()}", file, int(context[2])))
        elif match := _LOCATED.fullmatch(row) or _UNLOCATED.fullmatch(row):
            file, line = (match["file"], int(match["line"])) if match.re is _LOCATED else (None, None)
            message = match["message"].removeprefix("error: ")
            kind = "end of source" if row.startswith("At end of source") else None
            found.append(Diagnostic(_severity(match["severity"]), demangle_within(message), file, line, kind=kind))
            continues = True
        elif continues and not row.startswith(("ERROR", "INFO", "Info", "nvJitLink")):
            found[-1] = replace(found[-1], message=f"{found[-1].message}\n{row.strip()}")
    return _trimmed(found)


def has_error(log: str) -> bool:
    # Most logs hold only statistics, a few lines for each kernel, and need no parsing.
    lowered = log.lower()
    return ("error" in lowered or "fatal" in lowered) and any(found.severity == "error" for found in parse_log(log))


def stage_seconds(log: str) -> dict[str, float]:
    seconds: dict[str, float] = {}
    for stage, milliseconds in _STAGE.findall(log) + _LINK_STAGE.findall(log):
        name = _STAGE_NAMES.get(stage, "code generation")
        seconds[name] = seconds.get(name, 0.0) + float(milliseconds) / 1000
    return seconds


def spills(log: str) -> dict[str, Spills]:
    """Returns each function's spills by mangled name. Only ptxas's log tells them from the rest of the stack."""
    return {name: Spills(int(stores), int(loads)) for name, stores, loads in _SPILLS.findall(log)}


def _severity(word: str) -> Severity:
    word = word.lower()
    return "warning" if word == "warning" else "note" if word in ("remark", "note") else "error"


def _with_caret(diagnostic: Diagnostic, echo: str, caret: str) -> Diagnostic:
    # The echo is indented by two, and the caret counts bytes.
    line = echo[2:]
    before = line.encode(errors="replace")[: max(0, len(caret) - 3)]
    return replace(diagnostic, source_line=line, column=len(before.decode(errors="ignore")) + 1)


def _trimmed(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """Drops repeats, and the middle of a long chain of notes: its end names the user's line."""
    groups: list[list[Diagnostic]] = []
    for diagnostic in diagnostics:
        if diagnostic.severity == "note" and groups and not diagnostic.source_line:
            groups[-1].append(diagnostic)
        else:
            groups.append([diagnostic])
    kept = []
    for head, *notes in dict.fromkeys(map(tuple, groups)):
        if (hidden := len(notes) - _MAX_NOTES_IN_A_ROW) > 1:
            notes = [*notes[:3], Diagnostic("note", f"{hidden} more notes left out"), *notes[-3:]]
        kept += [head, *notes]
    return kept
