"""Turns mangled C++ names back into what the user wrote."""

import functools
import re

import pydemumble

_MANGLED = re.compile(r"\b_Z[\w.$]+")
# The compiler puts `static` names in a namespace of its own; the linker numbers clashing ones.
_INTERNAL_SCOPE = re.compile(r"_INTERNAL_\w+::")
_LINKER_SUFFIX = re.compile(r"[$.]\d+$")
_STATIC_PREFIX = re.compile(r"^__nv_static_(\d{1,4})_")
_BACK_REFERENCE = re.compile(r"S([0-9A-Z]{1,4})_")
_MAX_LENGTH = 8192
_MAX_DEMANGLED = 2**17
_REFERENCES_A_STEP = 8


@functools.lru_cache(maxsize=8192)
def demangle(name: str) -> str:
    """Demangles a name. One that is not mangled comes back as it is."""
    name = _LINKER_SUFFIX.sub("", name)
    if prefix := _STATIC_PREFIX.match(name):  # nvcc's, followed by a module name of that length
        name = name[prefix.end() + int(prefix[1]) + 1 :]
    if not name.startswith("_Z") or len(name) > _MAX_LENGTH or _explodes(name):
        return name
    text = pydemumble.demangle(name)
    return _INTERNAL_SCOPE.sub("", text) if text else name


def demangle_within(text: str) -> str:
    return _MANGLED.sub(lambda match: demangle(match[0]), text)


def _explodes(name: str) -> bool:
    """Whether the result would be huge. Each back-reference can double it, so this tries a few at a time."""
    starts = [match.start() for match in _BACK_REFERENCE.finditer(name)]
    for cut in starts[_REFERENCES_A_STEP::_REFERENCES_A_STEP]:
        harmless = _BACK_REFERENCE.sub(lambda match: f"S{'0' * len(match[1])}_", name[cut:])
        if len(pydemumble.demangle(name[:cut] + harmless)) > _MAX_DEMANGLED:
            return True
    return False
