"""Other libraries' arrays on a GPU: launches keep their order with that library's work."""

import gc

import numpy as np
import pytest

import rtcx_lab as rtcx

pytestmark = pytest.mark.gpu

SOURCE = """
__device__ float* target;
__device__ void pause() { for (int i = 0; i < 100; ++i) __nanosleep(1000000); }
__global__ void copy(float* x, float* y) { *y = *x; }
__global__ void late_copy(float* x, float* y) { pause(); *y = *x; }
__global__ void late_store(float v) { pause(); *target = v; }
__global__ void gather(float** t, float* y) { *y += *t[0] + *t[1]; }
__global__ void keep(float* x, float** t) { *t = x + 1; }
"""


@pytest.fixture
def cp():
    return rtcx.xp


@pytest.fixture
def kernels(cp):
    library, x = rtcx.link([rtcx.compile(SOURCE)]), cp.zeros(1, "float32")
    for name in ("copy", "late_copy"):  # loading a kernel waits for the device
        library[name][1, 1](x, x)
    rtcx.synchronize()
    return library


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("needs JAX on the GPU")
    return jax


@pytest.mark.parametrize("form", [lambda k: k, lambda k: k.simulate, lambda k: k.guarded])
def test_a_launch_waits_for_jax(cp, jax, kernels, form):
    @jax.jit
    def slow(m):
        for _ in range(30):
            m = jax.numpy.matmul(m, m, precision="highest") / m[0, 0] / len(m)
        return m[0]

    y = cp.zeros(1, "float32")
    for value in (1, 2, 4):
        form(kernels["copy"])[1, 1](slow(jax.numpy.full((4096, 4096), value, "float32")), y)
        assert y.tolist() == [value]


def test_jax_does_not_reuse_an_array_that_a_kernel_is_reading(cp, jax, kernels):
    y = cp.zeros(1, "float32")
    for value in (1, 2, 3):
        kernels.late_copy[1, 1](jax.numpy.full(1 << 20, value, "float32"), y)
        others = [jax.numpy.full(1 << 20, -1, "float32") for _ in range(4)]
        assert (y.tolist(), others[0][0]) == ([value], -1)


def test_jax_arrays_are_read_only_whatever_their_type(jax, kernels):
    fill = rtcx.compile("__global__ void fill(void* p) { *(char*)p = 1; }").fill
    for dtype in ("float32", "bfloat16"):
        for kernel in (fill, fill.simulate):
            with pytest.raises(rtcx.ArgumentError, match="read-only"):
                kernel[1, 1](jax.numpy.zeros(4, dtype))
    with pytest.raises(rtcx.ArgumentError, match="cannot be shared"):
        jax.jit(lambda x: fill[1, 1](x))(jax.numpy.zeros(4))


def test_a_launch_on_jax_arrays_can_be_timed_and_captured(cp, jax, kernels):
    x, y = jax.numpy.ones(4), cp.zeros(1, "float32")
    assert not rtcx.bench(lambda: kernels["copy"][1, 1](x, y)).notes
    y.fill(0)
    cp.cuda.Device().synchronize()
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        kernels["copy"][1, 1](x, y)
        stream.end_capture().launch()
        assert y.tolist() == [1]


@pytest.mark.parametrize("protocol", ["dlpack", "interface 2"])
def test_a_library_that_names_no_stream_sees_what_the_kernel_wrote(cp, kernels, protocol):
    one, x, y = (cp.full(1, value, "float32") for value in (1, 0, 0))
    producer, ours = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)

    def foreign(array):
        if protocol == "dlpack":
            members = {"__dlpack__": array.__dlpack__, "__dlpack_device__": array.__dlpack_device__}
        else:
            interface = {"version": 2, "data": (array.data.ptr, False), "shape": (1,), "typestr": "<f4"}
            members = {"__cuda_array_interface__": interface}
        return type("Foreign", (), members)()

    cp.cuda.Device().synchronize()
    with producer:
        kernels.late_copy[1, 1](one, x)
        kernels["copy"][1, 1, 0, ours](foreign(x), foreign(y))
        assert y.tolist() == [1]
        kernels.late_copy[1, 1, 0, ours](foreign(one * 2), foreign(y))
        assert y.tolist() == [2]


def test_a_tensor_in_a_variable_keeps_its_streams_order(cp, kernels):
    torch = pytest.importorskip("torch")
    kernels.globals["target"] = cp.zeros(1, "float32")
    launch = kernels.late_store[1, 1]
    launch(1)
    kernels.globals["target"] = x = torch.zeros(1, device="cuda")
    (x + 1).tolist()
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in (10, 20):
            launch(value)
            assert (x + 1).tolist() == [value + 1]


def test_a_list_on_another_stream_and_in_a_graph(cp, kernels):
    a, b, y = (cp.full(1, value, "float32") for value in (1, 10, 0))
    stream = cp.cuda.Stream(non_blocking=True)
    kernels.gather[1, 1, 0, stream]([a, b], y)
    cp.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        kernels.gather[1, 1]([b, b], y)
        graph = stream.end_capture()
        gc.collect()
        kernels.gather[1, 1]([a, a], y)
        graph.launch()
        graph.launch()
        assert y.tolist() == [53]


def test_the_simulator_follows_and_leaves_a_gpus_addresses(cp, kernels):
    x, table = cp.arange(2, dtype="float32"), cp.zeros(1, "uint64")
    kernels.keep.simulate[1, 1](x, table)
    assert table.tolist() == [x.data.ptr + 4]
    kernels.gather.simulate[1, 1](cp.array([x.data.ptr + 4] * 2, "uint64"), x)
    assert x.tolist() == [2, 1]
    with pytest.raises(rtcx.ArgumentError, match="host memory"):
        kernels.globals["target"] = np.zeros(1, "float32")


def test_the_simulator_keeps_assigned_values_after_a_fault(run_python):
    script = """
        import contextlib, numpy, rtcx_lab as rtcx
        library = rtcx.compile("__constant__ int n; __global__ void k(int* out) { *out = n; }")
        library.globals["n"] = 7
        with contextlib.suppress(rtcx.KernelFault):
            library.k[1, 1](None)
            rtcx.synchronize()
        library.k.simulate[1, 1](out := numpy.zeros(1, "int32"))
        print(out[0])
    """
    assert run_python(script).stdout.strip() == "7"
