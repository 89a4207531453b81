import tracemalloc

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.errors import RtcxWarning
from tests.backends.simulator.support import library, line

# For each kernel: its grid and block, and for each fault the lines that race and a part of the cure.
CASES = {
    "count": (
        (2, 64),
        ("plain add", "plain add", "atomicAdd"),
        ("block add", "block add", "device scope"),
        ("add", "early total", "No barrier orders two blocks"),
    ),
    "far_apart": ((40, 1024), ("far read", "far write", "two launches"), ("far write", "far read", "two launches")),
    "same_value": ((40, 1024), ("other value", "same value", "two launches")),
    "message": (
        (40, 1024),
        ("send", "receive", r"__threadfence\(\) before it is set"),
        ("send", "receive", r"didn't acquire: put a __threadfence\(\)"),
        ("send", "receive", r"__threadfence\(\) before it is set"),
    ),
    "relay": ((3, 64), ("relay send", "relay receive", "No barrier")),
    "lock": ((3, 64), ("locked", "locked", "didn't acquire"), ("locked", "locked", "a lock needs")),
    "last_block": ((300, 64), ("partial", "gather", "before it is set"), ("partial", "gather", "No barrier")),
    "warp_sum": ((1, 32), ("step read", "step write", "lock-step"), ("step read", "step write", "lock-step")),
    "flag_in_warp": ((1, 32), ("lane send", "lane receive", "__threadfence_block")),
    "one_reader_left_out": ((1, 32), ("many read", "one write", "__syncwarp")),
    "producer_warp": ((1, 64), ("produce", "consume", "__syncthreads")),
    "two_barriers": ((2, 64), ("one barrier", "other barrier", "the same call")),
    "copy_in": ((1, 64), ("copy", "copied", "cp.async.wait_group"), ("copy", "copied", "only its own thread")),
    "crowd": ((3, 1024), ("crowd add", "crowd read", "No barrier")),
    "broadcast": ((200, 1024), ("broadcast", "late write", "")),
}


@pytest.fixture(params=["optimized", "debug"])
def kernels(request):
    return library("memory_model", request.param)


def simulate(kernels, name, fault):
    grid, block = CASES[name][0]
    return kernels[name].simulate[grid, block](np.zeros(grid * block, np.int32), np.zeros(64, np.int32), fault)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CASES)
def test_a_correct_kernel_raises_nothing(kernels, name):
    assert simulate(kernels, name, 0).races == ()


@pytest.mark.parametrize(("name", "fault"), [(name, n) for name, case in CASES.items() for n in range(1, len(case))])
def test_a_broken_one_is_reported_with_its_lines_and_a_cure(kernels, name, fault):
    *labels, cure = CASES[name][fault]
    with pytest.warns(RtcxWarning, match=cure):
        (race,) = simulate(kernels, name, fault).races
    assert set(race.lines) == {line("memory_model", label) for label in labels}


def test_a_race_between_blocks_names_the_element_and_both_threads(kernels):
    with pytest.warns(
        RtcxWarning, match=r"global-memory race on x\[40959\]: thread \(0, 0, 0\) of block \(0, 0, 0\) r"
    ):
        (race,) = simulate(kernels, "far_apart", 1).races
    assert (race.kind, race.space, race.variable, race.byte) == ("data", "global", "x", 4 * 40959)
    assert (race.blocks, race.threads) == (((0, 0, 0), (39, 0, 0)), ((0, 0, 0), (1023, 0, 0)))


@pytest.mark.parametrize(("name", "kind"), [("two_barriers", "barrier"), ("copy_in", "asynchronous")])
def test_a_finding_tells_its_kind(kernels, name, kind):
    with pytest.warns(RtcxWarning):
        assert [race.kind for race in simulate(kernels, name, 1).races] == [kind]


MAXIMUM = """__global__ void k(float* x, const float* y, int clears) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float seen = *x, expected;
  do {
    expected = seen;
    seen = __int_as_float(atomicCAS((int*)x, __float_as_int(expected), __float_as_int(fmaxf(expected, y[i]))));
  } while (seen != expected);
  if (clears && i == 70) *x = 0;
}"""


def test_the_load_that_starts_a_swap_loop_races_only_with_plain_stores():
    kernel, x, y = rtcx.compile(MAXIMUM, name="max").k, np.zeros(1, np.float32), np.arange(128, dtype=np.float32)
    assert (kernel.simulate[2, 64](x, y, 0).races, x[0]) == ((), 127)
    with pytest.warns(RtcxWarning):
        assert (("max", 3), ("max", 8)) in [race.lines for race in kernel.simulate[2, 64](x, y, 1).races]


WIDE_TILES = """#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
namespace cg = cooperative_groups;
__global__ void k(int* x, int is_hasty) {
  __shared__ cg::block_tile_memory<256> scratch;
  __shared__ int staged[256];
  auto tile = cg::tiled_partition<128>(cg::this_thread_block(scratch));
  staged[threadIdx.x] = 1;
  if (!is_hasty) tile.sync();
  int total = cg::reduce(tile, staged[threadIdx.x ^ 127], cg::plus<int>());
  int rank = cg::exclusive_scan(tile, 1);
  x[threadIdx.x] = total + rank + tile.shfl(rank, 100) + tile.any(rank == 5);
}"""


@pytest.mark.parametrize("arch", [75, 80])
def test_tiles_of_several_warps_race_only_on_the_user_s_memory(arch):
    kernel, x = rtcx.compile(WIDE_TILES, arch=arch).k, np.zeros(256, np.int32)
    assert kernel.simulate[1, 256](x, 0).races == ()
    assert (x == 128 + np.arange(256) % 128 + 100 + 1).all()
    with pytest.warns(RtcxWarning):
        assert {race.variable for race in kernel.simulate[1, 256](x, 1).races} == {"staged"}


def test_two_parameters_that_are_one_array_race(kernels):
    x = np.zeros(64, np.int32)
    with pytest.warns(RtcxWarning, match="global-memory race"):
        kernels["copy_in"].simulate[2, 64](x, x, 0)


def test_the_records_do_not_grow_with_an_array_that_is_hardly_touched():
    kernel, x = library("memory_model")["count"], np.zeros(1 << 26, np.int32)
    with pytest.warns(RtcxWarning):
        kernel.simulate[1, 32](x[:8], x[:8], 1)
        tracemalloc.start()
        kernel.simulate[1, 32](x, x, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 16
