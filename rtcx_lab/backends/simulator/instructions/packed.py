"""Integer arithmetic on the halves or bytes of a 32-bit register."""

from __future__ import annotations

import numpy as np

from rtcx_lab.backends.simulator.instructions.warp import REDUCTIONS
from rtcx_lab.backends.simulator.machine.code import Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes
from rtcx_lab.backends.simulator.machine.types import DTYPES, Array

PAIRS = ("u16x2", "s16x2")


def _parts(value: Array, type_: str) -> Array:
    return np.ascontiguousarray(value).view(DTYPES[type_]).reshape(len(value), -1)


@decodes("add", "min", "max", family="packed")
def _pairwise(decoder: Decoder) -> Step:
    half = decoder.require(*PAIRS).removesuffix("x2")
    operation, rectifies = REDUCTIONS[decoder.opcode], decoder.flag("relu")

    def compute(a: Array, b: Array) -> Array:
        result: Array = operation(_parts(a, half), _parts(b, half))
        return (result.clip(0) if rectifies else result).ravel().view(np.uint32)

    return decoder.compute(compute, "b32", "b32", "b32")


@decodes("vabsdiff2", "vabsdiff4")
def _differences(decoder: Decoder) -> Step:
    bits = 32 // int(decoder.opcode[-1])
    _, a_type, b_type = (f"{decoder.require('u32', 's32')[0]}{bits}" for _ in range(3))
    part = DTYPES[f"u{bits}"]
    adds = decoder.flag("add")

    def compute(a: Array, b: Array, total: Array) -> Array:
        sizes: Array = np.abs(_parts(a, a_type).astype(np.int32) - _parts(b, b_type))
        return np.asarray(total + sizes.sum(axis=1) if adds else sizes.astype(part).ravel().view(np.uint32))

    return decoder.compute(compute, *["b32"] * 4)
