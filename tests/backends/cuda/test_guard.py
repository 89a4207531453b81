"""Guarded launches as a user makes them. What takes `device` holds on the simulator and on a GPU alike."""

import functools
import os
import signal
import threading
import warnings

import numpy as np
import pytest

import rtcx_lab as rtcx
from tests.backends.simulator.support import TWO_SUMS

PARTLY = "arrays may be partly written"


@functools.cache
def sanitizer_trouble():
    try:
        rtcx.compile("__global__ void k() {}").k.guarded(check="memcheck")[1, 1]()
    except rtcx.ToolchainError as error:
        return str(error)
    return None


@pytest.fixture
def checked(device):
    if device.name == "gpu" and (reason := sanitizer_trouble()):
        pytest.skip(reason)
    return device


def assert_still_works(device, lib):
    x = device.xp.ones(4, "float32")
    lib.add[1, 4](x, 1)
    lib.add.guarded[1, 4](x, 1)
    assert float(x.sum()) == 12


def test_every_form_writes_the_callers_array(device, lib):
    x = device.xp.zeros(1024, "float32")
    assert lib.add.guarded[1, 4](x, 1) is None
    lib.add.guarded(timeout=5)[(1, 1), [4], 0, None](x, 1)
    lib.add.guarded((1,), (4,), (x, 1), shared_mem=0)
    lib.add.guarded(1, 4, (x, 1), timeout=5)
    lib.add.guarded.forall(4)(x, 1)
    lib.add.guarded.forall(0)(x, 1)
    assert x[:5].tolist() == [5, 5, 5, 5, 1]


def test_bad_options_shapes_and_arguments_are_refused(device, lib):
    x = device.xp.zeros(4, "float32")
    for timeout in (0, -1, "5", True, float("nan")):
        with pytest.raises(rtcx.LaunchError, match="timeout takes a positive number"):
            lib.add.guarded(timeout=timeout)
    with pytest.raises(rtcx.LaunchError, match='"memcheck" or "racecheck"'):
        lib.add.guarded(check="all")
    with pytest.raises(rtcx.ArgumentError, match=r"Write add.guarded\[grid, block\]"):
        lib.add.guarded(x, 1)
    with pytest.raises(rtcx.ArgumentError, match="needs float32, got float64"):
        lib.add.guarded[1, 4](x.astype("float64"), 1)
    for config in ((1, 2048), (1, 4, 10**6), 4):
        with pytest.raises(rtcx.LaunchError):
            lib.add.guarded[config](x, 1)
    assert x.tolist() == [0] * 4


@pytest.mark.parametrize("check", [None, "memcheck", "racecheck"])
def test_views_keep_their_offsets_and_still_alias(request, device, lib, check):
    if check:
        request.getfixturevalue("checked")
    x = device.xp.arange(8, dtype="float32")
    lib.write_then_read.guarded(check=check)[1, 1](x[1:5], x[3:6], x[7:])
    assert x.tolist() == [0, 1, 2, 5, 4, 5, 6, 5]


def test_pointers_in_structs_and_null_and_empty_arrays(device, lib):
    x, out = device.xp.arange(8, dtype="float32"), device.xp.full(1, 9, "int32")
    lib.scale.guarded[1, 4]({"from": x[4:], "to": rtcx.pointer(x[:4]), "by": 2})
    assert x.tolist() == [8, 10, 12, 14, 4, 5, 6, 7]
    lib.is_null.guarded[1, 1](None, out)
    assert int(out[0]) == 1
    empty, total = device.xp.zeros(0, "float32"), device.xp.ones(1, "float32")
    lib.sum_range.guarded[1, 1](empty, empty, total)
    assert float(total[0]) == 0


def test_overloads_template_instances_and_variables(device):
    library = rtcx.link(
        rtcx.compile("""
        __constant__ int step;
        __device__ int total = 100;
        __global__ void put(int* x) { static int calls; *x = ++calls; total += step; }
        __global__ void put(float* x) { *x = 0.5f; }
        template <int N> __global__ void times() { total *= N; }""")
    )
    library.globals["step"] = 5
    whole, real = device.xp.zeros(1, "int32"), device.xp.zeros(1, "float32")
    library.put.guarded[1, 1](whole)
    library.put[1, 1](whole)
    library.put.guarded[1, 1](whole)
    library.put.guarded[1, 1](real)
    library["times<2>"].guarded[1, 1]()
    assert (int(whole[0]), float(real[0]), library.globals["total"]) == (3, 0.5, 230)


