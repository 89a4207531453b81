import pytest

import rtcx_lab as rtcx
from rtcx_lab.notebook.magics.bench import split_options

CELL = """%%cuda_fragment work
__global__ void slow(float* y) {{
  float v = 0;
  for (int i = 0; i < {rounds}; ++i) v = 0.5f * v + y[1];
  y[0] = v;
}}"""


@pytest.mark.parametrize(
    ("line", "options", "statement"),
    [
        ("k[1, 2](x, {'a': 1})", {}, "k[1, 2](x, {'a': 1})"),
        ("--bytes 2*x.nbytes k[1, 2](x)", {"bytes": "2*x.nbytes"}, "k[1, 2](x)"),
        ("--bytes x.nbytes + y.nbytes --no-flush f()", {"bytes": "x.nbytes + y.nbytes", "flush": "False"}, "f()"),
        ("--flops={2 * n} --max-time $t (a @ b)", {"flops": "(2 * n)", "max_time": "(t)"}, "(a @ b)"),
        ("--restore x, y -x", {"restore": "x, y"}, "-x"),
        ("--max-noise 0.01", {"max_noise": "0.01"}, ""),
    ],
)
def test_options_come_before_the_statement(line, options, statement):
    assert split_options(line) == (options, statement)


@pytest.mark.parametrize("device", ["simulator"], indirect=True)
def test_without_a_gpu_it_says_so_and_the_cell_passes(device, notebook):
    assert "Timing needs a GPU" in notebook.run("ran = []\nt = %cuda_bench --bytes 8 ran.append(1)")
    assert notebook["ran"] == [] and notebook["t"] is None
    for cell, words in (
        ("%cuda_bench", "nothing to time"),
        ("%cuda_bench --byte 8 f()", "no option --byte"),
        ("%cuda_bench --bytes --no-flush f()", "--bytes takes"),
    ):
        error, _ = notebook.fail(cell)
        assert isinstance(error, rtcx.RtcxError) and words in str(error)


@pytest.mark.gpu
def test_did_my_last_edit_help(notebook):
    notebook.run(CELL.format(rounds=40_000))
    notebook.run("%link prog work\ny = xp.ones(2, 'float32')\nk = prog.slow")
    notebook.run(CELL.format(rounds=10_000))
    notebook.run("t = %cuda_bench --bytes y.nbytes --restore y --max-time 0.05 k[1, 1](y)")
    assert notebook["t"].samples[0] < 0.005 and notebook["t"].bandwidth and notebook["y"].tolist() == [1, 1]
    assert "FAST" in notebook.run("rtcx.compare(k.previous, k, launch=lambda k: k[1, 1](y), outputs=y)")
    assert "SLOW" in notebook.run("rtcx.compare(prog, prog.previous, launch=lambda p: p.slow[1, 1](y))")
    assert "<Timing" in notebook.run("%%cuda_bench --flops 8 --peak-flops float64\nfor _ in range(2):\n    k[1, 1](y)")
    notebook.run("def f(z):\n    t = %cuda_bench [k[1, 1](z) for _ in range(2)]\n    return t\ntwo = f(y)")
    assert notebook["two"].median == pytest.approx(2 * notebook["t"].median, rel=0.2)
    notebook.run("y[0] = 0")
    assert "2 variants: 2 ok" in notebook.run("rtcx.sweep(k, block=[1, 32], grid=1, args=(y,), reference=[2, 1])")


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_long_work_shows_a_progress_bar(jupyter):
    jupyter.run("import rtcx_lab as rtcx\nx = xp.ones(9)")
    status, shown = jupyter.run("rtcx.compare(x.sum, x.sum, {'n': range(4)}, max_noise=0, max_time=0.4)")
    assert status == "ok" and "75% n=3" in shown and "Ref Time" in shown
