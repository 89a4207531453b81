"""Tab, Shift-Tab, and where errors and interrupts are placed. All share one notebook."""

from pathlib import Path

import pytest

from tests.browser.sample_cells import BODY, LINK, LOAD, OP

HEADER = """%%cuda_header point.cuh
struct Point { float px, py; };
// The distance from the origin.
__device__ float length(Point p);"""
KERNEL = "%%cuda_fragment draft\n__global__ void k(Point* points, int count) {\n  "
COURSE = f"""import sys, rtcx_lab as rtcx
sys.path.append({str(Path(__file__).parents[2] / "notebooks")!r})
from course import check
answer = rtcx.compile('''
__global__ void saxpy(float a, const float* x, float* y, int n) {{ for (int i = 0; i < n; ++i) y[i] += a * x[i]; }}
__global__ void reverse(const int* x, int* y, int n) {{ int i = threadIdx.x; y[i] = x[-i]; }}
__global__ void transpose(const float* in, float* out, int n) {{
  __shared__ float tile[32][32];
  int x = threadIdx.x, y = threadIdx.y;
  tile[y][(x - y) % 32] = in[y * n + x];
  __syncthreads();
  out[y * n + x] = tile[x][(x + y) % 32];
}}''')
for exercise in "1.1", "1.2", "4.2":
    display(check(exercise, answer))"""
SCRATCH, OTHER = 5, 6


@pytest.fixture(scope="module")
def lab(shared_lab):
    shared_lab.open([LOAD, HEADER, OP, BODY, LINK, "", ""], "editing.ipynb").run_all()
    return shared_lab


def press_at_end(lab, source, key):
    lab.page.keyboard.press("Escape")
    lab.edit(SCRATCH, source)
    lab.cell(SCRATCH).locator(".cm-content").click()
    lab.page.keyboard.press("Control+End")
    if key == "Tab":
        lab.cell(SCRATCH).locator(".jp-mod-completer-enabled").wait_for()
    lab.page.keyboard.press(key)


def menu(lab):
    return lab.page.locator(".jp-Completer:not(.lm-mod-hidden) .jp-Completer-match")


@pytest.mark.parametrize(
    ("typed", "listed"),
    [
        (f"{KERNEL}prin", ["printf"]),
        (f"%%time\n{KERNEL}leng", ["length"]),
        (f"{KERNEL}points[count].", ["px", "py"]),
        ("%%link q\nbody, ", ["body", "op"]),
        ("%%cuda_fragment f --use", ["--use_fast_math"]),
        ("%cuda_inspect bo", ["body"]),
    ],
    ids=["built-in", "header", "members", "inputs", "option", "inspect"],
)
def test_tab_lists_what_fits_and_nothing_else(lab, expect, typed, listed):
    press_at_end(lab, typed, "Tab")
    expect(menu(lab)).to_have_text(listed)


def test_a_completion_replaces_what_was_typed(lab, expect):
    press_at_end(lab, f"{KERNEL}/* 😀 */ threadI", "Tab")
    menu(lab).click()
    expect(lab.cell(SCRATCH).locator(".cm-line").last).to_have_text("  /* 😀 */ threadIdx")


def test_tab_after_a_stale_library_does_not_link_it(lab, expect):
    lab.run(2, f"{OP} // edited\n__device__ int added;")
    key = "prog._cell.latest._record.key"
    before = lab.evaluate(key)
    press_at_end(lab, "prog.appl", "Tab")
    expect(menu(lab)).to_have_text(["apply"])
    assert lab.evaluate(key) == before


def test_shift_tab_shows_a_signature(lab, expect):
    tooltip = lab.page.locator(".jp-Tooltip")
    for typed, text in [
        (f"{KERNEL}length(points[0]", "__device__ float length(Point p) The distance from the origin."),
        (f"{KERNEL}float s = __shfl_down_sync(~0u, ", "float __shfl_down_sync(unsigned mask, float var,"),
        (f"{KERNEL}powf(", "float powf(float x, float y) Calculate"),
        ("prog.apply[4, 256](x, ", "__global__ void apply("),
    ]:
        press_at_end(lab, typed, "Shift+Tab")
        expect(tooltip).to_contain_text(text)
        lab.pictures(f"signature{len(typed)}")


def test_a_missing_last_brace_has_a_squiggle(lab, expect):
    lab.run(OTHER, "%%cuda_fragment open\n__global__ void k(int* x) {\n  *x = 1;\n")
    expect(lab.cell(OTHER).locator(".cm-line").nth(1).locator(".cm-lintRange-error")).to_have_text("{")
    expect(lab.output(OTHER)).to_contain_text('open:2:27 this "{" is never closed')


def test_a_wrong_argument_under_time_is_placed_in_the_cell(lab, expect):
    lab.run(OTHER, "n = 1\n%time prog.apply[1, 1]('text')")
    expect(lab.output(OTHER)).to_contain_text("], line 2 %time prog.apply[1, 1]('text')")


def test_an_interrupted_simulation_shows_its_output_and_line(lab, expect):
    source = '__global__ void k(volatile int* p) {\n  printf("began\\n");\n  for (;;) ++*p;\n}'
    lab.run(OTHER, f"%%cuda_fragment endless\n{source}")
    lab.edit(OTHER, "import numpy\nendless.k.simulate[1, 1](numpy.zeros(1, 'int32'))")
    lab.page.evaluate("() => { jupyterapp.commands.execute('notebook:run-cell') }")
    expect(lab.output(OTHER)).to_contain_text("Simulating k")
    lab.command("notebook:interrupt-kernel")
    expect(lab.output(OTHER)).to_contain_text("KeyboardInterrupt: k: interrupted, at endless:4")
    expect(lab.output(OTHER)).to_contain_text("began")
    lab.pictures("interrupt")


def test_the_course_hints_at_the_real_mistake(lab, expect):
    lab.wait_for_kernel()
    lab.run(OTHER, COURSE)
    for text in "Give each element one thread", "does not count a negative index", "of a negative number is negative":
        expect(lab.output(OTHER)).to_contain_text(text)
    lab.pictures("hints")
