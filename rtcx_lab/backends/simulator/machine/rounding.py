"""Correctly rounded arithmetic for the formats narrower than float64.

A result is computed in float64 and rounded once. Where float64 can't hold it exactly, it is first
rounded to odd, which makes the second rounding give the same answer as a single one.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rtcx_lab.backends.simulator.machine.types import Array, as_bits

MODES = ("rn", "rz", "rm", "rp")

TO_INTEGER: dict[str, Callable[[Array], Array]] = {
    "rn": np.rint,
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
}


@dataclass(frozen=True)
class Format:
    name: str
    precision: int
    smallest_normal: float
    largest: float

    def widen(self, value: Array) -> Array:
        """The exact value, as float64."""
        if self.name == "f16":
            value = value.view(np.float16)
        elif self.name == "bf16":
            value = (value.astype(np.uint32) << 16).view(np.float32)
        return value.astype(np.float64, copy=False)

    def narrow(self, value: Array, mode: str = "rn") -> Array:
        """Rounds float64 values to this format, as its registers hold it."""
        if self.name == "f64":
            return value
        if mode != "rn" or self.name not in ("f32", "f16"):
            value = self._round(value, mode)
        if self.name == "f16":
            return np.where(np.isnan(value), np.uint16(0x7FFF), as_bits(value.astype(np.float16)))
        single = canonical(value.astype(np.float32))
        if self.name == "bf16":
            return (as_bits(single) >> 16).astype(np.uint16)
        return as_bits(single) & np.uint32(0xFFFFE000) if self.name == "tf32" else single

    def narrow_flushing(self, value: Array, mode: str) -> Array:
        """Gives zero where the result, rounded as if exponents had no limit, is below the normal range."""
        is_tiny = np.abs(self._round(2 * value, mode)) < 2 * self.smallest_normal
        return self.narrow(np.where(is_tiny, np.copysign(0.0, value), value), mode)

    def _round(self, value: Array, mode: str) -> Array:
        exponent = np.frexp(np.maximum(np.abs(value), self.smallest_normal))[1] - self.precision
        rounded = np.ldexp(TO_INTEGER[mode](np.ldexp(value, -exponent)), exponent)
        # Rounding towards zero stops at the largest finite number.
        low = -self.largest if mode in ("rz", "rp") else -np.inf
        high = self.largest if mode in ("rz", "rm") else np.inf
        return np.where(np.isinf(value), value, np.clip(rounded, low, high))

    def flush(self, value: Array) -> Array:
        """Replaces subnormal register values by a zero of the same sign."""
        bits = as_bits(value)
        sign = bits.dtype.type(1 << (8 * value.itemsize - 1))
        smallest_normal = bits.dtype.type(1 << (self.precision - 1))
        return np.where(bits & ~sign < smallest_normal, bits & sign, bits).view(value.dtype)


FORMATS = {
    "f64": Format("f64", 53, 2.0**-1022, float(np.finfo(np.float64).max)),
    "f32": Format("f32", 24, 2.0**-126, (2 - 2.0**-23) * 2.0**127),
    "tf32": Format("tf32", 11, 2.0**-126, (2 - 2.0**-10) * 2.0**127),
    "bf16": Format("bf16", 8, 2.0**-126, (2 - 2.0**-7) * 2.0**127),
    "f16": Format("f16", 11, 2.0**-14, 65504.0),
}


def canonical(single: Array) -> Array:
    """A GPU's float32 arithmetic yields only one NaN."""
    is_nan = np.isnan(single)
    if not is_nan.any():
        return single
    return np.where(is_nan, np.uint32(0x7FFFFFFF), as_bits(single)).view(np.float32)


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum and its exact error."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def round_to_odd(nearest: Array, error: Array) -> Array:
    """Of the two float64 values around `nearest + error`, the one whose last bit is set."""
    bits = nearest.view(np.int64)
    is_inexact = np.abs(error) > 0
    is_nearer_zero = is_inexact & (np.signbit(error) != np.signbit(nearest))
    return np.asarray((bits - is_nearer_zero) | is_inexact).view(np.float64)


def sum_for_rounding(a: Array, b: Array, mode: str) -> Array:
    """`a + b` in float64, ready to be rounded to a narrower format."""
    if mode == "rm":
        # Rounding down, an exact cancellation gives -0.
        return -round_to_odd(*two_sum(-a, -b))
    return round_to_odd(*two_sum(a, b))


def fma_single(a: Array, b: Array, c: Array) -> Array:
    """float32 `a * b + c`, rounded to nearest."""
    product = np.multiply(a, b, dtype=np.float64)
    total = product + c
    result: Array = total.astype(np.float32)
    # Rounding twice goes wrong only on a float32 tie, and subnormal results have their ties elsewhere.
    doubtful = total.view(np.int64).astype(np.int32) << 3 == np.int32(-(2**31))
    is_plain = np.abs(result).min() > np.float32(2.0**-126)  # false for a NaN too
    if not is_plain:
        doubtful |= (np.abs(result) <= np.float32(2.0**-126)) & (total != 0)
    if len(rows := np.flatnonzero(doubtful)):
        shape = total.shape
        product, addend, total = (
            (x if x.shape == shape else np.broadcast_to(x, shape)).take(rows) for x in (product, c, total)
        )
        # Most ties are exact, and were rounded only once.
        if ((total - product != addend) | (total - addend != product)).any():
            result.flat[rows] = sum_for_rounding(product, addend.astype(np.float64), "rn")
    return result if is_plain else canonical(result)
