"""The arithmetic of Hopper's tensor cores: D = A B + C, for a stack of matrices.

A floating-point dot product is not a chain of FMAs. Its products are exact. They and C are aligned to the largest
exponent among them and truncated, then added exactly, and the sum is rounded once: towards zero for float32, and
to nearest for half. Only float64 is a chain of FMAs.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from rtcx_lab.backends.simulator.machine.double import fma
from rtcx_lab.backends.simulator.machine.rounding import FORMATS, canonical
from rtcx_lab.backends.simulator.machine.types import Array, as_bits, unsigned
from rtcx_lab.cxx.types import dtype_of

ELEMENT_BITS = {
    "f64": 64,
    "f32": 32,
    "tf32": 32,
    "s32": 32,
    "f16": 16,
    "bf16": 16,
    "e4m3": 8,
    "e5m2": 8,
    "s8": 8,
    "u8": 8,
    "s4": 4,
    "u4": 4,
    "b1": 1,
}
SMALL_FLOATS = {"f16": "float16", "bf16": "bfloat16", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}
_LEAST_EXPONENTS = {"f32": -126, "tf32": -126, "bf16": -126, "f16": -14, "e5m2": -14, "e4m3": -6}
_EXPONENT_OF_ZERO = -1000
# Products of numbers within this many binades of 1 are exact in float32, which is twice as fast as float64.
_MODERATE_EXPONENT = 48
_PRODUCTS_IN_CACHE = 1 << 17


class Types(NamedTuple):
    """PTX's names for the types of A, B, C and D."""

    a: str
    b: str
    c: str
    d: str


def multiply_add(types: Types, a: Array, b: Array, c: Array, *, saturate: bool = False, mode: str = "rn") -> Array:
    """Returns D for one instruction.

    `a` has the shape (count, M, K), `b` (count, K, N), and `c` and D (count, M, N). All hold their elements' bits
    as unsigned integers. `saturate` applies to integers, and the rounding `mode` to float64.
    """
    if types.d == "s32":
        total = (_integers(a, types.a) @ _integers(b, types.b)).astype(np.int64) + c.view(np.int32)
        return np.asarray(np.clip(total, -(2**31), 2**31 - 1) if saturate else total).astype(np.uint32)
    if types.d == "f64":
        chain: Array = c.view(np.float64).ravel()
        for k in range(a.shape[2]):
            column, row = np.broadcast_arrays(a[:, :, k, None], b[:, None, k])
            chain = fma(column.ravel().view(np.float64), row.ravel().view(np.float64), chain, mode)
        return as_bits(chain).reshape(c.shape)
    d = np.empty(c.shape, unsigned(ELEMENT_BITS[types.d] // 8))
    count = max(1, _PRODUCTS_IN_CACHE // (a.shape[1] * a.shape[2] * b.shape[2]))
    for start in range(0, len(d), count):
        part = slice(start, start + count)
        d[part] = _fused_dot_products(types, a[part], b[part], c[part])
    return d


def to_float(bits: Array, type_: str) -> Array:
    """The exact float32 values of elements. A tensor core ignores the low 13 bits of a tf32."""
    if type_ in SMALL_FLOATS:
        return _values_of(type_).take(bits)
    return (bits & np.uint32(0xFFFFE000) if type_ == "tf32" else bits).view(np.float32)


@cache
def _values_of(type_: str) -> Array:
    bits = ELEMENT_BITS[type_]
    with np.errstate(invalid="ignore"):
        return np.array(np.arange(1 << bits, dtype=unsigned(bits // 8)).view(dtype_of(SMALL_FLOATS[type_])), np.float32)


def _integers(bits: Array, type_: str) -> Array:
    """As float32, in which an instruction's dot products are exact and NumPy's product is fast."""
    sign = 1 << (ELEMENT_BITS[type_] - 1) if type_.startswith("s") else 0
    return ((bits.astype(np.int16) ^ sign) - sign).astype(np.float32)


def _exponents(values: Array, type_: str) -> Array:
    """The exponents as they are stored: a subnormal number is not normalised."""
    stored = (values.view(np.uint32) >> 23).astype(np.uint8).astype(np.int16) - np.int16(127)
    exponents: Array = np.maximum(stored, np.int16(_LEAST_EXPONENTS[type_]))
    exponents[values == 0] = _EXPONENT_OF_ZERO
    return exponents


def _fused_dot_products(types: Types, a: Array, b: Array, c: Array) -> Array:
    # NumPy is fast along the last axis, so the longer of count and N goes there. K comes first.
    axes = (1, 2, 0) if len(c) >= c.shape[2] else (0, 1, 2)
    by_k = (0, *(axis + 1 for axis in axes))
    a = to_float(np.ascontiguousarray(a.transpose(2, 0, 1)[:, :, :, None].transpose(by_k)), types.a)
    b = to_float(np.ascontiguousarray(b.transpose(1, 0, 2)[:, :, None, :].transpose(by_k)), types.b)
    c = to_float(np.ascontiguousarray(c.transpose(axes)), types.c)
    kept_bits = 13 if ELEMENT_BITS[types.a] == 8 else 25
    total = _truncated_sum(types, a, b, c, kept_bits)
    if not all(np.isfinite(each).all() for each in (a, b, c)):
        plain = np.multiply(a, b, dtype=np.float64).sum(axis=0) + c
        total = np.where(np.isfinite(plain), total, plain)
    return np.moveaxis(_round(total, types.d, min(kept_bits, 23)), (0, 1, 2), axes)


def _truncated_sum(types: Types, a: Array, b: Array, c: Array, kept_bits: int) -> Array:
    """The sum in float64, with each term cut `kept_bits` below the largest exponent."""
    of_a, of_b = _exponents(a, types.a), _exponents(b, types.b)
    largest = np.maximum((of_a + of_b).max(axis=0), _exponents(c, types.c))
    shift = kept_bits - np.maximum(largest, -21 if types.d == "f16" else -133).astype(np.int64)
    scale = ((shift + 1023) << 52).view(np.float64)
    if _is_moderate(of_a, types.a) and _is_moderate(of_b, types.b):
        terms = a * b
        # Only products that are all zero have a larger scale.
        terms *= np.minimum(scale, 2.0**127).astype(np.float32)
    else:
        terms = np.multiply(a, b, dtype=np.float64) * scale
    return np.asarray((terms.astype(np.int32).sum(axis=0, dtype=np.int32) + np.trunc(c * scale)) / scale)


def _is_moderate(exponents: Array, type_: str) -> bool:
    if _LEAST_EXPONENTS[type_] >= -_MODERATE_EXPONENT:
        return True
    return not ((np.abs(exponents) > _MODERATE_EXPONENT) & (exponents != _EXPONENT_OF_ZERO)).any()


def _round(total: Array, type_: str, fraction_bits: int) -> Array:
    """The bits of D. A zero is always positive."""
    if type_ == "f16":
        bits = FORMATS["f16"].narrow(total)
        return np.where(bits == 0x8000, np.uint16(0), bits)
    cut = (total.view(np.int64) & -(1 << (52 - fraction_bits))).view(np.float64)
    if ((np.abs(cut) < 2.0**-126) & (cut != 0)).any():
        step = 2.0 ** (-126 - fraction_bits)
        cut = np.trunc(cut / step) * step
    return as_bits(canonical(cut.astype(np.float32) + np.float32(0)))
