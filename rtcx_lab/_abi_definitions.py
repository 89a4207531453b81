"""The part of the ABI check that compares inline definitions, of which the linker keeps one copy for all fragments."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from rtcx_lab._fragment import Fragment
from rtcx_lab.analysis._inline_clashes import inline_clashes
from rtcx_lab.errors import Diagnostic, Severity


def definition_conflicts(fragments: Sequence[Fragment]) -> list[Diagnostic]:
    return [*_header_versions(fragments), *_headers_of_bundles(fragments), *_inline_definitions(fragments)]


def _header_versions(fragments: Sequence[Fragment]) -> Iterator[Diagnostic]:
    first_versions: dict[str, Fragment] = {}
    first_definitions: dict[tuple[str, str], tuple[Fragment, str, int]] = {}
    for fragment in fragments:
        for header, version in fragment._header_digests.items():
            first = first_versions.setdefault(header, fragment)
            if first._header_digests[header] != version and None in (
                f._interface.definitions for f in (first, fragment)
            ):
                sides = f"'{first.name}' and '{fragment.name}'"
                yield Diagnostic(
                    "warning", f"{sides} have different versions of {header}, which could not be compared."
                )
            for name, (digest, line) in (fragment._interface.definitions or {}).get(header, {}).items():
                other, its_digest, its_line = first_definitions.setdefault((header, name), (fragment, digest, line))
                if its_digest != digest:
                    yield from _two_definitions(header, name, (other, its_line), (fragment, line))


def _two_definitions(header: str, name: str, *sides: tuple[Fragment, int]) -> Iterator[Diagnostic]:
    who = " and ".join(f"'{fragment.name}'" for fragment, _ in sides)
    if len({fragment._header_digests[header] for fragment, _ in sides}) == 1:
        message = (
            f"{who} give other values to a macro or constant that {name} uses. If it is inline, one copy serves both."
        )
        yield Diagnostic("warning", message, header, sides[0][1])
        return
    yield Diagnostic("error", f"{who} took {name} from different versions of {header}. Compile both again.")
    for fragment, line in sides:
        yield Diagnostic(
            "note", f"as '{fragment.name}' has it", header, line, None, fragment._source_line(header, line)
        )


def _headers_of_bundles(fragments: Sequence[Fragment]) -> Iterator[Diagnostic]:
    """A bundle knows a header by the path that it had when it was built, so only the file's name can match."""
    shipped = {
        (os.path.basename(header), name): (fragment, header, digest)
        for fragment in fragments
        if not fragment._texts
        for header, named in (fragment._interface.definitions or {}).items()
        for name, (digest, _) in named.items()
    }
    for fragment in fragments if shipped else ():
        for header, named in (fragment._interface.definitions or {}).items():
            for name, (digest, line) in named.items():
                other, its_header, its_digest = shipped.get((os.path.basename(header), name), (fragment, header, ""))
                if other is not fragment and its_header != header and its_digest != digest:
                    message = (
                        f"{name} in '{fragment.name}' differs from the one that '{other.name}' took from {its_header}. "
                        "If it is inline, one copy serves both. Use the header and the macros of the bundle's build."
                    )
                    yield Diagnostic("warning", message, header, line, None, fragment._source_line(header, line))


def _inline_definitions(fragments: Sequence[Fragment]) -> Iterator[Diagnostic]:
    for name, *places in inline_clashes([fragment._inline_source for fragment in fragments]):
        who = " and ".join(f"'{fragments[place.source].name}'" for place in places)
        message = (
            f"{who} each define {name}, differently, and the linker keeps one copy for both. "
            "Rename one, or put it in an unnamed namespace."
        )
        severities: tuple[tuple[Severity, str], ...] = (("warning", message), ("note", f"the other {name}"))
        for (source, file, line), (severity, text) in zip(places, severities, strict=True):
            yield Diagnostic(severity, text, file, line, None, fragments[source]._source_line(file, line))