def test_printf_and_a_failed_assert(device, lib, line_of, capsys):
    lib.admit.guarded[1, 1](3)
    assert capsys.readouterr().out == "ticket 3\n"
    with pytest.raises(rtcx.KernelFault, match=rf"(?s)admit.*ticket > 0.*cell:{line_of('admit')}.*{PARTLY}") as caught:
        lib.admit.guarded[1, 1](0)
    assert (caught.value.file, caught.value.line) == ("cell", line_of("admit"))
    assert capsys.readouterr().out == "ticket 0\n"
    assert_still_works(device, lib)


def test_an_illegal_address(device, lib):
    kept = device.xp.arange(4, dtype="float32")
    for bad in (None, rtcx.pointer(1 << 45)):
        with pytest.raises(rtcx.KernelFault, match=f"(?s)add.*{PARTLY}"):
            lib.add.guarded[1, 4](bad, 1)
    assert kept.tolist() == [0, 1, 2, 3]
    assert_still_works(device, lib)


def test_an_endless_loop_is_stopped_for_good(device, lib):
    x = device.xp.zeros(1, "int32")
    with pytest.raises(rtcx.KernelFault, match=rf"(?s)spin.* timed out after 0.5 s.*guarded\(timeout=.*{PARTLY}"):
        lib.spin.guarded(timeout=0.5)[1, 1](x)
    reached = int(x[0])
    assert_still_works(device, lib)
    assert int(x[0]) == reached != 0


def test_ctrl_c(device, lib):
    x = device.xp.zeros(1, "int32")
    with pytest.raises(rtcx.KernelFault, match="timed out"):
        lib.spin.guarded(timeout=0.01)[1, 1](x)
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(rtcx.KernelFault, match=f"(?s)spin was interrupted.*{PARTLY}"):
        lib.spin.guarded(timeout=60)[1, 1](x)
    assert_still_works(device, lib)


def test_memcheck_catches_an_overrun_inside_the_pool(checked, lib, line_of):
    x, neighbour = checked.xp.zeros(100, "float32"), checked.xp.zeros(100, "float32")
    with pytest.raises(rtcx.KernelFault) as caught:
        lib.add.guarded(check="memcheck")[1, 101](x, 1)
    assert str(caught.value).startswith("add: out-of-bounds ")
    assert f"x[100] (x has 100 elements), at cell:{line_of('add')}, block (0, 0, 0), thread (100, 0, 0)" in str(
        caught.value
    )
    assert (caught.value.file, caught.value.line, float(neighbour.sum())) == ("cell", line_of("add"), 0)


@pytest.mark.parametrize("index", [-1, 4, 128])
def test_memcheck_keeps_a_kernel_inside_its_view(checked, lib, line_of, index):
    x = checked.xp.zeros(1000, "float32")
    with pytest.raises(rtcx.KernelFault, match=rf"out-of-bounds read of x\[{index}\].*cell:{line_of('read_at')}"):
        lib.read_at.guarded(check="memcheck")[1, 1](x[1:5], index, checked.xp.zeros(1, "float32"))


def test_memcheck_sees_misalignment_atomics_and_shared_memory(checked, lib, line_of):
    x, counts = checked.xp.zeros(8, "float32"), checked.xp.zeros(4, "int32")
    for launch, words, comment in (
        (lambda: lib.read_four.guarded(check="memcheck")[1, 1](x[1:5], x[7:]), "misaligned", "read_four"),
        (lambda: lib.count_at.guarded(check="memcheck")[1, 1](counts, 4), r"x\[4\]", "count_at"),
        (lambda: lib.reverse.guarded(check="memcheck")[1, 4, 16](counts, 4000), "shared", "stage"),
    ):
        with pytest.raises(rtcx.KernelFault, match=words) as caught:
            launch()
        assert caught.value.line == line_of(comment)


