"""Where an error is placed."""

import re

import pytest

import rtcx_lab as rtcx

WRONG = "f.k[1, 1]('text')"


@pytest.mark.parametrize(
    ("cell", "line", "text"),
    [
        (f"a = 1\n{WRONG}", 2, WRONG),
        (f"a = 1\n%time {WRONG}", 2, f"%time {WRONG}"),
        (f"a = %time b = {WRONG}", 1, f"%time b = {WRONG}"),
        (f"%%time\n\na = 1\n{WRONG}\nb = 2", 4, WRONG),
        (f"%%time\na = 1\nif a:\n    {WRONG}", 4, WRONG),
        (f"%timeit -n1 -r1 {WRONG}", 1, f"%timeit -n1 -r1 {WRONG}"),
        (f"%%timeit -n 1\na = 1\n{WRONG}", 3, WRONG),
        (f"%%timeit {WRONG}\na = 1", 1, f"%%timeit {WRONG}"),
    ],
)
def test_a_wrong_argument_is_placed_on_its_line_of_the_cell(notebook, capsys, cell, line, text):
    notebook.run("%%cuda_fragment f\n__global__ void k(int n) {}")
    notebook.shell.run_cell(cell, store_history=True)
    assert re.findall(r", line (\d+)\n    (.*)", capsys.readouterr().out) == [(str(line), text)]


@pytest.mark.parametrize(
    ("source", "line", "column", "message"),
    [
        ("// first\n__global__ void k(int* x) {\n  *x = 1;\n", 2, 27, 'this "{" is never closed'),
        ("struct A {\n  int x;", 1, 10, 'this "{" is never closed'),
        ("struct A {\n}  // é\n\n", 2, 1, 'expected a ";" at the end of the source'),
    ],
)
def test_an_error_at_the_end_of_the_source_has_a_line(source, line, column, message):
    with pytest.raises(rtcx.CompileError) as caught:
        rtcx.compile(source, name="f")
    assert [(d.file, d.line, d.column, d.message) for d in caught.value.diagnostics] == [("f", line, column, message)]
