"""Colours, comments and squiggles in the magic cells."""

import nbformat

from tests.browser.sample_cells import BODY, LINK, LOAD, MARKUP, OP

BROKEN = """
%%cuda_fragment broken
__global__ void k(int* out) {
\tint unused;
  /* 😀 é */ *out = missing + 1;
}"""
COLOURS = """editor => Object.fromEntries(
  [...editor.querySelectorAll('.cm-line span')].map(span => [span.textContent, getComputedStyle(span).color]))"""


def editor(lab, index):
    return lab.cell(index).locator(".cm-content")


def squiggles(lab, index, severity="error"):
    return lab.cell(index).locator(f".cm-lintRange-{severity}")


def toggle_comment(lab, index, *keys):
    editor(lab, index).click()
    for key in (*keys, "Control+/"):
        lab.page.keyboard.press(key)
    return lab.sources()[index]


def test_magic_cells_are_coloured_and_commented_as_their_own_language(shared_lab, expect):
    python = "def f(): return 1"
    lab = shared_lab.open(
        [BODY, python, LINK, "%%cuda_header a.cuh\nint a;", "%%cuda_fragments\nint a;"], "colours.ipynb"
    )
    expect(editor(lab, 1)).to_have_attribute("data-language", "python")
    cuda, keyword = editor(lab, 0).evaluate(COLOURS), editor(lab, 1).evaluate(COLOURS)["def"]
    assert cuda["__global__"] == cuda["__device__"] == cuda["if"] == keyword
    assert len({cuda[word] for word in ("__global__", "threadIdx", "// one element each", "%%cuda_fragment body")}) == 4
    assert editor(lab, 2).evaluate(COLOURS)["# the kernel"] == cuda["// one element each"]

    assert toggle_comment(lab, 3, "Control+End").endswith("\n// int a;")
    assert toggle_comment(lab, 2, "Control+End").endswith("\n# op")
    assert toggle_comment(lab, 4, "Control+End").endswith("\n# int a;")
    assert toggle_comment(lab, 0, "Control+a").startswith("// %%cuda_fragment")
    assert toggle_comment(lab, 0, "Control+a") == BODY


def test_the_language_follows_what_is_typed(shared_lab, expect):
    lab = shared_lab.open([""], "typing.ipynb")
    editor(lab, 0).click()
    lab.page.keyboard.type("%%cuda_fragment a\nvoid f() {\nreturn;")
    expect(editor(lab, 0)).to_have_attribute("data-language", "cuda")
    assert lab.sources()[0].startswith("%%cuda_fragment a\nvoid f() {\n    return;")
    lab.edit(0, "x = 1")
    expect(editor(lab, 0)).to_have_attribute("data-language", "python")


def test_squiggles_stay_on_their_line_through_edits_and_a_reload(shared_lab, expect):
    lab = shared_lab.open([LOAD, BROKEN], "squiggles.ipynb")
    lab.run_all()
    expect(squiggles(lab, 1)).to_have_text(["missing"])
    expect(squiggles(lab, 1, "warning")).to_have_text(["unused"])
    squiggles(lab, 1).hover()
    expect(lab.page.locator(".cm-tooltip-lint")).to_contain_text('identifier "missing" is undefined')

    lab.cell(1).locator(".cm-line").nth(2).click()
    for key in ("End", "Enter", "Enter"):
        lab.page.keyboard.press(key)
    expect(lab.cell(1).locator(".cm-line").nth(6).locator(".cm-lintRange-error")).to_have_text("missing")
    lab.reload(fresh_kernel=True)
    expect(squiggles(lab, 1)).to_have_text(["missing"])

    squiggles(lab, 1).dblclick()
    lab.page.keyboard.type("2")
    expect(squiggles(lab, 1)).to_have_count(0)
    expect(squiggles(lab, 1, "warning")).to_have_count(1)
    lab.page.keyboard.press("Control+z")
    expect(squiggles(lab, 1)).to_have_text(["missing"])
    lab.command("notebook:clear-all-cell-outputs")
    expect(lab.cell(1).locator(".cm-lintRange")).to_have_count(0)
    assert lab.errors == []


def test_an_error_in_a_header_is_drawn_in_the_headers_cell(shared_lab, expect):
    header = f"%%cuda_header h.cuh\nusing A = int;\n#error {MARKUP}"
    lab = shared_lab.open([LOAD, header, '%%cuda_fragment user\n#include "h.cuh"'], "header.ipynb")
    lab.run_all()
    squiggles(lab, 1).first.hover()
    expect(lab.page.locator(".cm-tooltip-lint")).to_contain_text(MARKUP)
    assert squiggles(lab, 2).count() == 0 and lab.page.evaluate("window.attacked") is None
    lab.run(1, header.replace("int", "long"))
    expect(squiggles(lab, 1)).to_have_count(0)


def test_damaged_messages_in_a_file_are_passed_over(shared_lab, expect):
    good = {"severity": "note", "message": "m", "line": 2, "column": 999, "text": OP.split("\n")[1], "cell": None}
    damages = [{"line": 0}, {"line": 1.5}, {"severity": "fatal"}, {"message": 3}, {"cell": "gone"}, {"text": "other"}]
    listed = [None, 7, *({**good, "severity": "error", **damage} for damage in damages), good]
    cell = nbformat.v4.new_code_cell(OP)
    views = [{"version": 1, "diagnostics": listed}, {"version": 2, "diagnostics": [{**good, "severity": "error"}]}, {}]
    for view in views:
        data = {"application/vnd.rtcx-lab.view+json": view, "text/plain": "<b>plain</b>"}
        cell.outputs.append(nbformat.v4.new_output("display_data", data))
    lab = shared_lab.open([cell], "damaged.ipynb")
    expect(squiggles(lab, 0, "info")).to_have_text(["}"])
    expect(lab.output(0).locator("pre")).to_have_text(["<b>plain</b>"] * 3)
    assert squiggles(lab, 0).count() == 0 and lab.errors == []
