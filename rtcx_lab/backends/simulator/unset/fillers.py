"""Finds the elements of a store that the next stores overwrite.

The compiler may widen a store to a whole vector, fill it up with unset registers, and store the real values afterwards.
"""

from __future__ import annotations

from collections import defaultdict

from rtcx_lab.backends.simulator.machine.decoder import items
from rtcx_lab.backends.simulator.machine.types import DTYPES
from rtcx_lab.backends.simulator.unset.operation import Operation
from rtcx_lab.formats.ptx.syntax import Address, Name


def mark_fillers(operations: list[Operation]) -> None:
    """Sets `Operation.fillers`. It looks no further than the end of the basic block, or the next other access."""
    stored_later: dict[object, set[int]] = defaultdict(set)
    block = None
    for operation in reversed(operations):
        decoder = operation.decoder
        address = next((each for each in decoder.operands if isinstance(each, Address)), None)
        is_store = decoder.opcode == "st" and {"async", "bulk"}.isdisjoint(operation.modifiers)
        if operation.block is not block or (address and not is_store):
            stored_later.clear()
        block = operation.block
        for register in decoder.writes:
            stored_later.pop(register, None)
        if is_store and address and address.base:
            later = stored_later[decoder.meaning(Name(address.base))]
            size = next(DTYPES[each].itemsize for each in operation.modifiers if each in DTYPES)
            for element in range(len(items(decoder.operands[1]))):
                own = range(address.offset + element * size, address.offset + (element + 1) * size)
                if later.issuperset(own):
                    operation.fillers.add(element)
                later.update(own)
