"""Lists the symbols of a PTX module. It parses no bodies, and so is quick."""

from __future__ import annotations

import functools
import re
from collections import Counter
from typing import NamedTuple

_DECLARATION = re.compile(
    r"^(?:[ \t]*\.(visible|weak|extern|common)\s+|(?=\.(?:entry|func|global|const)\s))\.(\w+)\s+"
    r"(?:\([^)]*\)\s*|\.align\s+(\d{1,9})\s+|\.(?!align\s)[\w.()]+(?:\s+\d+)?\s+)*([\w$]+)",
    re.MULTILINE,
)


class Symbol(NamedTuple):
    linkage: str
    """Empty for one that only this module can see."""
    directive: str
    """Such as `func`, `entry` or `global`."""
    alignment: str
    name: str


def declared_symbols(ptx: str) -> list[Symbol]:
    return list(map(Symbol._make, _DECLARATION.findall(ptx)))


def weak_symbols_in(ptx: str) -> dict[str, str]:
    """Returns each one's directive, by name."""
    return {one.name: one.directive for one in declared_symbols(ptx) if one.linkage == "weak"}


@functools.lru_cache(maxsize=4)
def unused_variables(ptx: str) -> frozenset[str]:
    """The weak variables that no code and no other variable refers to."""
    mentions = Counter(re.findall(r"[\w$]+", re.split(r"\.section\s", ptx, maxsplit=1)[0]))
    variables = (name for name, directive in weak_symbols_in(ptx).items() if directive not in ("func", "entry"))
    return frozenset(name for name in variables if mentions[name] == 1)


def visible_symbols(ptx: str) -> dict[str, str]:
    return {one.name: one.directive for one in declared_symbols(ptx) if one.linkage == "visible"}
