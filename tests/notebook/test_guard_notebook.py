"""Guarded launches in a real Jupyter kernel, which must go on working."""

import threading

import pytest

only_gpu = pytest.mark.parametrize("device", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)
MINE = "mine = xp.arange(4, dtype='int32'); out = xp.zeros(1, 'int32')"


def load(jupyter, path):
    assert jupyter.run(f"%%cuda_fragment case\n{path.read_text()}")[0] == "ok"
    assert jupyter.run(MINE)[0] == "ok"


def assert_still_works(jupyter):
    assert jupyter.run("(mine + xp.ones(4, 'int32')).tolist()") == ("ok", "[1, 2, 3, 4]")


def test_a_failed_assert_leaves_the_notebook_working(jupyter, cases):
    load(jupyter, cases / "19-sticky-error.cu")
    status, text = jupyter.run("case.admit.guarded[1, 1](out, 0)")
    assert status == "error" and "KernelFault" in text and "admit" in text and "case:7" in text
    assert "may be partly written" in text and "restart the notebook" not in text
    assert_still_works(jupyter)
    assert jupyter.run("case.admit.guarded[1, 1](out, 5); first = int(out[0]); case.admit[1, 1](out, 6)")[0] == "ok"
    assert jupyter.run("first, int(out[0])") == ("ok", "(5, 6)")


@only_gpu
def test_a_runaway_kernel_is_stopped_by_interrupt_and_by_its_timeout(jupyter, cases):
    load(jupyter, cases / "20-runaway-kernel.cu")
    status, text = jupyter.run("case.dawdle.guarded(timeout=0.5)[1, 1](out, 20000)")
    assert status == "error" and "KernelFault" in text and "timed out after 0.5 s" in text

    def interrupt(text):
        if text.startswith("launching"):
            threading.Timer(2, jupyter.manager.interrupt_kernel).start()

    status, text = jupyter.run("print('launching', flush=True)\ncase.dawdle.guarded[1, 1](out, 20000)", interrupt)
    assert status == "error" and "KernelFault" in text and "dawdle was interrupted" in text
    assert_still_works(jupyter)
    assert jupyter.run("int(out[0])") == ("ok", "0")
    assert jupyter.run("case.dawdle.guarded[1, 1](out, 0); int(out[0])") == ("ok", "1")


@only_gpu
def test_one_setting_guards_a_class(jupyter, cases):
    load(jupyter, cases / "19-sticky-error.cu")
    cell = "kept = case.admit[1, 1]\nkept(out, 1); kept(out, 1)\n%config Rtcx.guard = True\nkept(out, 0)"
    for launch in (cell, "case.admit[1, 1](None, 1)", "case.admit.forall(1)(out, 0)", "case.admit(1, 1, (out, 0))"):
        status, text = jupyter.run(launch)
        assert status == "error" and "The launch was guarded" in text
    assert_still_works(jupyter)
    assert jupyter.run(f"%%cuda_fragment roll\n{(cases / '07-printf-in-cell.cu').read_text()}")[0] == "ok"
    assert jupyter.run("roll.roll_call[1, 1]()") == ("ok", "present: block 0 seat 0\n")
    assert "present" not in jupyter.terminal.read_text()


def test_a_guarded_launcher_follows_edits(device, notebook):
    notebook.run("%%cuda_fragment f\n__global__ void k(int* x) { *x = 1; }")
    notebook.run("x = xp.zeros(1, 'int32'); launch = f.k.guarded(timeout=5)[1, 1]; launch(x)")
    notebook.run("%%cuda_fragment f\n__global__ void k(int* x) { *x += 10; }")
    notebook.run("launch(x)")
    assert notebook["x"].tolist() == [11]
    notebook.fail("%%cuda_fragment f\n__global__ void k(int* x) { oops }")
    notebook.fail("launch(x)")
    assert notebook["x"].tolist() == [11]
