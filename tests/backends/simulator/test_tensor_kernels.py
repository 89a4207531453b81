"""Whole kernels that use tensor cores and asynchronous copies, and what is reported when they are wrong."""

import importlib.metadata
import shutil
import subprocess
from functools import cache

import numpy as np
import pytest

import rtcx_lab as rtcx
from tests.backends.simulator.support import KERNELS, line

PIPELINES = ["primitives", "thread_pipeline", "block_pipeline", "group_copy"]


@cache
def built(name, arch):
    source = (KERNELS / f"{name}.cu").read_text()
    return rtcx.link([rtcx.compile(source, name=name, include_dirs=[KERNELS], arch=arch, timeout=300)])


@pytest.fixture
def arch(device):
    if device.name == "gpu" and int(device.xp.cuda.Device().compute_capability) < 80:
        pytest.skip("these instructions need sm_80")
    return None if device.name == "gpu" else 90


@pytest.fixture
def uses():
    return built("tensor_uses", 90)


@pytest.fixture(scope="module")
def cute_ptx(tmp_path_factory):
    """From nvcc, which takes a third of NVRTC's time for it."""
    try:
        headers = importlib.metadata.distribution("nvidia-cutlass").locate_file("cutlass_library/source/include")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("needs CuTe: pip install --no-deps nvidia-cutlass")
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    ptx = tmp_path_factory.mktemp("cute") / "product.ptx"
    options = ["-std=c++17", "-ptx", "-arch=sm_80", "-lineinfo", f"-I{headers}"]
    subprocess.run(["nvcc", *options, KERNELS / "cute_product.cu", "-o", ptx], check=True)
    return ptx


def halves(rng, *shape):
    return rng.normal(size=shape).astype(np.float16)


def races_of(launcher, *arguments):
    with pytest.warns(rtcx.RtcxWarning, match="race"):
        return launcher(*arguments).races


def fault_of(launcher, *arguments, at=None):
    with pytest.raises(rtcx.KernelFault) as caught:
        launcher(*arguments)
    assert at is None or (caught.value.file, caught.value.line) == line("tensor_uses", at)
    return str(caught.value)


def test_a_double_buffered_product(launch, arch, rng):
    (a, b), c = halves(rng, 2, 128, 128), np.zeros((128, 128), np.float32)
    launch(built("tensor_product", arch)["product"], (2, 2), 128, a, b, c, 128, 0)
    np.testing.assert_allclose(c, a.astype(float) @ b, atol=1e-4)


@pytest.mark.parametrize(
    ("skip", "accesses"),
    [(1, ("write", "read")), (2, ("write", "read")), (3, ("read", "write")), (4, ("write", "read"))],
    ids=["wait", "first barrier", "second barrier", "commit"],
)
def test_the_product_is_reported_without_any_of_its_waits(rng, skip, accesses):
    launcher = built("tensor_product", 90)["product"].simulate[1, 128]
    races = races_of(launcher, *halves(rng, 2, 128, 128), np.zeros((128, 128), np.float32), 128, skip)
    assert ("left", accesses) in {(race.variable, race.accesses) for race in races}


def test_flash_attention(launch, arch, rng):
    (q, k, v), out = 2 * halves(rng, 3, 64, 32), np.zeros((64, 32), np.float32)
    launch(built("tensor_product", arch)["attention"], 2, 64, q, k, v, out, 64, 0)
    weights = np.exp(q.astype(float) @ k.T / 32**0.5)
    np.testing.assert_allclose(out, weights / weights.sum(axis=1, keepdims=True) @ v, atol=3e-3)


@pytest.mark.parametrize(("skip", "variable"), [(1, "queries"), (2, "queries"), (3, "values"), (4, "values")])
def test_flash_attention_is_reported_without_any_of_its_waits(rng, skip, variable):
    launcher = built("tensor_product", 90)["attention"].simulate[2, 64]
    races = races_of(launcher, *halves(rng, 3, 64, 32), np.zeros((64, 32), np.float32), 64, skip)
    assert variable in {race.variable for race in races}


def test_a_cute_product_and_its_reports_without_any_of_its_waits(launch, arch, cute_ptx, rng):
    kernel = rtcx.link(cute_ptx, arch=arch)["product"]
    (a, b), c = halves(rng, 2, 96, 96), np.zeros((96, 96), np.float32)
    launch(kernel, (3, 3), 128, a, b, c, 96, 0)
    np.testing.assert_allclose(c, a.astype(float) @ b.T, atol=1e-4)
    for skip in 1, 2:
        races = races_of(kernel.simulate[1, 128], a, b, c, 96, skip)
        assert "left" in {race.variable for race in races}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline(launch, arch, rng, name):
    x, y = rng.random((4, 64), np.float32), np.zeros((4, 64), np.float32)
    launch(built("tensor_uses", arch)[name], 1, 64, x, y, 0)
    np.testing.assert_array_equal(y, x[:, ::-1])


@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_is_reported_without_its_wait(uses, rng, name):
    races = races_of(uses[name].simulate[1, 64], rng.random(256, np.float32), np.zeros(256, np.float32), 1)
    assert races[0].kind == "asynchronous"


