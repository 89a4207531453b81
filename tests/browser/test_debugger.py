"""The debugger's widget, and the offers that open it, in JupyterLab."""

import pytest

from tests.browser.test_cards import MARKUP, shown

KERNELS = f"""%%cuda_fragment demo
__global__ void transpose(const float* in, float* out, int n) {{
  __shared__ float tile[16][16];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * 16 + y, col = blockIdx.x * 16 + x;
  if (col < n - 3)
    tile[y][x] = in[row * n + col];
  __syncthreads();
  float value = tile[x][y];
  out[(blockIdx.x * 16 + y) * n + blockIdx.y * 16 + x] = value;
}}
__global__ void racy(int* y) {{
  __shared__ int slot;
  if (threadIdx.x == 0) slot = y[1];
  if (threadIdx.x == 33) y[0] = slot;
}}
__global__ void endless(int* y) {{
  int turns = 0;
  while (y[0] == 0) turns++;
  y[threadIdx.x + 1] = turns;
}}  // {MARKUP}"""
CELLS = [
    "%load_ext rtcx_lab\nimport numpy as np\na = np.arange(1024, dtype='f').reshape(32, 32); b = np.zeros_like(a)",
    KERNELS,
    "d = %cuda_debug demo.transpose[(2, 2), (16, 16)](a, b, 32)",
    "",
]
SOURCE, DEBUGGER, SPARE = 1, 2, 3


@pytest.fixture(scope="module")
def lab(shared_lab):
    shared_lab.page.set_viewport_size({"width": 1250, "height": 1800})
    shared_lab.open(CELLS).run_all()
    yield shared_lab
    assert shared_lab.errors == [] and shared_lab.outside_requests == []
    assert not shared_lab.page.evaluate("window.attacked")


def test_by_mouse_by_keyboard_and_from_python(lab, expect):
    widget = shown(lab, DEBUGGER).locator(".rtcx-debugger")
    status, current = widget.locator(".rtcx-d-status"), widget.locator(".rtcx-d-line[aria-current]")
    expect(status).to_contain_text("Thread (0, 0) of block (0, 0) is about to run demo:4")
    widget.get_by_role("button", name="Next").click()
    expect(current).to_contain_text("int row")
    expect(widget.locator("td[title='x in thread 17: 1']")).to_have_attribute("data-changed", "")

    # B is also a shortcut of the notebook's.
    for key in "nnnb":
        lab.page.keyboard.press(key)
    expect(widget).to_contain_text("read: 32 lanes, 4 sectors")
    expect(current).to_contain_text("tile[y][x] =")
    assert lab.sources() == CELLS and lab.evaluate("d.line") == 6

    widget.get_by_label("block", exact=True).fill("1, 0")
    lab.page.keyboard.press("Enter")
    expect(widget).to_contain_text("with 26 of its 32 lanes here")
    expect(widget.locator("thead [data-idle]")).to_have_text(["13", "14", "15", "29", "30", "31"])
    lab.pictures("debugger-diverged", widget)

    widget.get_by_role("checkbox", name="Breakpoint at line 8").focus()
    for key in "ArrowDown", "Enter", "c":
        lab.page.keyboard.press(key)
    expect(widget).to_contain_text("read: 32 lanes, 8-way bank conflict")
    expect(widget.get_by_role("checkbox", name="Breakpoint at line 9")).to_be_focused()
    expect(widget.locator("td[data-conflicts]")).to_have_count(32)
    lab.pictures("debugger", widget)

    with lab.page.expect_download() as download:
        widget.get_by_role("button", name="Save").click()
    lab.evaluate("d.save('saved.html')")
    assert download.value.path().read_bytes() == (lab.folder / "saved.html").read_bytes()
    page = lab.page.context.new_page()
    page.goto((lab.folder / "saved.html").as_uri())
    expect(page.locator("td[data-conflicts]")).to_have_count(32)
    page.close()

    widget.locator("td[title^='tile[2][15] ']").click()
    expect(widget.get_by_role("alert")).to_have_text("No thread has written tile[2][15] so far.")
    widget.locator("td[title^='tile[5][2] ']").click()
    expect(status).to_contain_text("Last writeThread (2, 5) of block (1, 0) is about to run demo:7")

    lab.run(SPARE, "d.clear(); d.resume()")
    expect(status).to_contain_text("All threads have exited")
    widget.get_by_label("Show an element of out").fill("20, 3")
    lab.page.keyboard.press("Enter")
    expect(widget.locator("td[title='out[20][3] = 116.0']")).to_be_visible()
    assert "All threads have exited" in lab.save().cells[DEBUGGER].outputs[-1].data["text/plain"]


def test_a_race_opens_at_either_access_from_its_warning_and_its_heat_map(lab, expect):
    for launch in "demo.racy[1, 64](np.zeros(2, 'i'))", "demo.racy.simulate[1, 64](np.zeros(2, 'i'))":
        lab.run(SPARE, launch)
        output = shown(lab, SPARE)
        output.get_by_role("button", name="Debug the write").click()
        expect(output.locator(".rtcx-d-status")).to_contain_text("Thread 0 of block 0 is about to run demo:14")
        output.get_by_role("button", name="Go to the read").click()
        expect(output.locator(".rtcx-d-status")).to_contain_text("Thread 33 of block 0 is about to run demo:15")
        assert lab.evaluate("_debugger.thread") == [33, 0, 0]
        lab.pictures(f"debugger-race-{'trace' if 'simulate' in launch else 'warning'}", lab.cell(SPARE))
        output.get_by_role("button", name="Close").click()
        expect(output.locator(".rtcx-debugger")).to_have_count(0)


def test_a_fault_opens_and_an_endless_move_stops(lab, expect):
    lab.run(SPARE, "demo.endless[1, 8](np.ones(4, 'i'))")
    output = shown(lab, SPARE)
    output.get_by_role("button", name="Debug").click()
    expect(output.locator(".rtcx-d-message")).to_contain_text("out-of-bounds write of y[4]")
    lab.pictures("debugger-fault", lab.cell(SPARE))

    lab.run(SPARE, "%cuda_debug demo.endless[1, 8](np.zeros(9, 'i'))")
    output.get_by_role("button", name="Continue").click()
    output.get_by_role("button", name="Stop").click()
    expect(output.locator(".rtcx-d-status")).to_contain_text("Interrupted")
    assert lab.evaluate("_debugger.variables['turns']") > 0

    lab.run(SOURCE, KERNELS.replace("n - 3", "n"))
    expect(shown(lab, SPARE)).to_contain_text("Out of date: demo was built again. This is the earlier build.")
