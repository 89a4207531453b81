import ml_dtypes
import numpy as np
import pytest

from rtcx_lab.measure.checks.differences import InKernels, OnHost
from rtcx_lab.measure.checks.tolerance import Tolerance, is_all_nan

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("got", "expected", "dtype", "agrees"),
    [
        ([1.00001, 1e-6], [1, 0], "float32", True),
        ([1.001], [1], "float32", False),
        ([1.00001], [1], "float64", False),
        ([2e-20, 2e-20], [1e-20, 1e-20], "float32", False),
        ([1, 2, 3e38], [1, 1, 3e38], "float32", False),
        ([NAN, INF, 1], [NAN, INF, 1], "float32", True),
        ([NAN, 1], [1, 1], "float32", False),
        ([1, 1], [NAN, 1], "float32", False),
        ([1, 1], [INF, 1], "float32", False),
        ([-INF, 1], [INF, 1], "float32", False),
        ([60000], [-60000], "float16", False),
        ([1.01], [1], ml_dtypes.bfloat16, True),
        ([1.2], [1], ml_dtypes.bfloat16, False),
        ([2**62 + 1], [2**62], "int64", False),
        ([True], [False], "bool", False),
        ([1 + 1j], [1 + 1.00001j], "complex64", True),
        ([1 + 1j], [1 - 1j], "complex64", False),
        ([], [], "float32", True),
    ],
)
def test_what_agrees_by_default(got, expected, dtype, agrees):
    assert (Tolerance().difference("y", np.array(got, dtype), np.array(expected, dtype)) is None) == agrees


@pytest.mark.parametrize(
    "types", ["??", "bb", "BB", "hh", "HH", "ii", "II", "ll", "QQ", "ee", "ff", "dd", "FF", "DD", "fd", "il"]
)
def test_the_gpus_check_finds_what_the_hosts_does(device, types):
    random = np.random.default_rng(0)
    values = random.integers(-100, 100, 300)
    got, expected = (values.astype(code) for code in types)
    got[[7, 290]] = ~got[[7, 290]] if got.dtype.kind == "b" else got[[7, 290]] + 1
    if got.dtype.kind in "fc":
        got[10:16], expected[10:16] = [NAN, NAN, 1, INF, INF, 1], [NAN, 1, NAN, INF, -INF, INF]
    if got.dtype.kind == "c":
        got[3] += 0.5j
    if types in ("ll", "QQ"):
        got[2], expected[2] = 2**62 + 1, 2**62
    for tolerance in ((0, 0), (0.013, 0), (0, 1.5)):
        found = InKernels.differences(device.array(got), device.array(expected), *tolerance)
        wanted = OnHost.differences(got, expected, *tolerance)
        assert found == wanted or (found.wrong, wanted.wrong) == (0, 0)
    assert OnHost.differences(got, expected, 0, 0).wrong >= 2
    for limits in ((0.02, 50.0, 12.5), (0, 0.0, 0.0)):
        assert InKernels.survey(device.array(got), device.array(expected), *limits) == OnHost.survey(
            got, expected, *limits
        )
    np.testing.assert_allclose(InKernels.sizes(device.array(expected), 7), OnHost.sizes(expected, 7))


def test_tolerances_can_be_chosen():
    one, near = np.float32([1]), np.float32([1.00001])
    assert Tolerance(rtol=0).difference("y", near, one)
    assert not Tolerance(rtol=0).difference("y", np.float32([NAN]), np.float32([NAN]))
    assert not Tolerance(atol=1).difference("y", np.uint8([1]), np.uint8([2]))
    assert not Tolerance().difference("y", near, np.float64([1]))
    with pytest.raises(ValueError, match="rtol"):
        Tolerance(rtol=-1)


def test_a_difference_names_the_first_item_and_counts_them():
    expected = np.ones((3, 4), "float32")
    got = expected.copy()
    got[1, 2:] = 0.5
    assert Tolerance().difference("y", got, expected) == "y[1, 2] is 0.5, not 1.0; 2 of 12 items differ"
    assert Tolerance().difference("y", expected.ravel(), expected) is None
    assert Tolerance().difference("y", expected.T, expected) == "y has the shape (4, 3), not (3, 4)"
    records = np.zeros(2, [("id", "i4"), ("weight", "f4")])
    other = records.copy()
    other["weight"][1] = 1
    assert Tolerance().difference("p", other, records).startswith("p['weight'][1] is 1.0, not 0.0")


