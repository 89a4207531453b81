"""Kernels whose first run agrees with the reference, whether or not they wrote every item."""

import functools

import ml_dtypes
import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.measure.checks.tolerance import Tolerance
from rtcx_lab.measure.checks.unwritten import WriteCheck

N = 32
RAMP = np.arange(N)


@functools.cache
def kernel(body, ctype):
    return rtcx.compile(f"__global__ void k({ctype}* y, {ctype}* z) {{ int i = threadIdx.x; {body}; }}").k


def finding(work, start, reference=None):
    """`work` and `reference` change arrays in place. Without the second, the answer is a value."""

    def run(function, other):
        arrays = {name: values.copy() for name, values in {**start, **other}.items()}
        function(**arrays)
        return arrays

    results = run(work, {})
    expected = run(reference, {}) if reference else results
    assert Tolerance().first_difference(results, expected) is None
    check = WriteCheck(Tolerance(), start, expected, reference and functools.partial(run, reference))
    found = check.finding(results, functools.partial(run, work))
    return found and found.message


def of_kernel(device, body, ctype, y, reference=None):
    def launch(body, y, z):
        arrays = device.array(y), device.array(z)
        device.launch(kernel(f"z[i] = 9; {body}", ctype), 1, N, *arrays)
        y[:], z[:] = map(device.numpy, arrays)

    dtype = {"float": "float32", "double": "float64", "int": "int32", "unsigned": "uint32"}[ctype]
    start = {"y": np.broadcast_to(y, N).astype(dtype), "z": np.zeros(N, dtype)}
    return finding(functools.partial(launch, body), start, reference and functools.partial(launch, reference))


@pytest.mark.parametrize("ctype", ["float", "int"])
@pytest.mark.parametrize(
    ("body", "y", "first", "count"),
    [
        ("if (i) y[i] = 2 * i", 0, 0, 1),
        ("if (i < 30) y[i] = 2 * i", 2 * RAMP, 30, 2),
        ("if (i != 5) y[i] = 2 * i", np.where(RAMP < 8, 2 * RAMP, -1), 5, 1),
        ("if (i % 2) y[i] = i", 0, 0, 16),
        ("", 2 * RAMP, 0, N),
        ("", 0, 0, N),
        ("if (i < 30) y[i] = 2 * i + 0 * y[i]", 2 * RAMP, 30, 2),
        ("if (i) { y[i] = 0; atomicAdd(y + i, i); }", 0, 0, 1),
    ],
)
def test_an_unwritten_item_shows_where_the_array_held_its_answer(device, ctype, body, y, first, count):
    message = f"y[{first}] only held its answer already; {count} of {N} items are never written."
    assert of_kernel(device, body, ctype, y) == message


@pytest.mark.parametrize(
    ("body", "ctype", "y"),
    [
        ("y[i] = 2 * i", "float", 0),
        ("y[i] = 2 * i", "int", 2 * RAMP),
        ("y[i] += i", "float", 0),
        ("y[i] += i / 16", "int", 7),
        ("y[i] += z[i] - 9", "double", RAMP),
        ("y[i] *= 2", "float", RAMP),
        ("y[i] *= 2", "int", 0),
        ("atomicAdd(y + i / 4 * 4, 1)", "int", 0),
        ("atomicAdd(y, 0.5f)", "float", 0),
        ("atomicMax(y + i / 4, i)", "int", 0),
        ("atomicMin(y + i / 4, i)", "unsigned", 2**32 - 1),
        ("atomicOr(y + i / 4, 1u << i)", "unsigned", 0),
        ("if (y[i] < 0) y[i] = 0", "float", RAMP - 8),
        ("if (y[i] > 9) y[i] = 9", "int", RAMP),
        ("y[i] = fabsf(y[i])", "float", RAMP),
        ("y[i] = max(y[i], 0)", "int", RAMP),
        ("if (i == 0) y[0] = y[1] + y[2]", "float", RAMP),
        ("z[i] = y[i]", "int", RAMP),
    ],
)
def test_kernels_that_write_all_or_accumulate_or_work_in_place_pass(device, body, ctype, y):
    assert of_kernel(device, body, ctype, y) is None


def test_an_item_that_the_reference_leaves_too_is_no_fault(device):
    interior = "if (i > 0 && i < 31) y[i] = i - 1"
    assert of_kernel(device, interior, "float", 0, interior) is None
    assert of_kernel(device, interior.replace("i > 0", "i > 1"), "float", 0, interior).startswith("y[1] only held")


def test_a_kernel_that_builds_on_a_stale_answer_shows_beside_a_reference_that_does_not(device):
    found = of_kernel(device, "y[i] = max(y[i], i / 4)", "int", RAMP, "y[i] = i")
    assert "held its answer already, so it started from other values" in found


@pytest.mark.parametrize(
    "dtype",
    ["?", "i1", "u1", "i8", "u8", "f2", "f8", "c8", ml_dtypes.bfloat16, "S1", "V3", [("a", "i2"), ("b", "f4", 2)]],
)
def test_every_type_can_be_poisoned(dtype):
    start = {"y": np.zeros((2, 3), dtype)}
    answer = start["y"].copy()
    assert finding(lambda y: np.copyto(y, answer), start) is None
    assert finding(lambda y: np.copyto(y[0], answer[0]), start).startswith("y[1, 0]")


def test_one_unwritten_member_shows():
    def work(y):
        y["id"] = 1

    start = {"y": np.zeros((), [("id", "i4"), ("weight", "f4")])}
    assert finding(work, start).startswith("y['weight'] only held")
    assert finding(lambda y: y.real.fill(1), {"y": np.zeros(4, "complex64")}).startswith("y[0].imag only held")


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, -0.0, 1e-45, 3e38])
def test_any_float_can_be_in_doubt(value):
    start = {"y": np.full(4, value, "float32")}
    assert finding(lambda y: y.fill(value), start) is None
    assert finding(lambda y: y[:3].fill(value), start).startswith("y[3]")
