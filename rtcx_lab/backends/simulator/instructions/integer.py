"""Integer arithmetic: plain, with a carry, and on the halves or bytes of a 32-bit register."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from rtcx_lab.backends.simulator.instructions.warp import REDUCTIONS
from rtcx_lab.backends.simulator.machine.code import Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.machine.types import DTYPES, INTEGERS, SIGNED, Array, Unsupported, as_bits, width

PAIRS = ("u16x2", "s16x2")


def multiply_high(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        wide = np.dtype(f"{a.dtype.kind}8")
        return np.asarray((a.astype(wide) * b.astype(wide)) >> wide.type(8 * a.itemsize)).astype(a.dtype)
    half, low_bits = np.uint64(32), np.uint64(0xFFFFFFFF)
    x, y = as_bits(a), as_bits(b)
    x_low, x_high, y_low, y_high = x & low_bits, x >> half, y & low_bits, y >> half
    middle = x_high * y_low + ((x_low * y_low) >> half)
    high: Array = x_high * y_high + (middle >> half) + ((x_low * y_high + (middle & low_bits)) >> half)
    if a.dtype.kind == "i":
        high = high - y * (a < 0) - x * (b < 0)
    return high.view(a.dtype)


def _saturate(wide: Array) -> Array:
    return np.asarray(np.clip(wide, -(2**31), 2**31 - 1))


@decodes("add", "sub", family="integer")
def _add(decoder: Decoder) -> Step:
    type_ = decoder.require(*INTEGERS)
    operation = np.add if decoder.opcode == "add" else np.subtract
    if type_ == "s32" and decoder.flag("sat"):
        return decoder.compute(lambda a, b: _saturate(operation(a, b, dtype=np.int64)), type_, type_, type_)
    return decoder.compute(operation, type_, type_, type_)


@decodes("mul", "mad", "mul24", "mad24", family="integer")
def _multiply(decoder: Decoder) -> Step:
    type_ = result = decoder.require(*INTEGERS)
    part = decoder.require("lo", "hi", "wide")
    product: Callable[[Array, Array], Array] = np.multiply if part == "lo" else multiply_high
    if decoder.opcode.endswith("24"):
        product = _product_of_24_bits(16 if part == "hi" else 0)
    elif part == "wide":
        result = f"{type_[0]}{2 * width(type_)}"
        if result not in DTYPES:
            raise Unsupported
        product = partial(np.multiply, dtype=DTYPES[result])
    if decoder.opcode.startswith("mul"):
        return decoder.compute(product, result, type_, type_)
    if (type_, part) == ("s32", "hi") and decoder.flag("sat"):
        return decoder.compute(lambda a, b, c: _saturate(product(a, b).astype(np.int64) + c), *[type_] * 4)
    return decoder.compute(lambda a, b, c: product(a, b) + c, result, type_, type_, result)


def _product_of_24_bits(shift: int) -> Callable[[Array, Array], Array]:
    def product(a: Array, b: Array) -> Array:
        x, y = (((value << 8) >> 8).astype(np.int64) for value in (a, b))
        return np.asarray((x * y) >> shift).astype(a.dtype)

    return product


def _quotient(a: Array, b: Array) -> Array:
    if a.dtype.kind == "u":
        return np.asarray(a // b)
    size = (as_bits(np.abs(a)) // as_bits(np.abs(b))).view(a.dtype)
    return np.where((a ^ b) < 0, -size, size)


@decodes("div", "rem", family="integer")
def _divide(decoder: Decoder) -> Step:
    type_ = decoder.require(*INTEGERS)
    wants_quotient = decoder.opcode == "div"

    def divide(a: Array, b: Array) -> Array:
        result = _quotient(a, b) if wants_quotient else a - _quotient(a, b) * b
        # PTX leaves division by zero unspecified, and it doesn't trap.
        return result if b.all() else np.where(b == 0, ~np.zeros(1, a.dtype), result)

    return decoder.compute(divide, type_, type_, type_)


@decodes("abs", "neg", family="integer")
def _sign(decoder: Decoder) -> Step:
    type_ = decoder.require(*SIGNED)
    return decoder.compute(np.abs if decoder.opcode == "abs" else np.negative, type_, type_)


@decodes("min", "max", family="integer")
def _extreme(decoder: Decoder) -> Step:
    type_ = decoder.require(*INTEGERS)
    choose = np.minimum if decoder.opcode == "min" else np.maximum
    if decoder.flag("relu"):
        return decoder.compute(lambda a, b: np.maximum(choose(a, b), 0), type_, type_, type_)
    return decoder.compute(choose, type_, type_, type_)


@decodes("sad", family="integer")
def _absolute_difference(decoder: Decoder) -> Step:
    type_ = decoder.require(*INTEGERS)
    return decoder.compute(lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c, *[type_] * 4)


@decodes("dp4a", "dp2a", family="integer")
def _dot_product(decoder: Decoder) -> Step:
    a_type, b_type = decoder.require("u32", "s32"), decoder.require("u32", "s32")
    a_bits = 8 if decoder.opcode == "dp4a" else 16
    first_byte = 2 if a_bits == 16 and decoder.require("lo", "hi") == "hi" else 0

    def field(value: Array, index: int, bits: int) -> Array:
        return np.asarray((value << (32 - bits * (index + 1))) >> (32 - bits)).astype(np.int64)

    def dot(a: Array, b: Array, c: Array) -> Array:
        return np.asarray(c + sum(field(a, i, a_bits) * field(b, first_byte + i, 8) for i in range(32 // a_bits)))

    return decoder.compute(dot, "u32", a_type, b_type, "u32")


@decodes("add", "sub", "mad", family="carry")
@decodes("addc", "subc", "madc")
def _with_carry(decoder: Decoder) -> Step:
    """Extended-precision arithmetic. A subtraction adds the complement, so it sets the flag if it did not borrow.

    The PTX ISA speaks of a borrow, but the compiler's own 128-bit division reads the flag of a `subc.cc` with `addc`,
    and needs it this way round.
    """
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