def test_memcheck_passes_a_sound_kernel_once(checked, lib, line_of, capsys):
    x = checked.xp.zeros(6, "float32")
    lib.add.guarded(check="memcheck")[1, 4](x[1:5], 1)
    assert x.tolist() == [0, 1, 1, 1, 1, 0]
    with pytest.raises(rtcx.KernelFault, match="ticket > 0") as caught:
        lib.admit.guarded(check="memcheck")[1, 1](0)
    assert (caught.value.line, capsys.readouterr().out) == (line_of("admit"), "ticket 0\n")


def test_racecheck_names_both_lines_and_threads(checked, lib, line_of):
    x = checked.xp.arange(64, dtype="int32")
    lib.reverse.guarded(check="racecheck")[1, 64, 256](x, 64)
    assert x.tolist() == [*range(63, -1, -1)]
    with warnings.catch_warnings(), pytest.raises(rtcx.KernelFault, match="racy: shared-memory race") as caught:
        warnings.filterwarnings("ignore", ".*never written")
        lib.racy.guarded(check="racecheck")[1, 64](x)
    message = str(caught.value)
    assert f"writes it at cell:{line_of('race write')}" in message
    assert f"reads it at cell:{line_of('race read')}" in message
    assert message.count("shared-memory race") == 1 and message.count("thread (") == 2


def test_an_endless_loop_under_the_sanitizer(checked, lib):
    with pytest.raises(rtcx.KernelFault, match=r"timed out after 0.5 s"):
        lib.spin.guarded(timeout=0.5, check="memcheck")[1, 1](checked.xp.zeros(1, "int32"))
    assert_still_works(checked, lib)


def test_the_setting_guards_every_form_even_a_launcher_that_was_kept(device, lib):
    x = device.xp.zeros(1024, "float32")
    kept, covering = lib.add[1, 4], lib.add.forall(4)
    for _ in range(2):
        kept(x, 1)
    rtcx.settings.guard = True
    try:
        for launch in (kept, covering, lib.add[1, 2], lambda *args: lib.add(1, 4, args, cooperative=True)):
            with pytest.raises(rtcx.KernelFault):
                launch(None, 1)
            launch(x, 1)
    finally:
        rtcx.settings.guard = False
    kept(x, 1)
    assert float(x[0]) == 7


def test_the_setting_has_an_environment_variable(device, run_python):
    script = """
        import rtcx_lab as rtcx
        try:
            rtcx.compile("__global__ void k(int* x) { *x = 1; }").k[1, 1](None)
        except rtcx.KernelFault:
            print(rtcx.settings.guard, rtcx.xp.ones(3).sum())"""
    assert run_python(script, env={"RTCX_GUARD": "1", "RTCX_DEVICE": rtcx.settings.device}).stdout == "True 3.0\n"


def test_threads_lose_no_update(device):
    library = rtcx.link(rtcx.compile("__device__ int n; __global__ void k(int* x) { atomicAdd(&n, 1); ++*x; }"))
    counts = device.xp.zeros(4, "int32")

    def work(index):
        for _ in range(5):
            library.k.guarded[1, 1](counts[index : index + 1])

    threads = [threading.Thread(target=work, args=(index,)) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (counts.tolist(), library.globals["n"]) == ([5] * 4, 20)


@pytest.mark.parametrize("device", ["simulator"], indirect=True)
def test_profiling_needs_a_gpu(device, lib):
    x = np.zeros(4, "float32")
    for launch in (lib.add.profile[1, 4], lib.add.profile(timeout=5).forall(4)):
        with pytest.raises(rtcx.LaunchError, match="profiling needs a GPU"):
            launch(x, 1)
    assert not x.any()


@pytest.mark.filterwarnings("ignore:.*never written")
def test_a_race_between_two_calls_of_one_function_names_both_lines(checked):
    kernel = rtcx.compile(TWO_SUMS, name="two").sums
    with pytest.raises(rtcx.KernelFault, match="shared-memory race") as caught:
        kernel.guarded(check="racecheck")[1, 128](checked.xp.ones(256, "float32"), checked.xp.ones(2, "float32"))
    assert "two:5" in str(caught.value) and "two:6" in str(caught.value)
