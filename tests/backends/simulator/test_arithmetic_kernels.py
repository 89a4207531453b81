import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.backends.simulator.support import library


@pytest.fixture(params=["optimized", "debug"])
def kernels(request):
    return library("arithmetic", request.param)


def test_saxpy_over_several_batches(kernels, launch, rng):
    x, y = rng.random((2, 100_001), np.float32)
    expected = 2.5 * x.astype(float) + y
    launch(kernels["saxpy"], 391, 256, 2.5, x, y, x.size)
    assert_allclose(y, expected, rtol=2e-7)


def test_horner(kernels, launch, rng):
    x, y = rng.uniform(2, 9, 96), np.zeros(96)
    launch(kernels["horner"], 2, 48, x, y)
    assert_allclose(y, np.polyval([2, -3, 0.5, 0], x) / 7, rtol=1e-14)


def test_division_truncates(kernels, launch, rng):
    a = rng.integers(-(2**31), 2**31, 256, np.int32)
    b = (rng.integers(2, 1000, 256) * rng.choice([-1, 1], 256)).astype(np.int32)
    quotient, remainder, by_constant = np.zeros((3, 256), np.int32)
    launch(kernels["divide"], 1, 256, a, b, quotient, remainder, by_constant)
    assert_array_equal([quotient, remainder, by_constant], [np.trunc(a / b), np.fmod(a, b), np.trunc(a / 7)])


def test_64_bit_hash(kernels, launch, rng):
    x = rng.integers(0, 2**64, 128, np.uint64)
    z = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    launch(kernels["split_mix"], 1, 128, x)
    assert_array_equal(x, (z ^ (z >> 31)) % 1000000007)


def test_128_bit_division(kernels, launch, rng):
    """The compiler's routine for it passes the carry flag from a subtraction to an addition."""
    a, b = (
        [int.from_bytes(rng.bytes(16), "little") >> int(n) | 1 for n in rng.integers(-40, 128, 64).clip(0)]
        for _ in "ab"
    )
    x, y = (np.frombuffer(bytearray().join(n.to_bytes(16, "little") for n in each), np.uint8) for each in (a, b))
    out = np.zeros((64, 4, 16), np.uint8)
    launch(kernels["divide_128"], 1, 64, x, y, out)
    for top, bottom, row in zip(a, b, out.tolist(), strict=True):
        p, q = (n - (n >> 127 << 128) for n in (top, bottom))
        signed = math.trunc(Fraction(p, q))
        expected = [*divmod(top, bottom), signed % 2**128, (p - signed * q) % 2**128]
        assert [int.from_bytes(item, "little") for item in row] == expected


def test_distance_of_halfwords(kernels, launch, rng):
    a, b = rng.integers(0, 2**16, (2, 64, 2), np.uint16)
    out = np.zeros(64, np.uint32)
    launch(kernels["halfword_distance"], 1, 64, a.view(np.uint32), b.view(np.uint32), out)
    assert_array_equal(out, abs(a.astype(int) - b).sum(axis=1))


def test_128_bit_product(kernels, launch, rng):
    a, b = rng.integers(0, 2**64, (2, 64), np.uint64)
    out = np.zeros((64, 2), np.uint64)
    launch(kernels["multiply_128"], 1, 64, a, b, out)
    low, high = out.astype(object).T
    assert_array_equal(high * 2**64 + low, a.astype(object) * b.astype(object) + a.astype(object))


def test_narrow_integers(kernels, launch, rng):
    a, b = np.arange(-128, 128, dtype=np.int8), rng.integers(0, 2**16, 256, np.uint16)
    total, clamped = np.zeros(256, np.int16), np.zeros(256, np.uint8)
    launch(kernels["narrow_integers"], 1, 256, a, b, total, clamped)
    assert_array_equal(total, (a.astype(int) * 3 + b).astype(np.int16))
    assert_array_equal(clamped, np.clip(a.astype(int) * 3, 0, 255))


def test_bit_tricks(kernels, launch, rng):
    x = rng.integers(0, 2**32, 64, np.uint32) >> np.arange(64, dtype=np.uint32) % 33
    out = np.zeros((64, 7), np.uint32)
    launch(kernels["bit_tricks"], 1, 64, x, out)
    counts = [
        [v.bit_count(), 32 - v.bit_length(), (v & -v).bit_length(), int(f"{v:032b}"[::-1], 2)] for v in x.tolist()
    ]
    assert_array_equal(out[:, :4], counts)
    assert_array_equal(out[:, 4:].T, [x.byteswap(), x << 5 | x >> 27, x >> 7 & 0x3FF])


def test_predicates(kernels, launch, rng):
    a, b = rng.choice(np.float32([-1, 0, 1, np.inf, np.nan]), (2, 128))
    out = np.zeros(128, bool)
    launch(kernels["predicates"], 1, 128, a, b, out)
    assert_array_equal(out, ((a < b) != (a > 0)) | np.isnan(b))


def test_rounding_to_integers(kernels, launch):
    x, out = np.arange(-32, 32, dtype=np.float32) / 4, np.zeros((64, 4), np.int32)
    launch(kernels["round_to_integers"], 1, 64, x, out)
    assert_array_equal(out.T, [np.rint(x), np.trunc(x), np.floor(x), np.ceil(x)])


def test_directed_sums_bracket_the_exact_one(kernels, launch, rng):
    a, b, low, high = rng.normal(size=(4, 256)).astype(np.float32)
    launch(kernels["interval_sum"], 1, 256, a, b, low, high)
    exact = a.astype(float) + b
    assert np.all((low <= exact) & (exact <= high))
    assert_array_equal(high, np.where(low == exact, low, np.nextafter(low, np.float32(np.inf))))


def test_fma_rounds_once(kernels, launch, rng):
    a, b, error = rng.normal(size=(3, 256)).astype(np.float32)
    launch(kernels["product_error"], 1, 256, a, b, error)
    assert_array_equal(error, a.astype(float) * b - a * b)


def test_half(kernels, launch, rng):
    a, b, total, product, exponential = rng.normal(size=(5, 128)).astype(np.float16)
    launch(kernels["half_arithmetic"], 1, 128, a, b, total, product, exponential)
    assert_array_equal([total, product], [a + b, a * b])
    assert_allclose(exponential, np.exp(a.astype(float)) / 2, rtol=1e-3)


def test_half_pairs(kernels, launch, rng):
    a, b, out = rng.normal(size=(3, 64, 2)).astype(np.float16)
    launch(kernels["half_pairs"], 1, 64, a, b, out)
    assert_array_equal(out, np.maximum(a + b, a[:, ::-1]))


def test_bfloat16(kernels, launch, rng):
    a, b = rng.normal(size=(2, 128)).astype(np.float32)
    out = np.zeros((128, 2), np.float32)
    launch(kernels["bfloat_arithmetic"], 1, 128, a, b, out)
    x, y = a.astype(ml_dtypes.bfloat16), b.astype(ml_dtypes.bfloat16)
    assert_array_equal(out.T, np.float32([x + y, np.where(x > y, x * y, -x)]))
