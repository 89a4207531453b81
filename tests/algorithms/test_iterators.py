from itertools import pairwise

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.algorithms import SegmentedReduce, constant, counting, gather, segmented_reduce, transform, zipped
from tests.algorithms.support import fragment, mixed_offsets, reduced

pytestmark = pytest.mark.filterwarnings("error::rtcx_lab.RtcxWarning")

ARGMAX = """
struct Best { float value; long long index; };
__device__ Best op(Best a, Best b) { return b.value > a.value ? b : a; }
"""
MANY = """
struct Table { const int* entries; int scale; };
__device__ int look_up(Table table, unsigned char key) { return table.entries[key] * table.scale; }
__device__ long long triangle(int i) { return i * (i + 1) / 2; }
__device__ double divide(double by, int total) { return total / by; }
"""


@pytest.mark.parametrize(("stored", "value"), [("unsigned char", 200), ("signed char", -56), ("unsigned", 2**32 - 1)])
def test_an_enum_keeps_its_value(device, stored, value):
    code = fragment(f"enum class Kind : {stored} {{ one = {value} }}; __device__ Kind f(int) {{ return Kind::one; }}")
    kinds = transform(device.array([0, 0], "i4"), code)
    assert segmented_reduce(kinds, device.array([0, 2]), init=np.int64(0)).tolist() == [2 * value]


def test_row_sums_need_no_offsets_array(device):
    matrix = np.arange(60, dtype="i4").reshape(5, 12)
    values, sums = device.array(matrix), matrix.sum(axis=1).tolist()
    assert segmented_reduce(values, counting(0, 12)).tolist() == sums
    assert segmented_reduce(values, range(12, 61, 12)).tolist() == sums[1:]
    assert segmented_reduce(values, counting(0, 12), num_segments=2).tolist() == sums[:2]
    assert segmented_reduce(values, counting(0, 12), out=device.array([0] * 3, "i4")).tolist() == sums[:3]
    with pytest.raises(rtcx.ArgumentError, match="whole rows of 7"):
        segmented_reduce(values, counting(0, 7))


def test_sliding_windows_of_a_sequence_with_no_end(device):
    result = segmented_reduce(counting(5, 2), begin=counting(2**33), end=counting(2**33 + 100), num_segments=3)
    assert result.tolist() == [sum(5 + 2 * i for i in range(2**33 + k, 2**33 + k + 100)) for k in range(3)]


def test_a_constant_gives_the_lengths(device):
    offsets = mixed_offsets()
    assert segmented_reduce(constant(np.float32(0.5)), device.array(offsets)).tolist() == list(np.diff(offsets) / 2)


def test_argmax_of_zipped_values_into_zipped_outputs(device):
    offsets = mixed_offsets()
    values = np.random.default_rng(9).integers(0, 50, offsets[-1] + 1).astype("f4")  # with ties
    best, where = (device.array(np.zeros(len(offsets) - 1, dtype)) for dtype in ("f4", "i8"))
    items = zipped(device.array(values)[1:], counting())
    segmented_reduce(items, device.array(offsets), fragment(ARGMAX), (-1, -1), zipped(best, where))
    pairs = pairwise(offsets)
    assert where.tolist() == [b + values[1:][b:e].argmax() if e > b else -1 for b, e in pairs]
    assert best.tolist() == list(reduced(np.maximum, values[1:], offsets, np.float32(-1)))


def test_zipped_arrays_of_unlike_alignment_are_converted_to_the_record_of_init(device):
    keys, ids = np.random.default_rng(10).permutation(203).astype("i2"), np.arange(203, dtype="u1")
    init = np.array((-1, -1), np.dtype([("value", "f4"), ("index", "i8")], align=True))
    items = zipped(device.array(keys)[1:201], device.array(ids)[3:])
    result = device.numpy(segmented_reduce(items, device.array([0, 200]), fragment(ARGMAX), init))
    assert result.tolist() == [(keys[1:201].max(), 3 + keys[1:201].argmax())]


def test_transforms_with_state_for_values_offsets_and_output(device):
    functions = fragment(MANY)
    rng = np.random.default_rng(11)
    keys, entries = rng.integers(0, 256, 820, "u1"), rng.integers(-99, 99, 256, "i4")
    means = device.array(np.zeros(40))
    table = {"entries": device.array(entries), "scale": 3}
    segmented_reduce(
        transform(device.array(keys), (functions, "look_up"), table),
        transform(counting(), (functions, "triangle")),
        out=transform(means, (functions, "divide"), 4),
        validate=True,
    )
    assert means.tolist() == list(reduced(np.add, 3 * entries[keys], np.cumsum(range(41)), np.int32(0)) / 4)


