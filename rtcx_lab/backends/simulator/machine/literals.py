"""Turns a PTX constant into a value of the type that an instruction asks for."""

from __future__ import annotations

import numpy as np

from rtcx_lab.backends.simulator.machine.types import DTYPES, Array, Unsupported, uniform
from rtcx_lab.formats.ptx.syntax import Float, Integer, Operand


def literal(operand: Operand, type_: str) -> Array:
    dtype = DTYPES[type_]
    if isinstance(operand, Integer):
        return np.array([operand.value], dtype) if dtype.kind in "fb" else uniform(operand.value, type_)
    if isinstance(operand, Float):
        value = uniform(operand.bits, f"f{8 * operand.size}")
        if dtype.itemsize == operand.size:
            return value.view(dtype)
        if dtype.kind == "f":
            return value.astype(dtype)
    raise Unsupported(f"this kind of .{type_} operand")
