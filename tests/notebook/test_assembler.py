import pytest

from rtcx_lab.notebook.session.workspace import workspace_of
from tests.notebook.assembler_hands import Hands

SQUARE = "%%cuda_fragment square\n__device__ float op(float x) { return x * x; }"
SCALED = "%%cuda_fragment scaled\n__device__ float gain();\n__device__ float op(float x) { return x * gain(); }"
BODY = """%%cuda_fragment body
__device__ float op(float);
__global__ void apply(const float* x, float* y, float bias, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i == 0) printf("n is %d\\n", n);
  if (i < n) y[i] = op(x[i]) + bias;
}"""
CELLS = [
    SQUARE,
    SCALED,
    "%%cuda_fragment ten\n__device__ float gain() { return 10; }",
    BODY,
    "ints = xp.arange(5); y = xp.zeros(300, 'float32'); x = xp.arange(300, dtype='float32'); odd = x[::2]; bias = 1.0",
]
OP = "float op(float)"


@pytest.fixture
def fresh(notebook):
    for cell in CELLS:
        notebook.run(cell)
    hands = Hands(notebook)
    yield hands
    hands.widget.close()


@pytest.fixture
def hands(fresh):
    fresh.choose(OP, "square")
    fresh.choose("float* y", "y")
    return fresh


@pytest.fixture
def on_device(device, hands):
    return hands


def switch(hands, source, identity):
    """Runs a cell `k`, and chooses one of its kernels."""
    hands.run(f"%%cuda_fragment k{source}")
    hands.choose("kernel", f"k: {identity}")


def refused(hands):
    """Launches, and gives the reason why nothing ran."""
    before = [hands.notebook[name].tolist() for name in "xy"]
    problem = hands.launch()["problem"]
    assert problem.startswith("Nothing was launched") and [hands.notebook[name].tolist() for name in "xy"] == before
    return problem


def test_one_of_two_providers_and_the_output_are_never_guessed(fresh):
    fields = fresh.fields
    assert [option["value"] for option in fields[OP]["options"]] == ["square", "scaled"]
    fits = {option["value"]: not option["disabled"] for option in fields["const float* x"]["options"]}
    assert fits == {"ints": False, "y": True, "x": True, "odd": False, "None": True}
    assert fresh.widget.form["code"][0] == "%%link assembled\nbody\n..."
    assert "(x, ..., bias, x.size)" in fresh.widget.form["code"][1]
    assert "float op(float) needs a provider" in refused(fresh)
    assert "Nothing was linked" in fresh.do("link").result["problem"]
    fresh.choose(OP, "square")
    assert "float* y needs a value" in refused(fresh)


def test_a_launch_and_its_saved_form(device, on_device):
    hands = on_device
    line = f"assembled.apply{'.guarded' * (device.name == 'gpu')}[(x.size + 255) // 256, 256](x, y, bias, x.size)"
    assert hands.widget.form["code"] == ["%%link assembled\nbody\nsquare", line]
    result = hands.launch()
    assert result["problem"] == "" and "n is 300" in result["printed"] and "registers" in hands.widget.linked
    (array,) = result["arrays"]
    assert (array["name"], array["values"]) == ("y", "1  2  5  10  17  26  37  50  …  89402")
    assert array["points"][:2] == [1, 5] and "assembled" not in hands.notebook.shell.user_ns
    for saved in (hands.widget.as_html(), hands.widget.as_text()):
        assert all(part in saved for part in (line, "square", "n is 300", "89402", "a grid of 2 and a block of 256"))
    hands.choose("float bias", "<b>")
    assert "&lt;b&gt;" in hands.widget.as_html() and "89402" not in hands.widget.as_html()


@pytest.mark.parametrize("guarded", ["", "on"])
def test_a_choice_brings_its_own_needs_and_the_code_does_the_same(on_device, guarded):
    hands = on_device
    hands.launch()
    widget = hands.choose(OP, "scaled")
    assert hands.fields["float gain()"]["value"] == "ten" and (widget.result, widget.linked) == ({}, "")
    for label, value in {"float bias": "bias / 2  # half", "grid": "5, 1", "block": "64", "guarded": guarded}.items():
        hands.choose(label, value)
    assert "n is 300" in hands.launch()["printed"]
    expected = [10 * i + 0.5 for i in range(300)]
    assert hands.notebook["y"].tolist() == expected
    hands.run("y[:] = 0", *widget.form["code"])
    assert hands.notebook["y"].tolist() == expected


def test_it_follows_edits_and_never_runs_the_earlier_code(hands):
    hands.launch()
    hands.notebook.run(SQUARE.replace("x * x", "-x"))
    assert hands.widget.outdated and hands.do("refresh").result == {} and hands.widget.linked == ""
    assert hands.launch()["arrays"][0]["values"].startswith("1  0  -1")