def test_unwritten_rows_of_a_tile_matter_only_if_their_results_are_stored(launch, arch, uses, rng):
    (a, b), c = halves(rng, 2, 16, 16), np.zeros((16, 16), np.float32)
    launch(built("tensor_uses", arch)["ragged"], 1, 32, a, b, c, 11, 11)
    np.testing.assert_allclose(c[:11], np.maximum(a[:11].astype(float) @ b, 0), atol=1e-5)
    with pytest.warns(rtcx.RtcxWarning):
        (read,) = uses["ragged"].simulate[1, 32](a, b, c, 11, 12).unwritten_reads
    assert (read.variable, read.line) == ("tile", line("tensor_uses", "ragged"))


def test_conversions_to_fp8_equal_the_software_in_cuda_s_header(launch, arch):
    x, out = np.arange(1 << 16, dtype=np.uint16).view(np.float16), np.zeros((1 << 16, 2, 3), np.uint8)
    launch(built("tensor_uses", arch)["to_fp8"], 256, 256, x, out)
    out = out[~np.isnan(x)]
    np.testing.assert_array_equal(out, out[:, :, [0, 0, 0]])


@pytest.mark.parametrize(("stride", "conflicts"), [(16, 4), (24, 0), (32, 12), (64, 28), (72, 0)])
def test_matrix_loads_count_bank_conflicts_and_sectors(uses, stride, conflicts):
    trace = uses["through_shared"].simulate[1, 32](np.ones(256, np.float16), np.zeros(256, np.float32), stride, 0, 0)
    shared, loaded, stored = (trace.lines[line("tensor_uses", label)] for label in ("shared", "global", "store"))
    assert (shared.shared_requests, shared.bank_conflicts) == (1, conflicts)
    assert (loaded.global_requests, loaded.global_sectors) == (4, 32)
    assert (stored.global_requests, stored.global_sectors) == (4, 32)


def test_copies_count_as_a_global_and_a_shared_request(rng):
    launcher = built("tensor_product", 90)["product"].simulate[1, 128]
    total = launcher(*halves(rng, 2, 64, 64), np.zeros((64, 64), np.float32), 64, 0).total
    copies, matrix_loads, stores = 2 * 64 * 64 * 2 // 512, 4 * 4 * 4, 64 * 64 * 4 // 256
    assert (total.global_requests, total.shared_requests) == (copies + stores, copies + matrix_loads)
    assert total.global_sectors == 64 * 64 * (2 + 2 + 4) // 32
    # Rows of `left` are 80 bytes apart, so the two that a quarter warp fills overlap in four banks.
    assert total.bank_conflicts == copies // 2 * 4


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ((80, 0, 0), "out-of-bounds read of byte 2400 of tile"),
        ((20, 0, 0), "misaligned 16-byte read"),
        ((16, 4, 0), "misaligned 16-byte read"),
        ((16, 0, 16), "the lanes of a warp give `wmma.load` more than one address"),
    ],
)
def test_a_bad_matrix_address(uses, arguments, problem):
    arrays = np.ones(256, np.float16), np.zeros(256, np.float32)
    assert problem in fault_of(uses["through_shared"].simulate[1, 32], *arrays, *arguments, at="shared")


def test_ldmatrix_needs_shared_memory(uses):
    message = fault_of(uses["rows_in_global"].simulate[1, 32], np.ones(8, "f2"), np.zeros(32, "u4"), at="generic")
    assert "`ldmatrix` needs an address in shared memory, and got a global one" in message


@pytest.mark.parametrize(
    ("threads", "first_absent", "how", "problem"),
    [
        (64, 20, 0, "`mma` needs all 32 lanes of a warp, but 20 reached it (mask 0x000fffff)"),
        (24, 32, 0, "A block of 24 threads ends in a partial warp"),
        (64, 20, 1, "All 32 lanes of a warp must reach the same `mma`"),
    ],
)
def test_a_warp_with_lanes_missing(uses, threads, first_absent, how, problem):
    launcher = uses["absent"].simulate[1, threads]
    assert problem in fault_of(launcher, np.zeros(32, np.float32), np.zeros(33, np.int32), first_absent, how)


def test_a_warp_waits_for_lanes_that_are_late(launch, arch):
    out = np.zeros(32, np.float32)
    launch(built("tensor_uses", arch)["absent"], 1, 64, out, np.zeros(33, np.int32), 20, 2)
    assert (out == 16).all()


def test_only_the_bytes_that_a_copy_reads_must_exist(uses):
    launcher, source, target = uses["copy_tail"].simulate[1, 1], np.ones(21, np.int8), np.full(16, 7, np.int8)
    launcher(source, target, 16, 5)
    assert target.tolist() == [1] * 5 + [0] * 11
    launcher(source, target, 1 << 20, 0)
    assert not target.any()
    assert "out-of-bounds read of from[21]" in fault_of(launcher, source, target, 16, 6, at="tail")
    assert "misaligned `cp.async`" in fault_of(launcher, source, target, 4, 5, at="tail")
    assert "`cp.async` of 16 bytes with a source size of 17" in fault_of(launcher, source, target, 0, 17, at="tail")
