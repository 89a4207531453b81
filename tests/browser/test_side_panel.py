"""The side panel, the commands and the launcher's card."""

import re
import urllib.error

import pytest

from tests.browser.panel import Panel
from tests.browser.sample_cells import LOAD, MARKUP, OP, PROGRAM

OPEN_INSPECTORS = "sum(type(w).__name__ == 'Inspector' for w in __import__('ipywidgets').Widget.widgets.values())"


def test_it_follows_the_builds_and_the_active_cell(shared_lab, expect):
    lab = shared_lab.open(PROGRAM, "builds.ipynb")
    panel = Panel(lab)
    lab.run_all()
    expect(panel.names("Fragments")).to_have_text(["op", "body"])
    expect(panel.names("Kernels")).to_have_text(["prog.apply"])
    expect(panel.row("prog")).to_contain_text("body + op")
    expect(panel.row("prog.apply")).to_contain_text(f"{lab.evaluate('prog.apply.registers')} registers")
    expect(panel.section("Device")).to_contain_text(re.compile(r"CPU simulator sm_80.*NVRTC1\d\.\d"))
    expect(panel.section("Cache")).to_contain_text(re.compile(r"on disk[\d.]+ .iB of"))

    lab.edit(1, OP.replace("x * x", "x + 7"))
    expect(panel.row("op")).to_have_attribute("data-mark", "edited")
    lab.run(1)
    expect(panel.row("op")).to_have_attribute("aria-current", "true")
    expect(panel.row("prog")).to_contain_text(re.compile("stale.*op changed"))
    lab.run(4)
    expect(panel.root.locator("[data-mark]")).to_have_count(0)
    lab.run(1, f"%%cuda_fragment op\n#error {MARKUP}")
    expect(panel.row("op")).to_contain_text(MARKUP)
    expect(panel.heading("Fragments")).to_contain_text("1 failed")

    panel.row("prog").click()
    assert lab.active_index() == 3
    panel.row("op").focus()
    for key in ("ArrowDown", "Enter"):
        lab.page.keyboard.press(key)
    assert lab.active_index() == 2
    lab.command("notebook:delete-cell")
    expect(panel.row("body")).to_have_attribute("data-mark", "no cell")
    lab.run(1, OP.replace("op\n", "renamed\n"))
    lab.run(1, OP.replace("op\n", "renamed_again\n"))
    expect(panel.row("renamed")).to_have_attribute("data-mark", "no cell")
    assert lab.errors == lab.outside_requests == [] and lab.page.evaluate("window.attacked") is None


def test_it_survives_two_notebooks_a_reload_and_a_restart(shared_lab, expect):
    lab = shared_lab.open([LOAD, OP, "%%cuda_header 'a &lt; b.cuh'\nint a;"], "<b>first.ipynb")
    panel = Panel(lab)
    lab.run_all()
    first = ["op", "a &lt; b.cuh"]
    expect(panel.names("Fragments")).to_have_text(first)
    expect(panel.root.locator("h2")).to_contain_text("<b>first.ipynb")

    lab.open([OP.replace("fragment op", "fragment other")], "second.ipynb")
    expect(panel.root).to_contain_text("This kernel has not loaded rtcx-lab.")
    expect(panel.section("Fragments")).to_be_hidden()
    panel.root.get_by_role("button", name="Run %load_ext rtcx_lab").click()
    expect(panel.section("Fragments")).to_be_visible()
    lab.run(1)
    expect(panel.names("Fragments")).to_have_text(["other"])
    lab.save()
    lab.show("<b>first.ipynb")
    expect(panel.names("Fragments")).to_have_text(first)

    panel.heading("Device").click()
    lab.reload()
    expect(panel.names("Fragments")).to_have_text(first)
    expect(panel.heading("Device")).to_have_attribute("aria-expanded", "false")
    panel.heading("Device").click()

    lab.restart_kernel()
    expect(panel.root).to_contain_text("This kernel has not loaded rtcx-lab.")
    lab.run(0)
    expect(panel.section("Fragments")).to_contain_text("Run a %%cuda_fragment cell.")
    lab.run(1)
    expect(panel.names("Fragments")).to_have_text(["op"])
    lab.run(2, "%unload_ext rtcx_lab")
    expect(panel.root).to_contain_text("This kernel has not loaded rtcx-lab.")
    lab.run(0)
    expect(panel.names("Fragments")).to_be_visible()
    lab.command("kernelmenu:shutdown")
    expect(panel.root).to_contain_text("This notebook has no running kernel.")
    assert lab.errors == []


