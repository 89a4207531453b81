import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.measure.session import GUARD_LIFTED, INCLUDES_HOST

SOURCE = Path(__file__).parents[1] / "kernels" / "measured.cu"
QUICK = {"max_time": 0.02}
gpu = pytest.mark.gpu


@pytest.fixture(scope="module")
def lib():
    return rtcx.compile(SOURCE)


def spins(lib, microseconds, stream=None):
    return lambda: lib.spin[1, 1, 0, stream](microseconds)


def about(microseconds):
    return pytest.approx(microseconds * 1e-6, rel=0.2)


@pytest.mark.parametrize("device", ["simulator"], indirect=True)
def test_without_a_gpu_nothing_runs_and_the_error_says_why(device):
    calls = []
    attempts = (
        lambda: rtcx.bench(lambda: calls.append(1)),
        lambda: rtcx.compare(lambda: calls.append(1), lambda: calls.append(2)),
        lambda: rtcx.sweep(SOURCE, {"ITEMS": [1, 2]}, block=32, grid=1, args=()),
    )
    for attempt in attempts:
        with pytest.raises(rtcx.LaunchError, match="Timing needs a GPU"):
            attempt()
    assert calls == []


def test_bad_arguments_are_refused_with_the_way_to_write_them(lib):
    for attempt, kind, words in (
        (lambda: rtcx.bench(None), TypeError, "Put the call in a lambda"),
        (lambda: rtcx.bench(lib.spin), TypeError, "not the kernel itself"),
        (lambda: rtcx.bench(print, bytes=-1), ValueError, "bytes"),
        (lambda: rtcx.bench(print, max_time=float("nan")), ValueError, "max_time"),
        (lambda: rtcx.bench(print, peak_flops="float17"), ValueError, "operations a second, or one of"),
        (lambda: rtcx.compare(lib.spin, lib.spin), TypeError, "launch=lambda k"),
        (lambda: rtcx.compare(print, print, {"n": []}), rtcx.RtcxError, "no values"),
        (lambda: rtcx.compare(print, print, {"n": [[1]]}), TypeError, "not lists or arrays"),
        (lambda: rtcx.compare(print, print, [1, 2]), TypeError, "axes maps names"),
    ):
        with pytest.raises(kind, match=words):
            attempt()


@gpu
def test_neither_python_nor_the_launch_is_in_the_time(lib):
    def slow_to_queue():
        lib.spin[1, 1](30)
        time.sleep(0.01)
        lib.spin[1, 1](30)

    timing = rtcx.bench(slow_to_queue, **QUICK)
    assert timing.median == about(64) and timing.notes == () and len(timing.samples) >= 5


@gpu
def test_throughput_is_a_share_of_the_peak():
    x = rtcx.xp.ones(2**26, "float32")
    y = rtcx.xp.empty_like(x)
    timing = rtcx.bench(lambda: rtcx.xp.copyto(y, x), bytes=2 * x.nbytes, flops=x.size, **QUICK)
    assert 0.4 < timing.bandwidth_share < 1 and 0 < timing.flop_share < 0.1


@gpu(alone=True)
def test_l2_is_flushed_unless_told_otherwise():
    chase = rtcx.compile("""__global__ void chase(const int* next, int* end) {
        int i = 0;
        for (int step = 0; step < 256; ++step) i = __ldcg(next + i);
        *end = i; }""").chase
    links = rtcx.xp.arange(2**18, dtype="int32") + 1024
    end = rtcx.xp.zeros(1, "int32")
    cold, warm = (rtcx.bench(lambda: chase[1, 1](links, end), flush=flush, **QUICK) for flush in (True, False))
    assert cold.median > 1.3 * warm.median


@gpu
@pytest.mark.parametrize("non_blocking", [False, True])
def test_work_on_any_stream_is_counted(lib, non_blocking):
    stream = rtcx.xp.cuda.Stream(non_blocking=non_blocking)
    assert rtcx.bench(spins(lib, 100, stream), **QUICK).median == about(100)
    with stream:
        assert rtcx.bench(spins(lib, 100, 0), **QUICK).median == about(100)


@gpu
def test_pytorch_work_and_tensors(lib):
    torch = pytest.importorskip("torch")
    side, x = torch.cuda.Stream(), torch.ones(2**24, device="cuda")

    def on_the_side():
        with torch.cuda.stream(side):
            x.add_(1)

    there, here = (rtcx.bench(work, restore=x, **QUICK) for work in (on_the_side, lambda: x.add_(1)))
    assert there.median == pytest.approx(here.median, rel=0.2) and float(x.max()) == 1
    assert rtcx.bench(spins(lib, 20), **QUICK).median == about(22)
    half = x[:4096].bfloat16().reshape(64, 64).T
    assert len(rtcx.compare(lambda: half * 2, lambda: half + half, outputs="return", **QUICK).rows) == 1


