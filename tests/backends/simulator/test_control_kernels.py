import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rtcx_lab as rtcx
from tests.backends.simulator.support import library


@pytest.fixture(params=["optimized", "debug", "relocatable"])
def kernels(request):
    return library("control", request.param)


def test_loops_of_different_lengths(kernels, launch):
    n, expected = np.arange(1, 101), np.zeros(100, int)
    while (n > 1).any():
        expected += n > 1
        n = np.where(n == 1, 1, np.where(n % 2, 3 * n + 1, n // 2))
    steps = np.zeros(100, np.int32)
    launch(kernels["collatz"], 2, 50, steps)
    assert_array_equal(steps, expected)


def test_grid_stride_loop(kernels, launch):
    x = np.ones(1000, np.int32)
    launch(kernels["grid_stride"], 3, 33, x, 1000)
    assert_array_equal(x, np.arange(1, 1001))


def test_binary_search(kernels, launch, rng):
    values, keys = np.sort(rng.integers(0, 999, 300, np.int32)), rng.integers(-9, 1010, 128, np.int32)
    found = np.zeros(128, np.int32)
    launch(kernels["binary_search"], 2, 64, values, 300, keys, found)
    assert_array_equal(found, np.searchsorted(values, keys))


def test_nested_loops_with_continue_and_goto(kernels, launch):
    out, n = np.zeros(64, np.int32), np.arange(64)
    launch(kernels["count_primes"], 1, 64, out)
    is_prime = (n > 1) & ((n[:, None] % n[1:] == 0).sum(axis=1) == 2)
    assert_array_equal(out, np.cumsum(is_prime))


def test_switch(kernels, launch, rng):
    codes, x = rng.integers(0, 9, 128, np.int32), rng.integers(0, 99, 128, np.int32)
    expected = np.choose(codes, [x + 1, x * x, -x, 4 * x - 5, x - 5, x ^ 0x55, x // 3, x, 0])
    launch(kernels["calculator"], 1, 128, codes, x)
    assert_array_equal(x, expected)


def test_jump_table(kernels, launch):
    x = np.zeros(48, np.int32)
    launch(kernels["jump_table"], 1, 48, x)
    assert_array_equal(x, np.tile([111, 110, 100], 16))


def test_call_that_takes_and_returns_a_struct(kernels, launch):
    x, out = np.arange(40, dtype=np.float32), np.zeros(40)
    launch(kernels["struct_call"], 1, 40, x, out)
    assert_array_equal(out, (x % 4 + 1) * (x + x * x + 1))


def test_recursion(kernels, launch):
    out = np.zeros(80, np.int32)
    launch(kernels["recursion"], 2, 40, out)
    assert_array_equal(out, np.tile([0, 1, 1, 2, 3, 5, 8, 13, 21, 34], 8))


def test_recursion_with_pointers_into_outer_frames(kernels, launch):
    out = np.zeros(35, np.int32)
    launch(kernels["recursion_with_stack"], 1, 35, out)
    assert_array_equal(out, np.tile(np.cumsum(np.arange(7)), 5))


def test_function_pointers(kernels, launch):
    x = np.arange(64, dtype=np.int32)
    expected = np.choose(x % 3, [2 * x, x * x, -x])
    launch(kernels["function_pointers"], 1, 64, x)
    assert_array_equal(x, expected)


def test_virtual_calls(kernels, launch):
    x = np.arange(64, dtype=np.int32)
    expected = np.where(x % 2, x * x, x * x // 2)
    launch(kernels["virtual_calls"], 1, 64, x)
    assert_array_equal(x, expected)


@pytest.mark.parametrize("output", ["ltoir", "ptx"])
def test_names_resolve_across_fragments(launch, output):
    helper = "static __device__ __noinline__ int helper(int x) {{ return x * {}; }}\n"
    provider = helper.format(2) + "__device__ int bias = 5; __device__ int op(int x) { return helper(x); }"
    user = helper.format(100) + (
        "extern __device__ int bias; __device__ int op(int);\n"
        "__global__ void apply(int* x) { x[threadIdx.x] = helper(op(x[threadIdx.x])) + bias; }"
    )
    linked = rtcx.link([rtcx.compile(user, name="user"), rtcx.compile(provider, name="provider", output=output)])
    x = np.arange(8, dtype=np.int32)
    launch(linked["apply"], 1, 8, x)
    assert_array_equal(x, 200 * np.arange(8) + 5)
