import _thread
import threading

import numpy as np
import pytest

import rtcx_lab as rtcx
from tests.backends.simulator.support import library, line


@pytest.fixture(params=["optimized", "debug"])
def kernels(request):
    return library("faults", request.param)


def floats(count):
    return np.zeros(count, np.float32)


def integers(count):
    return np.zeros(count, np.int32)


def fault_of(launcher, *arguments, at):
    with pytest.raises(rtcx.KernelFault) as caught:
        launcher(*arguments)
    assert (caught.value.file, caught.value.line) == line("faults", at)
    assert "faults:{1}".format(*line("faults", at)) in str(caught.value)
    return str(caught.value)


def test_one_element_past_the_end(kernels):
    message = fault_of(kernels["copy"].simulate[4, 25], floats(100), floats(99), 0, 0, at="write")
    assert message.startswith("copy: out-of-bounds write of y[99] (y has 99 elements)")
    assert "block (3, 0, 0), thread (24, 0, 0)" in message


@pytest.mark.parametrize("index", [-1, 8, 2**31 - 1, -(2**31)])
def test_a_read_far_or_near_names_its_index(kernels, index):
    assert f"read of x[{index}]" in fault_of(kernels["copy"].simulate[1, 1], floats(8), floats(8), index, 0, at="read")


def test_an_empty_array(kernels):
    assert "x has 0 elements" in fault_of(kernels["copy"].simulate[1, 1], floats(0), floats(1), 0, 0, at="read")


def test_a_view_is_checked_against_its_own_bounds(kernels):
    buffer = floats(100)
    assert "y[10]" in fault_of(kernels["copy"].simulate[1, 10], floats(10), buffer[20:30], 0, 1, at="write")
    assert not buffer.any()


def test_running_from_one_view_into_the_next(kernels):
    buffer = floats(20)
    assert "x[10]" in fault_of(kernels["copy"].simulate[1, 10], buffer[:10], buffer[10:], 1, 0, at="read")


def test_an_empty_view_serves_as_an_end_pointer(kernels):
    buffer = np.arange(4, dtype=np.float32)
    kernels["copy"].simulate[1, 1](buffer[:0], buffer, 3, 0)
    assert buffer[0] == 3


def test_a_pointer_from_memory_may_reach_any_view(kernels):
    buffer, table = np.arange(20, dtype=np.int32), np.zeros(1, np.uint64)
    kernels["take_address"].simulate[1, 1](buffer[15:], table)
    kernels["read_either"].simulate[1, 1](buffer[:10], table, buffer[10:])
    assert buffer[10] == 15


def test_a_pointer_to_an_array_that_was_not_passed(kernels):
    elsewhere, table = integers(4), np.zeros(1, np.uint64)
    kernels["take_address"].simulate[1, 1](elsewhere, table)
    with pytest.raises(rtcx.KernelFault, match="only this launch's arrays"):
        kernels["read_either"].simulate[1, 1](integers(4), table, integers(1))


def test_a_null_pointer(kernels):
    assert "null pointer" in fault_of(kernels["copy"].simulate[1, 4], rtcx.pointer(0), floats(4), 0, 0, at="read")


def test_a_store_to_a_read_only_array(kernels):
    y = floats(4)
    y.flags.writeable = False
    launcher = kernels["copy"].simulate[1, 4]
    assert "y[0], which is read-only" in fault_of(launcher, floats(4) + 1, rtcx.pointer(y), 0, 0, at="write")
    with pytest.raises(rtcx.ArgumentError, match="read-only array"):
        launcher(floats(4) + 1, y, 0, 0)
    assert not y.any()


def test_a_vector_that_overhangs():
    launcher = library("faults")["read_vector"].simulate[1, 1]
    assert "read of x[3]" in fault_of(launcher, floats(3), floats(1), at="vector")


def test_a_misaligned_vector():
    launcher = library("faults")["read_vector"].simulate[1, 1]
    assert "misaligned 16-byte read of x[0]" in fault_of(launcher, floats(8)[1:], floats(1), at="vector")


def test_an_atomic_out_of_bounds(kernels):
    assert "counts[4]" in fault_of(kernels["count_at"].simulate[1, 32], integers(4), 4, at="atomic")


def test_one_shared_array_does_not_run_into_the_next(kernels):
    message = fault_of(kernels["shared_overrun"].simulate[1, 32], integers(32), 1, at="shared")
    assert "byte 128 of first (first has 128 bytes)" in message


def test_too_little_dynamic_shared_memory(kernels):
    message = fault_of(kernels["dynamic_overrun"].simulate[1, 32, 64], at="dynamic")
    assert "has 64 bytes" in message
    assert "thread (16, 0, 0)" in message


def test_a_local_array_overrun(kernels):
    assert "stack" in fault_of(kernels["local_overrun"].simulate[1, 1], integers(64), 64, at="local")


