"""The inspector in JupyterLab."""

OP = "%%cuda_fragment op\n__device__ float op(float x) {{\n  return {};\n}}"
BODY = "%%cuda_fragment body\n__device__ float op(float);\n__global__ void apply(float* x) {\n  *x = op(*x);\n}"
CELLS = ["%load_ext rtcx_lab", OP.format("x * x"), BODY, "%link prog op body", "shown = prog.inspect()\nshown"]


def test_from_opening_through_an_edit_to_an_export(lab, expect):
    lab.open(CELLS).run_all()
    inspector = lab.output(4).locator(".rtcx-inspector")
    sass = inspector.get_by_role("listbox", name="SASS")
    sass.get_by_role("option").filter(has_text="FMUL").click()
    expect(inspector.locator(".rtcx-i-status")).to_contain_text("op:3, inlined at body:4")

    # Each of these is also a shortcut of the notebook's.
    for key in "ArrowUp", "a", "d", "d", "x":
        lab.page.keyboard.press(key)
    expect(sass.locator("[aria-selected=true]")).not_to_contain_text("FMUL")
    assert lab.sources() == CELLS

    light = sass.evaluate("node => getComputedStyle(node).color")
    lab.set_theme("dark")
    assert sass.evaluate("node => getComputedStyle(node).color") != light

    lab.run(1, OP.format("x + 2"))
    expect(inspector).to_contain_text("Out of date: op changed")
    inspector.get_by_role("button", name="Show the current build").click()
    expect(sass).to_contain_text("FADD")
    expect(inspector.get_by_text("Out of date")).to_be_hidden()
    inspector.get_by_role("tab", name="Difference").click()
    expect(inspector.locator("[data-side=before]")).to_contain_text("FMUL")

    inspector.get_by_label("Target").select_option("sm_100")
    expect(inspector).to_contain_text("Built again for sm_100")
    expect(inspector.locator("[data-side=after]")).to_contain_text("FADD")

    with lab.page.expect_download() as download:
        inspector.get_by_role("button", name="Export").click()
    lab.evaluate("shown.export('prog.html')")
    assert download.value.suggested_filename == "prog.html"
    assert download.value.path().read_bytes() == (lab.folder / "prog.html").read_bytes()
    assert lab.errors == [] and lab.outside_requests == []
