"""Lists the weak and visible symbols of a PTX module. It parses no bodies, and so is quick."""

from __future__ import annotations

import functools
import re
from collections import Counter

_HEAD = r"^[ \t]*\.%s\s+\.(\w+)\s+(?:\([^)]*\)\s*|\.[\w.()]+(?:\s+\d+)?\s+)*([\w$]+)"
_WEAK, _VISIBLE = (re.compile(_HEAD % linkage, re.MULTILINE) for linkage in ("weak", "visible"))


def weak_symbols_in(ptx: str) -> dict[str, str]:
    """The directive of each, such as `func`, `entry` or `global`."""
    return {name: directive for directive, name in _WEAK.findall(ptx)}


@functools.lru_cache(maxsize=4)
def unused_variables(ptx: str) -> frozenset[str]:
    """The weak variables that no code and no other variable refers to."""
    mentions = Counter(re.findall(r"[\w$]+", re.split(r"\.section\s", ptx, maxsplit=1)[0]))
    variables = (name for name, directive in weak_symbols_in(ptx).items() if directive not in ("func", "entry"))
    return frozenset(name for name in variables if mentions[name] == 1)


def visible_symbols(ptx: str) -> dict[str, str]:
    return {name: directive for directive, name in _VISIBLE.findall(ptx)}
