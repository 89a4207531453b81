"""Predicts how far inlining multiplies code, from PTX in which nothing was inlined."""

from __future__ import annotations

import graphlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from rtcx_lab.cxx.type_text import parse_function, template_parts
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.ptx.parser import parse_module

_CALL = re.compile(r"\bcall(?:\.uni)?\s+(?:\([^)]*\)\s*,\s*)?([\w$]+)")
_FIRST_LINE = re.compile(r"\.loc\s+(\d+)\s+(\d+)")
_MIN_COPIES, _MIN_GROWTH, _MAX_CANDIDATES = 24, 4, 40


class Place(NamedTuple):
    """A function in the source. All instances of a template share one."""

    name: str
    file: str
    line: int


@dataclass(frozen=True)
class Function:
    place: Place
    is_kernel: bool
    instructions: int
    calls: Mapping[str, int]


class Blame(NamedTuple):
    place: Place
    copies: int
    call_sites: int


class FanOut(NamedTuple):
    blamed: list[Blame]
    """The most copied first."""
    cure: Place
    """The function to mark `__noinline__`."""
    instructions: int
    instructions_after: int


def read_functions(ptx: str, file_name: Callable[[str], str]) -> dict[str, Function]:
    module, functions = parse_module(ptx), {}
    for symbol, function in module.functions.items():
        if function.body is not None:
            first = _FIRST_LINE.search(function.body)
            file, line = (file_name(module.files.get(int(first[1]), "")), int(first[2])) if first else ("", 0)
            place = Place(template_parts(parse_function(demangle(symbol)).name)[0], file, line)
            calls = Counter(_CALL.findall(function.body))
            functions[symbol] = Function(place, function.is_kernel, function.body.count(";"), calls)
    return functions


def fan_out(
    functions: Mapping[str, Function], is_inlined: Callable[[Place], bool], is_users: Callable[[Place], bool]
) -> FanOut | None:
    """Finds the function whose inlining multiplies the code most. None if there is none among the user's."""
    order = _callers_first(functions)
    inlined = {place for place in {function.place for function in functions.values()} if is_inlined(place)}
    copies = _copies(functions, order, inlined)
    size = _instructions(functions, copies)
    by_place: Counter[Place] = Counter()
    sites: Counter[Place] = Counter()
    for symbol, count in copies.items():
        by_place[functions[symbol].place] += count
        for callee, calls in functions[symbol].calls.items():
            if callee in functions:
                sites[functions[callee].place] = max(sites[functions[callee].place], calls)
    candidates = [place for place, _ in by_place.most_common() if place in inlined and is_users(place)]
    if not candidates or max(copies.values()) < _MIN_COPIES:
        return None
    after = {
        p: _instructions(functions, _copies(functions, order, inlined - {p})) for p in candidates[:_MAX_CANDIDATES]
    }
    cure = min(after, key=after.__getitem__)
    if size < _MIN_GROWTH * after[cure]:
        return None
    return FanOut([Blame(p, by_place[p], sites[p]) for p in candidates if by_place[p] > 1], cure, size, after[cure])


def _callers_first(functions: Mapping[str, Function]) -> list[str]:
    graph = {symbol: {callee for callee in f.calls if callee in functions} for symbol, f in functions.items()}
    while True:
        try:
            return list(graphlib.TopologicalSorter(graph).static_order())[::-1]
        except graphlib.CycleError as error:  # recursion stays a call
            callee, caller = error.args[1][:2]
            graph[caller].discard(callee)


def _copies(functions: Mapping[str, Function], order: Iterable[str], inlined: set[Place]) -> dict[str, int]:
    called = {callee for function in functions.values() for callee in function.calls}
    uses: Counter[str] = Counter()
    copies = {}
    for symbol in order:
        function = functions[symbol]
        is_root = function.is_kernel or symbol not in called
        copies[symbol] = 1 if is_root else uses[symbol] if function.place in inlined else min(uses[symbol], 1)
        for callee, calls in function.calls.items():
            uses[callee] += copies[symbol] * calls
    return copies


def _instructions(functions: Mapping[str, Function], copies: Mapping[str, int]) -> int:
    return sum(functions[symbol].instructions * count for symbol, count in copies.items())