def test_a_device_variable_overrun(kernels):
    assert "byte 16 of table" in fault_of(kernels["variable_overrun"].simulate[1, 1], 4, at="variable")


def test_a_failed_assert_keeps_what_was_printed(kernels, capsys):
    x = integers(64) + 1
    x[37] = 0
    message = fault_of(kernels["check_positive"].simulate[2, 32], x, at="assert")
    assert "assertion `x[global_index()] > 0` failed" in message
    assert "block (1, 0, 0), thread (5, 0, 0)" in message
    assert capsys.readouterr().out == "checking\n"


def test_a_trap(kernels):
    assert "`trap`" in fault_of(kernels["trap"].simulate[1, 1], at="trap")


def test_barriers_that_wait_for_each_other(kernels):
    message = fault_of(kernels["crossed_barriers"].simulate[1, 64], at="warp barrier")
    assert "can never complete" in message
    assert "48 at faults:{1}".format(*line("faults", "block barrier")) in message


def test_a_barrier_for_more_threads_than_there_are(kernels):
    assert "for 128 threads" in fault_of(kernels["too_few_threads"].simulate[1, 64], at="counted barrier")


def test_a_barrier_that_a_polling_thread_never_reaches():
    launcher = library("faults")["flag_after_barrier"].simulate[1, 64]
    assert "can never complete" in fault_of(launcher, integers(1), at="barrier before flag")


def test_a_lane_outside_its_mask(kernels):
    assert "thread (16, 0, 0)" in fault_of(kernels["outside_mask"].simulate[1, 32], integers(32), at="mask")


def test_a_timeout_while_polling(kernels):
    assert "timed out after 0.05 s" in fault_of(kernels["spin"].simulate(timeout=0.05)[2, 64], integers(1), at="spin")


def test_a_timeout_while_computing(kernels):
    with pytest.raises(rtcx.KernelFault, match="timed out"):
        kernels["count_for_ever"].simulate(timeout=0.05)[1, 1](np.ones(2, np.uint32))


def test_an_interrupt_stops_a_launch_and_the_library_still_works(kernels):
    x = np.uint32([1, 0])

    def interrupt_once_running():
        while x[1] == 0:
            threading.Event().wait(0.005)
        _thread.interrupt_main()

    threading.Thread(target=interrupt_once_running, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        kernels["count_for_ever"].simulate[1, 1](x)
    x[:] = 6, 0
    kernels["count_for_ever"].simulate[1, 1](x)
    assert x[1] == 0 + 2 + 4


@pytest.mark.parametrize(("form", "raised"), [("simulate", KeyboardInterrupt), ("guarded", rtcx.KernelFault)])
def test_an_interrupt_shows_the_output_and_the_line(kernels, capsys, monkeypatch, form, raised):
    monkeypatch.setattr(rtcx.settings, "device", "cpu")
    x = integers(1)

    def interrupt_once_looping():
        while x[0] < 3:
            threading.Event().wait(0.005)
        _thread.interrupt_main()

    threading.Thread(target=interrupt_once_looping, daemon=True).start()
    with pytest.raises(raised, match="print_then_loop: interrupted, at faults:{1}, ".format(*line("faults", "loop"))):
        getattr(kernels["print_then_loop"], form)[1, 1](x)
    assert capsys.readouterr().out == "before the loop\n"


def test_endless_recursion(kernels):
    assert "stack overflow" in fault_of(kernels["endless_recursion"].simulate[1, 1], integers(1) + 1, at="recursion")


def test_a_call_through_a_bad_pointer(kernels):
    assert "not a function" in fault_of(kernels["call_nothing"].simulate[1, 1], 64, at="call")


@pytest.mark.parametrize(
    ("name", "label", "culprit"),
    [
        ("tensor_core", "mma", "mma.sp"),
        ("texture_in_callee", "texture", "mipmaps"),
        ("read_counter", "counter", "%pm0"),
        ("unknown_modifier", "modifier", ".f4e"),
    ],
)
def test_what_is_not_simulated_is_refused_before_anything_runs(kernels, name, label, culprit):
    x = np.zeros(4)
    with pytest.raises(rtcx.LaunchError) as caught:
        kernels[name].simulate[1, 32](x)
    assert culprit in str(caught.value)
    assert "faults:{1}".format(*line("faults", label)) in str(caught.value)
    assert not x.any()


def test_printf_formats(kernels, device, capfd):
    device.launch(kernels["print_formats"], 1, 1, 42, 1234.5)
    assert capfd.readouterr().out.splitlines() == [
        "-42|   42|42   |-0042|+42|4294967254|0x2a|52|0042|42",
        "-1099511627776|9223372036854775808|A|text|     abc|  42|%",
        "1234.500000|1234.50| 1.234e+03|1234.5|1.2345E-07|0x1.34ap+10|inf",
    ]


def test_each_thread_prints(kernels):
    assert kernels["print_threads"].simulate[2, 2]().output == "0 a\n0 b\n1 a\n1 b\n"
