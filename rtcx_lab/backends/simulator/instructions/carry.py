"""Extended-precision integer arithmetic, through the carry flag.

A subtraction adds the complement, so it leaves the flag set if it did not borrow. The PTX ISA speaks of a borrow,
but the compiler's own 128-bit division reads the flag of a `subc.cc` with `addc`, and needs it this way round.
"""

from __future__ import annotations

import numpy as np

from rtcx_lab.backends.simulator.instructions.integer import multiply_high
from rtcx_lab.backends.simulator.machine.code import Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.machine.types import as_bits, width


@decodes("add", "sub", "mad", family="carry")
@decodes("addc", "subc", "madc")
def _with_carry(decoder: Decoder) -> Step:
    type_ = decoder.require("u32", "s32", "u64", "s64")
    multiplies, subtracts = decoder.opcode.startswith("mad"), decoder.opcode.startswith("sub")
    multiply = multiply_high if multiplies and decoder.require("lo", "hi") == "hi" else np.multiply
    decoder.expect(4 if multiplies else 3)
    sources = [decoder.source(operand, type_) for operand in decoder.operands[1:]]
    carry_in = decoder.read(decoder.names.carry, "pred") if decoder.opcode.endswith("c") else None
    carry_out = decoder.write(decoder.names.carry, "pred") if decoder.flag("cc") else None
    write = decoder.destination(decoder.operands[0], f"u{width(type_)}")

    def step(group: Group) -> None:
        values = [source(group) for source in sources]
        a = as_bits(multiply(values[0], values[1]) if multiplies else values[0])
        partial = a + (~as_bits(values[-1]) if subtracts else as_bits(values[-1]))
        result = partial + (a.dtype.type(subtracts) if carry_in is None else carry_in(group))
        carry = (partial < a) | (result < partial)
        write(group, result)
        if carry_out is not None:
            carry_out(group, carry)

    return step