@gpu
def test_work_that_waits_for_the_gpu_is_timed_and_says_so(lib):
    x = rtcx.xp.zeros(4)
    timing = rtcx.bench(lambda: (lib.spin[1, 1](1000), x.get()), **QUICK)
    assert timing.median == about(1000) and timing.notes == (INCLUDES_HOST,)


@gpu
def test_no_work_is_a_warning():
    with pytest.warns(rtcx.RtcxWarning, match="no work"):
        assert rtcx.bench(lambda: None, bytes=8, **QUICK).bandwidth is None


@gpu
@pytest.mark.parametrize("way", ["restore", "setup"])
def test_each_call_starts_from_the_same_data(lib, way):
    value, drifted = rtcx.xp.zeros(1, "int32"), rtcx.xp.zeros(1, "int32")
    how = {"restore": value} if way == "restore" else {"setup": lambda: value.fill(0)}
    rtcx.bench(lambda: lib.increment[1, 1](value, drifted), **how, **QUICK)
    assert (int(drifted[0]), int(value[0])) == (0, way == "setup")


@gpu
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_error_lets_the_gpu_go_and_restores_arrays(lib, error):
    value, calls = rtcx.xp.zeros(2, "int32"), []

    def fails_later():
        lib.increment[1, 1](value[:1], value[1:])
        calls.append(1)
        if len(calls) == 4:
            raise error

    with pytest.raises(error):
        rtcx.bench(fails_later, restore=value)
    assert value.tolist() == [0, 0] and rtcx.bench(spins(lib, 50), **QUICK).median == about(50)


@gpu
def test_ctrl_c_ends_sampling(lib):
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        rtcx.bench(spins(lib, 1000), max_noise=0, max_time=30)
    assert rtcx.bench(spins(lib, 50), **QUICK).median == about(50)


@gpu
def test_only_ordinary_launches_are_timed(lib):
    value = rtcx.xp.zeros(2, "int32")
    for launcher, words in ((lib.increment.simulate, "simulator"), (lib.increment.guarded, "another process")):
        with pytest.raises(rtcx.LaunchError, match=words):
            rtcx.bench(lambda launcher=launcher: launcher[1, 1](value[:1], value[1:]), **QUICK)
    with pytest.raises(rtcx.LaunchError, match="cannot time something else"):
        rtcx.bench(lambda: rtcx.bench(print))
    with pytest.raises(rtcx.ArgumentError, match="restore needs an array on the GPU"):
        rtcx.bench(print, restore=np.zeros(3))


@gpu
def test_under_the_guard_setting_the_first_call_is_guarded_and_the_kernel_is_timed(lib, monkeypatch):
    monkeypatch.setattr(rtcx.settings, "guard", True)
    kept = lib.spin[1, 1]
    timing = rtcx.bench(lambda: kept(50), **QUICK)
    assert timing.median == about(50) and timing.notes == (GUARD_LIFTED,) and rtcx.settings.guard
    x, wild = rtcx.xp.ones(32, "float32"), rtcx.compile(SOURCE, defines={"FLAW": 3})
    with pytest.raises(rtcx.KernelFault):
        rtcx.bench(lambda: wild.twice[1, 32](x, x, 32))
    assert float(x.sum()) == 32


@gpu
def test_compare_gives_a_verdict_for_each_point(lib):
    comparison = rtcx.compare(spins(lib, 100), lambda us: lib.spin[1, 1](us), {"us": [50, 100, 200]}, **QUICK)
    assert [row.status for row in comparison.rows] == ["FAST", "SAME", "SLOW"]
    assert comparison.rows[2].diff == about(100) and comparison.rows[2].relative_diff == pytest.approx(1, abs=0.1)


@gpu
def test_compare_makes_inputs_for_each_row_and_checks_them(lib):
    short = rtcx.compile(SOURCE, defines={"FLAW": 2})

    def against(other):
        return rtcx.compare(
            lib,
            other,
            {"n": [64, 100]},
            inputs=lambda n: {"x": rtcx.xp.arange(n, dtype="float32"), "y": rtcx.xp.zeros(n, "float32")},
            launch=lambda side, x, y, n: side.twice.forall(n)(x, y, n),
            outputs="y",
            **QUICK,
        )

    assert "Outputs agree" in against(lib).to_markdown()
    with pytest.raises(rtcx.RtcxError, match=r"at n=64.*y\[63\] is 0.0, not 126.0; 1 of 64"):
        against(short)


