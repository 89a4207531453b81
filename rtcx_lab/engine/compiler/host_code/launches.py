"""Finds the template instances that host code launches by name, as in `scale<float, 4><<<1, 32>>>(x)`."""

from __future__ import annotations

import bisect
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from rtcx_lab.cxx.entities import Entity
from rtcx_lab.cxx.lexer import WORD
from rtcx_lab.cxx.outline import Outline
from rtcx_lab.cxx.type_text import split_arguments

_CHEVRONS = re.compile(r">\s*<\s*<\s*<")
_ARGUMENTS = re.compile(r"[\w\s,:<>+\-*/()]*", re.ASCII)
_CALLEE = re.compile(r"(?<![\w:])((?:\w+::)*)(\w+)\s*$")
_LOCAL_NAME = re.compile(r"\b(\w+)\s*(?:=(?!=)|:(?!:))|\btypedef\b[^;]{1,200}\b(\w+)\s*;")
_LOCAL_CONSTANT = re.compile(r"\bconst(?:expr)?\s[\w\s:]{1,60}?\b(\w+)\s*[={]([^;{},]{1,100})\}?\s*;")
_TYPE_WORDS = {"bool", "char", "double", "float", "int", "long", "short", "size_t", "unsigned"}
_MAX_LENGTH = 400


class Launch(NamedTuple):
    instance: str
    is_conditional: bool
    """It stands in a preprocessor branch, which may be one that is never compiled."""


class KernelTemplate(NamedTuple):
    scope: str
    required_arguments: int
    """Fewer than these, and the rest come from the launch's arguments, whose types are not known."""

    @staticmethod
    def of(outline: Outline, kernel: Entity) -> KernelTemplate:
        parameters = split_arguments(outline.template_parameters(kernel.item))
        required = sum("=" not in parameter and "..." not in parameter for parameter in parameters)
        return KernelTemplate("::".join(filter(None, kernel.item.scope)), required)


def launched_instances(
    outline: Outline, host: Entity, kernels: Mapping[str, Collection[KernelTemplate]]
) -> Iterator[Launch]:
    """Yields the instances that one host function launches, unless they name a local such as its own `T`."""
    item, code = host.item, outline.code
    local: set[str] | None = None
    constants: dict[str, list[tuple[int, str]]] = {}
    for chevrons in _CHEVRONS.finditer(code, item.head_end, item.end):
        text = code[max(item.head_end, chevrons.start() - _MAX_LENGTH) : chevrons.start() + 1]
        opening = _opening_bracket(text)
        callee = _CALLEE.search(text, 0, opening)
        arguments = " ".join(text[opening + 1 : -1].split())
        if callee is None or callee[2] not in kernels or not _ARGUMENTS.fullmatch(arguments):
            continue
        if local is None:
            local = {name for names in _LOCAL_NAME.findall(code, item.start, item.end) for name in names}
            for parameter in split_arguments(outline.template_parameters(item)):
                local.update(WORD.findall(parameter.partition("=")[0])[-1:])
            local -= _TYPE_WORDS
            for constant in _LOCAL_CONSTANT.finditer(code, item.head_end, item.end):
                value = _with_constants(constant[2], constants, constant.start())
                constants.setdefault(constant[1], []).append((constant.start(), value[:_MAX_LENGTH]))
        arguments = _with_constants(arguments, constants, chevrons.start())
        if not local.isdisjoint(WORD.findall(arguments)) or not _ARGUMENTS.fullmatch(arguments):
            continue
        count = len(split_arguments(arguments))
        scopes = [kernel.scope for kernel in kernels[callee[2]] if kernel.required_arguments <= count]
        here = "::".join(filter(None, item.scope))
        scopes = [scope for scope in scopes if f"{scope}::".endswith(callee[1])]
        if scopes:
            scope = max(scopes, key=lambda scope: (here.startswith(scope), len(scope)))
            name = "::".join(filter(None, [scope, callee[2]]))
            yield Launch(f"{name}<{arguments}>", outline.is_conditional(chevrons.start()))


def _with_constants(text: str, constants: Mapping[str, list[tuple[int, str]]], offset: int) -> str:
    """Puts in the value of each local constant, from its last definition before `offset`."""

    def value(word: re.Match[str]) -> str:
        definitions = constants.get(word[0], [])
        index = bisect.bisect_left(definitions, (offset, ""))
        spelling = definitions[index - 1][1] if index else word[0]
        return spelling if spelling.isalnum() or not index else f"({spelling})"

    return WORD.sub(value, " ".join(text.split()))


def _opening_bracket(text: str) -> int:
    depth = 0
    for index in reversed(range(len(text))):
        depth += (text[index] == ">") - (text[index] == "<")
        if depth == 0:
            return index
    return 0
