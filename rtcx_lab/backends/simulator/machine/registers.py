"""Registers, and the functions that read and write them for a group of threads.

Most PTX registers live inside one basic block. Those are temporaries: they hold values for the
running threads only, and share a few slots. The rest hold a value for every thread of the frame.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rtcx_lab.backends.simulator.machine.code import Block, Reader, Writer
from rtcx_lab.backends.simulator.machine.types import Array, DType, as_bits, unsigned

if TYPE_CHECKING:
    from rtcx_lab.backends.simulator.machine.threads import Group


@dataclass(eq=False)
class Register:
    dtype: DType
    is_read: bool = False
    is_temporary: bool = False
    slot: int = -1


class Use(NamedTuple):
    """The registers that one instruction touches."""

    block: Block | None
    """None for results that arrive after the block has ended."""
    reads: list[Register]
    writes: list[Register]


def allocate(uses: list[Use]) -> tuple[list[Array], int]:
    """Gives every register a slot. Returns the lasting ones' first values, and the temporary count."""
    homes: dict[Register, Block | None] = {}
    last_use: dict[Register, int] = {}
    for position, use in enumerate(uses):
        for register in use.reads:
            register.is_read = True
            homes.setdefault(register, None)
        for register in (*use.reads, *use.writes):
            if homes.setdefault(register, use.block) is not use.block:
                homes[register] = None
            last_use[register] = position

    lasting = [register for register, home in homes.items() if home is None]
    for slot, register in enumerate(lasting):
        register.slot = slot
    free: list[int] = []
    count = 0
    for position, use in enumerate(uses):
        for register in use.writes:
            if register.slot < 0:
                register.is_temporary = True
                register.slot = free.pop() if free else count
                count = max(count, register.slot + 1)
        touched = dict.fromkeys((*use.reads, *use.writes))
        free += [each.slot for each in touched if each.is_temporary and last_use[each] == position]
    return [np.zeros(1, register.dtype) for register in lasting], count


def carries_state(uses: Iterable[Use]) -> bool:
    """Whether straight-line code, run again, would see a register that it wrote the time before."""
    inputs: set[Register] = set()
    written: set[Register] = set()
    for use in uses:
        inputs.update(set(use.reads) - written)
        written.update(use.writes)
    return bool(inputs & written)


def reader(register: Register, dtype: DType) -> Reader:
    """Reads the register as `dtype`, which may be narrower: `st.u8` takes a 32-bit register."""
    if dtype.itemsize < register.dtype.itemsize:
        whole = reader(register, unsigned(register.dtype.itemsize))
        narrow = unsigned(dtype.itemsize)
        return lambda group: whole(group).astype(narrow).view(dtype)

    def read(group: Group) -> Array:
        if register.is_temporary:
            value = group.temporaries[register.slot]
        else:
            frame = group.frame
            value = frame.registers[register.slot]
            if group.rows is None:
                # A `mov` may now share this array with another register.
                frame.is_private[register.slot] = False
            elif len(value) > 1:
                value = value.take(group.rows)
        return value if value.dtype is dtype else value.view(dtype)

    return read


def writer(register: Register, dtype: DType) -> Writer:
    """Converts a result to `dtype` and stores it, extended by its sign where the register is wider."""
    if dtype.itemsize < register.dtype.itemsize:
        whole = writer(register, unsigned(register.dtype.itemsize))
        if dtype.kind == "f":
            return lambda group, value: whole(group, as_bits(value.astype(dtype, copy=False)))
        return lambda group, value: whole(group, value.astype(dtype, copy=False))

    def write(group: Group, value: Array) -> None:
        if value.dtype is not dtype:
            value = value.astype(dtype, copy=False)
        slot = register.slot
        if register.is_temporary:
            group.temporaries[slot] = value
            return
        frame = group.frame
        if group.rows is None:
            frame.registers[slot] = value
            frame.is_private[slot] = False
            return
        target = frame.registers[slot]
        if not frame.is_private[slot]:
            size = len(frame.lanes)
            target = frame.registers[slot] = target.copy() if len(target) == size else target.repeat(size)
            frame.is_private[slot] = True
        target.view(dtype)[group.rows] = value

    return write
