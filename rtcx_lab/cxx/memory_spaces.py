"""Tells which memory a variable lies in, which neither its type nor its mangled name shows."""

from __future__ import annotations

import re
from collections.abc import Iterable

from rtcx_lab.cxx.index import ANY_SIZE, view
from rtcx_lab.cxx.lexer import WORD, without_comments
from rtcx_lab.cxx.macros import macro_definitions
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.ptx.symbols import declared_symbols

GLOBAL, SHARED = "__device__", "__shared__"
_QUALIFIERS = {"global": GLOBAL, "const": "__constant__", "shared": SHARED}
_IN_SOURCE = re.compile(r"\b(__constant__|__shared__)([^;=]{0,1000})")


def spaces_in_ptx(ptx: str) -> dict[str, str]:
    """The qualifier of each variable that other inputs can see, by its demangled name."""
    linked = (one for one in declared_symbols(ptx) if one.linkage in ("visible", "extern", "common"))
    return {demangle(one.name): _QUALIFIERS[one.directive] for one in linked if one.directive in _QUALIFIERS}


def alignments_in_ptx(ptx: str) -> dict[str, tuple[int, bool]]:
    """The alignment of each variable that other inputs can see, and whether it is defined here."""
    aligned = (one for one in declared_symbols(ptx) if one.directive in ("global", "const") and one.alignment)
    linked = (one for one in aligned if one.linkage in ("visible", "extern"))
    return {demangle(one.name): (int(one.alignment), one.linkage == "visible") for one in linked}


def may_hide_spaces(texts: Iterable[str], defines: Iterable[str]) -> bool:
    """Whether a macro stands for a qualifier, which `likely_spaces` would then miss."""
    return any(_IN_SOURCE.search(macro.body) for macro in macro_definitions(texts, defines))


@view(ANY_SIZE)
def likely_spaces(text: str) -> dict[str, str]:
    """Guesses, without compiling, which names are declared `__constant__` or `__shared__`."""
    found = _IN_SOURCE.findall(without_comments(text))
    return {word: space for space, rest in found for word in WORD.findall(re.sub(r"\[[^][]*\]", "", rest))}
