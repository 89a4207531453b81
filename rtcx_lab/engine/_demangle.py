"""Turns mangled C++ names back into what the user wrote."""

import functools
import re

import pydemumble

_MANGLED = re.compile(r"\b_Z[\w.$]+")
# The compiler puts `static` names in a namespace of its own; the linker numbers clashing ones.
_INTERNAL_SCOPE = re.compile(r"_INTERNAL_\w+::")
_LINKER_SUFFIX = re.compile(r"[$.]\d+$")
_STATIC_PREFIX = re.compile(r"^__nv_static_(\d{1,4})_")
_MAX_LENGTH = 8192


@functools.lru_cache(maxsize=8192)
def demangle(name: str) -> str:
    """A name that is not mangled comes back as it is."""
    name = _LINKER_SUFFIX.sub("", name)
    if prefix := _STATIC_PREFIX.match(name):  # nvcc's, followed by a module name of that length
        name = name[prefix.end() + int(prefix[1]) + 1 :]
    if not name.startswith("_Z") or len(name) > _MAX_LENGTH:
        return name
    text = pydemumble.demangle(name)
    return _INTERNAL_SCOPE.sub("", text) if text else name


def demangle_within(text: str) -> str:
    return _MANGLED.sub(lambda match: demangle(match[0]), text)
