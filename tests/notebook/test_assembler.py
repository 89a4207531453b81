import pytest

from rtcx_lab.notebook.session.workspace import workspace_of
from rtcx_lab.notebook.widgets.assembler.widget import Assembler

CELLS = [
    "%%cuda_fragment square\n__device__ float op(float x) { return x * x; }",
    "%%cuda_fragment scaled\n__device__ float gain();\n__device__ float op(float x) { return x * gain(); }",
    "%%cuda_fragment ten\n__device__ float gain() { return 10; }",
    """%%cuda_fragment body
__device__ float op(float);
__global__ void apply(const float* in, float* y, float bias, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i == 0) printf("n is %d\\n", n);
  if (i < n) y[i] = op(in[i]) + bias;
}""",
    "ints = xp.arange(5); y = xp.zeros(300, 'float32'); x = xp.arange(300, dtype='float32'); odd = x[::2]; bias = 1.0",
]


class Hands:
    def __init__(self, notebook):
        self.notebook = notebook
        self.widget = Assembler(workspace_of(notebook.shell), notebook.shell.user_ns)

    def do(self, action, **details):
        self.widget.act({"do": action, **details})
        return self.widget

    def choose(self, label, value):
        form = self.widget.form
        keys = {field["label"]: field["key"] for field in (*form["needs"], *form["arguments"])}
        return self.do("choose", key=keys.get(label, label), value=value)


@pytest.fixture
def hands(device, notebook):
    for cell in CELLS:
        notebook.run(cell)
    hands = Hands(notebook)
    yield hands
    hands.widget.close()


def test_the_defaults_launch(device, hands):
    form = hands.widget.form
    assert [need["providers"] for need in form["needs"]] == [["square", "scaled"]]
    fits = {array["name"]: array["fits"] for array in form["arguments"][0]["arrays"]}
    assert fits == {"ints": False, "y": True, "x": True, "odd": False}
    launch = f"assembled.apply{'.guarded' * (device.name == 'gpu')}[(x.size + 255) // 256, 256](x, y, bias, x.size)"
    assert form["code"] == ["%%link assembled\nbody\nsquare", launch]
    result = hands.do("launch").result
    assert result["problem"] == "" and "n is 300" in result["printed"] and "registers" in hands.widget.linked
    (array,) = result["arrays"]
    assert (array["name"], array["values"]) == ("y", "1  2  5  10  17  26  37  50  …  89402")
    assert array["points"][:2] == [1, 5] and "assembled" not in hands.notebook.shell.user_ns


@pytest.mark.parametrize("guarded", [False, True])
def test_a_choice_brings_its_own_needs_and_the_code_does_the_same(hands, guarded):
    hands.do("launch")
    widget = hands.choose("float op(float)", "scaled")
    assert [(need["value"], need["by"]) for need in widget.form["needs"]] == [("scaled", "body"), ("ten", "scaled")]
    assert (widget.result, widget.linked) == ({}, "")
    for label, value in {"float bias": "bias / 2  # half", "grid": "5, 1", "block": "64", "guarded": guarded}.items():
        hands.choose(label, value)
    assert "n is 300" in hands.do("launch").result["printed"]
    expected = [10 * i + 0.5 for i in range(300)]
    assert hands.notebook["y"].tolist() == expected
    for cell in ("y[:] = 0", *widget.form["code"]):
        hands.notebook.run(cell)
    assert hands.notebook["y"].tolist() == expected


def test_it_follows_edits_and_never_runs_the_earlier_code(hands):
    hands.do("launch")
    hands.notebook.run(CELLS[0].replace("x * x", "-x"))
    assert hands.widget.outdated and hands.do("refresh").result == {} and hands.widget.linked == ""
    assert hands.do("launch").result["arrays"][0]["values"].startswith("1  0  -1")
    for cell in CELLS[:2]:
        hands.notebook.fail(cell.replace("return", "retur"))
    assert hands.do("launch").result == {} and "needs op(float)" in hands.widget.linked


@pytest.mark.parametrize(
    ("label", "value", "problem"),
    [
        ("float bias", "", "float bias needs a value"),
        ("float bias", "1), print(2", "is not a valid Python expression"),
        ("float bias", "1, 2", "parameter 3 (float bias)"),
        ("int n", "nothing", "NameError"),
        ("int n", "1.5", "parameter 4 (int n)"),
        ("block", "2048", "limit of 1024 threads"),
        ("const float* in", "None", "KernelFault"),
    ],
)
def test_a_bad_value_is_explained_and_the_next_launch_works(hands, label, value, problem):
    hands.choose(label, value)
    assert problem in hands.do("launch").result["problem"]
    hands.choose(label, {"const float* in": "x", "block": "32"}.get(label, "3"))
    assert hands.do("launch").result["problem"] == ""


def test_the_magic(notebook):
    assert "No fragment has a kernel yet" in notebook.run("%cuda_assemble")
    notebook.run("%%cuda_fragment first --instantiate k<3>\ntemplate <int N> __global__ void k() {}")
    notebook.run("plain = rtcx.compile('__global__ void ptx(int) {}'); assembled = 'mine'")
    assert '%%link assembled2\nplain\n\nassembled2["ptx"]' in notebook.run("%cuda_assemble")
    assert '["k<3>"]' in notebook.run("%cuda_assemble first")
    assert "Those that have one: first, plain" in str(notebook.fail("%cuda_assemble xp")[0])


def test_a_variable_that_only_points_at_device_memory_is_left_out(hands):
    hands.notebook.run("class Bare: __cuda_array_interface__ = {}\nbare = Bare()")
    assert [array["name"] for array in hands.do("refresh").form["arguments"][0]["arrays"]] == ["ints", "y", "x", "odd"]


def test_a_block_of_no_threads_is_refused_by_the_launch(hands):
    hands.choose("block", "0")
    assert hands.do("launch").result["problem"].startswith("LaunchError")
