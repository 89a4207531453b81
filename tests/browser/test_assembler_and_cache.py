"""The assembler runs what was chosen, and the cache widget shows what is there."""

import os
import subprocess
import sys

import pytest

CUBE = "%%cuda_fragment cube\n__device__ float op(float x) { return x * x * x; }"
BODY = """%%cuda_fragment body
__device__ float op(float);
__global__ void apply(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = op(x[i]);
}"""
OTHERS = """%%cuda_fragment others
__global__ void scale_rows(float* y) { *y = 1; }
__global__ void scale(float* y) { *y = 2; }
__global__ void num(float* y, int v) { *y = -v; }
__global__ void num(float* y, float v) { *y += v; }
__global__ void spin(float* y) { while (*(volatile float*)y == 0) {} }
__global__ void wipe(float* out, const float* x, float value) { *out = value; }"""
CELLS = [
    "%load_ext rtcx_lab\nimport os, time\nimport rtcx_lab as rtcx\nfrom rtcx_lab import xp\n"
    "rtcx.settings.cache_dir = 'cache'\nx = xp.linspace(-4, 4, 1000, dtype='float32'); y = xp.zeros_like(x)\n"
    "ints = xp.arange(8); block = 128\n"
    "def once_there_is(name):\n    while not os.path.exists(name): time.sleep(0.01)\n    return 3",
    "%%cuda_fragment square --quiet\n__device__ float op(float x) { return x * x; }",
    *(cell.replace("\n", " --quiet\n", 1) for cell in (CUBE, BODY, OTHERS)),
    "%cuda_assemble body",
    "",
    "%cuda_cache",
]
ASSEMBLER, SPARE, CACHE = 5, 6, 7


@pytest.fixture(scope="module")
def lab(shared_lab):
    shared_lab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    shared_lab.open(CELLS).run_all()
    yield shared_lab
    assert shared_lab.errors == [] and shared_lab.outside_requests == []


class Form:
    def __init__(self, lab, expect):
        self.lab, self.expect = lab, expect
        self.view = shown(lab, ASSEMBLER).locator(".rtcx-assembler")
        self.button = self.view.locator(".rtcx-assembler-go")
        self.result = self.view.locator(".rtcx-assembler-result")

    def __getitem__(self, label):
        return self.view.locator("label", has=self.lab.page.get_by_text(label, exact=True)).locator("select, input")

    def set(self, kernel, values):
        self["kernel"].select_option(kernel)
        self.expect(self.button).to_be_enabled()
        for label, value in values.items():
            is_list = self[label].evaluate("control => control.tagName") == "SELECT"
            (self[label].select_option if is_list else self[label].fill)(value)

    def run(self, cell):
        self.lab.run(SPARE, cell)
        shown(self.lab, ASSEMBLER)

    def launch(self):
        self.button.click()
        self.expect(self.button).to_have_text("Launch")
        return self.result


@pytest.fixture
def form(lab, expect):
    """With `apply` and `cube` chosen, and `y` zeroed."""
    lab.evaluate("y.fill(0)")
    form = Form(lab, expect)
    values = {"float op(float)": "cube", "float* y": "y", "grid": "", "block": ""}
    form.set("body: apply(float const*, float*, int)", values)
    return form


def shown(lab, index):
    lab.select(index)
    lab.cell(index).scroll_into_view_if_needed()
    return lab.output(index)


def saved_html(lab, index):
    return lab.save().cells[index].outputs[0]["data"]["text/html"]


def test_a_kernel_stays_chosen_while_its_cell_fails(lab, form, expect):
    form.run(BODY + " typo")
    expect(form.view).to_contain_text("The cell of body failed")
    form.run(BODY)
    expect(form.view).not_to_contain_text("failed")
    expect(form.launch()).to_contain_text("Ran apply")
    assert lab.evaluate("[float(x[0]), float(y[0])]") == [-4, -64]
    lab.pictures("assembler", form.view)
    assert all(part in saved_html(lab, ASSEMBLER) for part in ("<td", "cube", "Ran apply", "-64"))


def test_a_provider_whose_cell_failed_is_named(lab, form, expect):
    form.run(CUBE + " typo")
    expect(form.launch()).to_contain_text("Nothing was launched. The cell of cube failed")
    assert not lab.evaluate("bool(y.any())")
    lab.pictures("assembler-refused", form.view)
    form.run(CUBE)


def test_the_grid_covers_the_array_whatever_the_block(lab, form, expect):
    for block, shape in [("block", "8 and a block of 128"), ("2*64", "8 and"), ("16, 16", "63 and a block of 16 × 16")]:
        form["block"].select_text()
        lab.page.keyboard.type(block)  # letters must not reach the notebook, where each is a shortcut
        expect(form.launch()).to_contain_text(f"a grid of {shape}")
        assert lab.evaluate("[bool(y.all()), y.fill(0)][0]")
    assert len(lab.sources()) == len(CELLS)


