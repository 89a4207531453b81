"""Copies or shares the memory that a launch can reach with the guard process, and translates the pointers in it."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtcx_lab.backends.guard.layout import Layout, plan
from rtcx_lab.backends.guard.memory import CallerMemory
from rtcx_lab.backends.guard.process import GuardProcess, GuardRefusal
from rtcx_lab.cxx.pointers import Offsets, Pointers, Words, pointers_in, repeated, words_of
from rtcx_lab.cxx.types import CType
from rtcx_lab.errors import LaunchError
from rtcx_lab.launch.addresses import AddressMap, Bytes, Span, Spans
from rtcx_lab.launch.arguments import Signature
from rtcx_lab.launch.arrays import ArrayView
from rtcx_lab.launch.records import ArrayArgument, PackedArguments
from rtcx_lab.launch.variables import Variable

_CHUNK = 8 << 20
_MAX_GUESSED_BYTES = 1 << 30
# Smaller words are null, counts or a function's offset, and are the same in every process.
_LOWEST_ADDRESS, _HIGHEST_ADDRESS = 1 << 32, 1 << 57


@dataclass(frozen=True)
class DeviceVariable(Variable):
    span: Span
    arrays: Sequence[ArrayArgument] = ()
    """The arrays that were assigned to it."""


class Extent(NamedTuple):
    """An array or a variable, as a message names it."""

    name: str
    span: Span
    first: int
    """The address of item 0."""
    item_size: int


class _PointerGroup(NamedTuple):
    """Pointers of one type in one array, variable or parameter."""

    name: str
    places: Offsets
    """Their own addresses. For parameters, their offsets."""
    target: CType | None
    values: Words


def refusal(message: str) -> LaunchError:
    """Returns the error for a launch that only the guard cannot make."""
    return LaunchError(message, kind="guard")


class MemoryTransfer:
    def __init__(
        self,
        signature: Signature,
        arguments: PackedArguments,
        variables: Sequence[DeviceVariable],
        memory: CallerMemory,
    ) -> None:
        self._kernel, self._variables, self._memory = signature.name, variables, memory
        self._parameters = np.frombuffer(arguments.data, np.uint8)
        self._extents = [
            Extent(v.name, v.span, v.span.start, (v.type.target.size if v.type.kind == "array" else v.type.size) or 1)
            for v in variables
        ]
        self._arrays: list[Span] = []
        self._tables: list[Span] = []
        self._empty: set[int] = set()
        self._textures: dict[int, ArrayArgument] = {}
        """By their handles' offsets in the parameters, or addresses in variables."""
        words = words_of(self._parameters)
        self._in_parameters = [
            _PointerGroup(slot.name or "a parameter", offsets + slot.offset, target, words[offsets + slot.offset])
            for slot in signature.slots
            for offsets, target in pointers_in(slot.type, integers=True)
        ]
        self._in_memory: list[_PointerGroup] = []
        self._add_arrays(arguments.arrays, self._in_parameters, 0)
        for variable in variables:
            if variable.can_change:
                held = self._add_pointers(variable.name, variable.span, pointers_in(variable.type))
                self._add_arrays(variable.arrays, held, variable.span.start)
        self._check_followable()
        self._places = np.unique(np.concatenate([np.zeros(0, np.int64), *(h.places for h in self._in_memory)]))
        self._map = AddressMap([])
        self._sent: list[tuple[Span, int, Bytes]] = []

    def layout(self, exact: bool, share: bool = True) -> Layout:
        in_variables = Spans(variable.span for variable in self._variables)

        def outside_variables(spans: Sequence[Span]) -> list[Span]:
            return [span for span in spans if not in_variables.overlap(span)]

        bare = [address for address in self._bare_addresses() if not in_variables.overlap(Span(address, address + 1))]
        layout = plan(
            outside_variables(self._arrays),
            outside_variables(self._tables),
            # An empty view may mark where another ends, but there is nothing in it to check.
            bare if exact else [*bare, *self._empty],
            self._memory.allocation if share else self._memory.unshared,
            exact,
        )
        if layout.guessed_bytes > _MAX_GUESSED_BYTES:
            raise refusal(
                f"{self._kernel}: a bare address leads into an allocation of {layout.guessed_bytes >> 20:,} MiB, "
                f"all of which this launch would have to copy. The limit is {_MAX_GUESSED_BYTES >> 20:,} MiB. "
                "Pass the array itself, or rtcx.pointer(array)."
            )
        return layout

    def check_heap_pointers(self, own_addresses: Container[int]) -> None:
        """Refuses pointers into this process's device heap: the guard's heap has the same addresses, but other data."""
        for held in self._in_memory:
            foreign = (address for address in _addresses(held.values) if address not in own_addresses)
            if held.target and not all(map(self._is_the_callers, foreign)):
                raise refusal(
                    f"{self._kernel}: {held.name} points to memory that is no array, such as that of malloc or new in "
                    "an earlier kernel, and the guard process cannot reach it. Set it to null and guard the kernel "
                    "that allocates it too, with no check, or launch this one unguarded."
                )

    def send(self, process: GuardProcess, module: int, layout: Layout, aligned: bool) -> bytes:
        """Returns the parameters to launch with. Unless `aligned`, copies start where their allocations do."""
        leads = [copy.lead if aligned or not copy.has_one_start else 0 for copy in layout.copies]
        sizes = [lead + copy.span.size for lead, copy in zip(leads, layout.copies, strict=True)]
        try:
            mapped = process.ask("acquire", [home.handle for home in layout.shared]) if layout.shared else []
        except GuardRefusal:
            # Some systems hand out IPC handles that no other process can open.
            process.ask("release")
            return self.send(process, module, self.layout(exact=False, share=False), aligned)
        allocated = process.ask("acquire", sizes) if sizes else []
        located = process.ask("locate", module, [v.symbol for v in self._variables]) if self._variables else []
        variables = list(zip(self._variables, located, strict=True))
        copies = [(copy.span, at + lead) for copy, at, lead in zip(layout.copies, allocated, leads, strict=True)]
        shared = [(home.span, at) for home, at in zip(layout.shared, mapped, strict=True)]
        self._map = AddressMap([[(variable.span, at) for variable, at in variables], copies, shared])

        changing = [(variable.span, at) for variable, at in variables if variable.can_change]
        self._sent = [(span, at, self._memory.read(span)) for span, at in [*changing, *copies]]
        arrays = {each.texture: self._map.one(each.array.address) for each in self._textures.values()}
        made = {texture: process.ask("make_texture", texture.layout, at) for texture, at in arrays.items() if texture}
        handles = {place: made[each.texture] for place, each in self._textures.items() if each.texture}
        process.write(
            (at, _with_words(self._moved(data, self._offsets_in(span)), span.start, handles))
            for span, at, data in self._sent
        )
        parameters = self._moved(self._parameters, *(held.places for held in self._in_parameters))
        return _with_words(parameters, 0, handles).tobytes()

    def bring_back(self, process: GuardProcess) -> list[str]:
        """Copies back what changed. Returns the names of what now points to the guard process's own memory."""
        strays: list[str] = []
        received = [(at, np.empty_like(before)) for _, at, before in self._sent]
        process.read(received)
        handles = {place: each.texture.value for place, each in self._textures.items() if each.texture}
        for (span, _, before), (_, there) in zip(self._sent, received, strict=True):
            after = _with_words(there, span.start, handles)
            strays += self._move_back(span, before, after, process.own_addresses)
            # Only what changed: the rest may be read-only, or be changing under other work.
            for start in range(0, span.size, _CHUNK):
                differs = after[start : start + _CHUNK] != before[start : start + _CHUNK]
                if differs.any():
                    first, end = start + int(differs.argmax()), start + differs.size - int(differs[::-1].argmax())
                    self._memory.write(span.start + first, after[first:end])
        return list(dict.fromkeys(strays))

    def extents_there(self) -> list[Extent]:
        """Returns the arrays and variables, with their addresses in the guard process."""
        shifts = [self._map.one(extent.span.start) - extent.span.start for extent in self._extents]
        return [
            Extent(name, Span(span.start + shift, span.end + shift), first + shift, size)
            for (name, span, first, size), shift in zip(self._extents, shifts, strict=True)
        ]

    def _add_arrays(self, arrays: Sequence[ArrayArgument], pointers: Sequence[_PointerGroup], origin: int) -> None:
        targets = {int(place) - origin: held.target for held in pointers for place in held.places} if arrays else {}
        for argument in arrays:
            view: ArrayView = argument.array
            if argument.texture:
                if argument.depth:
                    raise refusal(
                        f"{self._kernel}: {argument.name} is a {argument.texture.layout.kind} in a list, which a "
                        "guarded launch cannot take. Pass it in a parameter or a variable, or launch it unguarded."
                    )
                self._textures[origin + (argument.offset or 0)] = argument
            if view.size == 0:
                self._empty.add(view.address)
                continue
            span, target = view.bounds, argument.element if argument.depth else targets.get(argument.offset or 0)
            self._arrays.append(span)
            self._extents.append(Extent(argument.name, span, view.address, argument.element_size))
            if target and target.size and target.kind != "opaque" and (inside := pointers_in(target)):
                count = span.size // target.size
                inside = [each._replace(offsets=repeated(each.offsets, count, target.size)) for each in inside]
                self._tables.append(span)
                self._add_pointers(argument.name, span, inside)

    def _add_pointers(self, name: str, span: Span, pointers: Sequence[Pointers]) -> list[_PointerGroup]:
        if not pointers:
            return []
        words = words_of(self._memory.read(span))
        held = [_PointerGroup(name, each.offsets + span.start, each.target, words[each.offsets]) for each in pointers]
        self._in_memory += held
        return held

    def _bare_addresses(self) -> list[int]:
        """Returns the addresses that came with no array, and so have no known size."""
        passed = {extent.first for extent in self._extents} | self._empty
        values = [np.zeros(0, np.uint64), *(held.values for held in (*self._in_parameters, *self._in_memory))]
        return [address for address in _addresses(np.concatenate(values)) if address not in passed]

    def _check_followable(self) -> None:
        """Refuses pointers that cannot be translated, since the fault would look like the kernel's."""
        known = Spans([*self._tables, *(variable.span for variable in self._variables)]).spans
        inside = AddressMap([[(span, span.start) for span in known]])
        for held in (*self._in_parameters, *self._in_memory):
            if held.target and held.target.kind == "function" and _addresses(held.values):
                raise refusal(
                    f"{self._kernel}: {held.name} holds a function's address, which means nothing in the guard "
                    "process. In a library linked from LTO-IR alone, without debug=True, it would carry over."
                )
            if held.target is None or not any(each.target for each in pointers_in(held.target)):
                continue
            for address in _addresses(held.values[~inside.translate(held.values)[1]]):
                if address not in self._empty and self._memory.allocation(address):
                    raise refusal(
                        f"{self._kernel}: {held.name} leads to more pointers ({held.target.spelling}) in memory that "
                        "is not among the arguments, so a guarded launch cannot follow them. "
                        "Pass the array that holds them as an argument too, or launch it unguarded."
                    )

    def _is_the_callers(self, address: int) -> bool:
        in_variable = any(variable.span.start <= address <= variable.span.end for variable in self._variables)
        return bool(self._memory.allocation(address) or self._memory.allocation(address - 1) or in_variable)

    def _offsets_in(self, span: Span) -> Offsets:
        first, last = np.searchsorted(self._places, [span.start, span.end - 7])
        offsets: Offsets = self._places[first:last] - span.start
        return offsets

    def _moved(self, data: Bytes, *offsets: Offsets) -> Bytes:
        if not any(len(each) for each in offsets):
            return data
        moved, at = data.copy(), np.concatenate(offsets)
        words_of(moved)[at] = self._map.translate(words_of(data)[at])[0]
        return moved

    def _move_back(self, span: Span, before: Bytes, after: Bytes, own_addresses: set[int]) -> Iterator[str]:
        if not len(at := self._offsets_in(span)):
            return
        old, new = words_of(before)[at], words_of(after)[at]
        kept = new == self._map.translate(old)[0]
        back, found = self._map.reversed().translate(new)
        words_of(after)[at] = np.where(kept, old, back)
        is_stray = ~kept & ~found & (new >= _LOWEST_ADDRESS) & (new < _HIGHEST_ADDRESS)
        own_addresses.update(new[is_stray].tolist())
        stray = at[is_stray] + span.start
        yield from (held.name for held in self._in_memory if held.target and np.isin(stray, held.places).any())


def _with_words(data: Bytes, start: int, words: dict[int, int]) -> Bytes:
    """Returns `data`, which lies at `start`, with those of the words that are placed in it."""
    for place, word in words.items():
        if 0 <= place - start < len(data):
            data = data.copy()
            words_of(data)[place - start] = word
    return data


def _addresses(words: Words) -> list[int]:
    found: list[int] = np.unique(words[(words >= _LOWEST_ADDRESS) & (words < _HIGHEST_ADDRESS)]).tolist()
    return found
