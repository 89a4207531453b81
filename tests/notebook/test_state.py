"""Each name's state agrees with what a launch does."""

import random
import threading
from pathlib import Path

import pytest

import rtcx_lab as rtcx
from rtcx_lab.notebook.lab.panel_snapshot import snapshot
from rtcx_lab.notebook.session.jobs import JobQueue
from rtcx_lab.notebook.session.state import status
from rtcx_lab.notebook.session.subject import Subject
from rtcx_lab.notebook.session.workspace import workspace_of
from tests.notebook import random_notebook as model

ENDLESS = (Path(__file__).parents[1] / "kernels" / "endless_compile.cu").read_text()
TOO_LARGE = "__global__ void k(float* x) { __shared__ float s[SIZE]; s[threadIdx.x] = *x; __syncthreads(); *x = s[1]; }"


def run(notebook, text, cell_id=None):
    return notebook.shell.run_cell(text, store_history=True, cell_id=cell_id).error_in_exec


def state_of(notebook, name):
    workspace = workspace_of(notebook.shell)
    return status({**workspace.fragments, **workspace.libraries}[name])


@pytest.mark.parametrize("seed", range(3))
def test_through_random_edits_the_state_foretells_each_launch(notebook, seed):
    rng, ran = random.Random(seed), dict(model.FIRST)
    for cell, text in ran.items():
        assert run(notebook, text, cell) is None
    for _ in range(80):
        cell, ran[cell] = model.random_edit(rng)
        run(notebook, ran[cell], cell)
        before, counts = state_of(notebook, "prog"), rtcx.cache.stats()
        cells = snapshot(workspace_of(notebook.shell), for_panel=False)["cells"]
        underlined = {cell for cell in cells if any(m["severity"] == "error" for m in cells[cell]["messages"])}
        assert underlined <= model.cells_at_fault(ran) and rtcx.cache.stats() == counts
        if rng.random() < 0.5:
            continue
        result = None if run(notebook, model.LAUNCH, "launch") else notebook["out"][0].item()
        assert result == model.expected(ran)
        assert before.state != ("failed" if result else "current")
        if before.state == "current":
            assert state_of(notebook, "prog").build is before.build
        assert (state_of(notebook, "prog").state == "current") == bool(result)
        cells = snapshot(workspace_of(notebook.shell), for_panel=False)["cells"]
        assert any(m["severity"] == "error" for cell in cells.values() for m in cell["messages"]) == (not result)


@pytest.mark.parametrize("options", ["", "--quiet"])
def test_a_fragment_that_cannot_be_linked_has_failed(notebook, options):
    error = run(notebook, f"%%cuda_fragment big -DSIZE=100000 {options}\n{TOO_LARGE}")
    assert isinstance(error, rtcx.LinkError) and "shared" in str(error)
    assert state_of(notebook, "big").state == "failed"
    assert "last build failed" in str(run(notebook, "big.k"))
    assert run(notebook, f"%%cuda_fragment big -DSIZE=100 {options}\n{TOO_LARGE}") is None
    assert state_of(notebook, "big").state == "current"


def test_a_link_error_that_a_header_brings_is_remembered(notebook):
    run(notebook, "%%cuda_header size.cuh\n#define SIZE 100")
    run(notebook, f'%%cuda_fragment big\n#include "size.cuh"\n{TOO_LARGE}')
    run(notebook, "%%cuda_header size.cuh\n#define SIZE 100000")
    assert isinstance(run(notebook, "big.k"), rtcx.LinkError) and state_of(notebook, "big").state == "failed"
    run(notebook, "%%cuda_header size.cuh\n#define SIZE 200")
    assert state_of(notebook, "big").state == "stale" and run(notebook, "big.k") is None


def test_a_need_that_a_macro_hides_is_no_failure(notebook):
    source = "#define DECLARE(f) __device__ int f();\nDECLARE(op)\n__global__ void k(int* y) { *y = op(); }"
    assert run(notebook, f"%%cuda_fragment body\n{source}") is None and state_of(notebook, "body").state == "current"


@pytest.mark.parametrize(
    ("cell", "line", "column"),
    [
        ("%%link prog\nop  # not bodi\n  bodi", 3, 3),
        ("%%link bodi op,bodi", 1, 16),
        ("bodi = 1\n%link prog op bodi", 2, 15),
        ('%%link prog\nop "no such.ptx"', 2, 5),
    ],
)
def test_a_bad_link_input_has_its_place(notebook, cell, line, column):
    run(notebook, "%%cuda_fragment op\n__device__ int a;")
    (message,) = [each for each in run(notebook, cell).diagnostics if each.line]
    assert (message.shown_line, message.column, message.source_line) == (line, column, cell.split("\n")[line - 1])


@pytest.mark.parametrize("holder", ["frag", "prog"])
@pytest.mark.parametrize("view", ["{}.snapshot()", "{}.k.snapshot()", "{}.k.simulate[1, 1](xp.ones(1, 'int32'))"])
def test_a_plain_object_knows_when_its_cell_has_moved_on(notebook, holder, view):
    cell = "%%cuda_fragment frag\n__global__ void k(int* y) { *y = VALUE; }"
    notebook.run(cell.replace("VALUE", "1"))
    notebook.run(f"%link prog frag\nseen = {view.format(holder)}")
    assert Subject(notebook["seen"]).outdated() == ""
    notebook.run(cell.replace("VALUE", "2"))
    assert Subject(notebook["seen"]).outdated() in ("frag was built again", "frag changed")
    assert Subject(rtcx.compile("__global__ void k() {}", name="frag")).outdated() == ""


def test_a_widgets_build_holds_up_no_other_cell_and_can_be_stopped(notebook):
    run(notebook, "%%cuda_header depth.cuh\n#define DEPTH 1")
    run(notebook, '%%cuda_fragment slow\n#include "depth.cuh"\n' + ENDLESS.replace("<15>", "<DEPTH>"))
    run(notebook, "%%cuda_header depth.cuh\n#define DEPTH 15")
    cell, started, ended = workspace_of(notebook.shell).fragments["slow"], threading.Event(), threading.Event()
    jobs = JobQueue(lambda text: text or ended.set())

    def build():
        with cell.workspace.lock:
            started.set()
            cell.current()

    jobs.submit(build)
    assert started.wait(60) and run(notebook, "other = 1") is None and not ended.is_set()
    assert state_of(notebook, "slow").state == "stale"
    jobs.stop()
    assert ended.wait(60) and cell.was_interrupted
    assert (state_of(notebook, "slow").state, state_of(notebook, "slow").reason) == ("failed", "it was interrupted")