def test_a_kernel_with_a_new_parameter_stays_chosen(form, expect):
    form.set("others: scale(float*)", {})
    form.run(OTHERS.replace("scale(float* y)", "scale(float* y, int more)"))
    expect(form["kernel"]).to_have_value("others: scale(float*, int)")


def test_values_carry_over_by_name_and_no_output_is_guessed(form, expect):
    form["int n"].fill("7")
    form.set("others: wipe(float*, float const*, float)", {})
    for label, value in {"float* out": "", "const float* x": "x", "float value": ""}.items():
        expect(form[label]).to_have_value(value)
    expect(form.launch()).to_contain_text("float* out needs a value")


def test_the_chosen_overload_runs_once_for_a_double_click(lab, form, expect):
    form.set("others: num(float*, float)", {"float v": "3", "grid": "1", "block": "1"})
    form.button.dblclick(delay=100)
    expect(form.result).to_contain_text("Ran num")
    form.view.get_by_role("button", name="Link", exact=True).click()
    expect(form.view.get_by_role("button", name="Stop")).to_be_hidden()
    assert lab.evaluate("float(y[0])") == 3


def test_a_long_launch_shows_that_it_is_working_and_ignores_another_click(lab, form, expect):
    form.set("others: num(float*, float)", {"float v": "once_there_is('go')", "grid": "1", "block": "1"})
    form.button.click()
    expect(form.button).to_have_text("Launching…")
    expect(form.view.get_by_role("button", name="Stop")).to_be_visible()
    lab.pictures("assembler-busy", form.view)
    form.button.click()
    (lab.folder / "go").touch()
    expect(form.result).to_contain_text("Ran num")
    expect(form.view.get_by_role("button", name="Stop")).to_be_hidden()
    assert lab.evaluate("float(y[0])") == 3


def test_stop_ends_an_endless_launch(form, expect):
    form.set("others: spin(float*)", {"grid": "1", "block": "1"})
    form["guarded"].check()
    form.button.click()
    form.view.get_by_role("button", name="Stop").click()
    expect(form.result).to_contain_text("stopped")
    expect(form.button).to_have_text("Launch")
    form["guarded"].uncheck()


def test_copy_while_a_cell_runs_gives_what_the_form_shows(lab, form, expect):
    lab.edit(SPARE, "once_there_is('done');")
    lab.select(SPARE)
    lab.page.evaluate("() => { jupyterapp.commands.execute('notebook:run-cell') }")
    expect(lab.cell(SPARE).locator(".jp-InputPrompt")).to_have_text("[*]:")
    form["int n"].fill("123")
    copy = form.view.get_by_role("button", name="Copy the launch line")
    copy.click()
    (lab.folder / "done").touch()
    expect(copy).to_have_text("Copied")
    assert lab.page.evaluate("navigator.clipboard.readText()").endswith("(x, y, 123)")
    lab.wait_for_kernel()


def test_the_cache_widget_sorts_and_evicts_and_is_saved_as_it_is(lab, expect):
    lab.run(SPARE, "rtcx.compile('', name='<b>zz');")
    cache = shown(lab, CACHE)
    names = cache.locator(".rtcx-cache-entries tbody td:nth-child(2)")
    expect(names.first).to_have_text("<b>zz")
    for key in ("Enter", "Enter", "a"):  # the last is the notebook's shortcut for a new cell
        cache.get_by_role("button", name="name").press(key)
    expect(names.first).to_have_text("square")
    assert len(lab.sources()) == len(CELLS)
    cache.get_by_label("Choose square").press("Space")
    lab.pictures("cache", cache.locator(".rtcx-cache"))
    cache.get_by_label("Filter by name").fill("u")
    cache.get_by_role("button", name="Evict 1").click()
    expect(cache).to_contain_text("Evicted 1 entry.")
    expect(names.first).to_have_text("cube")
    saved = saved_html(lab, CACHE)
    assert "Evicted 1 entry." in saved and ">cube<" in saved and "square" not in saved and "zz" not in saved
    cache.get_by_label("Filter by name").clear()


def test_a_clear_in_a_shell_shows_and_a_double_click_on_clear_still_asks(lab, expect):
    cache = shown(lab, CACHE)
    environment = {**os.environ, "RTCX_CACHE_DIR": str(lab.folder / "cache")}
    subprocess.run([sys.executable, "-m", "rtcx_lab", "cache", "clear"], env=environment, check=True)
    cache.get_by_role("button", name="Refresh").click()
    expect(cache.get_by_role("meter", name="entries on disk")).to_have_attribute("aria-valuenow", "0")
    expect(cache).to_contain_text("no longer on disk, only in this kernel's memory")

    cache.get_by_role("button", name="Clear").dblclick()
    question = cache.get_by_role("button", name="Clear all entries?")
    expect(question).to_be_visible()
    assert lab.evaluate("len(rtcx.cache.entries())") > 0
    lab.pictures("cache-cleared", cache.locator(".rtcx-cache"))
    question.click()
    expect(cache).to_contain_text("The cache is empty.")
    lab.run(SPARE, CUBE)
    expect(lab.output(SPARE)).to_contain_text("evicted or cleared")
