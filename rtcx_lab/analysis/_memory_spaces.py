"""Tells which memory a variable lies in, which neither its type nor its mangled name shows."""

from __future__ import annotations

import functools
import re

from rtcx_lab.analysis._entities import WORD
from rtcx_lab.engine._demangle import demangle
from rtcx_lab.engine._directives import without_comments

GLOBAL, SHARED = "__device__", "__shared__"
_QUALIFIERS = {"global": GLOBAL, "const": "__constant__", "shared": SHARED}
_IN_PTX = re.compile(
    r"^\.(?:visible|extern|common)\s+\.(global|const|shared)\s+(?:\.[\w.()]+(?:\s+\d+)?\s+)+([\w$]+)", re.MULTILINE
)
_IN_SOURCE = re.compile(r"\b(__constant__|__shared__)([^;=]{0,1000})")


def spaces_in_ptx(ptx: str) -> dict[str, str]:
    """The qualifier of each variable that other inputs can see, by its demangled name."""
    return {demangle(symbol): _QUALIFIERS[space] for space, symbol in _IN_PTX.findall(ptx)}


@functools.lru_cache(maxsize=256)
def likely_spaces(text: str) -> dict[str, str]:
    """A guess that costs no compile: by word, the qualifier of a declaration that has it, unless that is global."""
    found = _IN_SOURCE.findall(without_comments(text))
    return {word: space for space, rest in found for word in WORD.findall(re.sub(r"\[[^][]*\]", "", rest))}
