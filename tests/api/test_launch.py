"""Launches, on the simulator and on the GPU alike."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.api.handles import library_of

INDEX = """
__global__ void index(int* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = i + 1;
}
"""


def test_the_three_forms(device):
    kernel = rtcx.compile(INDEX).index
    for launch in (
        lambda out: kernel[4, 256](out, 1000),
        lambda out: kernel[(4,), [256, 1], 0, None](out, np.int64(1000)),
        lambda out: kernel((4,), (256,), (out, 1000)),
        lambda out: kernel.forall(1000)(out, 1000),
    ):
        for _ in range(2):  # on a GPU, the second launch takes the fast path
            out = device.array(np.zeros(1000), "int32")
            launch(out)
            assert out.tolist() == list(range(1, 1001))
    kernel.forall(0)(out[:0], 0)


def test_python_numbers_convert_to_the_declared_type(device, cases):
    kernel, x = rtcx.compile(cases / "01-python-scalars.cu").rescale, device.array([1] * 4, "float32")
    kernel[1, 4](x, 1.5, -2)
    for offset, message in ((2**31, "cannot hold 2147483648"), (0.5, "needs a whole number"), ("2", "needs a number")):
        with pytest.raises(rtcx.ArgumentError, match=rf"parameter 3 \(int offset\) {message}"):
            kernel[1, 4](x, 1.5, offset)
    for gain in (1e39, 10**400, 1j, None):
        with pytest.raises(rtcx.ArgumentError, match="gain"):
            kernel[1, 4](x, gain, 0)
    assert x.tolist() == [-0.5] * 4


def test_a_wrong_dtype_is_refused_with_the_fix(device, cases):
    kernel, x = rtcx.compile(cases / "02-array-dtype.cu").halve, device.array([1] * 4, "float32")
    kernel[1, 4](x)
    with pytest.raises(TypeError) as caught:
        kernel[1, 4](device.xp.ones(4))
    assert str(caught.value).splitlines() == [
        'halve: parameter 1 (float* x) needs float32, got float64. Use x.astype("float32").',
        "  __global__ void halve(float* x)",
    ]
    assert x.tolist() == [0.5] * 4


def test_a_wrong_count_or_order_shows_the_signature(device, cases):
    kernel, out = rtcx.compile(cases / "03-argument-count.cu").paint, device.array([0] * 4, "int32")
    kernel[1, 32](out, 4, 7)
    for args in ((out,), (out, 4, 7, 9), (4, out, 7), ((out, 4, 7),)):
        with pytest.raises(rtcx.ArgumentError, match=r"paint\(int\* out, int count, int colour\)"):
            kernel[1, 32](*args)
    with pytest.raises(rtcx.ArgumentError, match=r"paint\[grid, block\]"):
        kernel(out, 4, 7)
    assert out.tolist() == [7] * 4


def test_views_that_are_not_contiguous_are_refused_unless_opted_in(device, cases):
    kernel = rtcx.compile(cases / "04-strided-view.cu").take4
    a, dst = device.array(range(8), "float32"), device.array([0] * 4, "float32")
    kernel[1, 4](a[4:], dst)
    assert dst.tolist() == [4, 5, 6, 7]
    for view, kind in ((a[::2], "strided"), (a[::-1], "strided"), (a.reshape(2, 4).T, "Fortran-ordered")):
        with pytest.raises(rtcx.ArgumentError, match=rf"{kind}.*ascontiguousarray\(src\).*rtcx.pointer\(src\)"):
            kernel[1, 4](view, dst)
    kernel[1, 4](rtcx.pointer(a.reshape(2, 4).T), dst)
    assert dst.tolist() == [0, 1, 2, 3]


def test_none_is_null_and_an_integer_is_no_pointer(device):
    kernel = rtcx.compile("__global__ void k(const int* p, long long* out) { *out = (long long)p; }").k
    out = device.array([1], "int64")
    for pointer, expected in ((None, 0), (rtcx.pointer(4096), 4096), (None, 0)):
        kernel[1, 1](pointer, out)
        assert int(out[0]) == expected
    with pytest.raises(rtcx.ArgumentError, match=r"rtcx.pointer\(p\)"):
        kernel[1, 1](4096, out)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ((1, 2048), "limit of 1024 threads per block"),
        ((1, (1, 1, 128)), "block's z dimension is 128, past the limit of 64"),
        (((1, 70000), 1), "grid's y dimension is 70000, past the limit of 65535"),
        ((2**31, 1), "past the limit of 2147483647"),
        ((0, 32), "grid must be at least 1"),
        ((1000 / 256, 256), "Round up"),
        (((1, 1, 1, 1), 1), "one to three dimensions"),
        ((1, 1, -1), "shared memory must be at least 0"),
        ((1, 1, 2**20), "1048576 bytes of shared memory .* limit of [0-9]+ bytes"),
        (4, r"write \[grid, block\]"),
    ],
)
def test_a_shape_past_a_limit_says_which(device, config, message):
    with pytest.raises(rtcx.LaunchError, match=message):
        rtcx.compile(INDEX).index[config](None, 0)


def test_a_kernels_own_limits_are_named(device):
    with pytest.raises(rtcx.LaunchError, match="__launch_bounds__ limit of 64"):
        rtcx.compile("__global__ void __launch_bounds__(64) k() {}").k[1, 128]()


def test_dynamic_shared_memory_past_48_kb_needs_no_switch(device, cases):
    kernel, out = rtcx.compile(cases / "14-big-shared-memory.cu").roomy, device.array([0], "int32")
    for words in (12288, 16000, 100, 16000):
        kernel[1, 1, 4 * words](out, words)
        assert int(out[0]) == words + 1


def test_a_kernel_that_syncs_the_grid_launches_cooperatively(device, cases):
    kernel = rtcx.compile(cases / "17-grid-sync.cu").pass_left
    slots, out = device.array([0] * 4, "int32"), device.array([0] * 4, "int32")
    kernel[4, 1](slots, out)
    assert out.tolist() == [1, 2, 3, 0]


def test_a_debug_build_runs_and_keeps_its_asserts(device, cases):
    fragment, out = rtcx.compile(cases / "19-sticky-error.cu", debug=True), device.array([0], "int32")
    fragment.admit[1, 1](out, 3)
    assert int(out[0]) == 3
    assert "__assertfail" in fragment.admit.ptx and ".debug_info" in library_of(fragment).ptx


def test_threads_share_a_kernel_without_mixing_arguments(device):
    kernel = rtcx.compile("__global__ void add(long long* total, int n) { *total += n; }").add
    rounds = 3000 if device.name == "gpu" else 20
    totals = [device.array([0], "int64") for _ in range(6)]

    def work(n):
        for _ in range(rounds):
            kernel[1, 1](totals[n], n)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert [int(total[0]) for total in totals] == [n * rounds for n in range(6)]


def test_simulate_takes_every_launch_form():
    k = rtcx.compile("__global__ void k(int* x, int n) { if (threadIdx.x < n) x[threadIdx.x]++; }").k
    x = np.zeros(3, "int32")
    traces = [k.simulate((1,), (32,), (x, 3)), k.simulate(1, 3, args=(x, 3), timeout=5), k.simulate.forall(3)(x, 3)]
    traces.append(k.simulate.forall(0)(x, 3))
    assert ([trace.total.global_requests for trace in traces], x.tolist()) == ([2, 2, 2, 0], [3, 3, 3])
    with pytest.raises(rtcx.ArgumentError, match="needs int32"):
        k.simulate.forall(0)(np.zeros(3), 3)
    with pytest.raises(rtcx.ArgumentError, match=r"Write k.simulate\[grid, block\]"):
        k.simulate(x, 3)


def test_a_simulations_timeout_holds_for_the_call_form():
    k = rtcx.compile("__global__ void k(volatile int* x) { while (!*x) {} }").k
    with pytest.raises(rtcx.KernelFault, match=r"timed out after 0\.05 s"):
        k.simulate(timeout=0.05)(1, 1, (np.zeros(1, "int32"),))


def test_rows_and_text_get_advice_that_works(device):
    k = rtcx.compile("__global__ void k(float** rows, const char* text) {}").k
    with pytest.raises(rtcx.ArgumentError, match="needs an array of addresses") as caught:
        k[1, 1](device.array([[1.0]], "float32"), None)
    assert "astype" not in str(caught.value)
    with pytest.raises(rtcx.ArgumentError, match=r"""array\(list\(text.encode\(\) \+ b"\\0"\), "uint8"\)"""):
        k[1, 1](None, "hi")
    k[1, 1](None, device.array(list(b"hi\0"), "uint8"))


def test_rows_of_another_length_are_refused(device):
    k = rtcx.compile("__global__ void k(float x[][2][3], float* out) { *out = x[1][0][1]; }").k
    x, out = device.array(np.arange(12), "float32"), device.array([0], "float32")
    for shape in ((12,), (2, 6), (2, 2, 3)):
        out[0] = 0
        k[1, 1](x.reshape(shape), out)
        assert float(out[0]) == 7
    with pytest.raises(rtcx.ArgumentError, match=r"needs rows of 6 values, got shape \(3, 4\)"):
        k[1, 1](x.reshape(3, 4), out)
