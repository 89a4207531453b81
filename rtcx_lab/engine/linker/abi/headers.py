"""The part of the ABI check that compares the structs and enums in two versions of one header."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.errors import Diagnostic, Severity


class _Type(NamedTuple):
    fragment: CompiledFragment
    header: str
    whole: str
    line: int
    layout: str | None = None

    def differs_from(self, other: _Type) -> bool:
        return self.layout != other.layout if self.layout and other.layout else self.whole != other.whole

    def at(self, severity: Severity, message: str) -> Diagnostic:
        return self.fragment.diagnostic(severity, message, self.header, self.line)


def header_conflicts(fragments: Sequence[CompiledFragment]) -> Iterator[Diagnostic]:
    yield from _not_compared(fragments)
    types: dict[tuple[str, str], list[_Type]] = {}
    for fragment in fragments:
        for header, named in (fragment.interface.definitions or {}).items():
            for name, row in named.items():
                types.setdefault((os.path.basename(header), name), []).append(_Type(fragment, header, *row))
    for (_, name), group in types.items():
        firsts: dict[str, _Type] = {}
        # A bundle knows a header by the path that it had when it was built, so only the file's name can match.
        shipped = next((one for one in group if not one.fragment.texts), None)
        for one in group:
            first = firsts.setdefault(one.header, one)
            if one.differs_from(first):
                yield from _two_definitions(name, first, one)
            elif shipped and shipped.fragment is not one.fragment and one.differs_from(shipped):
                yield one.at(
                    "warning",
                    f"{name} in '{one.fragment.name}' differs from the one that '{shipped.fragment.name}' took "
                    f"from {shipped.header}. If they share memory, use the bundle's header and macros.",
                )


def _two_definitions(name: str, *sides: _Type) -> Iterator[Diagnostic]:
    who, header = " and ".join(f"'{side.fragment.name}'" for side in sides), sides[0].header
    if len({side.fragment.header_digests[header] for side in sides}) == 1:
        yield sides[0].at("warning", f"{who} give other values to a macro or constant that the members of {name} use.")
        return
    yield Diagnostic("error", f"{who} took {name} from different versions of {header}. Compile both again.")
    yield from (side.at("note", f"as '{side.fragment.name}' has it") for side in sides)


def _not_compared(fragments: Sequence[CompiledFragment]) -> Iterator[Diagnostic]:
    firsts: dict[str, CompiledFragment] = {}
    for fragment in fragments:
        for header, version in fragment.header_digests.items():
            first = firsts.setdefault(header, fragment)
            is_unread = None in (first.interface.definitions, fragment.interface.definitions)
            if is_unread and first.header_digests[header] != version:
                yield Diagnostic(
                    "warning",
                    f"'{first.name}' and '{fragment.name}' have different versions of {header}. Their headers are too "
                    "large to compare the structs that are in no signature.",
                )
