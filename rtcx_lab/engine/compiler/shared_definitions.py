"""Fingerprints the structs and enums that a source takes from its headers.

Kernels can share memory through a struct that is in no signature, and that no debug information mentions. So two
versions of a header are compared by their text.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from rtcx_lab.cxx.definitions import MAX_CHARACTERS, Definition, definitions, macro_definition
from rtcx_lab.cxx.lexer import WORD, without_comments
from rtcx_lab.engine.headers.includes import MAIN
from rtcx_lab.util.digest import digest_json
from rtcx_lab.util.graphs import reachable

ByName = Mapping[str, Sequence[Definition]]
_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include\b", re.MULTILINE)
_NOT_A_DIRECTIVE = re.compile(r"^[ \t]*(?:[^#\s]|#[ \t]*define)", re.MULTILINE)
_MAY_DEFINE_A_TYPE = re.compile("struct|class|union|enum")
_PLAIN_MACRO = re.compile(r"# ?define (\w+)(?: (.*))?")


def shared_definitions(
    texts: Mapping[str, str], defines: Iterable[str]
) -> dict[str, dict[str, tuple[str, int, str]]] | None:
    """By header and by name: a digest of the whole type, its line, and a digest of what decides its layout.

    None for headers too large to read for every compile.
    """
    headers = {name: text for name, text in texts.items() if name != MAIN}
    if sum(map(len, headers.values())) > MAX_CHARACTERS:
        return None
    if not any(map(_MAY_DEFINE_A_TYPE.search, headers.values())):
        return {}
    by_header = {header: _by_name(definitions(text)) for header, text in headers.items()}
    every = [one for named in by_header.values() for group in named.values() for one in group]
    if not any(one.layout for one in every):
        return {}
    source = without_comments(texts[MAIN])
    named = _by_name([*every, *_before_the_includes(source), *map(macro_definition, defines)])
    used = reachable(WORD.findall(source), lambda word: [w for one in named.get(word, ()) for w in one.words])
    private = {word for word, group in named.items() if not any(one.is_shared for one in group)}
    not_types = {word for word, group in named.items() if not any(one.layout for one in group)}
    shared: dict[str, dict[str, tuple[str, int, str]]] = {}

    def fingerprint(group: Sequence[Definition], followed: set[str]) -> str:
        reached = _dependencies(group, named, followed)
        return digest_json(sorted(one.digest for one in (*group, *reached)))[:16]

    for header, own in by_header.items():
        for word in sorted(own.keys() & used - private):
            if layouts := [one.layout for one in own[word] if one.layout]:
                whole, layout = fingerprint(own[word], private), fingerprint(layouts, not_types)
                shared.setdefault(header, {})[word] = whole, own[word][0].line, layout
    return shared


def _by_name(found: Iterable[Definition]) -> dict[str, list[Definition]]:
    named: dict[str, list[Definition]] = {}
    for one in found:
        named.setdefault(one.name, []).append(one)
    return named


def _dependencies(group: Sequence[Definition], named: ByName, followed: set[str]) -> list[Definition]:
    """Finds the definitions that `group` uses, directly or not, through the words in `followed` alone."""

    def uses(word: str) -> list[str]:
        return [used for one in named[word] for used in (*one.words, *one.conditions) if used in followed]

    # An `#if` counts where it chooses among definitions, and not where it only leaves one out.
    roots = {word for one in group for word in (*one.words, *(one.conditions if len(group) > 1 else ()))}
    return [one for word in reachable(roots & followed, uses) for one in named[word]]


def _as_option(one: Definition) -> Definition:
    """`#define N 1` in a source is the same as `-DN=1`."""
    macro = _PLAIN_MACRO.fullmatch(one.code)
    return (
        macro_definition("=".join(filter(None, macro.groups())))._replace(conditions=one.conditions) if macro else one
    )


def _before_the_includes(source: str) -> list[Definition]:
    """The macros, constants and types with which a source sets its headers up."""
    start = source[: max((found.start() for found in _INCLUDE.finditer(source)), default=0)]
    if len(start) > MAX_CHARACTERS or not _NOT_A_DIRECTIVE.search(start):
        return []
    return [_as_option(one)._replace(is_shared=False) for one in definitions(start)]
