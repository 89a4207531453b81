"""Parses types and signatures as the demangler spells them, such as `float const (*) [3]`."""

from __future__ import annotations

import functools
import re
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from rtcx_lab.cxx.types import CType, array_of, named_type, pointer_to

_ANONYMOUS = "(anonymous namespace)"
_QUALIFIERS = re.compile(r"\s*(?:\b(?:const|volatile|restrict|noexcept)\b\s*)*")
_TRAILING_QUALIFIERS = re.compile(r"(?: (?:const|volatile|restrict)){1,3}$")
_OPERATOR = re.compile(r"operator\s*(?:\(\)|\[\]|[-+*/%^&|~!=<>,]+)")
_OPENERS, _CLOSERS = "<([{", ">)]}"
_MAX_DEPTH = 64


class FunctionName(NamedTuple):
    name: str
    """Qualified, with template arguments."""
    params: tuple[CType, ...] | None
    """None for a name that is not mangled, and so shows no types."""


@functools.lru_cache(maxsize=4096)
def parse_type(text: str) -> CType:
    """Gives an opaque type for text that it does not understand."""
    try:
        return _type(text.replace(_ANONYMOUS, "{anonymous}").strip(), 0)
    except ValueError:
        return CType("opaque", text)


@functools.lru_cache(maxsize=4096)
def parse_function(demangled: str) -> FunctionName:
    text = demangled.replace(_ANONYMOUS + "::", "")
    masked = _OPERATOR.sub(lambda match: "_" * len(match[0]), text)
    marks = _outer_positions(masked, "( ")
    opening = max((index for index in marks if masked[index] == "("), default=None)
    if opening is None or ")" not in text[opening:]:
        return FunctionName(text, None)
    # Only a template's name has its return type in front.
    spaces = [index for index in marks if index < opening and text[opening - 1] == ">"]
    start = max(spaces, default=-1) + 1
    params = split_arguments(text[opening + 1 : text.rindex(")")])
    return FunctionName(text[start:opening], tuple(map(parse_type, params)))


def split_arguments(text: str) -> list[str]:
    cuts = [-1, *_outer_positions(text, ","), len(text)]
    return [text[a + 1 : b].strip() for a, b in pairwise(cuts)] if text.strip() else []


def template_parts(name: str) -> tuple[str, list[str]]:
    """`a::b<int, 3>` gives `("a::b", ["int", "3"])`."""
    openings = _outer_positions(name, "<")
    if not openings or not name.endswith(">"):
        return name, []
    return name[: openings[-1]], split_arguments(name[openings[-1] + 1 : -1])


def _outer_positions(text: str, wanted: str) -> list[int]:
    positions, depth = [], 0
    for index, character in enumerate(text):
        if depth == 0 and character in wanted:
            positions.append(index)
        depth = max(0, depth + (character in _OPENERS) - (character in _CLOSERS))
    return positions


def _type(text: str, depth: int) -> CType:
    end = next(iter(_outer_positions(text, "*&([")), len(text))
    written = text[:end].strip()
    name = _TRAILING_QUALIFIERS.sub("", written)
    if not name or name.endswith("::") or depth > _MAX_DEPTH:
        raise ValueError(text)
    base = named_type(name)
    return _declarator(replace(base, const=True) if "const" in written[len(name) :] else base, text[end:], depth)


def _declarator(base: CType, text: str, depth: int) -> CType:
    text = text.strip()
    while text.startswith(("*", "&")):
        rest = text[2:] if text.startswith("&&") else text[1:]
        qualifiers = _leading_qualifiers(rest)
        base = replace(pointer_to(base, "pointer" if text[0] == "*" else "reference"), const="const" in qualifiers)
        text = rest[len(qualifiers) :]
        if (depth := depth + 1) > _MAX_DEPTH:
            raise ValueError(text)
    groups = []
    while text:
        end = _group_end(text)
        groups.append(text[:end])
        text = text[end + len(_leading_qualifiers(text[end:])) :]
    if depth + len(groups) > _MAX_DEPTH:
        raise ValueError(text)
    inner = groups.pop(0)[1:-1] if groups and groups[0].startswith(("(*", "(&")) else ""
    for group in reversed(groups):
        if group.startswith("["):
            base = array_of(base, int(group[1:-1]) if group[1:-1] else None)
        else:
            params = tuple(_type(param, depth + 1) for param in split_arguments(group[1:-1]))
            base = CType("function", element=base, params=params)
    return _declarator(base, inner, depth + 1) if inner else base


def _leading_qualifiers(text: str) -> str:
    match = _QUALIFIERS.match(text)
    return match[0] if match else ""


def _group_end(text: str) -> int:
    depth = 0
    for index, character in enumerate(text if text[0] in "([" else ""):
        depth += (character in "([") - (character in ")]")
        if depth == 0:
            return index + 1
    raise ValueError(text)
