"""`mma.sync` and `wmma.mma`: a warp multiplies matrices that it holds in registers.

A form that Hopper's tensor cores lack gives the result of the instructions that ptxas puts in its place.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from rtcx_lab.backends.simulator.instructions.aligned import aligned, fragment_reader, fragment_writer, take_shape
from rtcx_lab.backends.simulator.machine.code import Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes
from rtcx_lab.backends.simulator.machine.fragments import Layout, quad_pair_accumulator, quad_pair_operand, warp_layouts
from rtcx_lab.backends.simulator.machine.matrix import ELEMENT_BITS, Types, multiply_add, to_float
from rtcx_lab.backends.simulator.machine.rounding import FORMATS, MODES, fma_single
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.machine.types import Array, Unsupported, as_bits

Product = Callable[[Array, Array, Array], Array]
"""From each warp's A, B and C to its D, as `multiply_add` takes them."""


@decodes("mma")
@decodes("wmma", family="mma")
def _multiply(decoder: Decoder) -> Step:
    is_wmma = decoder.flag("mma")
    m, n, k = take_shape(decoder)
    orders = decoder.require("row", "col"), decoder.require("row", "col")
    types = _take_types(decoder)
    c_bits, d_bits = ELEMENT_BITS[types.c], ELEMENT_BITS[types.d]
    product: Product
    if types.a == "f16" and k == 4:
        a, b = quad_pair_operand(orders[0] == "row"), quad_pair_operand(orders[1] == "col")
        c, d = quad_pair_accumulator(c_bits), quad_pair_accumulator(d_bits)
        product = partial(_in_quad_pairs, types)
    else:
        a, b, c = warp_layouts(m, n, k, ELEMENT_BITS[types.a], c_bits)
        d = c.with_bits(d_bits)
        product = _product(decoder, types, is_wmma)
    return aligned(decoder, _step(decoder, product, a, b, c, d))


def _take_types(decoder: Decoder) -> Types:
    d, second = decoder.require(*ELEMENT_BITS), decoder.require(*ELEMENT_BITS)
    if (b := decoder.take(*ELEMENT_BITS)) is None:  # wmma doesn't name half operands
        return Types("f16", "f16", second, d)
    return Types(second, b, decoder.require(*ELEMENT_BITS), d)


def _step(decoder: Decoder, product: Product, a: Layout, b: Layout, c: Layout, d: Layout) -> Step:
    if len(decoder.operands) != 4:
        raise Unsupported
    target, *sources = decoder.operands
    readers = [fragment_reader(decoder, *pair) for pair in zip(sources, (a, b, c), strict=True)]
    write = fragment_writer(decoder, target, d)

    def step(group: Group) -> None:
        write(group, product(*[read(group) for read in readers]))

    return step


def _product(decoder: Decoder, types: Types, is_wmma: bool) -> Product:
    if types.a == "b1":
        decoder.require("popc")
        return (
            partial(multiply_add, types) if decoder.require("and", "xor") == "and" else partial(_count_unequal, types)
        )
    if types.d == "s32":
        return partial(multiply_add, types, saturate=decoder.flag("satfinite"))
    if types.d == "f64":
        return partial(multiply_add, types, mode=decoder.take(*MODES) or "rn")
    if ELEMENT_BITS[types.a] == 8:
        return partial(_through_half, types)
    if types.a == "tf32" and is_wmma:
        return lambda a, b, c: multiply_add(types, a[:, :, 4:], b[:, 4:], multiply_add(types, a[:, :, :4], b[:, :4], c))
    if types.c != types.d:
        return partial(_through_single, types)
    return partial(multiply_add, types)


def _narrow(values: Array, type_: str) -> Array:
    return as_bits(FORMATS[type_].narrow(values.astype(np.float64)))


def _count_unequal(types: Types, a: Array, b: Array, c: Array) -> Array:
    return multiply_add(types, a ^ 1, b, multiply_add(types, a, b ^ 1, c))


def _through_single(types: Types, a: Array, b: Array, c: Array) -> Array:
    d = multiply_add(types._replace(c="f32", d="f32"), a, b, as_bits(to_float(c, types.c)))
    return _narrow(d.view(np.float32), types.d)


def _through_half(types: Types, a: Array, b: Array, c: Array) -> Array:
    """Two products in half, of the low and then the high pair of bytes in each register. C is added last."""
    a, b = _narrow(to_float(a, types.a), "f16"), _narrow(to_float(b, types.b), "f16")
    is_low = np.arange(a.shape[2]) % 4 < 2
    total = np.zeros_like(c)
    for part in is_low, ~is_low:
        total = multiply_add(types._replace(a="f16", b="f16"), a[:, :, part], b[:, part], total)
    return _narrow(to_float(total, types.d).astype(np.float64) + to_float(c, types.c), types.d)


def _in_quad_pairs(types: Types, a: Array, b_transposed: Array, c: Array) -> Array:
    """Volta's instruction, which later GPUs run as float32 FMAs."""
    a, b = to_float(a, "f16").reshape(-1, 8, 1, 4), to_float(b_transposed, "f16").reshape(-1, 1, 8, 4)
    total = to_float(c, types.c).reshape(-1, 8, 8)
    if types.d == "f16":
        for k in 0, 2:
            total = total + fma_single(a[..., k + 1], b[..., k + 1], a[..., k] * b[..., k])
    else:
        products = np.zeros_like(total)
        for k in range(4):
            products = fma_single(a[..., k], b[..., k], products)
        total = total + products
    return _narrow(total, types.d).reshape(c.shape)
