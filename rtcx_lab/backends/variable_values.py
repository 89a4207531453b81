"""Copies a library's device variables, and the arrays assigned to them, in a form that holds no address."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rtcx_lab.backends.cuda import driver, faults
from rtcx_lab.backends.cuda.backend import CUDA
from rtcx_lab.backends.cuda.host_arrays import HostArrays
from rtcx_lab.backends.current import current_backend
from rtcx_lab.backends.simulator.backend import load_program
from rtcx_lab.cxx.pointers import Offsets, pointers_in, repeated, words_of
from rtcx_lab.cxx.types import CType
from rtcx_lab.errors import ArgumentError, LaunchError, RtcxError
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.launch.addresses import Bytes, overlapping
from rtcx_lab.launch.arrays import ArrayView
from rtcx_lab.launch.backend import Backend
from rtcx_lab.launch.executable import Executable, StartingValues
from rtcx_lab.launch.records import ArrayArgument
from rtcx_lab.launch.variables import Value, Variable, may_hold_handles

Target = str | int
"""A variable's symbol, or a buffer's number."""

_ALIGNMENT = 256
_BYTE = np.dtype(np.uint8)


@dataclass(frozen=True)
class Contents:
    data: bytes
    pointers: dict[Target, Offsets]
    """Where `data` has an offset into that target, in place of an address."""
    lead: int = 0
    """Bytes to leave before it, to keep its alignment."""

    def relocated(self, addresses: dict[Target, int]) -> Bytes:
        data = np.frombuffer(bytearray(self.data), np.uint8)
        for target, offsets in self.pointers.items():
            words_of(data)[offsets] += np.uint64(addresses[target])
        return data


@dataclass(frozen=True)
class VariableValues:
    variables: dict[str, Contents]
    """By symbol."""
    buffers: list[Contents]
    """The assigned arrays. Those that overlap share one."""
    assigned: dict[str, list[tuple[int, ArrayArgument]]]
    """By variable's name, each array with its buffer's number. Its address counts from that buffer's start."""

    def write_to(self, executable: Executable, backend: Backend) -> None:
        store, memory, xp = backend.load(executable), backend.memory(), driver.cupy() if backend.on_gpu else np
        buffers = [memory.table(bytearray(max(1, each.lead + len(each.data)))) for each in self.buffers]
        starts = [buffer.address + each.lead for buffer, each in zip(buffers, self.buffers, strict=True)]
        addresses: dict[Target, int] = dict(enumerate(starts))
        for contents in (*self.variables.values(), *self.buffers):
            for target in contents.pointers.keys() - addresses.keys():
                addresses[target] = store.variable(_counterpart(executable, str(target)))[0]
        for buffer, contents in zip(buffers, self.buffers, strict=True):
            buffer.owner[contents.lead : contents.lead + len(contents.data)] = xp.asarray(contents.relocated(addresses))
        for symbol, contents in self.variables.items():
            data, name = contents.relocated(addresses).tobytes(), demangle(symbol)
            own = _counterpart(executable, symbol, len(data))
            if name in self.assigned:
                arrays = [
                    replace(each, array=_inside(buffers[n], starts[n], each.array)) for n, each in self.assigned[name]
                ]
                executable.variables.write(name, Value(executable.variables.find(name).type, data, arrays), backend)
            else:
                store.write_global(own, data)


def current_values(executable: Executable) -> StartingValues | None:
    """Returns the values, or None if they are the source's. Raises for an address that no other process can use."""
    backend = current_backend()
    used = CUDA.load(executable).devices if backend.on_gpu else [0] if executable.has_state(load_program) else []
    if not used or not executable.image.code.variables:
        return executable.starting_values
    # A process pool pickles in a thread of its own, whose current GPU is the first.
    elsewhere = backend.on_gpu and driver.current_device().index not in used
    if elsewhere and len(used) > 1:
        raise ArgumentError(f"'{executable.name}' has variables on several GPUs. Pickle it with one as current.")
    with driver.cupy().cuda.Device(used[0]) if elsewhere else nullcontext():
        if backend.on_gpu:
            faults.wait_for_device(driver.enter_current_device().index)
        return _Reader(executable, backend).values()