@pytest.mark.parametrize(("cell", "label", "name"), [(BODY, "kernel", "body"), (SQUARE, OP, "square")])
def test_a_choice_outlasts_a_failed_cell(hands, cell, label, name):
    chosen = hands.run("%%cuda_fragment other\n__global__ void wipe(float* x) { *x = -1; }")[label]["value"]
    hands.notebook.fail(cell + " typo")
    field = hands.look()[label]
    assert field["value"] == chosen and f"The cell of {name} failed" in field["problem"]
    assert field["problem"] in refused(hands) and field["problem"] in hands.widget.as_html()
    hands.run(cell)
    assert hands.launch()["arrays"][0]["values"].startswith("1  2  5")


def test_a_provider_stays_when_only_another_one_fits(hands):
    hands.run(SQUARE.replace("op", "renamed"))
    assert "square does not define op(float)" in refused(hands)
    hands.run(SQUARE, BODY.replace("op(float)", "op(double)"), SCALED.replace("op(float", "op(double"))
    assert "square does not define op(double)" in refused(hands)


def test_a_provider_that_another_input_overrides_is_refused(hands):
    hands.choose(OP, "scaled")
    hands.run("%%cuda_fragment ten\n__device__ float gain() { return 10; }\n__device__ float op(float) { return 0; }")
    assert "ten is linked too, and also defines op(float)" in refused(hands)


@pytest.mark.parametrize("hide", ["square = scaled", "square = scaled.snapshot()"])
def test_a_variable_that_hides_a_cell_does_not_inherit_the_choice(hands, hide):
    hands.run(hide)
    assert "The name square now stands for another fragment" in refused(hands)
    hands.run("del square")
    assert hands.launch()["arrays"][0]["values"].startswith("1  2  5")


def test_a_provider_whose_cell_was_renamed_says_so(hands):
    for name in ("square", "squared"):
        hands.notebook.shell.run_cell(SQUARE.replace("square", name), cell_id="one").raise_error()
    field = hands.look()[OP]
    assert field["value"] == "square" and "last defined square no longer does" in field["note"]


def test_a_kernel_is_followed_through_new_parameters_but_not_to_another_name(hands):
    rows = "\n__global__ void scale_rows(float* y) { *y = 1; }\n"
    switch(hands, rows + "__global__ void scale(float* y) { *y = 2; }", "scale(float*)")
    hands.run(f"%%cuda_fragment k{rows}__global__ void scale(float bias, float* y) {{ *y = 2 + bias; }}")
    hands.choose("grid", "1")
    assert hands.launch()["problem"] == "" and hands.notebook["y"][0] == 3
    hands.run(f"%%cuda_fragment k{rows}")
    assert "k no longer has the kernel scale(float, float*)" in refused(hands)


def test_the_chosen_overload_runs_and_no_other_takes_its_place(on_device):
    hands = on_device
    whole, real = (
        f"\n__global__ void num(float* y, {t} v) {{ *y = v * {k}; }}" for t, k in [("int", -1), ("float", 2)]
    )
    switch(hands, whole + real, "num(float*, float)")
    hands.choose("float v", "3")
    hands.choose("grid", "1")
    assert hands.launch()["problem"] == "" and hands.notebook["y"][0] == 6
    hands.run("y[0] = 0", *hands.widget.form["code"])
    assert hands.notebook["y"][0] == 6
    hands.run(f"%%cuda_fragment k{whole}")
    assert "no longer has the kernel num(float*, float)" in refused(hands)


def test_another_instance_of_a_template_does_not_take_its_place(hands):
    source = " --instantiate put<{}>\ntemplate <int N> __global__ void put(float* y) {{ *y = N; }}"
    hands.run("%%cuda_fragment k" + source.format(3))
    hands.choose("kernel", hands.fields["kernel"]["options"][-1]["value"])
    hands.choose("grid", "1")
    assert hands.launch()["problem"] == "" and hands.notebook["y"][0] == 3
    hands.run("%%cuda_fragment k" + source.format(4))
    assert "put<3>" in refused(hands)


def test_values_carry_over_by_name_and_an_input_never_becomes_an_output(hands):
    hands.choose("float bias", "7")
    source = "\n__global__ void other(float* x, float* out, float gain, float bias, const float* in, float* y) {}"
    switch(hands, source, "other(float*, float*, float, float, float const*, float*)")
    assert hands.widget.form["code"][1].endswith("(..., ..., ..., 7, ..., y)")


def test_a_span_that_is_written_is_not_guessed(hands):
    hands.run("%%cuda_fragment k\n#include <cuda/std/span>\n__global__ void wipe(cuda::std::span<float> x) {}")
    hands.choose("kernel", hands.fields["kernel"]["options"][-1]["value"])
    assert hands.widget.form["code"][1].endswith("(...)")


