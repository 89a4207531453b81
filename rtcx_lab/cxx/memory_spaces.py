"""Tells which memory a variable lies in, which neither its type nor its mangled name shows."""

from __future__ import annotations

import re
from collections.abc import Iterable

from rtcx_lab.cxx.index import ANY_SIZE, view
from rtcx_lab.cxx.lexer import WORD, without_comments
from rtcx_lab.cxx.macros import macro_definitions
from rtcx_lab.formats.demangle import demangle

GLOBAL, SHARED = "__device__", "__shared__"
_QUALIFIERS = {"global": GLOBAL, "const": "__constant__", "shared": SHARED}
_IN_PTX = re.compile(
    r"^\.(?:visible|extern|common)\s+\.(global|const|shared)\s+(?:\.[\w.()]+(?:\s+\d+)?\s+)+([\w$]+)", re.MULTILINE
)
_ALIGNED = re.compile(
    r"^\.(visible|extern)\s+\.(?:global|const)\s+(?:\.attribute\S+\s+)?\.align\s+(\d{1,9})\s+\.\w+\s+([\w$]+)",
    re.MULTILINE,
)
_IN_SOURCE = re.compile(r"\b(__constant__|__shared__)([^;=]{0,1000})")


def spaces_in_ptx(ptx: str) -> dict[str, str]:
    """The qualifier of each variable that other inputs can see, by its demangled name."""
    return {demangle(symbol): _QUALIFIERS[space] for space, symbol in _IN_PTX.findall(ptx)}


def alignments_in_ptx(ptx: str) -> dict[str, tuple[int, bool]]:
    """The alignment of each variable that other inputs can see, and whether it is defined here."""
    return {demangle(symbol): (int(size), linkage != "extern") for linkage, size, symbol in _ALIGNED.findall(ptx)}


def may_hide_spaces(texts: Iterable[str], defines: Iterable[str]) -> bool:
    """Whether a macro stands for a qualifier, which `likely_spaces` would then miss."""
    return any(_IN_SOURCE.search(macro.body) for macro in macro_definitions(texts, defines))


@view(ANY_SIZE)
def likely_spaces(text: str) -> dict[str, str]:
    """A guess that costs no compile: by word, the qualifier of a declaration that has it, unless that is global."""
    found = _IN_SOURCE.findall(without_comments(text))
    return {word: space for space, rest in found for word in WORD.findall(re.sub(r"\[[^][]*\]", "", rest))}
