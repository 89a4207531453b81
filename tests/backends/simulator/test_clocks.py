import numpy as np

from tests.backends.simulator.support import library


def test_a_wait_for_the_clock_ends(launch):
    waited = np.zeros(32, np.int64)
    launch(library("clocks")["wait_cycles"], 1, 32, waited, 10**8)
    assert (waited >= 10**8).all()


def test_a_launch_reads_the_same_clock_each_time():
    runs = [np.zeros(1, np.int64) for _ in range(2)]
    for waited in runs:
        library("clocks")["wait_cycles"].simulate[1, 1](waited, 1000)
    assert runs[0] == runs[1]


def test_the_global_timer_goes_on_through_sleeps_and_launches():
    times = np.zeros((2, 2), np.uint64)
    for row in times:
        library("clocks")["time_a_sleep"].simulate[1, 1](row)
    steps = np.diff(times.ravel().astype(np.int64))
    assert steps[0] >= 100000 and steps[1] > 0


def test_a_poll_with_a_time_limit_is_no_deadlock(launch):
    out = np.zeros(64, np.int32)
    launch(library("clocks")["give_up_waiting"], 1, 64, np.zeros(1, np.int32), out)
    assert out.all()


def test_multiprocessor_and_warp_numbers_are_in_range(launch):
    out = np.zeros((40, 64, 4), np.uint32)
    launch(library("clocks")["places"], 40, 64, out)
    multiprocessor, multiprocessors, warp, warps = out.T
    assert (multiprocessor < multiprocessors).all() and (warp < warps).all()
    assert (multiprocessor == multiprocessor[0]).all() and len(np.unique(multiprocessor)) > 1
