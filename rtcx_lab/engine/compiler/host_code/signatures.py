"""Reads what NVRTC must be told of a host function whose declaration names types that only the host has."""

from __future__ import annotations

import re
import zlib
from collections.abc import Container, Iterator
from typing import NamedTuple

from rtcx_lab.cxx.entities import Entity
from rtcx_lab.cxx.lexer import ANGLES, group_end
from rtcx_lab.cxx.outline import Outline
from rtcx_lab.cxx.type_text import split_arguments

# No number, pointer or class of the user's converts to any of these, except a pointer to a string.
_LIBRARY_CLASS = re.compile(
    r"(?<![\w:])(?:(?P<scope>(?:::)?std::)?(?:(?P<text>string)|[io]?(?:f|string)stream|(?:io|i|o)stream|FILE|mt19937(?:_64)?"
    r"|(?P<template>vector|deque|list|queue|stack|(?:unordered_)?(?:multi)?(?:map|set))(?=\s*<))"
    r"|thrust::(?P<thrust>(?:device|host)_vector)(?=\s*<)|(?:torch|at)::Tensor|cv::Mat)\b"
)
_NAMES_A_PARAMETER = re.compile(r"(?:[*&>]|\b(?:char|int|long|float|double|bool|\w+_t))\s*(?:const\s*)?$")
_NESTED_NAME = re.compile(r"\s*::")
_OPERATOR_AND_BRACKET = re.compile(r"\boperator\b\s*(?:\( *\)\s*)?[^(]{0,500}\(")
_NAME_AND_BRACKET = re.compile(r"(~?\b\w+)\s*(?:<[^()]{0,200}>\s*)?\(")
_NOT_A_CONVERSION = re.compile(r"\boperator\s*(?:new\b|delete\b|[^\w\s:])")
_DEDUCED = re.compile(r"\bauto\b|\bdecltype\s*\( {4,8}\)\s*\w")
_MAX_SPELLING = 1000
ANY_NUMBER = 99


class LibraryClass(NamedTuple):
    start: int
    end: int
    number: int
    """The same for the same spelling."""
    is_text: bool


class Parameters(NamedTuple):
    start: int
    end: int
    """Offsets of the brackets."""
    texts: list[str]

    @property
    def fewest(self) -> int:
        return sum("=" not in text and "..." not in text for text in self.texts)

    @property
    def most(self) -> int:
        return ANY_NUMBER if any("..." in text for text in self.texts) else len(self.texts)


def library_classes(code: str, start: int, end: int, own_types: Container[str]) -> Iterator[LibraryClass]:
    """Finds host classes such as `std::vector<int>`, but not `std::vector<int>::size_type`, which may be any type."""
    position = start
    while match := _LIBRARY_CLASS.search(code, position, end):
        position = match.end()
        if match["template"] or match["thrust"]:
            closed = group_end(code, code.index("<", position) + 1, min(end, position + _MAX_SPELLING), ANGLES)
            if closed is None:
                return
            position = closed
        before = code[max(start, match.start() - 40) : match.start()]
        is_bare = "::" not in match[0]
        if _NESTED_NAME.match(code, position) or (
            is_bare and (match[0] in own_types or _NAMES_A_PARAMETER.search(before))
        ):
            continue
        spelling = "".join(code[match.start() : position].split()).replace("std::", "")
        yield LibraryClass(match.start(), position, zlib.crc32(spelling.encode()), is_text=bool(match["text"]))


def parameters(outline: Outline, function: Entity) -> Parameters | None:
    named = (match for match in _NAME_AND_BRACKET.finditer(function.head) if match[1] == function.names[0])
    if (match := _OPERATOR_AND_BRACKET.search(function.head) if function.is_operator else next(named, None)) is None:
        return None
    start = function.item.after_template + match.end() - 1
    if (end := outline.closer(start)) is None:
        return None
    texts = split_arguments(outline.flat(start + 1, end))
    return Parameters(start, end, [] if texts == ["void"] else texts)


def is_conversion(function: Entity) -> bool:
    return function.is_operator and not _NOT_A_CONVERSION.search(function.head)


def is_constructor(function: Entity, owner: Entity | None) -> bool:
    return function.is_function and owner is not None and function.names[0] in owner.names


def deduces_result(function: Entity) -> bool:
    return "auto" in function.words and _DEDUCED.search(function.head) is not None and "->" not in function.head
