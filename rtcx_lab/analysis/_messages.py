"""Puts the compiler's messages in the user's terms: their names, their lines, their text."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import replace

from rtcx_lab.analysis._probes import PROBE
from rtcx_lab.engine._compile import Unit
from rtcx_lab.engine._diagnostics import parse_log
from rtcx_lab.engine._includes import MAIN, PRELUDE
from rtcx_lab.errors import Diagnostic

_NAME_EXPRESSIONS = "__nv_name_map"
_MAX_LINE_SHOWN = 400


def compile_diagnostics(log: str, unit: Unit, file: str) -> list[Diagnostic]:
    """`file` is the name under which the compiler knew the source."""
    files = unit.includes.files
    lines = functools.cache(lambda name: files[name].text.split("\n"))
    found: list[Diagnostic] = []
    skipping = False
    for diagnostic in parse_log(log):
        if diagnostic.severity != "note" or diagnostic.source_line:
            skipping = _is_about_probes(diagnostic)
        if not skipping:
            found.append(_in_users_terms(diagnostic, unit, file, lines))
    return list(dict.fromkeys(found))


def _is_about_probes(diagnostic: Diagnostic) -> bool:
    column = (diagnostic.column or 0) - 1
    inside = any(probe.start() < column < probe.end() for probe in PROBE.finditer(diagnostic.source_line or ""))
    return diagnostic.severity != "error" and (inside or diagnostic.file == PRELUDE or "__rtcx" in diagnostic.message)


def _in_users_terms(diagnostic: Diagnostic, unit: Unit, file: str, lines: Callable[[str], list[str]]) -> Diagnostic:
    request = unit.request
    diagnostic = replace(diagnostic, message=diagnostic.message.replace(file, request.name))
    if diagnostic.file == _NAME_EXPRESSIONS:
        name = re.sub(r"^\s*#pragma nv_mangled_name &?", "", diagnostic.source_line or "")
        return Diagnostic(
            diagnostic.severity, f"cannot instantiate {name}: {diagnostic.message.partition(' Input name')[0]}"
        )
    if diagnostic.file == PRELUDE:
        return Diagnostic(diagnostic.severity, diagnostic.message)
    key = MAIN if diagnostic.file == file else diagnostic.file
    if key == MAIN:
        diagnostic = replace(diagnostic, file=request.name)
    if key in unit.includes.files and diagnostic.source_line is not None and diagnostic.line and diagnostic.column:
        original = lines(key)[diagnostic.line - 1 : diagnostic.line]
        seen = PROBE.sub("", diagnostic.source_line)
        column: int | None = len(PROBE.sub("", diagnostic.source_line[: diagnostic.column - 1])) + 1
        if original and seen.lstrip().startswith("#") and seen != original[0]:
            seen, column = original[0], None  # an include, rewritten to its file's full path
        diagnostic = replace(diagnostic, source_line=seen, column=column)
    if len(diagnostic.source_line or "") > _MAX_LINE_SHOWN:
        diagnostic = replace(diagnostic, source_line=None)
    return diagnostic
