"""Every kind of argument arrives as the kernel's own code reads it."""

import enum
from collections import namedtuple
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rtcx_lab as rtcx

INTEGER_TYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"]
RANGE = np.dtype([("tag", "i1"), ("low", "f8"), ("high", "f8")], align=True)


@pytest.fixture
def kernels(device):
    return rtcx.compile(Path(__file__).parents[1] / "kernels" / "arguments.cu")


def test_integers_arrive_or_are_refused_by_their_range(device, kernels):
    out = device.array([0] * 10, "int64")
    limits = [np.iinfo(name) for name in INTEGER_TYPES]
    edges = st.tuples(
        *(st.sampled_from([i.min - 1, i.min, -1, 0, 1, i.max, i.max + 1]) | st.integers(i.min, i.max) for i in limits)
    )

    @settings(max_examples=60, suppress_health_check=list(HealthCheck))
    @given(edges)
    def check(values):
        if all(info.min <= value <= info.max for info, value in zip(limits, values, strict=True)):
            kernels.integers[1, 1](out, *values, 2**63 - 1, True, 65)
            assert out.tolist() == [*values, 2**63 - 1, 1, 65]
        else:
            with pytest.raises(rtcx.ArgumentError, match="its range is"):
                kernels.integers[1, 1](out, *values, 0, False, 0)

    check()
    kernels.integers[1, 1](out, *[np.uint8(3)] * 7, 4.0, 1, "A")
    assert out.tolist() == [3] * 7 + [4, 1, 65]
    with pytest.raises(rtcx.ArgumentError, match=r"\(bool i\) cannot hold 2"):
        kernels.integers[1, 1](out, *[0] * 8, 2, 0)


def test_reals_and_complex_numbers(device, kernels):
    out = device.array([0] * 6, "float64")
    kernels.reals[1, 1](out, 0.1, 0.1, 0.1, 3, 1 - 2j)
    assert out.tolist() == [float(np.float32(0.1)), 0.1, float(np.float16(0.1)), 3, 1, -2]
    kernels.reals[1, 1](out, np.inf, np.nan, -np.inf, np.float32(0.5), 7)
    np.testing.assert_array_equal(device.numpy(out), [np.inf, np.nan, -np.inf, 0.5, 7, 0])
    with pytest.raises(rtcx.ArgumentError, match="the largest __half is 65504"):
        kernels.reals[1, 1](out, 0, 0, 70000, 0, 0)
    z = device.array([1 + 2j, 3], "complex128")
    kernels.rotate[1, 2](z)
    assert z.tolist() == [-2 + 1j, 3j]


LOOK_ALIKES = """
    enum class Op { kAdd, kMulAdd };
    struct Flags { unsigned a : 3, b : 5; };
    struct Pair { float w[2]; };
    struct Switches { bool on[2]; };
    __global__ void op(long long* out, Op v) { *out = (int)v; }
    __global__ void whole(long long* out, long long v) { *out = v; }
    __global__ void real(long long* out, double v) { *out = v; }
    __global__ void flags(long long* out, Flags v) { *out = 10 * v.a + v.b; }
    __global__ void many_flags(long long* out, const Flags* v) { *out = v->b; }
    __global__ void point(long long* out, int3 v) { *out = v.x; }
    __global__ void pair(long long* out, Pair v) { *out = v.w[1]; }
    __global__ void switches(long long* out, Switches v) { *out = v.on[0]; }
    __global__ void tiles(long long* out, const float (*v)[2][3]) { *out = v[0][1][0]; }"""
FLAGS = np.array([(1, 2)], [("a", "u2"), ("b", "u2")])


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("op", enum.Enum("Op", "ADD MUL_ADD", start=0).MUL_ADD, 1),
        ("op", enum.Enum("Op", "ADD MUL_ADD").ADD, "has kAdd = 0, but the Python enum has 1"),
        ("op", enum.Enum("Op", "MUL_ADD", start=0).MUL_ADD, "has kMulAdd = 1"),
        ("op", enum.Enum("Op", "OTHER").OTHER, 1),
        ("whole", Fraction(2**60 + 1), 2**60 + 1),
        ("whole", np.longdouble(2**60) + 1, 2**60 + 1),
        ("whole", Fraction(2**61 + 1, 2), "needs a whole number"),
        ("whole", np.inf, "needs a whole number"),
        ("real", Fraction(10**400), "too large"),
        ("real", np.longdouble("1e400"), "too large"),
        ("flags", FLAGS[0], 12),
        ("point", namedtuple("Point", "y x w")(1, 2, 3), "has y in the place of x"),
        ("point", namedtuple("Point", "x y w")(1, 2, 3), 1),
        ("pair", np.ma.array([1, 2], "float32", mask=[0, 1]), "masked"),
        ("switches", "A", "needs 2 values"),
    ],
)
def test_a_value_arrives_as_it_was_meant_or_is_refused(device, name, value, expected):
    kernel, out = rtcx.compile(LOOK_ALIKES)[name], device.array([0], "int64")
    if isinstance(expected, str):
        with pytest.raises(rtcx.ArgumentError, match=expected):
            kernel[1, 1](out, value)
    else:
        kernel[1, 1](out, value)
        assert int(out[0]) == expected


