"""The simulator's own interface: progress, memory use, threads, and PTX that it cannot use."""

import gc
import struct
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.backends.simulator.machine import run
from rtcx_lab.backends.simulator.program import Program
from rtcx_lab.launch.records import ArrayArgument, LaunchShape, PackedArguments
from tests.backends.simulator.support import library


def launch_guarded_store(blocks, program=None, **settings):
    y = np.zeros(100, np.float32)
    arguments = PackedArguments(struct.pack("<Qi", 0, y.size), (ArrayArgument(0, "y", y, 4),))
    shape = LaunchShape((blocks, 1, 1), (256, 1, 1))
    program = program or Program([library("counters").ptx])
    trace = program.launch("guarded_store", shape, arguments, name="store", **{"counters": True, **settings})
    assert y.all()
    return trace


def test_an_ordinary_launch_skips_the_counters():
    assert launch_guarded_store(1).lines
    assert not launch_guarded_store(1, counters=False).lines


def test_progress_rises_towards_one(monkeypatch):
    monkeypatch.setattr(run, "_PROGRESS_SECONDS", 0)
    fractions = []
    launch_guarded_store(1024, progress=fractions.append)
    assert fractions == sorted(fractions)
    assert fractions[0] == 0
    assert 0.9 < fractions[-1] <= 1


def test_memory_does_not_grow_with_the_grid():
    kernel, x = library("cooperation")["tree_sum"], np.zeros(4096 * 128, np.int32)
    sums = np.zeros(4096, np.int32)

    def peak(blocks):
        # A finished batch has to be freed at once, not whenever the cycle collector next runs.
        gc.disable()
        tracemalloc.start()
        try:
            kernel.simulate[blocks, 128](x, sums)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            gc.enable()

    kernel.simulate[1, 128](x, x)
    assert peak(4096) < 1.5 * peak(256)


def test_a_cooperative_grid_too_large_to_hold_is_refused():
    shape = LaunchShape((10**6, 1, 1), (256, 1, 1), cooperative=True)
    with pytest.raises(rtcx.LaunchError, match="fewer blocks"):
        Program([library("counters").ptx]).launch(
            "guarded_store", shape, PackedArguments(bytes(12), ()), name="store", counters=False
        )


def test_grid_sync_needs_a_cooperative_launch():
    x = np.zeros(64, np.int32)
    arguments = PackedArguments(bytes(16), (ArrayArgument(0, "x", x, 4), ArrayArgument(8, "scratch", x, 4)))
    with pytest.raises(rtcx.KernelFault, match="cooperative=True"):
        Program([library("cooperation").ptx]).launch(
            "grid_reverse", LaunchShape((2, 1, 1), (32, 1, 1)), arguments, name="reverse", counters=False
        )


def test_launches_from_several_threads_take_turns():
    program = Program([library("memory").ptx])
    shape, arguments = LaunchShape((1, 1, 1), (1, 1, 1)), PackedArguments(b"", ())

    def launch(_):
        program.launch("count_launch", shape, arguments, name="count", counters=False)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(launch, range(200)))
    assert program.read_global("launches") == struct.pack("<i", 200)


def test_variables_check_their_name_and_size():
    program = Program([library("memory").ptx])
    with pytest.raises(KeyError, match="absent"):
        program.read_global("absent")
    with pytest.raises(rtcx.ArgumentError, match="4 bytes"):
        program.write_global("launches", b"1")


@pytest.mark.parametrize(
    ("text", "problem"), [("not PTX", "cannot read"), (".version 8.0\n.target sm_80\n", "no kernel")]
)
def test_unusable_ptx_is_a_launch_error(text, problem):
    with pytest.raises(rtcx.LaunchError, match=problem):
        launch_guarded_store(1, Program([text]))


def test_an_input_with_no_ptx_is_named(tmp_path):
    source = "__global__ void fill(int* x) { *x = 1; }"
    path = tmp_path / "binary_only.cubin"
    path.write_bytes(rtcx.compile(source, output="cubin").data)
    linked = rtcx.link([path])
    with pytest.raises(rtcx.LaunchError, match="binary_only"):
        linked["fill"].simulate[1, 1](np.zeros(1, np.int32))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "statement",
    [
        "x[0] += threadIdx.x;",
        "int sum; for (int i = 0; i < x[1]; i++) sum += x[i]; x[0] = sum;",
        'printf("%s", (char*)x);',
        'asm volatile("barrier.cluster.arrive; barrier.cluster.wait;");',
        "free(malloc(x[1]));",
    ],
)
def test_a_launch_keeps_no_array_until_the_cycle_collector_runs(statement):
    kernel, x = rtcx.compile(f"__global__ void k(int* x) {{ {statement} }}", arch=90).k, np.ones(8, np.int32)
    kernel.simulate[2, 32](x.copy())
    array = weakref.ref(x)
    gc.disable()
    try:
        kernel.simulate[2, 32](x)
        del x
        assert array() is None
    finally:
        gc.enable()
