"""Gives one simulated launch the arrays and variables that it can reach, and copies back what it changed.

Between launches, variables and tables hold real addresses: the host's or a GPU's. They hold the simulator's only while
a kernel runs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from rtcx_lab.backends.cuda.host_arrays import HostArrays
from rtcx_lab.backends.simulator.machine.memory import HEAP_REGIONS, REGION_BITS, simulated_addresses
from rtcx_lab.backends.simulator.program import Program
from rtcx_lab.cxx.pointers import Offsets, pointers_in, repeated, words_of
from rtcx_lab.cxx.types import CType
from rtcx_lab.errors import LaunchError, UnknownNameError, warn_user
from rtcx_lab.launch.addresses import AddressMap, Bytes, Span, merged
from rtcx_lab.launch.arrays import ArrayView
from rtcx_lab.launch.backend import Backend, VariableStorage
from rtcx_lab.launch.executable import Executable
from rtcx_lab.launch.records import ArrayArgument, PackedArguments
from rtcx_lab.launch.texture_layout import TextureHandle
from rtcx_lab.launch.variables import Variable


@contextmanager
def simulated_memory(
    executable: Executable, program: Program, home: Backend | None, arguments: PackedArguments
) -> Iterator[PackedArguments]:
    """Yields the arguments as the simulator takes them: with NumPy arrays, including those of the variables.

    `home` is the back end that has the variables. It is None if that is a GPU that has faulted.
    """
    with program.lock, ExitStack() as afterwards:
        assigned = executable.root.variables.assigned(home) if home else {}
        reachable = [*arguments.arrays, *(array for arrays in assigned.values() for array in arrays)]
        host = HostArrays([argument.array for argument in reachable])
        afterwards.callback(host.copy_back)
        arrays = [
            ArrayArgument(
                each.offset if number < len(arguments.arrays) and not each.depth and not each.texture else None,
                each.name,
                _as_texture(array, each.texture, host.arrays) if each.texture else array,
                each.element_size,
                each.element,
                texture=each.texture,
            )
            for number, (each, array) in enumerate(zip(reachable, host.arrays, strict=True))
        ]

        if home is None:
            _start_from_last_assigned(executable, program)
        lender = home.load(executable.root) if home and (home.on_gpu or executable.owner) else None
        variables = _borrow(executable, program, lender, assigned, afterwards) if lender else _own(executable)
        holders = [
            (program.variable_bytes(variable.symbol), _pointer_offsets(variable.type, 1))
            for variable in variables
            if variable.type.holds_pointers
        ]
        holders += _arrays_of_pointers(reachable, host.arrays)
        if home and home.on_gpu:
            afterwards.callback(_warn_of_heap_pointers, executable.name, holders)
        if holders:
            placed = zip(reachable, simulated_addresses(arrays), strict=True)
            spans = _array_spans([(each.array, address) for each, address in placed if not each.texture])
            inward = AddressMap([spans, _variable_spans(executable, program, lender) if lender else []])
            _translate(holders, inward)
            afterwards.callback(_translate, holders, inward.reversed())
        yield replace(arguments, arrays=tuple(arrays))


def _as_texture(array: Any, texture: TextureHandle, everything: Sequence[Any]) -> Any:
    """Returns a copy if a GPU's would show: a texture keeps the values that its array had when the launch began."""
    if texture.layout.is_surface or texture.layout.is_fetched:
        return array
    return array.copy() if sum(np.may_share_memory(array, other) for other in everything) > 1 else array


def _start_from_last_assigned(executable: Executable, program: Program) -> None:
    """A GPU cannot be read after a fault, so the simulator starts, once, from the values that were last assigned."""
    if program.stands_in_for_lost_gpu:
        return
    program.stands_in_for_lost_gpu, variables = True, executable.root.variables
    for theirs, ours in variables.matching(executable.variables) if variables.last_sent else ():
        if theirs.name in variables.last_sent:
            program.write_global(ours.symbol, variables.last_sent[theirs.name])


def _borrow(
    executable: Executable, program: Program, lender: VariableStorage, assigned: Container[str], afterwards: ExitStack
) -> list[Variable]:
    """Copies in the variables that are on the GPU or in another executable, and arranges to copy them back."""
    root = executable.root

    def hand_back(theirs: Variable, ours: Variable, before: bytes) -> None:
        if (after := program.read_global(ours.symbol)) != before:
            lender.write_global(theirs.symbol, after)

    pairs, borrowed = root.variables.matching(executable.variables), []
    if root is executable:  # then the static variables of functions, which have no names, are the same too
        named = {theirs.symbol for theirs, _ in pairs}
        rest = (variable for variable in root.variables.all if variable.symbol not in named and variable.can_change)
        pairs += [(variable, variable) for variable in rest if root.stores.can_change(variable.symbol)]
    for theirs, ours in pairs:
        # An initial value may be the address of a function or a string, which only the simulator's own copy has right.
        if theirs.type.holds_pointers and theirs.name not in assigned and not root.variables.kernels_can_change(theirs):
            continue
        data = lender.read_global(theirs.symbol)
        program.write_global(ours.symbol, data)
        afterwards.callback(hand_back, theirs, ours, data)
        borrowed.append(ours)
    return borrowed


def _own(executable: Executable) -> list[Variable]:
    """Returns the variables that may point to arrays. A type may cost a compile, so none is read until one does."""
    variables = executable.variables
    return [variable for variable in variables.all if variable.can_change] if variables.has_held_arrays else []


def _variable_spans(executable: Executable, program: Program, lender: VariableStorage) -> list[tuple[Span, int]]:
    spans = []
    for theirs, ours in executable.root.variables.matching(executable.variables, constants=True):
        with suppress(LaunchError, UnknownNameError):  # a constant may have been folded away
            address, size = lender.variable(theirs.symbol)
            spans.append((Span(address, address + size), program.variable(ours.symbol)[0]))
    return spans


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


def _array_spans(placed: Sequence[tuple[ArrayView, int]]) -> list[tuple[Span, int]]:
    shifts = defaultdict(list)
    for view, address in placed:
        if view.address:
            shifts[address - view.address].append(view.bounds)
    return [(span, span.start + shift) for shift, spans in shifts.items() for span in merged(spans, touching=True)]


def _warn_of_heap_pointers(library: str, holders: Sequence[tuple[Bytes, Offsets]]) -> None:
    regions = (words_of(data)[offsets] >> np.uint64(REGION_BITS) for data, offsets in holders)
    if any(((each >= HEAP_REGIONS.start) & (each < HEAP_REGIONS.stop)).any() for each in regions):
        warn_user(
            f"A simulated kernel of '{library}' left the GPU's memory pointing to the simulator's heap. "
            "Only simulated launches can follow those pointers."
        )


def _translate(holders: Sequence[tuple[Bytes, Offsets]], addresses: AddressMap) -> None:
    for data, offsets in holders:
        words = words_of(data)
        words[offsets] = addresses.translate(words[offsets])[0]
