"""In a real Jupyter kernel, where output, errors and interrupts take other paths."""

import threading
from pathlib import Path

import nbformat
import pytest

SEATS = sorted(f"present: block {block} seat {seat}" for block in range(2) for seat in range(2))
only_gpu = pytest.mark.parametrize("device", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)


def load(jupyter, path):
    assert jupyter.run(f"%%cuda_fragment case\n{path.read_text()}")[0] == "ok"


def test_the_quick_start_notebook(jupyter):
    notebook = nbformat.read(Path(__file__).parents[2] / "notebooks" / "quick-start.ipynb", 4)
    shown = [jupyter.run(cell.source) for cell in notebook.cells if cell.cell_type == "code"]
    assert [status for status, _ in shown] == ["ok"] * len(shown), shown
    assert jupyter.run("y.tolist() == [2 * i + 1 for i in range(1000)]") == ("ok", "True")
    assert any("0.,  1.,  4.,  9., 16." in text for _, text in shown)


@pytest.mark.parametrize("after", ["", "\nint(xp.ones(1).sum()); None"])
def test_printf_shows_once_under_the_cell_that_launched(jupyter, cases, after):
    load(jupyter, cases / "07-printf-in-cell.cu")
    for _ in range(2):
        status, text = jupyter.run("case.roll_call[2, 2]()" + after)
        assert (status, sorted(line for line in text.splitlines() if "present" in line)) == ("ok", SEATS)
    assert jupyter.run("import time; xp.ones(1).sum().item(); time.sleep(0.3)") == ("ok", "")
    assert "present" not in jupyter.terminal.read_text()


@pytest.mark.parametrize("after", ["", "\nprint(out)", "\n(lambda: out.tolist())()"])
def test_a_fault_fails_the_cell_that_launched(device, jupyter, cases, after):
    load(jupyter, cases / "19-sticky-error.cu")
    status, text = jupyter.run("out = xp.zeros(1, 'int32')\ncase.admit[1, 1](out, 0)" + after)
    assert status == "error" and "KernelFault" in text and "admit" in text and "case:7" in text
    assert ("restart the notebook kernel" in text) == (device.name == "gpu")
    for cell in ("case.admit[1, 1](out, 1)", "xp.ones(4).sum().item()"):
        status, text = jupyter.run(cell)
        assert status == "ok" or "restart the notebook kernel" in text
    assert jupyter.run("%%cuda_fragment later\n__global__ void k() {}")[0] == "ok"
    assert jupyter.run("'EXIT' in later.k.sass") == ("ok", "True")


@only_gpu
@pytest.mark.parametrize("after", ["", "\nout.get()", "\nout"])
def test_interrupt_returns_the_prompt_while_a_kernel_runs(jupyter, cases, after):
    load(jupyter, cases / "20-runaway-kernel.cu")

    def interrupt(text):
        if text.startswith("launched"):
            threading.Timer(0.5, jupyter.manager.interrupt_kernel).start()

    cell = "out = xp.zeros(1, 'int32')\ncase.dawdle[1, 1](out, 20)\nprint('launched', flush=True)"
    status, text = jupyter.run(cell + after, interrupt)
    assert status == "error" and "The GPU is still busy with dawdle" in text
    assert jupyter.run("%%cuda_fragment meanwhile\n__global__ void k() {}")[0] == "ok"
    assert jupyter.run("xp.cuda.Stream.null.done") == ("ok", "False")


def test_long_builds_and_simulations_show_progress_and_can_be_stopped(device, jupyter):
    source = (Path(__file__).parents[1] / "kernels" / "endless_compile.cu").read_text()
    seen = []

    def interrupt(text):
        if "Linking 'slow': optimiser · fan is inlined" in text and not seen:
            seen.append(text)
            jupyter.manager.interrupt_kernel()

    status, text = jupyter.run(f"%%cuda_fragment slow\n{source}", interrupt)
    assert status == "error" and "KeyboardInterrupt" in text and ".py" not in text
    assert jupyter.run("%%cuda_fragment spin\n__global__ void k(volatile int* p) { for (;;) ++*p; }")[0] == "ok"
    status, text = jupyter.run("spin.k.simulate(timeout=2.5)[1, 1](xp.zeros(1, 'int32'))")
    assert status == "error" and "Simulating k" in text and "KernelFault" in text
