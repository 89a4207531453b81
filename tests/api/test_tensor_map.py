"""`rtcx.tensor_map` as an argument. The copies themselves are tested with the simulator's instructions."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtcx_lab as rtcx
from rtcx_lab.launch.tensor_layout import TensorLayout, decode_layout

SOURCE = """
#include <cuda.h>
struct Params { int n; CUtensorMap map; };
__constant__ CUtensorMap in_variable;
__device__ int first(const CUtensorMap* map) { return **(const int* const*)map; }  // it starts with the address
__global__ void by_value(const __grid_constant__ CUtensorMap map, int* out) { *out = first(&map); }
__global__ void in_struct(const __grid_constant__ Params p, int* out) { *out = first(&p.map) + p.n; }
__global__ void by_pointer(const CUtensorMap* maps, int index, int* out) { *out = first(maps + index); }
__global__ void from_variable(int* out) { *out = first(&in_variable); }
"""


@pytest.fixture(scope="module")
def kernels():
    return rtcx.link([rtcx.compile(SOURCE, name="maps")])


def test_a_map_reaches_its_array_from_every_place(kernels):
    one, two = (rtcx.tensor_map(np.full((4, 8), value, "int32"), (2, 8)) for value in (5, 7))
    out = np.zeros(1, "int32")
    for name, arguments, expected in [
        ("by_value", [one], 5),
        ("in_struct", [{"n": 10, "map": two}], 17),
        ("by_pointer", [one, 0], 5),
        ("by_pointer", [[one, two], 1], 7),
    ]:
        kernels[name].simulate[1, 1](*arguments, out)
        assert out[0] == expected, name


def test_a_variable_holds_a_map(kernels, monkeypatch):
    monkeypatch.setattr(rtcx.settings, "device", "cpu")
    kernels.globals["in_variable"], out = rtcx.tensor_map(np.full(8, 3, "int32"), 4), np.zeros(1, "int32")
    kernels.from_variable[1, 1](out)
    assert out[0] == 3


def test_a_map_keeps_its_array_alive():
    array = np.zeros((4, 8), "float32")
    alive, tiles = weakref.ref(array), rtcx.tensor_map(array, box=(3, 8), swizzle=32, element_strides=(2, 1))
    del array
    gc.collect()
    assert tiles.array is alive() is not None
    assert (tiles.box, tiles.swizzle, tiles.box_bytes) == ((3, 8), 32, 64)
    assert repr(tiles) == "tensor_map(float32 array of shape (4, 8), box=(3, 8), swizzle=32)"


def test_a_map_and_an_array_are_not_taken_for_each_other(kernels):
    array = np.zeros((4, 16), "int32")
    tiles = rtcx.tensor_map(array, (2, 8))
    with pytest.raises(rtcx.ArgumentError, match=r"needs a tensor map, got an array. Use rtcx.tensor_map\(map, box"):
        kernels["by_value"].simulate[1, 1](array, array)
    with pytest.raises(rtcx.ArgumentError, match=r"\(int\* out\) is no CUtensorMap.*out.array"):
        kernels["by_value"].simulate[1, 1](tiles, tiles)


MATRIX = np.zeros((64, 128), "float16")


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        ([1, 2], {"box": 8}, "needs an array, got a list"),
        (MATRIX, {"box": 8}, r"one value in box for each axis of shape \(64, 128\)"),
        (MATRIX, {"box": (8, 8.5)}, "whole numbers in box"),
        (MATRIX, {"box": (257, 8)}, "from 1 to 256"),
        (MATRIX, {"box": (0, 8)}, "from 1 to 256"),
        (MATRIX, {"box": (8, 4)}, r"multiple of 16 bytes, got 8 \(4 items of float16\)"),
        (MATRIX, {"box": (8, 128), "swizzle": 128}, "at most 128 bytes.*several boxes of 64 items"),
        (MATRIX, {"box": (8, 8), "swizzle": 16}, "swizzle to be None or one of"),
        (MATRIX, {"box": (8, 8), "l2_promotion": "L2"}, "l2_promotion to be None or one of"),
        (MATRIX, {"box": (8, 8), "fill": 1}, 'fill="zero" or fill="nan"'),
        (MATRIX, {"box": (8, 8), "element_strides": (9, 1)}, "from 1 to 8"),
        (MATRIX, {"box": (8, 8), "element_strides": (1, 2)}, "must end in 1"),
        (MATRIX.view("int16"), {"box": (8, 8), "fill": "nan"}, "got int16"),
        (MATRIX.view("complex128"), {"box": (8, 8)}, "1, 2, 4 or 8 bytes"),
        (MATRIX.view(">f2"), {"box": (8, 8)}, "byte order"),
        (MATRIX.T, {"box": (8, 8)}, "contiguous last axis.*transpose"),
        (MATRIX[:, 1:], {"box": (8, 8)}, "2 past it"),
        (MATRIX[::-1], {"box": (8, 8)}, "got -256 on axis 0"),
        (MATRIX[:0], {"box": (8, 8)}, r"got shape \(0, 128\)"),
        (np.zeros((4, 10), "float16"), {"box": (4, 8)}, r"got 20 on axis 0.*multiple of 8 items.*\[\.\.\., :10\]"),
        (np.zeros((2,) * 5 + (8,)), {"box": (2,) * 6}, "1 to 5 dimensions, got 6"),
    ],
)
def test_the_drivers_rules_are_checked(array, options, message):
    with pytest.raises(rtcx.ArgumentError, match=rf"^rtcx\.tensor_map .*{message}"):
        rtcx.tensor_map(array, **options)


@given(st.integers(8, 127), st.binary(min_size=1, max_size=8))
def test_damaged_bytes_give_a_sound_layout_or_none(at, noise):
    layout = TensorLayout("f16", (128, 64), (2, 256), (64, 8), (1, 2), 128, True, 64)
    assert decode_layout(layout.encoded()) == layout
    data = bytearray(layout.encoded())
    data[at : at + len(noise)] = noise
    found = decode_layout(bytes(data[:128]))
    assert found is None or 1 <= min(found.tile) <= max(found.tile) <= 256
