import re

import nbformat
import pytest

import rtcx_lab as rtcx

OP = "%%cuda_fragment op\n__device__ float op(float x) { return x * x; }"
BODY = "%%cuda_fragment body\n__device__ float op(float);\n__global__ void apply(float* x) { *x = op(*x); }"
GAIN = "%%cuda_fragment op\n__constant__ float gain = 1;\n__device__ float op(float x) { return x * gain; }"


@pytest.fixture
def prog(notebook):
    for cell in (OP, BODY, "%%link prog\nbody\nop"):
        notebook.run(cell)
    return notebook


def of_three(notebook, launch="prog.apply[1, 1](x)"):
    notebook.run(f"x = xp.full(1, 3, 'float32'); {launch}")
    return float(notebook["x"][0])


def test_a_summary_tells_what_was_built(notebook):
    heading, *rows = notebook.run(BODY + " // fresh").splitlines()
    assert heading.startswith("body · sm_") and "compiled in" in heading
    assert rows == ["  kernel    apply(float* x)", "  needs     float op(float)"]
    assert "from the memory cache" in notebook.run(BODY + " // fresh")
    assert "provides  float op(float x)" in notebook.run(OP)
    assert "apply(float* x) · 8 registers" in notebook.run("%link prog body op")
    assert notebook.run("%link prog body, op --quiet") == ""
    assert "only templates" in notebook.run("%%cuda_fragment t\ntemplate <int N> __global__ void k() {}")


def test_every_way_to_launch_follows_an_edit(device, prog):
    prog.run("k = prog.apply; bound = k[1, 1]; everyone = k.forall(1); sim = k.simulate[1, 1]; old = prog.snapshot()")
    assert of_three(prog, "bound(x)") == 9
    prog.run(OP.replace("x * x", "3 + 1"))
    for launch in (
        "prog.apply[1, 1](x)",
        "k(1, 1, (x,))",
        "bound(x)",
        "everyone(x)",
        "sim(x)",
        "prog.kernels['apply'][1, 1](x)",
    ):
        assert of_three(prog, launch) == 4
    for launch in ("old.apply[1, 1](x)", "prog.previous.apply[1, 1](x)", "k.previous[1, 1](x)"):
        assert of_three(prog, launch) == 9
    prog.run(OP.replace("op\n", "negate\n").replace("x * x", "-x"))
    prog.run("%link prog body negate")
    assert of_three(prog, "bound(x)") == -3


def test_editing_the_small_cell_never_recompiles_the_big_one(prog):
    before = prog["body"].snapshot()
    prog.run(OP.replace("x * x", "x + 2"))
    assert of_three(prog) == 5
    assert prog["body"].snapshot() is before


def test_a_link_in_a_function_takes_its_local_fragment(prog):
    prog.run("def use(op):\n    %link prog body op\nuse(rtcx.compile(op.source.replace('x * x', '-x')))")
    assert of_three(prog) == -3
    assert "cannot be linked again" in str(prog.fail("%link again prog")[0])


def test_each_cell_of_a_notebook_under_run_sees_a_header_file_as_it_is(prog):
    launch = "x = xp.ones(1, 'float32'); prog.apply[1, 1](x); seen.append(float(x[0]))"
    write = "%%writefile k.h\n#define K {}".format
    cells = [write(1), OP.replace("\n", '\n#include "k.h"\n').replace("x * x", "K"), launch, write(2), launch]
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))), "other.ipynb")
    prog.run("seen = []\n%run other.ipynb")
    assert prog["seen"] == [1, 2]


def test_a_failure_points_to_a_cell_that_was_not_run(notebook):
    scaled = OP.replace("op\n", "op -DK={factor}\n").replace("x * x", "K * x")
    assert "Python has no variable factor" in str(notebook.fail(scaled)[0])
    notebook.run("factor = 2")
    assert "note" not in str(notebook.fail(scaled + " oops")[0])
    assert "if k.cuh is a %%cuda_header cell" in str(notebook.fail(OP + '\n#include "k.cuh"')[0])
    assert "%%cuda_header" not in str(notebook.fail(OP + "\n#include <k.cuh>")[0])


