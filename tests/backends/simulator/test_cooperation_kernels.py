import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.backends.simulator.support import library

LANE_BITS = 1 << np.arange(32)


@pytest.fixture(params=["optimized", "debug"])
def kernels(request):
    return library("cooperation", request.param)


@pytest.fixture
def x(rng):
    return rng.integers(-1000, 1000, 256, np.int32)


def zeros(count):
    return np.zeros(count, np.int32)


def test_tree_sum(kernels, launch, x):
    sums = zeros(2)
    launch(kernels["tree_sum"], 2, 128, x, sums)
    assert_array_equal(sums, x.reshape(2, -1).sum(axis=1))


def test_bitonic_sort(kernels, launch, x):
    expected = np.sort(x.reshape(4, 64)).ravel()
    launch(kernels["bitonic_sort"], 4, 64, x)
    assert_array_equal(x, expected)


def test_barrier_votes(kernels, launch):
    votes, out = np.int32([np.zeros(50), np.ones(50), np.arange(50) % 5 == 0]), zeros((3, 50))
    launch(kernels["barrier_votes"], 3, 50, votes, out)
    assert_array_equal(out.T, [[0, 5011, 1001]] * 50)


def test_a_barrier_does_not_wait_for_threads_that_exited(kernels, launch, x):
    expected = np.concatenate([x[69::-1], x[70:]])
    launch(kernels["barrier_after_exit"], 1, 128, x, 70)
    assert_array_equal(x, expected)


def test_blocks_pass_different_numbers_of_barriers(kernels, launch, x):
    expected = np.ravel([np.roll(row, -block) for block, row in enumerate(x.reshape(4, 64))])
    launch(kernels["rotate_by_block"], 4, 64, x)
    assert_array_equal(x, expected)


def test_named_barrier(kernels, launch, x):
    launch(kernels["producer_consumer"], 1, 128, x)
    assert_array_equal(x[:32], x[32:64])


def test_warp_barriers(kernels, launch, x):
    expected = x[np.arange(64) ^ 16]
    launch(kernels["warp_exchange"], 1, 64, x)
    assert_array_equal(x[:64], expected)


def test_shuffle_down(kernels, launch, x):
    sums = np.zeros(8)
    launch(kernels["shuffle_sum"], 2, 128, x / 4, sums)
    assert_array_equal(sums, x.reshape(8, 32).sum(axis=1) / 4)


def test_shuffle_up_in_segments(kernels, launch, x):
    expected = x.reshape(-1, 8).cumsum(axis=1).ravel()
    launch(kernels["shuffle_scan"], 4, 64, x)
    assert_array_equal(x, expected)


def test_shuffles_meet_across_branches(launch, x):
    expected = np.column_stack([x[1::2], 1000 - x[::2]]).ravel()
    launch(library("cooperation")["shuffle_across_branches"], 1, 256, x)
    assert_array_equal(x, expected)


def test_votes_in_a_partial_warp(kernels, launch):
    out = np.zeros((40, 3), np.uint32)
    launch(kernels["partial_warp_votes"], 1, 40, np.arange(40, dtype=np.int32), out)
    assert_array_equal(out, [[0xAAAAAAAA, 1, 3]] * 32 + [[0xAA, 2, 35]] * 8)


def test_match(kernels, launch, rng):
    keys = rng.integers(0, 5, (4, 32)) << 40
    keys[2] = 9
    peers, is_uniform = np.zeros((4, 32), np.uint32), zeros((4, 32))
    launch(kernels["match_peers"], 2, 64, keys, peers, is_uniform)
    assert_array_equal(peers, (keys[:, :, None] == keys[:, None, :]) @ LANE_BITS)
    assert_array_equal(is_uniform.T, [[0, 0, 1, 0]] * 32)


def test_redux(kernels, launch, rng, x):
    keys, x = rng.integers(0, 5, (8, 32), np.int32), x.reshape(8, 32)
    sums, least = zeros((2, 8, 32))
    launch(kernels["redux_by_key"], 2, 128, keys, x, sums, least)
    assert_array_equal(sums, ((keys[:, :, None] == keys[:, None, :]) * x[:, None, :]).sum(axis=2))
    assert_array_equal(least.T, [x.min(axis=1)] * 32)


def test_histogram(kernels, launch, rng):
    values, counts = rng.integers(0, 256, 4096, np.uint8), np.zeros(16, np.uint32)
    launch(kernels["histogram"], 16, 256, values, counts)
    assert_array_equal(counts, np.bincount(values % 16))