def test_a_transform_sees_each_item_of_a_segment_once_and_no_other(device, reschedule):
    visit = fragment("__device__ int visit(int* visits, int i) { return atomicAdd(visits + i, 1); }")
    reschedule(small=0)
    begin = np.concatenate([np.arange(0, 1000, 5), [1001, 1100]])
    end = np.concatenate([begin[:-2] + 2, [1050, 19_999]])
    visits, expected = device.array(np.zeros(20_000, "i4")), np.zeros(20_000, "i4")
    for b, e in zip(begin, end, strict=True):
        expected[b:e] = 1
    segmented_reduce(transform(range(20_000), visit, visits), begin=device.array(begin), end=device.array(end))
    assert (device.numpy(visits) == expected).all()


def test_a_range_never_wraps_to_fit_a_transform():
    with pytest.raises(rtcx.AbiError, match="must take int64"):
        SegmentedReduce(transform(range(2**31 + 1), (fragment(MANY), "triangle")))


def test_gather_and_scatter(device):
    rng, offsets = np.random.default_rng(12), mixed_offsets()
    table, indices = rng.integers(0, 99, 50), rng.integers(-50, 50, offsets[-1], "i4")
    order = rng.permutation(len(offsets) - 1)
    out = device.array(np.zeros(len(order), "i8"))

    def reduce(indices, order, **named):
        values = gather(device.array(table), device.array(indices))
        segmented_reduce(values, device.array(offsets), out=gather(out, device.array(order)), **named)

    reduce(indices, order, validate=True)
    assert (device.numpy(out)[order] == reduced(np.add, table[indices], offsets, np.int64(0))).all()

    indices[[17, 4000]] = 50, -(2**31)
    with pytest.raises(rtcx.ArgumentError, match=r"values is gathered by indices\[17\], which is 50, from 50 items"):
        reduce(indices, order, validate=True)
    out[:] = -1
    reduce(indices, np.where(order == 0, 2**40, order))
    expected = reduced(np.add, table[indices.clip(-50, 49)], offsets, np.int64(0))
    assert (device.numpy(out)[order] == np.where(order == 0, -1, expected)).all()


def test_strided_views(device):
    values, bounds = device.array(range(100), "i4"), device.array([[0, 3], [40, 50], [2, 2]])
    out = device.array(np.zeros((3, 2), "i4"))
    segmented_reduce(values[::-2], begin=bounds[:, 0], end=bounds[:, 1], out=out[:, 1])
    assert out.tolist() == [[0, 99 + 97 + 95], [0, 100], [0, 0]]
    with pytest.raises(rtcx.ArgumentError, match=r"ascontiguousarray\(values\)"):
        segmented_reduce(values.reshape(10, 10).T, counting(0, 10))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: segmented_reduce(zipped(x, x[1:]), range(3)), r"different lengths: \[3, 4\]"),
        (lambda x: segmented_reduce(gather(x, x), range(3)), "gathered by integers"),
        (lambda x: segmented_reduce(gather(x[:0], range(2)), range(3)), "empty array"),
        (lambda x: segmented_reduce(counting(), counting()), "Pass num_segments or out"),
        (lambda x: segmented_reduce(x, range(3), out=constant(0.0)), "out cannot be constant"),
        (lambda x: segmented_reduce(x, range(3), out=zipped(x[:2].copy())), "zips 1 outputs"),
        (lambda x: transform(x, abs), "needs a fragment"),
        (lambda x: transform(fragment(MANY), x), "iterator first"),
        (lambda x: transform(x, fragment(MANY), 1), "several functions"),
        (lambda x: counting(0.5, dtype="i4"), "int32 cannot hold"),
        (lambda x: counting(10**400, 0.5), "float64 cannot hold"),
        (lambda x: segmented_reduce(range(2**70), range(3)), "values is a range with"),
        (lambda x: segmented_reduce(range(2**63, 2**63 + 2), range(3)), "int64 cannot hold"),
        (lambda x: segmented_reduce(gather(x, [0, 1]), range(3)), r"asarray\(indices\)"),
        (lambda x: segmented_reduce(range(256), counting(np.uint8(0), 128)), "offsets counts to 256, which uint8"),
        (lambda x: segmented_reduce(x, begin=range(3), end=counting(0, 64, "i1")), "end counts to 128"),
        (lambda x: counting("a"), "two real numbers"),
        (lambda x: constant(300, "u1"), "uint8 cannot hold"),
        (lambda x: constant((1, 2)), "or a dtype"),
        (lambda x: zipped(), "at least one"),
    ],
)
def test_iterators_that_are_refused(make, message):
    with pytest.raises(rtcx.ArgumentError, match=message):
        make(np.zeros(4))
