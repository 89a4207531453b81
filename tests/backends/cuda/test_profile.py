"""Launches under Nsight Compute."""

import os
from pathlib import Path

import pytest

import rtcx_lab as rtcx

pytestmark = pytest.mark.gpu

SOURCE = (Path(__file__).parent / "profiled.cu").read_text()


def profiled(launch, *args):
    if "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("Nsight Compute needs the GPU to itself: run this test without -n")
    try:
        return launch(*args)
    except rtcx.ToolchainError as error:
        if not any(sign in str(error) for sign in ("not found", "no permission", "cannot reach", "not support")):
            raise
        pytest.skip(str(error))


def busiest_line(profile):
    return max(profile.stalls, key=lambda line: sum(profile.stalls[line].values()))


def test_a_kernel_bound_by_memory(line_of):
    n, kernel = 1 << 25, rtcx.compile(SOURCE, name="cell").stream
    x, y = rtcx.xp.ones(n, "float32"), rtcx.xp.ones(n + 1, "float32")
    profile = profiled(kernel.profile[n // 256, 256], x, y[1:], n)
    assert (float(y[0]), float(y[1:].min()), float(y.max())) == (1, 3, 3)
    assert 1 >= profile.memory_throughput > profile.compute_throughput > 0
    assert 0 < profile.achieved_occupancy <= profile.theoretical_occupancy == kernel.occupancy(256)
    assert busiest_line(profile) == ("cell", line_of("stream", "profiled.cu"))
    assert next(iter(profile.stalls[busiest_line(profile)])) == "long_scoreboard"
    assert repr(profile).startswith("<Profile of stream: ") and "long_scoreboard at cell:" in repr(profile)


@pytest.mark.parametrize("debug", [False, True])
def test_a_kernel_bound_by_arithmetic_in_a_function_that_it_calls(line_of, debug):
    kernel = rtcx.compile(SOURCE, name="cell", debug=debug).crunch
    profile = profiled(kernel.profile.forall(1 << 20), rtcx.xp.zeros(1 << 21, "float32"), 500)
    assert profile.compute_throughput > profile.memory_throughput
    assert busiest_line(profile) == ("cell", line_of("stir", "profiled.cu"))


def test_replays_leave_no_trace_in_variables_or_output(capsys):
    library = rtcx.link(rtcx.compile('__device__ int n; __global__ void k() { printf("run %d\\n", ++n); }'))
    profiled(library.k.profile[1, 1])
    assert (library.globals["n"], capsys.readouterr().out) == (1, "run 1\n")


def test_a_fault_and_an_endless_loop(lib):
    with pytest.raises(rtcx.KernelFault, match="add"):
        profiled(lib.add.profile[1, 4], None, 1)
    with pytest.raises(rtcx.KernelFault, match=r"timed out after 2 s.*profile\(timeout="):
        profiled(lib.spin.profile(timeout=2)[1, 1], rtcx.xp.zeros(1, "int32"))
    assert float(rtcx.xp.ones(3).sum()) == 3
