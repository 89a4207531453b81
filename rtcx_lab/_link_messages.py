"""Puts the linker's messages in the user's terms: source names, cells and lines."""

from __future__ import annotations

from collections.abc import Sequence

from rtcx_lab._fragment import Fragment
from rtcx_lab.analysis._interface import Declaration
from rtcx_lab.engine._demangle import demangle
from rtcx_lab.engine._diagnostics import parse_log
from rtcx_lab.engine._link import DUPLICATE, UNDEFINED
from rtcx_lab.engine._link_inputs import LinkInput
from rtcx_lab.errors import Diagnostic, Severity


def warnings(log: str) -> list[Diagnostic]:
    return [diagnostic for diagnostic in parse_log(log) if diagnostic.severity == "warning"]


def failure(log: str, parts: Sequence[Fragment | LinkInput]) -> list[Diagnostic]:
    fragments = [part for part in parts if isinstance(part, Fragment)]
    found: list[Diagnostic] = []
    for diagnostic in parse_log(log):
        if match := UNDEFINED.search(diagnostic.message):
            found += _undefined(match[1], fragments) or [Diagnostic("error", diagnostic.message)]
        elif match := DUPLICATE.search(diagnostic.message):
            found += _duplicate(match[1], fragments) or [diagnostic]
        else:
            found.append(diagnostic)
    if not any(diagnostic.severity == "error" for diagnostic in found):
        reason = " ".join(row for row in log.splitlines() if row.startswith("ERROR"))
        found.append(Diagnostic("error", reason or "the linker gave no reason"))
    return list(dict.fromkeys(found))


def at(fragment: Fragment, declaration: Declaration, severity: Severity, message: str) -> Diagnostic:
    file = declaration.file or fragment.name
    return Diagnostic(severity, message, file, declaration.line, None, fragment._source_line(file, declaration.line))


def _declarations(identity: str, fragments: Sequence[Fragment]) -> list[tuple[Fragment, Declaration]]:
    pairs = (
        (f, (f._interface if f._interface.complete else f._full_interface).by_identity.get(identity)) for f in fragments
    )
    return [(fragment, declaration) for fragment, declaration in pairs if declaration]


def _undefined(name: str, fragments: Sequence[Fragment]) -> list[Diagnostic]:
    name = demangle(name)
    return [
        at(
            fragment,
            declaration,
            "error",
            f"'{fragment.name}' needs {name}, and no input defines it. Add the fragment that does.",
        )
        for fragment, declaration in _declarations(name, fragments)
        if not declaration.defined
    ]


def _duplicate(name: str, fragments: Sequence[Fragment]) -> list[Diagnostic]:
    owners = [pair for pair in _declarations(demangle(name), fragments) if pair[1].defined]
    if len(owners) < 2:
        return []
    (first, declaration), *others = owners
    listed = " and ".join(f"'{fragment.name}'" for fragment, _ in owners)
    message = f"{demangle(name)} is defined in {listed}. Link only one, or make it static or inline."
    return [at(first, declaration, "error", message), *(at(*other, "note", "defined here too") for other in others)]
