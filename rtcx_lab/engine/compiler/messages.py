"""Rewrites the compiler's messages to use the user's file names, lines and source text."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import zip_longest

from rtcx_lab.cxx.characters import stray_characters
from rtcx_lab.cxx.lexer import blank_comments
from rtcx_lab.engine.compiler.dialect.overloads import RENAMED
from rtcx_lab.engine.compiler.host_code.edits import INSERTED
from rtcx_lab.engine.compiler.host_code.messages import HOST_CODE
from rtcx_lab.engine.compiler.probes import PROBE
from rtcx_lab.engine.compiler.unit import Unit
from rtcx_lab.engine.headers.includes import MAIN, PRELUDE
from rtcx_lab.errors import Diagnostic
from rtcx_lab.formats.logs import parse_log

_NAME_EXPRESSIONS = "__nv_name_map"
_MAX_LINE_SHOWN = 400
_MAX_STRAYS = 5
_ADDED = re.compile(f"{PROBE.pattern}|{INSERTED.pattern}")
_NOT_OPENED = r'(?:cannot|could not) open source file "'
_MISSING_HEADER = re.compile(_NOT_OPENED + '(.*?)"')
_REWORDED = (
    (re.compile(r"A (?:namespace scope variable|class static data member).* JIT mode.*"),
     f"{HOST_CODE}: mark the variable __device__ or __constant__"),
    (re.compile(r".* JIT mode.*"),
     f"{HOST_CODE}: mark a kernel __global__, and other functions __device__"),
    (re.compile(r"NVRTC would ignore the attribute vector_size.*"),
     f"{HOST_CODE}: device code has no vector_size. Use a type such as float4"),
    (re.compile(_NOT_OPENED + r'(curand_kernel\.h)".*'),
     r'cannot find the header "\1": install cuRAND, as with pip install "cuda-toolkit[curand]"'),
    (re.compile(_NOT_OPENED + r'(.*?)".*'),
     r'cannot find the header "\1": name its folder with -I, or delete the line if only host code needs it'),
    (re.compile(r'#include file "(.*)" includes itself'),
     r'the header "\1" includes itself, directly or through others: put #pragma once at its top'),
)  # fmt: skip


def compile_diagnostics(log: str, unit: Unit, names: Mapping[str, str]) -> list[Diagnostic]:
    """Parses NVRTC's log. `names` maps the paths of the source and of in-memory headers to the names to show."""
    files = unit.includes.files
    lines = functools.cache(lambda name: files[name].text.split("\n"))
    found: list[Diagnostic] = []
    skipping = False
    for diagnostic in parse_log(log):
        if diagnostic.severity != "note" or diagnostic.source_line:
            skipping = _is_about_probes(diagnostic)
            skipping = skipping or (diagnostic.severity == "warning" and unit.request.options.has("disable-warnings"))
        if not skipping:
            found.append(_in_users_terms(diagnostic, unit, names, lines))
    return _stray_characters(found, unit, lines) or list(dict.fromkeys(found))


def with_end_of_source_placed(found: list[Diagnostic], unit: Unit) -> list[Diagnostic]:
    """Gives a line to the errors that NVRTC meets at the end of the source: the open brace's, or else the last."""
    placed: list[Diagnostic] = []
    for error, note in zip_longest(found, found[1:]):
        if error.severity != "error" or error.kind != "end of source":
            placed.append(error)
        elif note is not None and note.message == 'to match this "{"':
            # What else is missing at the end follows from this.
            return [*placed, replace(note, severity="error", message='this "{" is never closed')]
        else:
            source = unit.request.source
            before = source[: len(blank_comments(source).rstrip())].split("\n")
            line = source.split("\n")[len(before) - 1]
            place = unit.request.name, len(before), len(before[-1]) or None
            shown = line if len(line) <= _MAX_LINE_SHOWN else None
            placed.append(Diagnostic("error", f"{error.message} at the end of the source", *place, shown))
    return placed


