"""An output is its widget while that lives, and its saved HTML otherwise."""

import subprocess
import sys

import nbformat

from tests.browser.sample_cells import LOAD, MARKUP, OP, PROGRAM

VIEW, WIDGET = "application/vnd.rtcx-lab.view+json", "application/vnd.jupyter.widget-view+json"
OWN_WIDGET = """import ipywidgets
from rtcx_lab.notebook.widgets.display import bundle
button = ipywidgets.Button(description="alive")
handle = display(bundle("text", "<p>saved $x$</p>", button), raw=True, display_id=True)"""


def expect_card(expect, lab, index, alive):
    expect(lab.output(index).get_by_role("button", name="Inspect")).to_have_count(int(alive))
    expect(lab.output(index).locator(".rtcx-output-saved")).to_have_count(int(not alive))
    expect(lab.output(index)).to_contain_text("op(float")
    expect(lab.output(index)).not_to_contain_text("not found")


def test_a_card_outlives_a_reload_a_restart_and_its_kernel(shared_lab, expect):
    lab = shared_lab.open([LOAD, OP], "card.ipynb")
    lab.run_all()
    expect_card(expect, lab, 1, alive=True)
    lab.reload()
    expect_card(expect, lab, 1, alive=True)
    lab.restart_kernel()
    expect_card(expect, lab, 1, alive=False)
    lab.run_all()
    expect_card(expect, lab, 1, alive=True)
    lab.reload(fresh_kernel=True)
    lab.page.wait_for_timeout(2500)  # ipywidgets looks for a model for two seconds before it gives up
    expect_card(expect, lab, 1, alive=False)
    assert lab.errors == lab.outside_requests == []


def test_an_output_follows_updates_and_its_widgets_end(shared_lab, expect):
    lab = shared_lab.open([OWN_WIDGET, ""], "updates.ipynb")
    lab.run(0)
    expect(lab.output(0)).to_have_text("alive")
    lab.run(1, "button.close()")
    expect(lab.output(0)).to_have_text("saved $x$not live")
    lab.run(1, "other = ipywidgets.Button(description='next'); handle.update(bundle('', 'b', other), raw=True)")
    expect(lab.output(0)).to_have_text("next")
    lab.run(1, f"handle.update({{**bundle('', 'newer', other), '{VIEW}': {{'version': 2}}}}, raw=True)")
    expect(lab.output(0)).to_have_text("newernot live")
    assert lab.errors == []


def test_an_untrusted_notebooks_html_is_sanitized(shared_lab, expect):
    data = {"text/html": f"<b>kept</b>{MARKUP}", VIEW: {"version": 1}, WIDGET: {"model_id": "gone", "version_major": 2}}
    cell = nbformat.v4.new_code_cell("", outputs=[nbformat.v4.new_output("display_data", data)])
    lab = shared_lab.open([cell], "untrusted.ipynb")
    expect(lab.output(0).locator(".rtcx-output-saved b")).to_have_text("kept")
    assert lab.output(0).locator("script, [onerror]").count() == 0 and lab.page.evaluate("window.attacked") is None


def test_widgets_work_in_a_console(shared_lab, expect):
    lab = shared_lab.open([LOAD], "console.ipynb")
    path = f"{lab.folder.name}/console"
    lab.command("console:create", path=path, kernelPreference={"name": "python3"})
    lab.page.wait_for_function(
        "() => jupyterapp.shell.currentWidget.console?.sessionContext.kernelDisplayStatus === 'idle'"
    )
    lab.page.evaluate("code => jupyterapp.shell.currentWidget.console.inject(code)", OWN_WIDGET)
    expect(lab.page.locator(".jp-CodeConsole").get_by_role("button", name="alive")).to_be_visible()


def test_without_the_extension_widgets_work_and_nbconvert_shows_the_html(new_lab, expect):
    lab = new_lab(extension=False).open(PROGRAM)
    lab.run_all()
    assert lab.page.evaluate("jupyterapp.hasPlugin('rtcx-lab:outputs')") is False
    expect(lab.output(3).get_by_role("button", name="Inspect")).to_be_visible()
    lab.run(0, "%reload_ext rtcx_lab")
    assert lab.errors == lab.outside_requests == []

    lab.save()
    command = [sys.executable, "-m", "nbconvert", "--to", "html", "--template", "basic", "--no-input", "--stdout"]
    page = subprocess.run([*command, lab.folder / "test.ipynb"], capture_output=True, text=True, check=True).stdout
    assert "registers" in page and ">prog<" in page and "<script" not in page