def test_live_objects_serve_wherever_plain_ones_do(prog):
    assert isinstance(prog["op"], rtcx.Fragment) and isinstance(prog["prog"].apply, rtcx.Kernel)
    prog.run("plain = rtcx.link([body, op]); mine = rtcx.compile(op.source.replace('x * x', '-x'))")
    prog.run("%link prog body mine")
    assert (of_three(prog, "plain.apply[1, 1](x)"), of_three(prog)) == (9, -3)
    assert prog["prog"].apply.params[0].name == "x" and "neg.f32" in prog["prog"].ptx


@pytest.mark.parametrize(
    "broken", [OP.replace("x * x", "y"), OP.replace("op\n", "op --bogus\n"), OP.replace("op\n", "op 'x\n")]
)
def test_after_a_failed_compile_the_earlier_code_never_runs(prog, broken):
    prog.run("bound = prog.apply[1, 1]")
    assert of_three(prog, "bound(x)") == 9
    prog.fail(broken)
    for launch in ("bound(x)", "prog.apply[1, 1](x)"):
        error, _ = prog.fail(launch)
        assert isinstance(error, rtcx.RtcxError) and "'op' has no code to run" in str(error)
    prog.run(OP)
    assert of_three(prog, "bound(x)") == 9


@pytest.mark.parametrize("line", ["%link prog body", "%link prog body nothing"])
def test_after_a_failed_link_the_earlier_kernel_is_gone(prog, line):
    error, _ = prog.fail(line)
    assert isinstance(error, rtcx.LinkError)
    assert "has no code to run" in str(prog.fail("prog.apply[1, 1](None)")[0])
    assert "failed" in repr(prog["prog"])


def test_a_relink_that_fails_is_tried_again_after_the_next_edit(prog):
    prog.run(OP.replace("op(", "other("))
    for _ in range(2):
        assert "needs op(float)" in str(prog.fail("prog.apply[1, 1](None)")[0])
    prog.run(OP)
    assert of_three(prog) == 9


def test_header_cells_and_header_files_are_followed(prog, tmp_path):
    prog.fail('%%cuda_fragment op\n#include "k.cuh"\n__device__ float op(float x) { return x + K; }')
    for number in (1, 2):
        prog.run(f'%%cuda_header k.cuh\n#include "disk.h"\n#define K ({number} + DISK)')
        for disk in (10, 20):
            (tmp_path / "disk.h").write_text(f"#define DISK {disk}")
            assert of_three(prog) == 3 + number + disk
    assert "disk.h changed" in prog["op"].cache_reason or prog["op"].cache_state != "miss"


def test_a_linked_file_is_followed(prog, tmp_path):
    path = tmp_path / "my op.ptx"
    path.write_text(prog["op"].ptx)
    prog.run("%%link prog\n\ufeff# inputs\r\nbody,  # the kernel\r\nmy op.ptx")
    assert of_three(prog) == 9
    path.write_text(path.read_text().replace("mul.f32", "add.f32"))
    assert of_three(prog) == 6


def test_assigned_globals_survive_a_relink_and_a_new_type_raises(device, prog):
    prog.run(GAIN)
    assert "Write .globals['gain'] =" in str(prog.fail("prog.globals.gain = 5")[0])
    prog.run("prog.globals['gain'] = 5")
    prog.run(GAIN.replace("x * gain", "x + gain"))
    assert of_three(prog) == 8
    prog.run("%link prog body op")
    assert of_three(prog) == 8
    prog.run(GAIN.replace("float gain", "int gain"))
    assert "you assigned float gain, but it is now int gain" in str(prog.fail("prog.apply[1, 1](x)")[0])
    prog.run("prog.globals['gain'] = 2")
    assert of_three(prog) == 6