def _is_about_probes(diagnostic: Diagnostic) -> bool:
    if diagnostic.severity == "error":
        return False
    column = (diagnostic.column or 0) - 1
    inside = any(probe.start() < column < probe.end() for probe in PROBE.finditer(diagnostic.source_line or ""))
    return inside or diagnostic.file == PRELUDE or "__rtcx" in diagnostic.message


def _in_users_terms(
    diagnostic: Diagnostic, unit: Unit, names: Mapping[str, str], lines: Callable[[str], list[str]]
) -> Diagnostic:
    message = diagnostic.message.replace(RENAMED, "")
    for path, name in names.items():
        message = message.replace(path, name)
    if missing := _MISSING_HEADER.match(message):
        diagnostic = replace(diagnostic, kind="missing header", symbol=missing[1])
    for pattern, wording in _REWORDED if diagnostic.severity == "error" else ():
        if match := pattern.fullmatch(message):
            message = match.expand(wording)
            break
    if diagnostic.file == _NAME_EXPRESSIONS:
        name = re.sub(r"^\s*#pragma nv_mangled_name &?", "", diagnostic.source_line or "")
        message = f"cannot instantiate {name}: {message.partition(' Input name')[0]}"
        return Diagnostic(diagnostic.severity, message, kind="unknown instance", symbol=name)
    if diagnostic.file == PRELUDE:
        return Diagnostic(diagnostic.severity, message, kind=diagnostic.kind, symbol=diagnostic.symbol)
    diagnostic = replace(diagnostic, message=message, file=names.get(diagnostic.file or "", diagnostic.file))
    key = file_key(diagnostic, unit)
    if key is not None and diagnostic.source_line is not None and diagnostic.line and diagnostic.column:
        seen = _ADDED.sub("", diagnostic.source_line)
        column: int | None = _column_without_additions(diagnostic.source_line, diagnostic.column)
        for original in lines(key)[diagnostic.line - 1 : diagnostic.line]:
            # Blanks are host code. Any other difference is a respelling, which may have moved the column.
            if all(ours in (theirs, " ", ";") for ours, theirs in zip(seen[:column], original, strict=False)):
                seen = original
            elif "#line" not in unit.includes.files[key].text:
                seen, column = original, None
        diagnostic = replace(diagnostic, source_line=seen, column=column)
    if len(diagnostic.source_line or "") > _MAX_LINE_SHOWN:
        diagnostic = replace(diagnostic, source_line=None)
    return diagnostic


def file_key(diagnostic: Diagnostic, unit: Unit) -> str | None:
    """Which of the user's files a message is about, if any."""
    key = MAIN if diagnostic.file == unit.request.name else diagnostic.file
    return key if key in unit.includes.files else None


def _column_without_additions(line: str, column: int) -> int:
    before = (match for match in _ADDED.finditer(line) if match.start() < column)
    return column - sum(min(match.end(), column - 1) - match.start() for match in before)


def _stray_characters(found: list[Diagnostic], unit: Unit, lines: Callable[[str], list[str]]) -> list[Diagnostic]:
    """Reports pasted characters, such as curly quotes, on lines with errors. NVRTC's own messages mislead there."""
    failing: dict[str, set[int | None]] = {}
    for diagnostic in found:
        if diagnostic.severity == "error" and (key := file_key(diagnostic, unit)) is not None:
            failing.setdefault(key, set()).add(diagnostic.line)
    for key, numbers in failing.items():
        strays = [one for one in stray_characters(unit.includes.files[key].text) if not numbers.isdisjoint(one.lines)]
        named = []
        for stray in strays[:_MAX_STRAYS]:
            line = lines(key)[stray.lines[0] - 1]
            shown = line if len(line) <= _MAX_LINE_SHOWN else None
            named.append(
                Diagnostic("error", stray.message, key or unit.request.name, stray.lines[0], stray.first_column, shown)
            )
        if named:
            return named
    return []
