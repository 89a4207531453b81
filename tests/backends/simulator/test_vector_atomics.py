from functools import cache

import numpy as np
import pytest

import rtcx_lab as rtcx
from tests.backends.simulator import device_cases as cases
from tests.backends.simulator.instruction_cases import FLOAT_DTYPES

OPERATIONS = {"add": np.add, "min": np.fmin, "max": np.fmax}
SOURCE = """
struct alignas(16) Pair { unsigned long long low, high; };

__global__ void count(Pair* total, Pair* last, Pair* seen) {
  __shared__ Pair own;
  if (threadIdx.x == 0) own = {0, 7};
  __syncthreads();
  Pair* pairs[] = {&own, total};
  for (Pair* pair : pairs) {
    Pair found = {0, 7}, assumed;
    do {
      assumed = found;
      found = atomicCAS(pair, assumed, Pair{assumed.low, assumed.high + 1});
    } while (found.low != assumed.low || found.high != assumed.high);
  }
  __syncthreads();
  seen[threadIdx.x] = atomicExch(last, Pair{threadIdx.x, own.high});
}

__global__ void copy(const Pair* from, Pair* to) {
  asm("{ .reg .b128 a, b; ld.relaxed.gpu.b128 a, [%0]; mov.b128 b, a; st.relaxed.gpu.b128 [%1], b; }"
      :: "l"(from), "l"(to));
}

__global__ void add(float* x, int offset, bool is_shared) {
  __shared__ float4 own;
  float4* volatile target = is_shared ? &own : (float4*)(x + offset);
  atomicAdd(target, float4{1, 2, 3, 4});
}
"""


@cache
def kernels():
    return rtcx.link([rtcx.compile(SOURCE, name="wide", arch=90)])


@pytest.fixture(autouse=True)
def needs_hopper(request):
    if request.node.get_closest_marker("gpu"):
        import cupy

        if int(cupy.cuda.Device().compute_capability) < 90:
            pytest.skip("these instructions need sm_90")


def elements(mnemonic, array):
    count, type_ = cases.vector_of(mnemonic)
    return array.view(FLOAT_DTYPES[type_.removesuffix("x2")])[:, : count * (2 if "x2" in type_ else 1)]


@pytest.mark.parametrize("mnemonic", cases.ATOMICS)
def test_each_element_is_updated_as_numpy_does(device, mnemonic):
    before, operands = cases.atomic_operands(mnemonic)
    after, returned = device.numpy(cases.run_atomic(mnemonic, device.xp))
    assert elements(mnemonic, returned).tobytes() == elements(mnemonic, before).tobytes()

    def flushed(values):
        return np.where(abs(values) < 2.0**-126, 0, values) if "f32" in mnemonic else values

    with np.errstate(all="ignore"):
        a, b, got = (elements(mnemonic, each).astype(np.float64) for each in (before, operands, after))
        # NumPy gives NaN for a signalling one.
        a, b = (flushed(np.where(np.isnan(each), np.nan, each)) for each in (a, b))
        expected = OPERATIONS[mnemonic[:3]](a, b).astype(elements(mnemonic, after).dtype).astype(np.float64)
    np.testing.assert_array_equal(got, flushed(expected))


@pytest.mark.parametrize("mnemonic", ["add.v2.f32", "add.v4.f32", "max.noftz.v8.f16", "add.noftz.v4.bf16x2"])
def test_reductions_from_many_threads_all_count(launch, rng, mnemonic):
    cells, operands = np.zeros((2, 4), np.uint32), np.zeros((64, 4), np.uint32)
    values = elements(mnemonic, operands)
    values[:] = rng.integers(0, 8, values.shape)
    launch(cases.atomic_kernel(mnemonic), 1, 64, cells, 2, operands, False)
    expected = OPERATIONS[mnemonic[:3]].reduce(values.astype(float).reshape(32, 2, -1))
    assert np.array_equal(elements(mnemonic, cells).astype(float), expected)


def test_both_halves_of_128_bits_change_as_one(launch):
    total, last, seen = np.array([0, 7], np.uint64), np.array([40, 47], np.uint64), np.zeros((40, 2), np.uint64)
    launch(kernels()["count"], 1, 40, total, last, seen)
    assert total.tolist() == [0, 47]
    assert sorted([*seen.tolist(), last.tolist()]) == [[thread, 47] for thread in range(41)]


def test_128_bit_loads_and_stores(launch):
    source, target = np.array([2**64 - 1, 5], np.uint64), np.zeros(2, np.uint64)
    launch(kernels()["copy"], 1, 1, source, target)
    assert np.array_equal(source, target)


@pytest.mark.parametrize(
    ("offset", "is_shared", "problem"),
    [(2, False, "misaligned 16-byte"), (4, False, r"out-of-bounds .* x\[6\]"), (0, True, "on shared memory")],
)
def test_the_whole_vector_is_checked(offset, is_shared, problem):
    with pytest.raises(rtcx.KernelFault, match=problem):
        kernels()["add"].simulate[1, 1](np.zeros(6, np.float32), offset, is_shared)
