import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.backends.simulator.support import library

# Each function's reference, and the range of its first argument.
FUNCTIONS = {
    "exp": (np.exp, -80, 80),
    "log": (np.log, 1e-3, 1e6),
    "log1p": (np.log1p, -0.9, 3),
    "sin": (np.sin, -1e10, 1e10),
    "cos": (np.cos, -10, 10),
    "tan": (np.tan, -2e5, 2e5),
    "asinh": (np.arcsinh, -20, 20),
    "tanh": (np.tanh, -4, 4),
    "erf": (np.vectorize(math.erf), -3, 3),
    "sqrt": (np.sqrt, 0, 1e9),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 1e-3, 1e3),
    "cbrt": (np.cbrt, -1e3, 1e3),
    "tgamma": (np.vectorize(math.gamma), 0.1, 20),
    "round": (lambda x: np.trunc(x + np.copysign(0.5, x)), -50, 50),
    "pow": (np.power, 0.01, 30),
    "atan2": (np.arctan2, -5, 5),
    "hypot": (np.hypot, -5, 5),
    "fmod": (np.fmod, -1e6, 1e6),
}
FAST = {"exp": np.exp, "log": np.log, "sin": np.sin, "cos": np.cos, "pow": np.power, "divide": np.divide}
PRECISIONS = {"f32": np.float32, "f64": np.float64}
EDGES = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    2.0,
    -3.0,
    1e-40,
    1e-310,
    1e30,
    -1e30,
    1e300,
    np.inf,
    -np.inf,
    np.nan,
    88.8,
]


def reference(function, a, b):
    return function(*[a.astype(float), b.astype(float)][: getattr(function, "nin", 1)])


def operands(rng, low, high, dtype):
    return rng.uniform(low, high, 256).astype(dtype), rng.uniform(0.5, 8, 256).astype(dtype)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_math_library(launch, rng, name, precision):
    function, low, high = FUNCTIONS[name]
    a, b = operands(rng, low, high, PRECISIONS[precision])
    y = np.zeros_like(a)
    launch(library("math")[f"{name}_{precision}"], 2, 128, a, b, y)
    assert_allclose(y, reference(function, a, b), rtol=10 * np.finfo(a.dtype).eps)


@pytest.mark.parametrize("name", FAST)
def test_fast_intrinsics(launch, rng, name):
    a, b = operands(rng, 0.1, 3, np.float32)
    y = np.zeros_like(a)
    launch(library("math")[f"fast_{name}"], 2, 128, a, b, y)
    assert_allclose(y, reference(FAST[name], a, b), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_fast_math_build(launch, rng, name):
    a, b = operands(rng, 0.1, 1.4, np.float32)
    y = np.zeros_like(a)
    launch(library("math", "fast")[f"{name}_f32"], 2, 128, a, b, y)
    assert_allclose(y, reference(FUNCTIONS[name][0], a, b), rtol=2e-5, atol=1e-6)


def on_both_back_ends(kernel, rng, low, high, dtype):
    import cupy

    with np.errstate(over="ignore"):
        edges = np.array(np.meshgrid(EDGES, EDGES)).reshape(2, -1).astype(dtype)
    a, b = np.concatenate([operands(rng, low, high, dtype), edges], axis=1)
    simulated, real = np.zeros_like(a), cupy.zeros(a.size, dtype)
    kernel.simulate[4, 128](a, b, simulated)
    kernel[4, 128](cupy.asarray(a), cupy.asarray(b), real)
    return simulated, real.get()


@pytest.mark.gpu
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_math_library_is_within_4_ulp_of_the_gpu(rng, name, precision):
    dtype = PRECISIONS[precision]
    kernel = library("math")[f"{name}_{precision}"]
    simulated, real = on_both_back_ends(kernel, rng, *FUNCTIONS[name][1:], dtype)
    limits = np.finfo(dtype)
    assert_allclose(simulated, real, rtol=4 * limits.eps, atol=4 * limits.smallest_subnormal)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", PRECISIONS)
def test_unfused_arithmetic_equals_the_gpu(rng, precision):
    kernel = library("math", "unfused")[f"polynomial_{precision}"]
    assert_array_equal(*on_both_back_ends(kernel, rng, -9, 9, PRECISIONS[precision]))


@pytest.mark.gpu
@pytest.mark.parametrize("precision", PRECISIONS)
def test_fused_arithmetic_is_within_4_ulp_of_the_gpu(rng, precision):
    dtype = PRECISIONS[precision]
    simulated, real = on_both_back_ends(library("math")[f"polynomial_{precision}"], rng, 1, 9, dtype)
    # The terms cancel, so the error is measured against their size. Only the random operands count.
    assert_allclose(simulated[:256], real[:256], rtol=4 * np.finfo(dtype).eps, atol=72 * np.finfo(dtype).eps)
