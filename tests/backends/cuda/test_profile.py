"""Launches under Nsight Compute, and without it."""

from pathlib import Path

import pytest

import rtcx_lab as rtcx
from tests.measure.profile.flaws import FLAWS, LAUNCHES, assert_is_found_and_mended
from tests.measure.profile.flaws import SOURCE as FLAWED

pytestmark = pytest.mark.gpu

SOURCE = (Path(__file__).parent / "profiled.cu").read_text()


def profiled(launch, *args):
    profile = launch(*args)
    if profile.estimated:
        pytest.skip(profile.estimated)
    return profile


def busiest_line(profile):
    return max(profile.stalls, key=lambda line: sum(profile.stalls[line].values()))


@pytest.mark.gpu(alone=True)
def test_a_kernel_bound_by_memory(line_of):
    n, kernel = 1 << 25, rtcx.compile(SOURCE, name="cell").stream
    x, y = rtcx.xp.ones(n, "float32"), rtcx.xp.ones(n + 1, "float32")
    profile = profiled(kernel.profile[n // 256, 256], x, y[1:], n)
    assert (float(y[0]), float(y[1:].min()), float(y.max())) == (1, 3, 3)
    assert 1 >= profile.memory_throughput > profile.compute_throughput > 0
    assert 0 < profile.achieved_occupancy <= profile.theoretical_occupancy == kernel.occupancy(256)
    assert busiest_line(profile) == ("cell", line_of("stream", "profiled.cu"))
    assert next(iter(profile.stalls[busiest_line(profile)])) == "long_scoreboard"
    assert repr(profile).startswith("<Profile of stream: ") and profile.total.flops == {"float32": 2 * n}


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.gpu(alone=True)
def test_a_kernel_bound_by_arithmetic_in_a_function_that_it_calls(line_of, debug):
    kernel = rtcx.compile(SOURCE, name="cell", debug=debug).crunch
    profile = profiled(kernel.profile.forall(1 << 20), rtcx.xp.zeros(1 << 21, "float32"), 500)
    assert profile.compute_throughput > profile.memory_throughput
    assert busiest_line(profile) == ("cell", line_of("stir", "profiled.cu"))


@pytest.mark.gpu(alone=True)
def test_replays_leave_no_trace_in_variables_or_output(capsys):
    library = rtcx.link(rtcx.compile('__device__ int n; __global__ void k() { printf("run %d\\n", ++n); }'))
    profiled(library.k.profile[1, 1])
    assert (library.globals["n"], capsys.readouterr().out) == (1, "run 1\n")


@pytest.mark.gpu(alone=True)
def test_a_fault_and_an_endless_loop(lib):
    with pytest.raises(rtcx.KernelFault, match="add"):
        profiled(lib.add.profile[1, 4], None, 1)
    with pytest.raises(rtcx.KernelFault, match=r"timed out after 2 s.*profile\(timeout="):
        profiled(lib.spin.profile(timeout=2)[1, 1], rtcx.xp.zeros(1, "int32"))
    assert float(rtcx.xp.ones(3).sum()) == 3


@pytest.mark.parametrize("name", ["transpose", "tensors"])
@pytest.mark.gpu(alone=True)
def test_a_flaw_is_found_and_its_twin_is_rid_of_it(name):
    """The other flaws are tested on recorded reports."""
    if rtcx.xp.cuda.Device().compute_capability != "90":
        pytest.skip("these launches are sized for an H100 or H200")
    launches = FLAWS[name].flawed, FLAWS[name].mended
    profiles = (profiled(each.start, lambda k: k.profile, *each.arguments(rtcx.xp)) for each in launches)
    assert_is_found_and_mended(name, *profiles)


@pytest.mark.gpu(alone=True)
def test_further_metrics_and_a_saved_report(lib, tmp_path):
    x, metric = rtcx.xp.zeros(4, "float32"), "smsp__inst_executed_op_global_st.sum"
    profile = profiled(lib.add.profile(metrics=[metric] * (not lib.add.profile[1, 4](x, 1).estimated))[1, 4], x, 1)
    assert profile.metrics[metric] == 1 and profile.save(tmp_path / "a b").stat().st_size > 10_000
    with pytest.raises(rtcx.ToolchainError, match="no_such__metric"):
        lib.add.profile(metrics="no_such__metric.sum")[1, 4](x, 1)


REFUSED = """#!/bin/sh
echo "==ERROR== ERR_NVGPUCTRPERM - The user does not have permission to access NVIDIA GPU Performance Counters"
while [ "$1" != details ]; do shift; done
shift
exec "$@"
"""
COUNTS = """__device__ int runs;
__global__ void k(float* x) {
  x[blockIdx.x * 256 + threadIdx.x] *= 2;
  if (!blockIdx.x && !threadIdx.x) printf("run %d\\n", ++runs);
}"""


@pytest.mark.parametrize("ncu", [None, "refused"])
def test_without_counters_it_estimates_and_the_launch_happens_once(ncu, tmp_path, monkeypatch, capfd):
    if ncu:  # without permission, Nsight Compute complains and still runs the program
        ncu = tmp_path / "ncu"
        ncu.write_text(REFUSED)
        ncu.chmod(0o755)
    monkeypatch.setattr("rtcx_lab.backends.guard.tools.find_profiler", lambda: ncu and str(ncu))
    library, x = rtcx.link(rtcx.compile(COUNTS)), rtcx.xp.ones(1 << 22, "float32")
    profile = library.k.profile[x.size // 256, 256](x)
    assert (float(x.min()), float(x.max()), library.globals["runs"], capfd.readouterr().out) == (2, 2, 1, "run 1\n")
    assert ("no permission" if ncu else "not found") in profile.estimated
    assert profile.total.flops == {"float32": x.size} and profile.memory_throughput > profile.compute_throughput


def test_without_counters_a_fault_does_no_harm(lib):
    with pytest.raises(rtcx.KernelFault, match="add"):
        lib.add.profile(counters=False)[1, 4](None, 1)
    assert float(rtcx.xp.ones(3).sum()) == 3


def test_bench_and_sweep_choose_the_peak_of_tensor_cores():
    if rtcx.xp.cuda.Device().compute_capability != "90":
        pytest.skip("these kernels are built for an H100 or H200")
    launch = LAUNCHES["tensors-mended"]
    arguments, flops = launch.arguments(rtcx.xp), 2 * launch.number**3
    timing = rtcx.bench(lambda: launch.start(lambda k: k, *arguments), flops=flops, max_time=0.01)
    assert timing.precision == "tensor float16" and 0 < timing.flop_share < 1
    shape = {"grid": launch.grid, "block": launch.block, "kernel": lambda M: f"tensors<{M}>"}
    sweep = rtcx.sweep(FLAWED, {"M": ["false", "true"]}, args=arguments, flops=flops, bytes=lambda M: 1e8, **shape)
    assert "of tensor float16)" in repr(sweep) and sweep.best_row.timing.bandwidth_share > 0
