"""Types of values, offsets and accumulators, and the built-in operators."""

import ml_dtypes
import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.algorithms import segmented_reduce
from tests.algorithms.support import fragment, mixed_offsets, offsets_of, reduced

pytestmark = pytest.mark.filterwarnings("error::rtcx_lab.RtcxWarning", "ignore:overflow:RuntimeWarning")

UFUNCS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
NUMBERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
# Each build takes a second, so the simulator gets one of each width, operator and kind of offset.
SAMPLE = [("i1", "sum", "i4"), ("u2", "prod", "u4"), ("f2", "max", "u8"), ("i8", "min", "i8"), ("c16", "prod", "i8")]


def numbers(dtype, op, size):
    """Their results are exact in any order."""
    rng, dtype = np.random.default_rng(5), np.dtype(dtype)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype, endpoint=True) | (op == "prod")
    if op in ("min", "max"):
        return rng.normal(size=size).astype(dtype)
    return rng.choice([1, -1, 1j, -1j] if dtype.kind == "c" else [1, -1], size).astype(dtype)


def identity(dtype, op):
    dtype = np.dtype(dtype)
    lowest, highest = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    return dtype.type({"sum": 0, "prod": 1, "min": highest, "max": lowest}[op])


def check_built_in(device, reschedule, dtype, op, offset_type, skips):
    offsets = mixed_offsets()
    for skip in skips:
        reschedule(small=0 if skip % 2 else 1 << 17)
        values = numbers(dtype, op, skip + offsets[-1])
        result = segmented_reduce(device.array(values)[skip:], device.array(offsets, offset_type), op)
        expected = reduced(UFUNCS[op], values[skip:], offsets, identity(dtype, op))
        np.testing.assert_array_equal(device.numpy(result), expected, strict=True)


@pytest.mark.parametrize(("dtype", "op", "offset_type"), SAMPLE)
def test_built_in_operators(device, reschedule, dtype, op, offset_type):
    check_built_in(device, reschedule, dtype, op, offset_type, (0, 1, 7))


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["gpu"], indirect=True)
@pytest.mark.parametrize(("dtype", "op"), [(d, op) for d in NUMBERS for op in UFUNCS if d[0] != "c" or op[0] != "m"])
def test_every_built_in_operator_on_every_type_at_every_alignment(device, reschedule, dtype, op):
    check_built_in(device, reschedule, dtype, op, "i8", range(16))


def test_a_nan_wins_min_as_in_numpy(device):
    values = np.arange(100, dtype="f4")
    values[[0, 70]] = np.nan
    result = segmented_reduce(device.array(values), device.array([0, 2, 50, 100, 100]), "min")
    np.testing.assert_array_equal(device.numpy(result), [np.nan, 2, np.nan, np.inf])


def test_init_is_applied_once_and_keeps_the_sign_of_zero(device):
    values, offsets = device.array([-0.0] + [1] * 9000, "f4"), device.array([0, 0, 1, 9001])
    assert segmented_reduce(values, offsets, init=100).tolist() == [100, 100, 9100]
    assert np.signbit(device.numpy(segmented_reduce(values, offsets, init=-0.0))).tolist() == [True, True, False]
    assert not np.signbit(device.numpy(segmented_reduce(values, offsets, init=0.0))).any()


def test_a_numpy_init_sets_the_type_to_reduce_in(device):
    result = segmented_reduce(device.array([200] * 1000, "u1"), device.array([0, 1, 1000]), init=np.int64(-1))
    assert (result.dtype, result.tolist()) == (np.int64, [199, 199_799])


def test_bfloat16_is_summed_in_float(device):
    values = device.array(np.full(600, 1.5, ml_dtypes.bfloat16).view("u2")).view(ml_dtypes.bfloat16)
    assert segmented_reduce(values, device.array([0, 599]), init=np.float32(0)).tolist() == [898.5]


