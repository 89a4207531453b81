"""The tensor cores' rounding, against the same rule in exact arithmetic."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from rtcx_lab.backends.simulator.machine.matrix import Types, multiply_add
from tests.backends.simulator.tensor_cases import FLOATS


def exponent(value, type_):
    return max(math.frexp(value)[1] - 1, ml_dtypes.finfo(FLOATS[type_]).minexp)


def cut(value, last_place):
    unit = Fraction(2) ** last_place
    return math.trunc(Fraction(value) / unit) * unit


def dot_product(type_, row, column, addend):
    kept = 13 if type_.startswith("e") else 25
    terms = [(x * y, exponent(x, type_) + exponent(y, type_)) for x, y in zip(row, column, strict=True)]
    terms.append((addend, exponent(addend, "f32")))
    largest = max([-133, *(size for term, size in terms if term)])
    total = sum(cut(term, largest - kept) for term, _ in terms)
    return float(cut(total, exponent(total, "f32") - min(kept, 23)))


def product(type_, a, b, c, result="f32"):
    arrays = (np.array(each, FLOATS[name]) for each, name in ((a, type_), (b, type_), (c, result)))
    with np.errstate(all="ignore"):
        d = multiply_add(Types(type_, type_, result, result), *(each.view(f"u{each.itemsize}") for each in arrays))
    return d.view(FLOATS[result]).astype(float)


@pytest.mark.parametrize("count", [2, 9])
@pytest.mark.parametrize(
    ("type_", "k", "scale"),
    [("f16", 16, 0), ("f16", 16, -14), ("bf16", 16, 0), ("bf16", 16, -66), ("bf16", 16, 55), ("e4m3", 32, 0)],
)
def test_terms_are_cut_below_the_largest_and_the_sum_towards_zero(rng, type_, k, scale, count):
    def values(name, size, *shape):
        spread = rng.normal(size=shape) * 2.0 ** (size + rng.integers(-8, 3, shape)) * (rng.random(shape) > 0.2)
        return spread.astype(FLOATS[name]).astype(float)

    a, b, c = (
        values(type_, scale, count, 2, k),
        values(type_, scale, count, k, 3),
        values("f32", 2 * scale, count, 2, 3),
    )
    for (i, row, column), found in np.ndenumerate(product(type_, a, b, c)):
        assert found == dot_product(type_, a[i, row], b[i, :, column], c[i, row, column])


@pytest.mark.parametrize(
    ("type_", "row", "addend", "result", "expected"),
    [
        ("f16", [2**-24] * 2, 1, "f32", 1 + 2**-23),  # two FMAs would give 1
        ("f16", [2**-24] * 3, 1, "f32", 1 + 2**-23),
        ("bf16", [2**-26] * 16, 1, "f32", 1),
        ("tf32", [1 + 2**-10 - 2**-23], 0, "f32", 1),
        ("f16", [2**-11, 2**-12], 1, "f16", 1 + 2**-10),
        ("f16", [65504, 16], 0, "f16", math.inf),
        ("f16", [math.inf, 1], -1, "f32", math.inf),
        ("f16", [math.inf, 1], -math.inf, "f32", math.nan),
    ],
)
def test_sums_that_tell_roundings_apart(type_, row, addend, result, expected):
    found = product(type_, [[row]], np.ones((1, len(row), 1)), [[[addend]]], result)
    np.testing.assert_array_equal(found, [[[expected]]])
