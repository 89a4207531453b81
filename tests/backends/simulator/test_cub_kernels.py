import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.backends.simulator.support import library


@pytest.fixture
def kernels():
    return library("cub")


def test_warp_reduce(kernels, launch, rng):
    x, sums = rng.integers(-99, 99, (8, 32), np.int32), np.zeros(8, np.int32)
    launch(kernels["warp_reduce"], 2, 128, x, sums)
    assert_array_equal(sums, x.sum(axis=1))


def test_warp_scan(kernels, launch, rng):
    x = rng.integers(-(2**40), 2**40, (8, 32))
    expected = x.cumsum(axis=1) - x
    launch(kernels["warp_scan"], 2, 128, x)
    assert_array_equal(x, expected)


def test_warp_scan_through_shared_memory(kernels, launch, rng):
    x = rng.integers(-99, 99, (3, 7), np.int32)
    expected = x.cumsum(axis=1)
    launch(kernels["odd_warp_scan"], 3, 7, x)
    assert_array_equal(x, expected)


@pytest.mark.parametrize("valid", [100, 37])
@pytest.mark.parametrize("name", ["reduce_by_warps", "reduce_by_raking"])
def test_block_reduce(kernels, launch, rng, name, valid):
    x, largest = rng.normal(size=(5, 100)), np.zeros(5)
    launch(kernels[name], 5, 100, x, largest, valid)
    assert_array_equal(largest, x[:, :valid].max(axis=1))


@pytest.mark.parametrize("valid", [512, 301])
@pytest.mark.parametrize("name", ["scan_by_raking", "scan_by_warps", "scan_vectorized"])
def test_block_load_scan_and_store(kernels, launch, rng, name, valid):
    x = rng.integers(-99, 99, (3, 512), np.int32)
    expected = np.hstack([x[:, :valid].cumsum(axis=1), x[:, valid:]])
    launch(kernels[name], 3, 128, x, valid)
    assert_array_equal(x, expected)


def test_block_radix_sort(kernels, launch, rng):
    x = rng.integers(-(2**31), 2**31, (3, 512), np.int32)
    expected = np.sort(x)
    launch(kernels["radix_sort"], 3, 128, x)
    assert_array_equal(x, expected)


def test_block_radix_sort_of_pairs(kernels, launch, rng):
    x, order = rng.normal(size=128).astype(np.float32), np.zeros(128, np.int16)
    original = x.copy()
    launch(kernels["radix_sort_pairs"], 1, 64, x, order)
    assert_array_equal(order, np.argsort(-original, kind="stable"))
    assert_array_equal(x, original[order])


def test_cub_code_counts_towards_the_users_lines(kernels):
    trace = kernels["radix_sort"].simulate[1, 128](np.arange(512, dtype=np.int32))
    assert {file for file, _ in trace.lines} == {"cub"}
    assert trace.total.shared_requests > 0
    assert not trace.races
