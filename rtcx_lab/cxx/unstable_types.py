"""Thrust's and CUB's types, which keep no ABI between versions or even between targets."""

from __future__ import annotations

import re

from rtcx_lab.cxx.types import CType, types_within

WHY_TAGS_DIFFER = "Thrust and CUB tag their types with a version and a target, and both must match"

_TAG = re.compile(r"\b(?:THRUST|CUB|_V)_\d+\w*(?=::)")
_LIBRARY_TYPE = re.compile(r"(?<![\w:])(thrust|cub)::(?:(?:THRUST|CUB|_V)_\d+\w*::)?((?:\w+::)*\w+)")
_REPLACEMENTS = {
    "complex": "cuda::std::complex",
    "pair": "cuda::std::pair",
    "KeyValuePair": "cuda::std::pair",
    "tuple": "cuda::std::tuple",
    "optional": "cuda::std::optional",
    "device_ptr": "a plain pointer or cuda::std::span",
    "plus": "cuda::std::plus",
}


def unstable_types(*types: CType) -> list[str]:
    """Names the Thrust and CUB types in these types, template arguments and members included."""
    return list(dict.fromkeys(name for ctype in types_within(types) for name in unstable_names(ctype.name)))


def unstable_names(text: str) -> list[str]:
    return [f"{library}::{name}" for library, name in _LIBRARY_TYPE.findall(text)]


def belongs_to_the_libraries(name: str) -> bool:
    return bool(_LIBRARY_TYPE.match(name))


def replacement(name: str) -> str:
    return _REPLACEMENTS.get(name.rpartition("::")[2], "a cuda::std:: type, or a struct of your own")


def advice(symbol: str, name: str) -> str:
    library = "Thrust" if name.startswith("thrust") else "CUB"
    return (
        f"{symbol} has {name} in its signature, and {library} keeps no ABI between versions or targets. "
        f"Use {replacement(name)}."
    )


def without_tags(text: str) -> str:
    return re.sub(_TAG.pattern + "::", "", text) if "::" in text else text


def tag_difference(one: str, other: str) -> tuple[str, str] | None:
    """The first two tags that differ, if the names differ in nothing else."""
    if one == other or _TAG.sub("", one) != _TAG.sub("", other):
        return None
    pairs = zip(_TAG.findall(one), _TAG.findall(other), strict=False)
    return next(((f"tagged {a}", f"tagged {b}") for a, b in pairs if a != b), None)
