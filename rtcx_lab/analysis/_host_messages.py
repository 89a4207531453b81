"""What the user is told about host code."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from itertools import pairwise

from rtcx_lab.analysis._entities import WORD, words_of
from rtcx_lab.analysis._host_code import Found, Removal
from rtcx_lab.analysis._messages import HOST_CODE
from rtcx_lab.engine._includes import MAIN
from rtcx_lab.errors import Diagnostic

_UNUSED = re.compile(
    r'(?:variable|function) "(?:[^"]*::)?(\w+)[^"]*" was (?:declared but never referenced|set but never used)'
)
_MISSED = re.compile(r'identifier "(\w+)" is undefined|has no member "(\w+)"|incomplete type "(?:[^"]*::)?(\w+)"')
_DECLARED_ONLY = re.compile(r'(function ".*") was declared deprecated \("rtcx: host code"\)')
_STD_NAME = re.compile(r"(?:std|thrust)::\w+")
_NOT_A_KERNEL = 'attribute "__global__" does not apply here'
_NOT_A_VARIABLE = 'incomplete type "void" is not allowed'
_MAX_NAMES = 12


def is_about_host_code(diagnostic: Diagnostic) -> bool:
    return diagnostic.severity == "error" and diagnostic.message.startswith(HOST_CODE)


def is_about_empty_header(diagnostic: Diagnostic) -> bool:
    return diagnostic.severity == "note" and diagnostic.message.endswith("so it is left empty")


def left_out_note(removal: Removal, name: str) -> list[Diagnostic]:
    by_file: dict[str, dict[str, None]] = {}
    for qualified, found in removal.left_out():
        by_file.setdefault(found.file, {})[qualified] = None
    parts = [_listed(list(by_file.pop(MAIN)), _MAX_NAMES)] if MAIN in by_file else []
    parts += [f"{_listed(list(names), 3)} in {os.path.basename(file)}" for file, names in by_file.items()][:_MAX_NAMES]
    if len(by_file) > _MAX_NAMES:
        parts.append(f"more in {len(by_file) - _MAX_NAMES} other headers")
    return [Diagnostic("note", f"host code was left out: {'; '.join(parts)}", name)] if parts else []


def without_host_noise(diagnostics: list[Diagnostic], removal: Removal) -> list[Diagnostic]:
    """Drops the warnings that only the removal caused."""
    program, kept = removal.program, []
    host_words: frozenset[str] | None = None
    for diagnostic in diagnostics:
        if diagnostic.severity == "note" and '"deprecated" attribute' in diagnostic.message:
            continue
        if match := _DECLARED_ONLY.match(diagnostic.message):
            diagnostic = replace(diagnostic, message=f"{match[1]} is host code: mark it __host__ __device__")
        if diagnostic.severity == "warning" and (unused := _UNUSED.match(diagnostic.message)):
            if host_words is None:
                host_words = frozenset().union(*(_words(removal, found) for _, found in removal.left_out()))
                host_words |= words_of("\n".join(program.macros.bodies.values()))
                host_words &= {name for _, one in program.entities for name in one.names}
            if unused[1] in host_words:
                continue
        kept.append(diagnostic)
    return kept


def is_missing_body(diagnostic: Diagnostic) -> bool:
    return diagnostic.message.endswith("was referenced but not defined")


def without_misread_function(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """With an unknown `T`, the compiler reads `void k(T* p)` as a variable, and is lost from there on."""
    void = next(filter(_is_misread_function, diagnostics), None)
    if void is None:
        return diagnostics
    later = [one for one in diagnostics if one.file == void.file and _position(one) > _position(void)]
    cause = min((one for one in later if one.severity == "error"), key=_position, default=None)
    if cause is None:
        return diagnostics
    earlier = [
        one
        for one in diagnostics[: diagnostics.index(void)]
        if one not in later and one.message != _NOT_A_KERNEL and _position(one) != _position(void)
    ]
    return [*earlier, cause, *filter(is_about_empty_header, diagnostics)]


def _is_misread_function(diagnostic: Diagnostic) -> bool:
    after = (diagnostic.source_line or "")[(diagnostic.column or 1) - 1 :]
    return diagnostic.message == _NOT_A_VARIABLE and re.match(r"\w+\s*\(", after) is not None


def _position(diagnostic: Diagnostic) -> tuple[int, int]:
    return diagnostic.line or 0, diagnostic.column or 0


def explained_errors(diagnostics: list[Diagnostic], removal: Removal, name: str) -> list[Diagnostic]:
    """Where device code misses a name that went with the host code, says so."""
    # After a bracket or a semicolon that is missing, host code cannot be told from the rest.
    for error, note in pairwise(diagnostics):
        if error.line is None and note.message == 'to match this "{"':
            return [replace(note, severity="error", message='this "{" is never closed')]
    gone = {one: found for _, found in removal.left_out() for one in found.entity.names}
    explained: list[Diagnostic] = []
    for diagnostic in diagnostics:
        if is_about_host_code(diagnostic) and any(one.severity == "error" for one in explained):
            break
        explained.append(diagnostic)
        if diagnostic.severity != "error":
            continue
        if is_missing_body(diagnostic) and not gone.keys().isdisjoint(WORD.findall(diagnostic.message)[1:2]):
            explained[-1] = replace(
                diagnostic, message="device code calls this, but it is host code: mark it __device__"
            )
        used = _STD_NAME.match(diagnostic.source_line or "", (diagnostic.column or 1) - 1)
        missed = _MISSED.search(diagnostic.message)
        if missed and (found := gone.pop(word := missed[missed.lastindex or 0], None)):
            cure = "mark it __device__" if found.entity.is_function else "make it const, __constant__ or __device__"
            message = f"{word} is host code, which a kernel cannot use: {cure}"
            explained.append(Diagnostic("note", message, found.file or name, removal.program.line_of(found)))
        elif used and diagnostic.message == "qualified name is not allowed":
            explained[-1] = replace(diagnostic, message=f"device code cannot use {used[0]}, nor a class that holds one")
    return explained


def _words(removal: Removal, found: Found) -> frozenset[str]:
    return words_of(removal.program.outlines[found.file].code[found.entity.item.start : found.entity.item.end])


def _listed(names: list[str], most: int) -> str:
    # A program is known by its main.
    names.sort(key=lambda name: name != "main")
    return ", ".join(names) if len(names) <= most + 1 else f"{', '.join(names[:most])} and {len(names) - most} more"
