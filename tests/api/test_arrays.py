"""Tables of pointers, arrays in device variables and read-only arrays, on the simulator and on a GPU alike."""

import gc

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.algorithms import segmented_reduce

SOURCE = """
#include <cuda/std/span>
struct Row { float* data; int n; };
__global__ void gather(const float* const* t, int n, float* o) { for (int i = 0; i < n; ++i) if (t[i]) *o += *t[i]; }
__global__ void scatter(float** t) { t[threadIdx.x][1] = threadIdx.x + 1; }
__global__ void nested(float*** t) { *t[1][0] = *t[0][0] + *t[0][1]; }
__global__ void rows(const Row* r) { r[threadIdx.x].data[0] = r[threadIdx.x].n; }
__global__ void spans(cuda::std::span<float* const> t) { for (float* p : t) *p = t.size(); }
__global__ void redirect(float** t) { t[0] = t[1]; }
__global__ void copy(float* x, float* y) { *y = *x; }
__global__ void sneak(const float* x) { *const_cast<float*>(x) = 1; }
__global__ void wide(long* a, long long* b, unsigned long* c, unsigned long long* d) { *a = *b + *c + *d; }
"""
VARIABLES = """
struct Log { int* items; int count; };
__device__ float *front, *back;
__constant__ const float* inputs[2];
__device__ float** table;
__device__ Log journal;
__device__ int home = 5, *pointer = &home;
__device__ int twice(int x) { return 2 * x; }
__device__ int (*operation)(int) = twice;
__global__ void step() { *back = *front + 1; float* t = front; front = back; back = t; }
__global__ void advance() { *front++ = 7; }
__global__ void sum(float* o) { *o = *inputs[0] + *inputs[1] + *table[1]; }
__global__ void note(int v) { journal.items[journal.count++] = v; }
__global__ void follow(int* o) { *o = operation(++*pointer); pointer = &journal.count; }
__global__ void both(float* x) { *x = 3; x[1] = *front; }
template <int N> __global__ void fill() { *front = N; }
"""


@pytest.fixture
def kernels(device):
    return rtcx.compile(SOURCE)


@pytest.fixture
def library(device):
    return rtcx.link([rtcx.compile(VARIABLES)])


@pytest.fixture(params=["ordinary", "simulate", "guarded"])
def form(request):
    return lambda kernel: kernel if request.param == "ordinary" else getattr(kernel, request.param)


@pytest.fixture
def floats(device):
    return lambda *values: device.array(values, "float32")


def test_a_list_of_arrays_is_a_table_of_pointers(kernels, form, floats):
    out, x = floats(0), floats(100, 1000)
    form(kernels.gather)[1, 1]([floats(1), None, floats(10), x[1:], rtcx.pointer(x)], 5, out)
    form(kernels.gather)[1, 1]([], 0, out)
    assert out.tolist() == [1111]
    y = floats(0, 0, 0)
    form(kernels.scatter)[1, 3]((x, y, y[1:]))
    assert (x.tolist(), y.tolist()) == ([100, 1], [0, 2, 3])


def test_tables_of_tables_of_structs_and_in_a_span(kernels, form, floats):
    a, b = floats(0), floats(0)
    form(kernels.nested)[1, 1]([[floats(1), floats(2)], [a]])
    assert a.tolist() == [3]
    form(kernels.rows)[1, 2]([(a, 4), {"data": b, "n": 5}])
    assert (a.tolist(), b.tolist()) == ([4], [5])
    form(kernels.spans)[1, 1]([a, b])
    assert (a.tolist(), b.tolist()) == ([2], [2])


def test_each_item_of_a_table_is_checked(device, kernels, floats):
    for item, message in (
        (device.array([1], "float64"), r"at t\[1\], needs float32, got float64"),
        (floats(1, 2, 3)[::2], r"at t\[1\], needs a C-contiguous"),
        (4096, r"pass rtcx.pointer\(t\[1\]\)"),
        ([1.0], r"asarray\(t\[1\]\)"),
    ):
        with pytest.raises(rtcx.ArgumentError, match=message):
            kernels.scatter[1, 1]([floats(0, 0), item])
    with pytest.raises(rtcx.ArgumentError, match="a list would not show that"):
        kernels.redirect[1, 1]([floats(0), floats(1)])
    with pytest.raises(rtcx.KernelFault, match=r"write of t\[1\]\[1\] \(t\[1\] has 1 element\)"):
        kernels.scatter.simulate[1, 2]([floats(0, 0), floats(0)])


def test_kernels_can_swap_and_move_the_pointers_in_variables(library, form, floats):
    a, b = floats(1, 0), floats(0, 0)
    library.globals["front"], library.globals["back"] = a, b
    for kernel in (form(library.step), library.step, form(library.step)):
        kernel[1, 1]()
    assert (a.tolist(), b.tolist()) == ([3, 0], [4, 0])
    form(library.advance)[1, 1]()
    library.advance[1, 1]()
    assert b.tolist() == [7, 7]
    with pytest.raises(rtcx.KernelFault, match=r"write of back\[2\]"):
        library.advance.simulate[1, 1]()


def test_variables_keep_their_arrays_and_tables_alive(library, form, floats):
    library.globals["inputs"] = [floats(1), floats(10)]
    library.globals["table"] = [None, floats(100)]
    gc.collect()
    out = floats(0)
    form(library.sum)[1, 1](out)
    assert out.tolist() == [111]