def test_arrays_of_the_right_size_and_another_layout_are_refused():
    kernels, out, x = rtcx.compile(LOOK_ALIKES), np.zeros(1, "int64"), np.arange(24, dtype="float32")
    with pytest.raises(rtcx.ArgumentError, match="a is a bit field"):
        kernels.many_flags.simulate[1, 1](out, FLAGS)
    with pytest.raises(rtcx.ArgumentError, match="needs rows of 3 values"):
        kernels.tiles.simulate[1, 1](out, x.reshape(4, 3, 2))
    for shape in ((4, 2, 3), (4, 6), (24,)):
        kernels.tiles.simulate[1, 1](out, x.reshape(shape))
        assert out[0] == 3


def test_enums_by_name_number_or_python_enum(device, kernels):
    out = device.array([0, 0], "int32")
    for mode, plain, expected in (("reverse", 1, [-2, 1]), (enum.IntEnum("Mode", {"on": 5}).on, "first", [5, 0])):
        kernels.enums[1, 1](out, mode, plain)
        assert out.tolist() == expected
    for mode, message in (
        ("of", "off, on, reverse"),
        (2**15, "cannot hold"),
        (enum.Enum("Mode", "on").on, "has on = 5"),
    ):
        with pytest.raises(rtcx.ArgumentError, match=message):
            kernels.enums[1, 1](out, mode, 0)


def test_vector_types(device, kernels):
    out, x = device.array([0, 0], "float32"), device.array(range(12), "float32")
    kernels.vectors[1, 1](out, (1, 2, 3), [9, 4])
    assert out.tolist() == [321, 5]
    kernels.wide[1, 2](x[4:], out)
    assert out.tolist() == [22, 38]
    kernels.rows[1, 2](x.reshape(4, 3), out)
    assert out.tolist() == [2, 5]
    halves = device.array([1, 2, 3, 4], "float16")
    kernels.pairs[1, 2](halves)
    assert halves.tolist() == [2, 1, 4, 3]
    for array, message in (
        (x[1:9], "multiple of 16"),
        (x[:6], "multiple of 4 values"),
        (x.view("int32"), "needs float32"),
    ):
        with pytest.raises(rtcx.ArgumentError, match=message):
            kernels.wide[1, 1](array, out)
    with pytest.raises(rtcx.ArgumentError, match=r"float3 \(x, y, z\), got 2 values"):
        kernels.vectors[1, 1](out, (1, 2), (0, 0))


def test_a_void_pointer_takes_any_dtype(device, kernels):
    out = device.array([0], "int32")
    for value, expected in ((device.array([258], "int64"), 2), (device.array([True]), 1), (None, -1)):
        kernels.untyped[1, 1](value, out)
        assert int(out[0]) == expected


def test_a_struct_is_laid_out_as_the_compiler_does(device, kernels):
    out, x = device.array([0] * 11, "float64"), device.array([0, 1.5], "float32")
    named = {
        "id": 2,
        "range": {"high": 5, "low": 4, "tag": 3},
        "input": x,
        "weights": [0, 0, 6],
        "small": 7,
        "negative": -200,
    }
    for value in ((2, (3, 4, 5), x, (0, 0, 6), 7, -200, 8), {**named, "as_int": 8}):
        out[:] = 0
        kernels.job[1, 1](out, 1, value, 9)
        assert out.tolist() == [1, 2, 3, 4, 5, 1.5, 6, 7, -200, 8, 9]
    for value, message in (
        (named, "lacks its member as_int"),
        ({**named, "as_int": 0, "as_float": 0}, "share their bytes"),
        ({**named, "as_int": 0, "typo": 0}, "has no member 'typo'"),
        ({**named, "as_int": 0, "small": 8}, r"at j\.small, cannot hold 8"),
        ({**named, "as_int": 0, "input": out}, r"at j\.input, needs float32"),
        ({**named, "as_int": 0, "weights": [1, 2, 0.5]}, r"at j\.weights\[2\], needs a whole number"),
    ):
        with pytest.raises(rtcx.ArgumentError, match=message):
            kernels.job[1, 1](out, 1, value, 9)