def test_a_running_count_survives_cells_that_change_nothing(device, notebook):
    notebook.run("%%cuda_fragment c\n__device__ int n;\n__global__ void tick() { n++; }")
    notebook.run("c.globals['n'] = 10")
    for _ in range(3):
        notebook.run("c.tick[1, 1]()")
        notebook.run("%%cuda_header unrelated.cuh\n// nothing")
    assert notebook["c"].globals["n"] == 13


def test_lines_are_shown_as_the_editor_counts_them(notebook):
    error, shown = notebook.fail("\n%%cuda_fragment bad\n__global__ void k() {\n  oops;\n}")
    assert (error.diagnostics[0].file, error.diagnostics[0].line) == ("bad", 2)
    assert 'bad:4:3: error: identifier "oops" is undefined\n    4 |   oops;\n      |   ^' in shown
    assert "Traceback" not in shown and ".py" not in shown
    notebook.run("%%cuda_header h.cuh\n#warning look")
    for _ in range(2):
        assert "h.cuh:2:2: warning" in notebook.run('%%cuda_fragment w --quiet\n#include "h.cuh"')


def test_an_argument_error_points_at_the_users_line(prog):
    _, shown = prog.fail("y = xp.ones(1)\nprog.apply[1, 1](y)")
    assert "line 2\n    prog.apply[1, 1](y)" in shown and "needs float32" in shown and "rtcx_lab" not in shown


def test_the_magic_line_expands_python_and_the_code_does_not(notebook):
    notebook.run("n, v = 4, 'unused'")
    line = "%%cuda_fragment f -DA={n + 1} -D B=$n -std=c++20 --timeout 30 --instantiate k<float, 2>  # why"
    notebook.run(
        line
        + "\ntemplate <class T, int N> __global__ void k(T* x) { int v{N}; T w {v}; *x = A * B + w; }".replace(
            "T w {v}", "int w {v}"
        )
    )
    assert of_three(notebook, "f['k<float,2>'][1, 1](x)") == 22


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%%cuda_fragment my-kernel\n;", "becomes a Python variable"),
        ("%%cuda_fragment a b\n;", "Unexpected 'b'"),
        ("%%cuda_fragment a --timeout soon\n;", "positive number"),
        ("%%cuda_header\n;", "one name"),
        ("%%link\nop", "needs a name"),
        ("%link p", "lists 0 inputs"),
        ("%link p bdoy", "Did you mean body"),
        ("%link p xp", "is a module, not a fragment"),
    ],
)
def test_a_bad_line_says_what_is_wrong(prog, cell, message):
    assert message in str(prog.fail(cell)[0])


def test_a_cell_with_no_name_gives_its_fragment(notebook):
    notebook.run("%%cuda_fragment\n__global__ void k(float* x) { *x = 1; }")
    assert of_three(notebook, "_.k[1, 1](x)") == 1


def test_help_and_settings(notebook, monkeypatch):
    for name in ("cuda_fragment", "link", "cuda_header"):
        assert f"%%{name} " in notebook.shell.object_inspect_text(f"%%{name}")
    monkeypatch.setattr(rtcx.settings, "timeout", 60.0)
    notebook.run("%config Rtcx.timeout = 5")
    assert rtcx.settings.timeout == 5


def test_live_objects_outlast_a_reload(prog):
    prog.run("%reload_ext rtcx_lab")
    prog.run(OP.replace("x * x", "x - 1"))
    assert of_three(prog) == 2


def test_an_edit_that_breaks_the_abi_stops_the_next_launch(prog):
    prog.run(OP.replace("float op", "double op"))
    error, shown = prog.fail("prog.apply[1, 1](None)")
    assert isinstance(error, rtcx.AbiError) and "body:2: note" in shown and "op:2: note" in shown


def test_a_missing_symbol_names_the_notebooks_fragment_that_has_it(prog):
    assert "the fragment op provides op(float)" in prog.fail("%link prog body")[1]


def test_the_doctors_notes_show_in_the_summary(notebook):
    cell = "%%cuda_fragment f\n__global__ void k(float* x) {\n  *x = *x * 0.1 + 1;\n}"
    assert "f:3: note: k computes in double precision" in notebook.run(cell)
    assert "note" not in notebook.run(cell.replace("0.1", "0.1f"))