def test_a_struct_variable_with_a_pointer(device, library, form):
    items = device.array([0, 0, 0], "int32")
    library.globals["journal"] = {"items": items, "count": 1}
    form(library.note)[1, 1](4)
    library.note[1, 1](5)
    assert (items.tolist(), library.globals["journal"]["count"]) == ([0, 4, 5], 3)


def test_an_argument_may_overlap_a_variables_array(library, form, floats):
    x = floats(0, 0, 0)
    library.globals["front"] = x[1:]
    form(library.both)[1, 1](x[1:])
    assert x.tolist() == [0, 3, 3]


def test_pointers_to_variables_and_functions_hold_on_the_simulator(device, library):
    out = device.array([0], "int32")
    library.follow.simulate[1, 1](out)
    assert (out.tolist(), library.globals["home"]) == ([12], 6)
    library.follow[1, 1](out)
    assert (out.tolist(), library.globals["journal"]["count"]) == ([2], 1)


def test_the_simulator_shares_a_functions_static_variable(device):
    kernel = rtcx.link([rtcx.compile("__global__ void k(int* o) { static int n; *o = ++n; }")]).k
    out = device.array([0], "int32")
    for launch in (kernel, kernel.simulate, kernel):
        launch[1, 1](out)
    assert out.tolist() == [3]


def test_a_template_instance_reaches_its_librarys_arrays(library, form, floats):
    library.globals["front"] = x = floats(0)
    form(library["fill<9>"])[1, 1]()
    assert x.tolist() == [9]


def read_only(device, array):
    if device.name == "simulator":
        array.flags.writeable = False
        return array
    interface = {**array.__cuda_array_interface__, "data": (array.data.ptr, True)}
    return type("ReadOnly", (), {"__cuda_array_interface__": interface, "array": array})()


def test_a_read_only_array_is_refused_only_where_the_code_can_store(device, kernels, form, floats):
    fixed, out = read_only(device, floats(2, 2)), floats(0)
    form(kernels.copy)[1, 1](fixed, out)
    form(kernels.gather)[1, 1]([fixed], 1, out)
    assert out.tolist() == [4]
    for kernel, args in ((kernels.copy, (out, fixed)), (kernels.sneak, (fixed,)), (kernels.scatter, ([fixed],))):
        with pytest.raises(rtcx.ArgumentError, match="read-only"):
            form(kernel)[1, 1](*args)


@pytest.mark.parametrize("step", [1, 2])
def test_a_reduction_refuses_a_read_only_output(device, floats, step):
    out = read_only(device, floats(0, 0, 0, 0)[: 2 * step : step])
    with pytest.raises(rtcx.ArgumentError, match="read-only"):
        segmented_reduce(floats(1, 2), device.array([0, 1, 2]), out=out)


@pytest.mark.parametrize("codes", ["llLL", "qqQQ"])
def test_long_and_long_long_take_the_same_arrays(device, kernels, codes):
    arrays = [device.array([2**40], code) for code in codes]
    kernels.wide[1, 1](*arrays)
    assert arrays[0].tolist() == [3 * 2**40]


def test_what_is_no_stream_is_refused(kernels, form, floats):
    with pytest.raises(rtcx.LaunchError, match="the stream must be"):
        form(kernels.copy)[1, 1, 0, "default"](floats(0), floats(0))


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_overlapping_dlpack_views_share_their_memory(kernels, form, floats):
    x = floats(0, 0, 0, 0)
    form(kernels.scatter)[1, 3]([OnlyDlpack(x), OnlyDlpack(x[1:]), OnlyDlpack(x[2:])])
    assert x.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("interface", [{}, {"data": 1, "typestr": "<f4"}, {"data": (0, False), "typestr": "?!"}, 3])
def test_a_broken_array_interface(kernels, floats, interface):
    with pytest.raises(rtcx.ArgumentError, match="cannot be shared"):
        kernels.copy[1, 1](type("Broken", (), {"__cuda_array_interface__": interface})(), floats(0))


ODD_TYPES = ["float", "int", "bool", "char", "Op", "float2", "Text", "Either", "Flags", "void*", "float**", "Row*"]
ODD_VALUES = [
    *(np.timedelta64(3, "s"), np.timedelta64(3, "ns"), np.datetime64("2020"), np.array(np.timedelta64("NaT", "s"))),
    *(float("nan"), float("inf"), 10**5000, np.longdouble("inf"), np.clongdouble(1), "\ud800", "", b"", np.str_("a")),
    *(range(10**30), np.broadcast_to(np.float32(0), 10**12)[::2], np.ma.masked, np.array(None), np.void(b"12345678")),
    *(object(), np.ndarray, int, {}, {1: 2}, {1, 2}, [[]], [object()], (np.timedelta64(1, "s"),) * 2, memoryview(b"a")),
]


def test_an_odd_argument_fits_or_gets_an_argument_error(device):
    source = """
        enum class Op { add };
        struct Text { char letters[4]; };
        struct Row { float* data; };
        union Either { int whole; float real; };
        struct Flags { unsigned low : 3; };
    """
    library = rtcx.compile(source + "".join(f"__global__ void k{n}({t} v) {{}}" for n, t in enumerate(ODD_TYPES)))
    for number in range(len(ODD_TYPES)):
        refused = 0
        for value in ODD_VALUES:
            try:
                library[f"k{number}"][1, 1](value)
            except rtcx.ArgumentError:
                refused += 1
        assert refused > len(ODD_VALUES) / 2
    with pytest.raises(rtcx.ArgumentError, match="which has a unit"):
        library.k0[1, 1](np.timedelta64(3, "s"))
