"""Gives one simulated launch the arrays and variables that it can reach, and hands back what it changed.

Between launches, variables and tables hold real addresses: the host's or a GPU's. They hold the simulator's only while
a kernel runs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rtcx_lab.backends.cuda.faults import earlier_fault
from rtcx_lab.backends.cuda.host_arrays import HostArrays
from rtcx_lab.backends.guard.layout import AddressMap, Span
from rtcx_lab.backends.simulator.machine.memory import merge_ranges, simulated_addresses
from rtcx_lab.cxx.pointers import Offsets, pointers_in, repeated, words_of
from rtcx_lab.cxx.types import CType
from rtcx_lab.engine import defaults
from rtcx_lab.errors import LaunchError, UnknownNameError
from rtcx_lab.launch.arrays import ArrayView
from rtcx_lab.launch.records import ArrayArgument, PackedArguments

if TYPE_CHECKING:
    from rtcx_lab.api.globals import Variable
    from rtcx_lab.api.library import Library

Bytes = np.ndarray[Any, np.dtype[np.uint8]]


@contextmanager
def simulated_memory(library: Library, arguments: PackedArguments) -> Iterator[PackedArguments]:
    """Yields the arguments as the simulator takes them: with NumPy arrays, those of the variables included."""
    owner, program = library._owner or library, library._program()
    gpu_is_lost = defaults.on_gpu() and bool(earlier_fault())
    borrows = not gpu_is_lost and (defaults.on_gpu() or owner is not library)
    with program.lock, ExitStack() as afterwards:
        assigned = {} if gpu_is_lost else owner.globals._arrays_in_use
        reachable = [*arguments.arrays, *(array for arrays in assigned.values() for array in arrays)]
        host = HostArrays([argument.array for argument in reachable])
        afterwards.callback(host.copy_back)
        arrays = [
            ArrayArgument(
                each.offset if number < len(arguments.arrays) and not each.depth else None,
                each.name,
                array,
                each.element_size,
            )
            for number, (each, array) in enumerate(zip(reachable, host.arrays, strict=True))
        ]

        if gpu_is_lost:
            owner.globals._recover_into(library)
        variables = _borrowed(owner, library, afterwards) if borrows else _own_pointer_variables(library)
        holders = [
            (program.variable_bytes(variable.symbol), _pointer_offsets(variable.type, 1))
            for variable in variables
            if variable.holds_pointers
        ]
        holders += _arrays_of_pointers(reachable, host.arrays)
        if holders:
            spans = _array_spans([argument.array for argument in reachable], simulated_addresses(arrays))
            inward = AddressMap([spans, _variable_spans(owner, library) if borrows else []])
            _translate(holders, inward)
            afterwards.callback(_translate, holders, inward.reversed())
        yield replace(arguments, arrays=tuple(arrays))


def _borrowed(owner: Library, library: Library, afterwards: ExitStack) -> list[Variable]:
    """Where `globals` lives on the GPU, or in another library, the simulator works on a copy and hands it back."""
    store, program, assigned = owner.globals._store(), library._program(), owner.globals._arrays_in_use

    def hand_back(theirs: Variable, ours: Variable, before: bytes) -> None:
        if (after := program.read_global(ours.symbol)) != before:
            store.write_global(theirs.symbol, after)

    pairs, borrowed = owner.globals._twins(library), []
    if owner is library:  # then the static variables of functions, which have no names, are the same too
        named = {theirs.symbol for theirs, _ in pairs}
        rest = (variable for variable in owner.globals._state if variable.symbol not in named and variable.can_change)
        pairs += [(variable, variable) for variable in rest if owner._stores.can_change(variable.symbol)]
    for theirs, ours in pairs:
        # An initial value may be the address of a function or a string, which only the simulator's own copy has right.
        if theirs.holds_pointers and theirs.name not in assigned and not owner.globals._kernels_can_change(theirs):
            continue
        data = store.read_global(theirs.symbol)
        program.write_global(ours.symbol, data)
        afterwards.callback(hand_back, theirs, ours, data)
        borrowed.append(ours)
    return borrowed


def _own_pointer_variables(library: Library) -> list[Variable]:
    """A variable's type may cost a compile, so none is looked up until an array has been assigned."""
    if not library.globals._has_held_arrays:
        return []
    return [variable for variable in library.globals._state if variable.can_change and variable.holds_pointers]


def _arrays_of_pointers(reachable: Sequence[ArrayArgument], arrays: Sequence[Any]) -> Iterator[tuple[Bytes, Offsets]]:
    """Tables, and copies of a GPU's arrays. The user's own host arrays are left as they are."""
    for argument, array in zip(reachable, arrays, strict=True):
        view, element = argument.array, argument.element
        is_ours = argument.is_table or view.device is not None
        if is_ours and element and element.holds_pointers and view.size and view.is_dense():
            data = array.reshape(-1).view(np.uint8)
            data.flags.writeable = True
            yield data, _pointer_offsets(element, data.size // argument.element_size)


def _pointer_offsets(ctype: CType, count: int) -> Offsets:
    offsets = np.concatenate([np.zeros(0, np.int64), *(each.offsets for each in pointers_in(ctype))])
    return repeated(offsets, count, ctype.size or 0)


def _array_spans(views: Sequence[ArrayView], addresses: Sequence[int]) -> list[tuple[Span, int]]:
    by_shift = defaultdict(list)
    for view, address in zip(views, addresses, strict=True):
        if view.address:
            by_shift[address - view.address].append(view.bounds)
    return [(Span(*span), span[0] + shift) for shift, spans in by_shift.items() for span in merge_ranges(spans)]


def _variable_spans(owner: Library, library: Library) -> list[tuple[Span, int]]:
    spans, store = [], owner.globals._store()
    for theirs, ours in owner.globals._twins(library, constants=True):
        with suppress(LaunchError, UnknownNameError):  # a constant may have been folded away
            address, size = store.variable(theirs.symbol)
            spans.append((Span(address, address + size), library._program().variable(ours.symbol)[0]))
    return spans


def _translate(holders: Sequence[tuple[Bytes, Offsets]], addresses: AddressMap) -> None:
    for data, offsets in holders:
        words = words_of(data)
        words[offsets] = addresses.translate(words[offsets])[0]