def test_atomic_add_hands_out_distinct_slots(kernels, launch, x):
    kept, count = zeros(256), zeros(1)
    launch(kernels["compact"], 4, 64, x, kept, count)
    assert_array_equal(np.sort(kept[: count[0]]), np.sort(x[x > 0]))


def test_integer_atomics(kernels, launch, x):
    out, wrapping = np.int32([0, 0, 0, -1, 0, 0]), np.zeros(2, np.uint32)
    launch(kernels["integer_atomics"], 4, 64, x, out, wrapping)
    bits = [np.bitwise_and.reduce(x | 0xF0), np.bitwise_or.reduce(x & 0xF0F), np.bitwise_xor.reduce(x)]
    assert_array_equal(out, [x.min(), x.max(), -x.sum(), *bits])
    assert_array_equal(wrapping, [256 % 100, -256 % 100])


def test_atomic_exchange_loses_no_value(kernels, launch):
    slot, previous = np.int32([-1]), zeros(200)
    launch(kernels["exchange_chain"], 2, 100, slot, previous)
    assert_array_equal(np.sort(np.append(previous, slot)), np.arange(-1, 200))


def test_float_atomics(kernels, launch, rng):
    values = rng.random(512, np.float32)
    single, double, half = np.zeros(1, np.float32), np.zeros(1), np.zeros(2, np.float16)
    launch(kernels["float_atomics"], 4, 128, values, single, double, half)
    assert_allclose(single, values.sum(dtype=float), rtol=1e-5)
    assert_allclose(double, values.sum(dtype=float), rtol=1e-13)
    assert_array_equal(half, [256, 256])


def test_compare_and_swap_loop(kernels, launch, x):
    factors, product = x.view(np.uint32) | 1, np.ones(1, np.uint32)
    launch(kernels["compare_and_swap_product"], 4, 64, factors, product)
    assert product[0] == np.prod(factors, dtype=np.uint32)


def test_spin_lock(kernels, launch):
    lock, total = zeros((2, 1))
    launch(kernels["spin_lock"], 3, 40, lock, total)
    assert (lock[0], total[0]) == (0, np.arange(120).sum())


def test_spin_lock_in_shared_memory(kernels, launch):
    totals = zeros(2)
    launch(kernels["shared_spin_lock"], 2, 70, totals)
    assert_array_equal(totals, np.arange(70).sum())


def test_blocks_wait_for_later_blocks(kernels, launch):
    chain = np.int32([0] * 70 + [1])
    launch(kernels["wait_for_next_block"], 70, 1024, chain)
    assert_array_equal(chain, np.arange(71, 0, -1))


def test_a_block_that_keeps_writing_while_it_waits(kernels, launch):
    state = zeros(2)
    launch(kernels["count_while_waiting"], 70, 1024, state)
    assert state.all()


def test_cooperative_groups_tiles(kernels, launch, x):
    sums, firsts = zeros((2, 256))
    launch(kernels["tile_sums"], 2, 128, x, sums, firsts)
    assert_array_equal([sums, firsts], [x.reshape(-1, 8).sum(axis=1).repeat(8), x[::8].repeat(8)])


def test_tiles_wider_than_a_warp(kernels, launch, x):
    sums = zeros(256)
    launch(kernels["wide_tile_sums"], 2, 128, x, sums)
    assert_array_equal(sums, x.reshape(-1, 64).sum(axis=1).repeat(64))


def test_coalesced_group(kernels, launch, x):
    count, tickets = zeros(1), zeros(256)
    launch(kernels["aggregated_count"], 2, 128, x, count, tickets)
    assert_array_equal(np.sort(tickets[x > 0]), np.arange(count[0]))


@pytest.mark.parametrize("blocks", [3, 130])
def test_grid_sync(kernels, launch, blocks):
    values, scratch = np.arange(blocks * 256, dtype=np.int32), zeros(blocks * 256)
    expected = np.roll(values[::-1], values.size // 2)
    launch(kernels["grid_reverse"], blocks, 256, values, scratch, cooperative=True)
    assert_array_equal(scratch, expected)


@pytest.mark.gpu
def test_float_atomics_differ_from_the_gpu_only_by_their_order(rng):
    import cupy

    kernel = library("cooperation")["float_atomics"]
    simulated = [rng.random(2048, np.float32), np.zeros(1, np.float32), np.zeros(1), np.zeros(2, np.float16)]
    real = [cupy.asarray(array) for array in simulated]
    kernel.simulate[8, 256](*simulated)
    kernel[8, 256](*real)
    for ours, theirs in zip(simulated[1:], real[1:], strict=True):
        assert_allclose(ours, theirs.get(), rtol=np.sqrt(2048) * np.finfo(ours.dtype).eps)
