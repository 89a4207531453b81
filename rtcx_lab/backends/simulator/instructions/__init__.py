"""The instruction set: one module to a family, and one table from an opcode to its decoder."""

from __future__ import annotations

from collections.abc import Callable

from rtcx_lab.backends.simulator.instructions import (
    atomic,
    barrier,
    bits,
    carry,
    compare,
    control,
    convert,
    float,
    integer,
    load_store,
    move,
    packed,
    warp,
)
from rtcx_lab.backends.simulator.machine.code import Ending, Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder
from rtcx_lab.backends.simulator.machine.types import FLOATS, Unsupported


def _arithmetic(decoder: Decoder) -> Step:
    """`add`, `mul` and their like belong to a family by their type."""
    if "cc" in decoder.modifiers:
        family = carry.OPCODES
    elif any(modifier in FLOATS for modifier in decoder.modifiers):
        family = float.OPCODES
    elif any(modifier in packed.PAIRS for modifier in decoder.modifiers):
        family = packed.OPCODES
    else:
        family = integer.OPCODES
    if decoder.opcode not in family:
        raise Unsupported
    return family[decoder.opcode](decoder)


FAMILIES: dict[str, Callable[[Decoder], Step | Ending]] = {
    **carry.OPCODES,
    **packed.OPCODES,
    **dict.fromkeys([*integer.OPCODES, *float.OPCODES], _arithmetic),
    **atomic.OPCODES,
    **barrier.OPCODES,
    **bits.OPCODES,
    **compare.OPCODES,
    **control.OPCODES,
    **convert.OPCODES,
    **load_store.OPCODES,
    **move.OPCODES,
    **warp.OPCODES,
}
