import numpy as np
import pytest

import rtcx_lab as rtcx

SOURCE = """
struct Affine { float scale; int shift; };
__constant__ float weights[2][2];
__constant__ Affine affine = {1, 0};
static __device__ int bias = 100;
namespace lab { __device__ int calls; }
__device__ const int fixed = 1;
__global__ void weigh(float* out) {
  *out = weights[1][0] * affine.scale + affine.shift + bias + fixed;
  lab::calls++;
}
"""


def weighed(device, library):
    out = device.array([0], "float32")
    library.weigh[1, 1](out)
    return float(out[0])


def test_variables_are_read_and_assigned_by_source_name(device):
    library = rtcx.link([rtcx.compile(SOURCE)])
    assert list(library.globals) == ["affine", "bias", "fixed", "lab::calls", "weights"]
    assert weighed(device, library) == 101
    library.globals["weights"] = [[1, 2], [3, 4]]
    library.globals["affine"] = {"scale": 2, "shift": 10}
    library.globals["bias"] = 0
    assert weighed(device, library) == 17
    library.globals["weights"] = device.array([[0, 0], [5, 0]], "float32")
    assert weighed(device, library) == 21
    assert (library.globals["lab::calls"], library.globals["affine"]["shift"]) == (3, 10)
    assert library.globals["weights"].tolist() == [[0, 0], [5, 0]]


def test_bad_assignments_change_nothing(device):
    variables = rtcx.link([rtcx.compile(SOURCE)]).globals
    for name, value, message in (
        ("weights", np.zeros(5, "float32"), "needs 2 values, got 5"),
        ("weights", [[1, 2], [3]], r"at weights\[1\], needs 2 values"),
        ("bias", 0.5, "whole number"),
        ("fixed", 2, "is const"),
    ):
        with pytest.raises(rtcx.ArgumentError, match=message):
            variables[name] = value
    with pytest.raises(ValueError, match="read-only"):
        variables["weights"][0, 0] = 1
    with pytest.raises(KeyError, match="Its variables: affine, bias"):
        variables["wieghts"]
    with pytest.raises(AttributeError, match=r"Write .globals\['bias'\] ="):
        variables.bias = 3
    assert (variables["weights"].sum(), variables["bias"]) == (0, 100)


def test_each_link_owns_its_globals_even_on_a_cache_hit(device):
    fragment = rtcx.compile(SOURCE)
    first, second = rtcx.link([fragment]), rtcx.link([fragment])
    first.globals["bias"] = 0
    assert (second.cache_state, weighed(device, first), weighed(device, second)) == ("memory", 1, 101)
    assert fragment.globals is fragment.globals


def test_a_variable_that_a_macro_declares_is_not_optimised_away(device):
    library = rtcx.compile(
        "#define KNOB(n) __device__ float n = 1;\nKNOB(gain)\n__global__ void weigh(float* o) { *o = gain; }"
    )
    library.globals["gain"] = 4
    assert weighed(device, library) == 4


def test_simulate_works_on_the_current_devices_arrays_and_globals(device):
    library, out = rtcx.link([rtcx.compile(SOURCE)]), device.array([0, 0], "float32")
    library.globals["bias"] = 7
    library.weigh.simulate[1, 1](out[1:])
    assert (out.tolist(), library.globals["lab::calls"]) == ([0, 8], 1)


def test_what_is_read_can_be_edited_and_assigned_back(device):
    library = rtcx.compile(
        """
        struct Cell { int x; unsigned low : 3, high : 9; };
        struct Grid { Cell cells[2][1]; };
        __device__ Grid grid = {{{{1, 5, 300}}, {{2, 6, 400}}}};
        __device__ Cell row[2] = {{1, 5, 300}, {2, 6, 400}};
        __device__ __int128 wide = -7;
        __global__ void look(int* out) {
          out[0] = row[0].x, out[1] = row[0].low, out[2] = row[0].high;
          out[3] = grid.cells[1][0].high, out[4] = wide;
        }""",
        options=["--device-int128"],
    )
    row = library.globals["row"].copy()
    row["x"] = 9
    library.globals["row"] = row[::-1]
    library.globals["grid"] = {"cells": library.globals["grid"]["cells"][::-1].copy()}
    library.globals["wide"] = library.globals["wide"]
    out = device.array([0] * 5, "int32")
    library.look[1, 1](out)
    assert out.tolist() == [9, 6, 400, 300, -7]


def test_the_toolkits_own_variables_are_not_listed():
    headers = "".join(f"#include <{name}>\n" for name in ("cuda/std/complex", "cuda_fp16.h", "cooperative_groups.h"))
    assert list(rtcx.compile(headers + "__device__ int n; __global__ void count() { n++; }").globals) == ["n"]


@pytest.mark.gpu
def test_a_span_variable_takes_an_array():
    library = rtcx.compile("""
        #include <cuda/std/span>
        __device__ cuda::std::span<int> items;
        __global__ void mark() { items[1] = items.size(); }""")
    library.globals["items"] = items = rtcx.xp.zeros(3, "int32")
    library.mark[1, 1]()
    assert items.tolist() == [0, 3, 0]


def test_the_simulator_keeps_its_own_virtual_tables(device):
    source = """struct B { __device__ virtual int f() { return 2; } };
        struct D : B { __device__ int f() override { return 4; } };
        __device__ __noinline__ int call(B&& b) { return b.f(); }
        __global__ void k(int* o) { *o = call(D()) + 10 * call(B()); }"""
    out = np.zeros(1, "int32")
    rtcx.compile(source).k.simulate[1, 1](out)
    assert out[0] == 24