def test_checks_that_would_prove_nothing_are_seen():
    assert is_all_nan(np.full(3, NAN)) and not is_all_nan(np.array([NAN, 1])) and not is_all_nan(np.zeros(0))


FLAWS = {
    "skips 128": lambda y: np.concatenate([np.zeros(128, y.dtype), y[128:]]),
    "one more": lambda y: y + 1,
    "one less": lambda y: y - 1,
    "next item": lambda y: np.concatenate([y[1:], y[-1:]]),
}


@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize(("start", "factor"), [(0, 2), (0, 0.7), (0, -3.3), (0, 16), (-(2**21), 2), (2**19, 1)])
def test_large_items_do_not_excuse_errors_in_small_ones(flaw, start, factor):
    expected = np.arange(start, start + 2**22, dtype="float32") * factor
    assert Tolerance().difference("y", FLAWS[flaw](expected), expected)


@pytest.mark.parametrize(("dtype", "size"), [("float16", 1000), (ml_dtypes.bfloat16, 60), ("float64", 2**16)])
def test_off_by_one_is_refused_in_any_order_and_type(dtype, size):
    expected = (2 * np.random.default_rng(0).permutation(size)).astype(dtype)
    assert Tolerance().difference("y", expected + 1, expected)


def summed(terms):
    """In float32, one after the other, along the last axis."""
    return np.cumsum(terms, axis=-1, dtype="float32")[..., -1]


def product(a, b):
    return summed(a[:, None, :] * b.T[None, :, :])


def reordered(kind, random):
    """Gives the same arithmetic in two orders, or in two precisions."""
    a, b = random.standard_normal((2, 2**18), "float32")
    left, right = a.reshape(64, -1)[:, :512], b.reshape(-1, 64)[:512]
    scaled = left * np.exp(random.uniform(-1, 1, (64, 1))).astype("float32")
    factors = 1 + a.reshape(256, -1) / 30
    wave = np.linspace(0, 20, a.size, dtype="float32")
    return {
        "one sum": lambda: (summed(abs(a)), abs(a).sum()),
        "few sums": lambda: (summed(a.reshape(32, -1)), a.reshape(32, -1).sum(1)),
        "many sums": lambda: (summed(a.reshape(-1, 32)), a.reshape(-1, 32).sum(1, "float64")),
        "large sums": lambda: (summed(1e8 * a.reshape(-1, 64)), (1e8 * a.reshape(-1, 64)).sum(1)),
        "whole numbers past 2**24": lambda: (summed(t := (1e6 * a).round().reshape(-1, 256)), summed(t[:, ::-1])),
        "prefix sums": lambda: (np.cumsum(a[: 2**14]), np.cumsum(a[: 2**14], dtype="float64")),
        "products": lambda: (np.cumprod(factors, 1)[:, -1], np.cumprod(factors[:, ::-1], 1)[:, -1]),
        "matrix product": lambda: (product(left, right), left @ right),
        "rows of many sizes": lambda: (product(scaled, right), scaled.astype("float64") @ right),
        "rectified": lambda: (product(left, right).clip(0), (left @ right).clip(0)),
        "half": lambda: (product(left, right).astype("float16"), (left @ right).astype("float16")),
        "fused": lambda: ((a.astype("float64") * np.float32(0.3) + b).astype("float32"), a * np.float32(0.3) + b),
        "centred": lambda: (abs(a) - summed(abs(a[:4096])) / 4096, abs(a) - abs(a[:4096]).mean()),
        "smooth": lambda: (np.sin(wave) + np.cos(wave), 2**0.5 * np.sin(wave.astype("float64") + np.pi / 4)),
        "whole but rounded": lambda: (np.exp(np.log(t := np.arange(1, 2**16, dtype="float32"))), t),
        "transform": lambda: (np.fft.fft(z := a + 1j * b).astype("complex64"), np.fft.fft(z.astype("complex128"))),
    }[kind]()


@pytest.mark.parametrize(
    "kind",
    [
        *("one sum", "few sums", "many sums", "large sums", "whole numbers past 2**24", "prefix sums", "products"),
        *("matrix product", "rows of many sizes", "rectified", "half", "fused", "centred", "smooth"),
        *("whole but rounded", "transform"),
    ],
)
def test_arithmetic_in_another_order_agrees(kind):
    for seed in range(3):
        got, expected = map(np.asarray, reordered(kind, np.random.default_rng(seed)))
        assert Tolerance().difference("y", got, expected) is None