@pytest.mark.parametrize(("cell", "problem"), [("del y", "no array y"), ("y = ints", "y, now int64[5], does not fit")])
def test_an_array_stays_chosen_when_it_cannot_be_used(hands, cell, problem):
    assert hands.run("spare = y", cell)["float* y"]["value"] == "y"
    assert problem in hands.launch()["problem"] and not hands.notebook["spare"].any()


def test_the_suggested_grid_covers_the_array_for_any_block(on_device):
    hands = on_device
    hands.run("block = 32; pair = (8, 4)")
    for block in ("block", "2*64", "16, 16", "[16, 2]", "pair", "1 << 5  # a warp", "max(32, 8)", "block or 1", " "):
        hands.notebook.run("y[:] = 0")
        hands.choose("block", block)
        assert hands.launch()["problem"] == "" and hands.notebook["y"].all(), block


def test_a_suggested_grid_has_the_axes_that_the_kernel_reads(on_device):
    hands = on_device
    source = """
__global__ void image(float* y) {
  int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row < 10 && column < 30) y[row * 30 + column] += 1;
}
__global__ void one_block(float* y) { y[threadIdx.x] += 1; }"""
    switch(hands, source, "image(float*)")
    hands.run("y = y.reshape(10, 30)")
    assert "reads blockIdx.y" in refused(hands)
    hands.choose("block", "8, 4")
    assert "a grid of 4 × 3" in hands.launch()["ran"] and (hands.notebook["y"] == 1).all()
    hands.choose("kernel", "k: one_block(float*)")
    assert "never reads blockIdx.x" in refused(hands)


def test_arrays_of_different_sizes_suggest_no_length_and_no_grid(hands):
    fields = hands.run("y = y[:100]")
    assert fields["int n"]["suggestion"] == fields["grid"]["suggestion"] == ""
    assert hands.run("y = y[:1]")["int n"]["suggestion"] == "x.size"


def test_a_form_that_changed_after_the_click_does_not_launch(hands):
    hands.run(
        "%%cuda_header t.cuh\nusing T = float;", BODY.replace("\n", '\n#include "t.cuh"\n', 1).replace("float b", "T b")
    )
    click = hands.click()
    hands.notebook.run("%%cuda_header t.cuh\nusing T = double;")
    assert "has changed since the click" in hands.do("launch", **click).result["problem"]
    assert not hands.notebook["y"].any() and "double bias" in hands.fields and hands.launch()["problem"] == ""
    hands.run("%%cuda_header t.cuh\ntypo")
    assert hands.widget.result == {} and "The cell of body failed" in refused(hands)
    hands.run("%%cuda_header t.cuh\nusing T = double;")
    assert hands.launch()["problem"] == ""


def test_two_clicks_before_the_answer_launch_once(hands):
    hands.choose("const float* x", "y")
    click = hands.click()
    for _ in range(2):
        hands.do("launch", **click)
    assert hands.notebook["y"][0] == 1


def test_nothing_is_launched_beside_a_running_cell(hands, monkeypatch):
    monkeypatch.setattr(workspace_of(hands.notebook.shell), "is_running", True)
    assert "A cell is running" in refused(hands)


@pytest.mark.parametrize(
    ("label", "value", "problem"),
    [
        ("float bias", "", "float bias needs a value"),
        ("float bias", "1), print(2", "is not a valid Python expression"),
        ("float bias", "1, 2", "parameter 3 (float bias)"),
        ("int n", "nothing", "NameError"),
        ("int n", "1.5", "parameter 4 (int n)"),
        ("block", "2048", "limit of 1024 threads"),
        ("block", "0", "the block must be at least 1"),
        ("block", "2 *", "'2 *' is not a valid Python expression for block"),
        ("const float* x", "None", "KernelFault"),
    ],
)
def test_a_bad_value_is_explained_and_the_next_launch_works(on_device, label, value, problem):
    hands = on_device
    hands.choose(label, value)
    assert problem in hands.launch()["problem"]
    hands.choose(label, {"const float* x": "x", "block": "32"}.get(label, "3"))
    assert hands.launch()["problem"] == ""


def test_the_magic(notebook):
    assert "No fragment has a kernel yet" in notebook.run("%cuda_assemble")
    notebook.run("%%cuda_fragment first --instantiate k<3>\ntemplate <int N> __global__ void k() {}")
    notebook.run("plain = rtcx.compile('__global__ void ptx(int) {}'); assembled = 'mine'")
    assert '%%link assembled2\nplain\n\nassembled2["ptx"]' in notebook.run("%cuda_assemble")
    assert '["k<3>"]' in notebook.run("%cuda_assemble first")
    assert "Those that have one: first, plain" in str(notebook.fail("%cuda_assemble xp")[0])


def test_a_variable_that_only_points_at_device_memory_is_left_out(hands):
    options = hands.run("class Bare: __cuda_array_interface__ = {}\nbare = Bare()")["float* y"]["options"]
    assert [option["value"] for option in options] == ["ints", "y", "x", "odd", "None"]