class _Reader:
    def __init__(self, executable: Executable, backend: Backend) -> None:
        self._executable, self._store = executable, backend.load(executable)
        executable.variables.foreign_arrays(backend, backend.memory())  # raises if one has been freed
        self._assigned = dict(executable.variables.assigned(backend))
        self._arrays = [array for arrays in self._assigned.values() for array in arrays]
        self._buffers = _merged([argument.array for argument in self._arrays])

    def values(self) -> VariableValues:
        variables = {}
        for variable in self._changed_variables():
            data = np.frombuffer(bytearray(self._store.read_global(variable.symbol)), np.uint8)
            may_hold_handle = variable.name in self._assigned and data.any() and may_hold_handles([variable.type])
            holds_texture = any(array.texture for array in self._assigned.get(variable.name, ()))
            kernels = self._executable.kernels
            if holds_texture or (may_hold_handle and any(kernel.has_texture_instructions for kernel in kernels)):
                raise self._refusal(variable.name, "may hold a texture or a surface", "0")
            variables[variable.symbol] = self._contents(data, [(variable.name, variable.type, 0, 1)])
        assigned = {name: [self._in_buffer(each) for each in arrays] for name, arrays in self._assigned.items()}
        placed = [pair for pairs in assigned.values() for pair in pairs]
        buffers = []
        for number, data in enumerate(HostArrays([replace(view, allocation=None) for view in self._buffers]).arrays):
            holders = [
                (each.name, each.element, each.array.address, each.array.bounds.size // each.element_size)
                for home, each in placed
                if home == number and each.element and each.element.holds_pointers
            ]
            lead = self._buffers[number].misalignment(_ALIGNMENT)
            buffers.append(replace(self._contents(data.copy(), holders), lead=lead))
        return VariableValues(variables, buffers, assigned)

    def _changed_variables(self) -> Iterator[Variable]:
        own, owner = self._executable.variables, self._executable.owner
        borrowed = {ours.symbol for _, ours in owner.variables.matching(own)} if owner else ()
        for variable in own.all:
            if not variable.can_change or variable.symbol in borrowed:
                continue
            # An initial value may be a function's address, which only the loader can give.
            may_be_initial = (
                variable.type.holds_pointers and variable.name in own and variable.name not in self._assigned
            )
            if not may_be_initial or own.kernels_can_change(variable):
                yield variable

    def _in_buffer(self, argument: ArrayArgument) -> tuple[int, ArrayArgument]:
        view = argument.array
        number = next(n for n, each in enumerate(self._buffers) if each.address <= view.bounds[0] <= each.bounds[1])
        offset = view.address - self._buffers[number].address
        return number, replace(
            argument, array=ArrayView(offset, view.dtype, view.shape, view.strides, None, view.read_only)
        )

    def _contents(self, data: Bytes, holders: Sequence[tuple[str, CType, int, int]]) -> Contents:
        """Each holder is a name, a type, an offset in `data` and a count."""
        words, original = words_of(data), words_of(data.copy())
        found: dict[Target, list[Offsets]] = {}
        for name, ctype, start, count in holders:
            for at, pointee in pointers_in(ctype):
                offsets = repeated(at, count, ctype.size or 0) + start
                offsets = offsets[original[offsets] != 0]
                # A pointer just past one target may be the start of the next, which then has it.
                for past_the_end in (0, 1):
                    for target, (low, high) in self._targets.items() if offsets.size else ():
                        inside = (original[offsets] >= low) & (original[offsets] < high + past_the_end)
                        if inside.any():
                            words[offsets[inside]] = original[offsets[inside]] - np.uint64(low)
                            found.setdefault(target, []).append(offsets[inside])
                            offsets = offsets[~inside]
                if offsets.size and pointee is not None:
                    what = "points to neither a device variable nor an array that was assigned to one"
                    raise self._refusal(name, what, "None or an array")
        return Contents(data.tobytes(), {target: np.unique(np.concatenate(parts)) for target, parts in found.items()})

    @cached_property
    def _targets(self) -> dict[Target, tuple[int, int]]:
        spans: dict[Target, tuple[int, int]] = {number: view.bounds for number, view in enumerate(self._buffers)}
        for symbol in self._executable.image.code.variables:
            with suppress(RtcxError):  # a constant may have been folded away
                address, size = self._store.variable(symbol)
                spans[symbol] = address, address + size
        return spans

    def _refusal(self, name: str, what: str, harmless: str) -> ArgumentError:
        return ArgumentError(
            f"'{self._executable.name}' cannot be pickled: {name} {what}, and would mean nothing in another "
            f"process. Assign it {harmless} first, or pickle the library before it is set."
        )


def _merged(views: Sequence[ArrayView]) -> list[ArrayView]:
    """Views of bytes that cover these, and that neither overlap nor touch."""
    return [
        ArrayView(span.start, _BYTE, (span.size,), None, None, False, first.device, first.allocation)
        for span, (first, *_) in overlapping(views, lambda view: view.bounds, touching=True)
    ]


def _inside(buffer: ArrayView, start: int, view: ArrayView) -> ArrayView:
    return replace(view, address=start + view.address, owner=buffer, device=buffer.device, allocation=buffer.bounds)


def _counterpart(executable: Executable, symbol: str, size: int | None = None) -> str:
    """Returns this link's symbol for a pickled one. A static variable's symbol differs between compilers."""
    sizes = executable.image.code.variables
    found = [symbol] if symbol in sizes else [own for own in sizes if demangle(own) == demangle(symbol)]
    if len(found) != 1 or size not in (None, sizes[found[0]]):
        raise LaunchError(
            f"'{executable.name}' was pickled with a value for {demangle(symbol)}, which does not fit "
            "what this CUDA makes of the source. Install the same CUDA on both sides."
        )
    return found[0]