USES_K = '%%cuda_fragment op\n#include "k.cuh"\n__device__ float op(float x) { return x + K; }'


def test_a_name_after_the_options_is_refused_and_its_earlier_code_never_runs(prog):
    assert "with the name first" in str(prog.fail(OP.replace("op\n", "-G op\n"))[0])
    assert "'op' has no code to run" in str(prog.fail("prog.apply[1, 1](None)")[0])
    prog.run(OP)
    assert of_three(prog) == 9


@pytest.mark.parametrize("broken", ["k.cuh -DA\n#define K 2", "'k.cuh\n#define K 2", "k.cuh\n#define K 2\0"])
def test_after_a_failed_header_cell_its_earlier_text_is_never_used(prog, broken):
    prog.run("%%cuda_header k.cuh\n#define K 1")
    prog.run(USES_K)
    prog.fail(f"%%cuda_header {broken}")
    assert "this header's cell failed" in str(prog.fail("prog.apply[1, 1](None)")[0])
    prog.run("%%cuda_header k.cuh\n#define K 2")
    assert of_three(prog) == 5


def test_a_fragment_recovers_once_its_headers_can_be_read_again(prog, tmp_path):
    bundle, moved = tmp_path / "k.rtcx", tmp_path / "moved"
    rtcx.Bundle.write(bundle, headers={"k.cuh": "#define K 1"})
    prog.run(USES_K.replace("op\n", "op -Ik.rtcx\n"))
    bundle.rename(moved)
    bundle.write_bytes(moved.read_bytes()[:20])
    assert isinstance(prog.fail("prog.apply[1, 1](None)")[0], rtcx.BundleError)
    moved.replace(bundle)
    assert of_three(prog) == 4


def test_a_magic_above_counts_as_a_line(notebook, capsys):
    # IPython 8's %%time shows the error without failing the cell.
    notebook.shell.run_cell("%%time\n%%cuda_fragment bad\n__device__ int a = oops;")
    assert "bad:3:20: error" in capsys.readouterr().out


def test_a_line_that_a_message_cites_is_counted_as_in_its_editor(notebook):
    notebook.run("\n%%cuda_header a.cuh\n__device__ int a;")
    source = '#include "a.cuh"\n__device__ int a, b;\n__device__ int b;'
    error = notebook.fail(f"%%cuda_fragment twice\n{source}")[0]
    assert re.findall(r"previous definition at (.*)\)", str(error)) == ["line 3 of a.cuh", "line 3"]
    assert "at line 2)" in error.diagnostics[1].message


@pytest.mark.parametrize("empty", ["%%cuda_fragment op", "%%cuda_fragment op -DA='1'\n", "%%time\n%%cuda_fragment op"])
def test_an_emptied_fragment_cell_drops_its_earlier_code(prog, empty):
    prog.run(empty)
    assert "needs op(float)" in str(prog.fail("prog.apply[1, 1](None)")[0])


def test_emptied_header_and_link_cells_drop_theirs(prog):
    prog.run("%%cuda_header k.cuh\n#define K 1")
    prog.run(USES_K)
    prog.run("%%cuda_header k.cuh")
    assert '"K" is undefined' in str(prog.fail("prog.apply[1, 1](None)")[0])
    prog.run(OP)
    assert "lists 0 inputs" in str(prog.fail("%%link prog")[0])
    assert "has no code to run" in str(prog.fail("prog.apply[1, 1](None)")[0])
    prog.run("%%link prog body op")
    assert of_three(prog) == 9


def test_an_option_after_a_no_break_space_is_not_lost(notebook):
    notebook.run("%%cuda_fragment f\xa0-DN=3\n__device__ int f() { return N; }")
    assert notebook["f"].provides


def test_a_missing_header_may_be_a_cell_that_has_not_run(notebook):
    _, shown = notebook.fail('%%cuda_fragment f\n#include "point.cuh"')
    assert "if point.cuh is a %%cuda_header cell, run that cell first" in shown