def test_it_hosts_one_inspector_at_a_time(shared_lab, expect):
    lab = shared_lab.open(PROGRAM, "inspector.ipynb")
    panel = Panel(lab)
    lab.run_all()
    panel.row("prog.apply").click()
    assert lab.active_index() == 2 and lab.evaluate(OPEN_INSPECTORS) == 0
    panel.heading("Inspector").click()
    expect(panel.heading("Inspector")).to_contain_text("prog.apply")
    expect(panel.inspector).to_contain_text("blockIdx")
    expect(panel.inspector.locator(".rtcx-i-status")).to_be_in_viewport(ratio=0.9)

    lab.select(1)
    expect(panel.inspector).to_contain_text("x * x")
    lab.run(1, OP.replace("x * x", "x + 9"))
    expect(panel.inspector).to_contain_text("x + 9")
    lab.run(1, OP.replace("x * x", "missing"))
    expect(panel.inspector).to_contain_text("the last build of op failed")
    panel.row("prog").click()
    expect(panel.section("Inspector")).to_contain_text('identifier "missing" is undefined')

    panel.root.get_by_role("button", name="Pin").click()
    lab.run(1, OP)
    expect(panel.inspector).to_contain_text(re.compile(r"blockIdx.*x \* x", re.DOTALL))
    panel.inspector.get_by_role("tab", name="Difference").click()
    lab.run(1, OP.replace("x * x", "__sinf(x)"))
    expect(panel.inspector).to_contain_text("MUFU")
    expect(panel.inspector.get_by_role("tab", selected=True)).to_have_text("Difference")
    assert lab.evaluate(OPEN_INSPECTORS) == 1
    panel.heading("Inspector").click()
    assert lab.evaluate(OPEN_INSPECTORS) == 0 and lab.errors == []


def test_saving_a_header_file_marks_what_includes_it(shared_lab, expect):
    (shared_lab.folder / "one.cuh").write_text("#define ONE 1")
    lab = shared_lab.open([LOAD, '%%cuda_fragment uses\n#include "one.cuh"\n__device__ int one = ONE;'], "file.ipynb")
    panel = Panel(lab)
    lab.run_all()
    expect(panel.names("Fragments")).to_have_text(["uses"])
    save = "path => jupyterapp.serviceManager.contents.save(path, { type: 'file', format: 'text', content: '' })"
    lab.page.evaluate(save, f"{lab.folder.name}/one.cuh")
    expect(panel.row("uses")).to_contain_text(re.compile("stale.*one.cuh"))


def test_inserted_cells_run_as_they_are(shared_lab, expect):
    lab = shared_lab.open([""], "insert.ipynb")
    panel = Panel(lab)
    lab.command("rtcx-lab:insert-fragment")
    lab.page.keyboard.type("mine")
    lab.command("rtcx-lab:insert-fragment")
    panel.root.get_by_role("button", name="+ Link").click()
    expect(lab.cell(3)).to_contain_text("%%link library1")
    first_lines = [source.partition("\n")[0] for source in lab.sources()]
    assert first_lines == ["%load_ext rtcx_lab", "%%cuda_fragment mine", "%%cuda_fragment fragment2", "%%link library1"]
    lab.run_all()
    assert lab.evaluate("list(library1.kernels)") == ["kernel1", "kernel2"]


def test_the_launchers_card_opens_the_tutorials(lab, expect):
    lab.start()
    lab.page.locator(".jp-LauncherCard", has_text="CUDA Tutorials").click()
    expect(lab.page.locator(".jp-NotebookPanel h1").first).to_be_visible()
    path = lab.page.evaluate("jupyterapp.shell.currentWidget.context.path")
    assert lab.server.root / path == min(lab.folder.glob("rtcx-tutorials/*.ipynb"))


@pytest.mark.parametrize(
    "folder", ["..", "../..", "way out", "missing", "a\0b", "x" * 300, None, 3], ids=lambda value: ascii(value)[:12]
)
def test_the_server_copies_only_into_its_own_folders(server, tmp_path, folder):
    (server.root / "way out").unlink(missing_ok=True)
    (server.root / "way out").symlink_to(tmp_path)
    with pytest.raises(urllib.error.HTTPError, match="400"):
        server.request("POST", "rtcx-lab/tutorials", {"folder": folder})
    assert [*tmp_path.iterdir(), *server.folder.glob("rtcx-tutorials")] == []


def test_the_server_copies_nothing_without_its_token(server):
    with pytest.raises(urllib.error.HTTPError, match="403"):
        server.request("POST", "rtcx-lab/tutorials", {"folder": ""}, token=False)
    assert list(server.root.glob("rtcx-tutorials")) == []


def test_notebook_7_has_it_all(new_lab, expect):
    lab = new_lab(app="notebook").open([*PROGRAM, "%%cuda_fragment broken\n__device__ int a = missing;"])
    lab.run_all()
    panel = Panel(lab)
    expect(panel.names("Fragments")).to_have_text(["op", "body", "broken"])
    expect(lab.cell(5).locator(".cm-lintRange-error")).to_have_text("missing")
    expect(lab.output(3).get_by_role("button", name="Inspect")).to_be_visible()
    panel.row("prog").click()
    assert lab.active_index() == 3
    panel.heading("Inspector").click()
    expect(panel.inspector).to_contain_text("blockIdx")
    lab.reload(fresh_kernel=True)
    expect(lab.output(3).locator(".rtcx-output-saved")).to_contain_text("registers")
    expect(lab.cell(5).locator(".cm-lintRange-error")).to_have_text("missing")
    # Notebook 7 logs errors of its own as it starts.
    assert [error for error in lab.errors if "rtcx" in error] == lab.outside_requests == []