@gpu
@pytest.mark.parametrize("step", [1, 2])
def test_compare_is_not_fooled_by_an_answer_that_was_there_already(lib, step):
    x = rtcx.xp.arange(64, dtype="float32")
    y, short = 2 * x, rtcx.compile(SOURCE, defines={"FLAW": 2})
    with pytest.raises(rtcx.RtcxError, match=r"1 of .* items are never written"):
        rtcx.compare(lib.twice, short.twice, launch=lambda k: k[1, 64](x, y, 64), outputs=y[step - 1 :: step])
    assert (y == 2 * x).all()


@gpu
def test_what_ref_returns_does_not_hide_what_cmp_leaves_unwritten(lib):
    x = rtcx.xp.arange(64, dtype="float32") + 0.375
    y = rtcx.xp.zeros_like(x)

    def twice(n, out):
        lib.twice[1, 64](x, out, n)
        return out

    with pytest.raises(rtcx.RtcxError, match=r"1 of .* items are never written"):
        rtcx.compare(64, 63, launch=lambda n: twice(n, y), outputs="return")
    assert len(rtcx.compare(64, 64, launch=lambda n: twice(n, y), outputs="return", **QUICK).rows) == 1
    x += 1
    with pytest.raises(rtcx.RtcxError, match=r"result\[63\]"):
        rtcx.compare(64, 63, launch=lambda n: twice(n, rtcx.xp.empty_like(x)), outputs="return")


@gpu
def test_compare_checks_work_in_place_and_what_is_returned(lib):
    x = rtcx.xp.arange(64, dtype="float32")
    rtcx.compare(lambda: lib.twice[1, 64](x, x, 64), lambda: x.__iadd__(x), outputs=x, **QUICK)
    assert x.tolist() == list(range(64))
    with pytest.raises(rtcx.RtcxError, match=r"result is 63\.0, not 2016\.0"):
        rtcx.compare(x.sum, x.max, outputs="return")
    with pytest.raises(rtcx.RtcxError, match="nothing but NaN"):
        rtcx.compare(lambda: x * np.nan, lambda: x * np.nan, outputs="return")
    with pytest.raises(TypeError, match="'size', and nothing has that name"):
        rtcx.compare(lambda size: x, lambda size: x, {"n": [1]})


@gpu
def test_memory_that_cmp_keeps_or_gets_from_the_pool_hides_nothing(lib):
    x = rtcx.xp.arange(64, dtype="float32")
    own = 2 * x

    def short(out):
        lib.twice[1, 64](x, out, 63)
        return out

    with pytest.raises(rtcx.RtcxError, match=r"result\[63\] only held its answer"):
        rtcx.compare(lambda: 2 * x, lambda: short(own), outputs="return")
    assert (own == 2 * x).all()
    freed = [2 * x for _ in range(50)]
    del freed
    with pytest.raises(rtcx.RtcxError, match=r"result\[63\]"):
        rtcx.compare(lambda: 2 * x, lambda: short(rtcx.xp.empty_like(x)), outputs="return")
    rtcx.compare(x.copy, lambda: lib.spin[1, 1](5) or x[:], outputs="return", **QUICK)
    assert x.tolist() == list(range(64))


@gpu
def test_compare_passes_a_side_that_accumulates():
    count = rtcx.compile("__global__ void k(const int* x, int* bins) { atomicAdd(bins + x[threadIdx.x], 1); }").k
    x, bins = rtcx.xp.arange(32, dtype="int32") % 5 * 2, rtcx.xp.zeros(16, "int32")
    answer = rtcx.xp.asarray(np.bincount(x.get(), minlength=16), "int32")
    comparison = rtcx.compare(
        lambda: rtcx.xp.copyto(bins, answer), lambda: count[1, 32](x, bins), outputs=bins, **QUICK
    )
    assert "Outputs agree" in comparison.to_markdown() and not bins.any()


@gpu
def test_a_thread_that_holds_the_interpreter_makes_no_time_shorter(lib):
    """As the threads that build a sweep's variants do."""
    done = threading.Event()

    def keep_busy():
        while not done.is_set():
            sum(range(10_000))

    thread = threading.Thread(target=keep_busy)
    thread.start()
    try:
        timing = rtcx.bench(spins(lib, 300), **QUICK)
    finally:
        done.set()
        thread.join()
    assert timing.median > 250e-6
