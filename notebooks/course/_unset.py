"""Finds a result that rests on a variable with no first value. The simulator starts registers at 0; a GPU does not."""

from __future__ import annotations

import re

_INSTRUCTION = re.compile(r"^\s*(?:@!?%\w+\s+)?([a-z][\w.:]*)\s+(\{[^}]*\}|[^,;]*),([^;]*);", re.MULTILINE)
_REGISTER = re.compile(r"%(?:r|rs|rd|f|fd)\d+\b")


def stores_unset_value(ptx: str) -> bool:
    """Whether it stores a register that can only be computed from itself, or from one that is never written."""
    stored: set[str] = set()
    steps = []
    for operation, first, rest in _INSTRUCTION.findall(ptx):
        sources = set(_REGISTER.findall(rest))
        if operation.startswith("st.global"):
            stored |= sources
        elif operation.startswith("selp"):  # it may never choose the one that is unset
            steps += [({first}, set(_REGISTER.findall(choice))) for choice in rest.split(",")[:2]]
        elif not first.startswith("["):
            steps.append((set(_REGISTER.findall(first)), sources))
    known: set[str] = set()
    while new := {register for results, sources in steps if sources <= known for register in results} - known:
        known |= new
    return not stored <= known
