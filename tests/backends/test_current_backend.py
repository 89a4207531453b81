"""Which back end a launch runs on, and the fields of its errors."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.backends.cuda.backend import CUDA
from rtcx_lab.backends.current import current_backend, timed_launches, using_backend
from rtcx_lab.backends.simulator.backend import Simulator

SOURCE = """#include <cassert>
__global__ void fill(int* x) { x[threadIdx.x] = 7; }
__global__ void insist() { assert(threadIdx.x != 2); }
__global__ void spin(volatile int* x, int go) { while (go) *x = 1; }
"""


@pytest.fixture(scope="module")
def lib():
    return rtcx.compile(SOURCE, name="cell")


def in_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_a_chosen_back_end_applies_to_kept_launchers_in_this_thread_only(device, lib):
    kept, x = lib.fill[1, 4], device.xp.zeros(4, "int32")
    kept(x)
    with using_backend(Simulator(counters=True)):
        assert kept(np.zeros(4, "int32")).total.global_requests == 1
        assert in_another_thread(lambda: kept(x)) is None
    assert kept(x) is None and x.tolist() == [7] * 4


@pytest.mark.gpu
def test_lifting_the_guard_leaves_other_threads_guarded(lib, monkeypatch):
    monkeypatch.setattr(rtcx.settings, "guard", True)
    with using_backend(CUDA):
        launch = lib.fill[1, 4]
        assert current_backend() is CUDA
        with pytest.raises(rtcx.KernelFault, match="nothing needs a restart"):
            in_another_thread(lambda: launch(None))


@pytest.mark.gpu
def test_a_kept_launcher_follows_the_device_setting(lib, monkeypatch):
    kept, x = lib.fill[1, 4], np.zeros(4, "int32")
    kept(rtcx.xp.zeros(4, "int32"))
    monkeypatch.setattr(rtcx.settings, "device", "cpu")
    kept(x)
    assert x.tolist() == [7] * 4


@pytest.mark.parametrize("form", ["simulate", "guarded"])
def test_timing_refuses_other_back_ends_in_its_own_thread_only(device, lib, form):
    launch, x = getattr(lib.fill, form)[1, 4], device.xp.zeros(4, "int32")
    with timed_launches():
        with pytest.raises(rtcx.LaunchError, match="cannot be timed"):
            launch(x)
        in_another_thread(lambda: launch(x))
    assert x.tolist() == [7] * 4


def test_a_failed_assert_has_fields_that_survive_pickling(device, lib):
    with pytest.raises(rtcx.KernelFault) as caught:
        lib.insist.guarded[1, 4]()
    fault = pickle.loads(pickle.dumps(caught.value))
    assert (fault.kind, fault.symbol, fault.file, fault.line) == ("assert", "insist", "cell", 3)
    assert (fault.block, fault.thread) == ((0, 0, 0), (2, 0, 0))


def test_a_timeout_has_its_kind_and_names_the_form_that_was_used(device, lib):
    with pytest.raises(rtcx.KernelFault, match=r"\.guarded\(timeout=") as caught:
        lib.spin.guarded(timeout=0.2)[1, 1](device.xp.zeros(1, "int32"), 1)
    assert (caught.value.kind, caught.value.symbol) == ("timeout", "spin")
