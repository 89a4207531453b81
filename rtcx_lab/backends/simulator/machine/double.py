"""Correctly rounded float64 arithmetic in every rounding mode, from round-to-nearest operations.

Error-free transformations give the nearest result and the sign of its error. They need room in the
exponent range, so the rare operands near its ends go through exact fractions instead.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from rtcx_lab.backends.simulator.machine.rounding import round_to_odd, two_sum
from rtcx_lab.backends.simulator.machine.types import Array

_SPLITTER = 2.0**27 + 1
_SAFE_EXPONENT = 450


def fma(a: Array, b: Array, c: Array, mode: str) -> Array:
    """Boldo and Melquiond's emulation of a fused multiply-add."""
    if mode == "rm":
        return -fma(-a, b, -c, "rp")
    a, b, c = np.broadcast_arrays(a, b, c)
    product, product_error = _two_product(a, b)
    high, low = two_sum(c, product)
    tail, tail_error = two_sum(low, product_error)
    odd_tail = round_to_odd(tail, tail_error)
    nearest, error = two_sum(high, odd_tail)
    error = error + ((tail - odd_tail) + tail_error)
    # Adding a zero tail would lose the sign of a zero.
    nearest = np.where(odd_tail == 0, high, nearest)

    unusual = ~(_is_moderate(a) & _is_moderate(b) & _is_moderate(c))
    if unusual.any():
        is_finite = np.isfinite(a) & np.isfinite(b)
        # A finite product may overflow in float64 and still not outweigh an infinite addend.
        plain = np.where(is_finite & ~np.isfinite(c), c + c, product + c)
        nearest, error = np.where(unusual, plain, nearest), np.where(unusual, 0, error)
        is_hard = unusual & is_finite & np.isfinite(c) & (a != 0) & (b != 0)
        _redo_exactly(lambda x, y, z: x * y + z, (a, b, c), is_hard, nearest, error)
    return direct(nearest, error, mode)


def add(a: Array, b: Array, mode: str) -> Array:
    return fma(a, np.ones(1), b, mode)


def multiply(a: Array, b: Array, mode: str) -> Array:
    return fma(a, b, np.array([0.0 if mode == "rm" else -0.0]), mode)


def divide(a: Array, b: Array, mode: str) -> Array:
    a, b = np.broadcast_arrays(a, b)
    nearest = a / b
    product, product_error = _two_product(nearest, b)
    is_ordinary = np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)
    error = np.where(is_ordinary, ((a - product) - product_error) * np.sign(b), 0)
    is_hard = is_ordinary & ~(_is_moderate(a) & _is_moderate(b))
    _redo_exactly(lambda x, y: x / y, (a, b), is_hard, nearest, error)
    return direct(nearest, error, mode)


def square_root(a: Array, mode: str) -> Array:
    half_exponent = np.frexp(a)[1] // 2
    scaled = np.ldexp(a, -2 * half_exponent)
    root = np.sqrt(scaled)
    square, square_error = _two_product(root, root)
    return np.asarray(np.ldexp(direct(root, (scaled - square) - square_error, mode), half_exponent))


def direct(nearest: Array, error: Array, mode: str) -> Array:
    """Turns a result rounded to nearest into one rounded by `mode`. Only the error's sign matters."""
    if mode == "rn":
        return nearest
    if mode == "rz":
        overshoots, towards = np.sign(error) * np.sign(nearest) < 0, 0.0
    else:
        overshoots, towards = (error > 0, np.inf) if mode == "rp" else (error < 0, -np.inf)
    return np.where(overshoots, np.nextafter(nearest, towards), nearest)


def _is_moderate(value: Array) -> Array:
    size = np.abs(value)
    return np.asarray((size < 2.0**_SAFE_EXPONENT) & ((size > 2.0**-_SAFE_EXPONENT) | (size == 0)))


def _split(value: Array) -> tuple[Array, Array]:
    scaled = value * _SPLITTER
    high = scaled - (scaled - value)
    return high, value - high


def _two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Dekker's product: the rounded result and its exact error."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _redo_exactly(
    function: Callable[..., Fraction], operands: tuple[Array, ...], where: Array, nearest: Array, error: Array
) -> None:
    for row in np.flatnonzero(where):
        exact = function(*(Fraction(float(operand[row])) for operand in operands))
        try:
            rounded = float(exact)
        except OverflowError:
            rounded = math.inf if exact > 0 else -math.inf
        nearest[row] = rounded
        error[row] = (exact > rounded) - (exact < rounded)
