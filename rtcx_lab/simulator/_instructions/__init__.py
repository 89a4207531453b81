"""The instruction set: one module to a family, and one table from an opcode to its decoder."""

from __future__ import annotations

from collections.abc import Callable

from rtcx_lab.simulator._code import Ending, Step
from rtcx_lab.simulator._decoder import Decoder
from rtcx_lab.simulator._instructions import (
    _atomic,
    _barrier,
    _bits,
    _carry,
    _compare,
    _control,
    _convert,
    _float,
    _integer,
    _load_store,
    _move,
    _packed,
    _warp,
)
from rtcx_lab.simulator._types import FLOATS, Unsupported


def _arithmetic(decoder: Decoder) -> Step:
    """`add`, `mul` and their like belong to a family by their type."""
    if "cc" in decoder.modifiers:
        family = _carry.OPCODES
    elif any(modifier in FLOATS for modifier in decoder.modifiers):
        family = _float.OPCODES
    elif any(modifier in _packed.PAIRS for modifier in decoder.modifiers):
        family = _packed.OPCODES
    else:
        family = _integer.OPCODES
    if decoder.opcode not in family:
        raise Unsupported
    return family[decoder.opcode](decoder)


FAMILIES: dict[str, Callable[[Decoder], Step | Ending]] = {
    **_carry.OPCODES,
    **_packed.OPCODES,
    **dict.fromkeys([*_integer.OPCODES, *_float.OPCODES], _arithmetic),
    **_atomic.OPCODES,
    **_barrier.OPCODES,
    **_bits.OPCODES,
    **_compare.OPCODES,
    **_control.OPCODES,
    **_convert.OPCODES,
    **_load_store.OPCODES,
    **_move.OPCODES,
    **_warp.OPCODES,
}