def test_float_sums_are_accurate_and_have_the_same_bits_each_time(device):
    values = np.random.default_rng(6).random(400_000, "f4")
    offsets = offsets_of([3, 300_000, 50, 99_000])
    first, second = (device.numpy(segmented_reduce(device.array(values), device.array(offsets))) for _ in range(2))
    assert first.tobytes() == second.tobytes()
    np.testing.assert_allclose(first, reduced(np.add, values, offsets, np.float64(0)), rtol=1e-6)


MOMENTS = """
struct Moments { float count, mean, squares; };
__device__ Moments op(const Moments& a, const Moments& b) {
  const float count = a.count + b.count, gap = b.mean - a.mean, share = b.count / count;
  return {count, a.mean + gap * share, a.squares + b.squares + gap * gap * a.count * share};
}
"""


def test_mean_and_variance_in_records_of_twelve_bytes(device):
    offsets = mixed_offsets()
    items = np.zeros(offsets[-1] + 3, [("count", "f4"), ("mean", "f4"), ("squares", "f4")])
    items["count"], items["mean"] = 1, np.random.default_rng(7).normal(10, 2, len(items))
    for skip in range(4):
        result = segmented_reduce(device.array(items)[skip:], device.array(offsets), fragment(MOMENTS), (0, 0, 0))
        result = device.numpy(result)
        assert (result["count"] == np.diff(offsets)).all()
        last = items["mean"][skip:][offsets[-2] : offsets[-1]].astype("f8")
        np.testing.assert_allclose(result[-1].item(), (len(last), last.mean(), last.var() * len(last)), rtol=1e-5)


MATRICES = """
struct alignas(16) Matrix { long long at[2][2]; bool is_odd; };
__device__ Matrix op(Matrix a, Matrix b) {
  Matrix c{{}, a.is_odd != b.is_odd};
  for (int i = 0; i < 8; ++i) c.at[i / 4][i % 2] += a.at[i / 4][i / 2 % 2] * b.at[i / 2 % 2][i % 2];
  return c;
}
"""


def test_a_product_of_matrices_in_a_padded_struct(device, reschedule):
    reschedule(small=0)
    dtype = np.dtype({"names": ["at", "is_odd"], "formats": [("i8", (2, 2)), "?"], "itemsize": 48})
    items = np.zeros(301, dtype)
    items["at"] = np.array([[[1, 1], [0, 1]], [[0, -1], [1, 0]]])[np.random.default_rng(8).integers(0, 2, len(items))]
    items["is_odd"] = True
    init = {"at": [[1, 0], [0, 1]], "is_odd": False}
    result = device.numpy(segmented_reduce(device.array(items), device.array([0, 301]), fragment(MATRICES), init))
    np.testing.assert_array_equal(result["at"][0], np.linalg.multi_dot(items["at"]))
    assert result["is_odd"][0]


def test_a_complex_operator_may_take_float2(device):
    op = fragment("__device__ float2 op(float2 a, float2 b) { return {a.x + b.x, fmaxf(a.y, b.y)}; }")
    assert segmented_reduce(device.array([1 + 5j, 2 + 3j], "c8"), device.array([0, 2]), op, 0).tolist() == [3 + 5j]


@pytest.mark.parametrize(
    ("dtype", "op", "init", "message"),
    [
        ("i4", "sum", np.array([1, 2]), "one value"),
        ("c8", "min", None, "not defined for complex64"),
        ("f4,f4", "sum", None, "not defined for"),
        ("?", "sum", None, "init=numpy.int64"),
        ("c8", "sum", np.float32(0), "cannot be converted"),
        ("f4,i8", "sum", None, "align=True"),
        (">f4", "sum", None, "native byte order"),
        ("U4", "sum", None, "numbers or records"),
        ([("wide", "f8", 100)], "sum", None, "limit is 512"),
    ],
)
def test_types_that_are_refused(dtype, op, init, message):
    with pytest.raises(rtcx.ArgumentError, match=message):
        segmented_reduce(np.zeros(4, dtype), np.array([0, 4]), op, init)