@pytest.mark.parametrize(
    ("dtype", "message"),
    [
        ([("at", [("y", "f4"), ("x", "f4")]), ("mass", "f4"), ("charge", "f4")], r"at\.x is at byte 4, not 0"),
        ([("position", "f4", 2), ("charge", "f4"), ("mass", "f4")], "mass is at byte 12, not 8"),
    ],
)
def test_a_field_may_be_renamed_but_not_moved(device, dtype, message):
    kernel = rtcx.compile("""
        struct Body { float2 at; float mass, charge; };
        __global__ void weigh(Body* body) { body->mass = 1; }""").weigh
    renamed = device.array(np.zeros(1, [("position", [("u", "f4"), ("v", "f4")]), ("m", "f4"), ("charge", "f4")]))
    kernel[1, 1](renamed)
    assert device.numpy(renamed)["m"] == 1
    with pytest.raises(rtcx.ArgumentError, match=message):
        kernel[1, 1](device.array(np.zeros(1, dtype)))


def test_numpy_records_by_value_and_in_arrays(device, kernels):
    out, packed = device.array([0], "float64"), np.dtype(RANGE.descr[:1] + RANGE.descr[2:])
    for dtype in (RANGE, packed):
        kernels.width[1, 1](out, np.array([(1, 2.0, 10.0)], dtype)[0])
        assert float(out[0]) == 9
    ranges = device.array([(1, 0, 10), (2, 0, 20)], RANGE)
    kernels.widen[1, 2](ranges)
    assert device.numpy(ranges)["high"].tolist() == [11, 22]
    swapped = np.dtype([("tag", "i1"), ("high", "f8"), ("low", "f8")], align=True)
    retyped = np.dtype([("tag", "i1"), ("low", "i8"), ("high", "f8")], align=True)
    for dtype, message in (
        (packed, "17 bytes, not 24"),
        (swapped, "low is at byte 16, not 8"),
        (retyped, "it has int64"),
        ("f8", "Range records"),
    ):
        with pytest.raises(rtcx.ArgumentError, match=message):
            kernels.widen[1, 1](device.array(np.zeros(3, dtype)))


def test_a_span_takes_the_arrays_length(device, kernels):
    values = device.array([0] * 5, "int32")
    kernels.count_up[1, 32](values[1:4])
    assert values.tolist() == [0, 3, 2, 1, 0]
    with pytest.raises(rtcx.ArgumentError, match="C-contiguous"):
        kernels.count_up[1, 32](values[::2])


def test_an_mdspan_takes_a_views_shape_and_strides(device, kernels):
    a = device.array(np.arange(24).reshape(4, 6), "float32")
    for view in (a, a.T, a[1::2, 2:5], a[::-1, ::-2]):
        out = device.array([0] * view.size, "float32")
        kernels.flatten[1, 1](view, out)
        assert out.tolist() == view.ravel().tolist()
    kernels.corner[1, 1](a.reshape(8, 3))
    assert float(a[3, 5]) == -1
    for kernel, args, message in (
        (kernels.flatten, (a[0], out), r"shape \(any, any\)"),
        (kernels.corner, (a,), r"shape \(any, 3\)"),
    ):
        with pytest.raises(rtcx.ArgumentError, match=message):
            kernel[1, 1](*args)


@pytest.mark.parametrize(
    ("types", "read", "value"),
    [
        ("struct S { int a; __device__ S(const S& s) : a(s.a) {} };", "s.a", (12,)),
        ("struct A { int x; }; struct S : A { int x; };", "10 * s.A::x + s.x", (1, 2)),
        ("namespace my { struct float2 { int x, y; }; } struct S { my::float2 v; };", "10 * s.v.x + s.v.y", ((1, 2),)),
        ("#include <tuple>\nusing S = std::tuple<char, double>;", "10 * std::get<0>(s) + std::get<1>(s)", (1, 2)),
    ],
)
def test_unusual_classes_by_value(device, types, read, value):
    out = device.array([0], "int32")
    rtcx.compile(f"{types}\n__global__ void k(int* out, S s) {{ *out = {read}; }}").k[1, 1](out, value)
    assert int(out[0]) == 12
