"""The inspector's views, in its exported file, which has the same scripts as the widget and loads at once."""

from pathlib import Path

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.notebook.widgets.inspector import Inspector

KERNELS = Path(__file__).parent.parent / "notebook" / "inspector"
HOSTILE = "</pre></script><script>window.hacked=1</script><img src=x onerror=window.hacked=1>"


def compiled(file, old="", new="", name=None):
    return rtcx.compile((KERNELS / f"{file}.cu").read_text().replace(old, new), name=name or file, arch=80)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Its names and its source hold markup."""
    body = compiled("body", "A tree", HOSTILE)
    before = rtcx.link([compiled("op", "fmaxf(fabsf(a), fabsf(b))", "a + b"), body], name="old", arch=80)
    after = rtcx.link([compiled("op"), body], name=HOSTILE, arch=80)
    path = tmp_path_factory.mktemp("inspector") / "page.html"
    Inspector(after.reduce, previous=before).export(path)
    return path


@pytest.fixture
def visit(browser):
    context, trouble = browser.new_context(), []

    def visit(path, width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 640})
        page.on("pageerror", lambda error: trouble.append(error.message))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        page.goto(path.as_uri())
        return page

    yield visit
    hacked = [page.evaluate("window.hacked") for page in context.pages]
    context.close()
    assert trouble == [] and not any(hacked)


def rows(page, pane, text=None):
    return page.get_by_role("listbox", name=pane).get_by_role("option").filter(has_text=text)


def lit(page, pane):
    return page.get_by_role("listbox", name=pane).locator(".rtcx-i-lit")


def test_the_panes_follow_the_pointer_across_fragments(visit, exported, expect):
    page = visit(exported)
    expect(rows(page, "Source", "</script>")).to_have_count(1)
    rows(page, "SASS", "FMNMX").first.hover()
    expect(page.locator(".rtcx-i-status")).to_contain_text("The minimum of floats")
    expect(page.locator(".rtcx-i-status")).to_contain_text("op:3, inlined at body:14")
    expect(lit(page, "Source").filter(has_text="fmaxf")).to_be_in_viewport()
    expect(lit(page, "PTX").filter(has_text="max.f32").first).to_be_in_viewport()

    rows(page, "Source", "return x * n").click()
    page.mouse.move(0, 0)
    expect(lit(page, "SASS").filter(has_text="FMUL")).to_be_in_viewport()
    expect(lit(page, "SASS").filter(has_text="FMNMX")).to_have_count(0)


def test_search_directives_and_the_kernel_picker_by_keyboard(visit, exported, expect):
    page = visit(exported)
    page.get_by_role("listbox", name="SASS").focus()
    for key in "Home", "ArrowDown":
        page.keyboard.press(key)
    expect(page.locator(".rtcx-i-status")).to_contain_text("body:6")
    page.keyboard.press("/")
    page.keyboard.type("bar.sync")
    expect(page.locator(".rtcx-i-found")).to_have_text("1 of 18")
    page.keyboard.press("Shift+Enter")
    expect(page.locator(".rtcx-i-found")).to_have_text("18 of 18")
    expect(page.locator("[role=option][aria-selected=true] mark").first).to_be_in_viewport()
    page.keyboard.press("Escape")
    expect(page.locator("mark")).to_have_count(0)

    page.get_by_label("Kernel").select_option("clear")
    expect(rows(page, "PTX").first).to_have_text("clear(float*)")
    expect(rows(page, "PTX", ".reg")).to_have_count(0)
    page.get_by_label("Directives").press("Space")
    expect(rows(page, "PTX", ".reg").first).to_be_visible()


def test_resources_difference_and_links(visit, exported, expect):
    page = visit(exported)
    page.get_by_role("tab", name="Listing").press("ArrowRight")
    occupancy = page.get_by_role("slider", name="Occupancy")
    occupancy.press("Home")
    expect(occupancy).to_contain_text("32 threads: 50% in 32 blocks, limited by the number of blocks")
    page.get_by_role("slider", name="Live registers").press("End")
    page.keyboard.press("Enter")
    expect(page.locator("[role=option][aria-selected=true]")).to_contain_text("RET")

    page.get_by_role("tab", name="Difference").click()
    expect(page.locator("[data-side=after]").filter(has_text="FMNMX R#").first).to_be_visible()
    page.get_by_label("Normalise registers").uncheck()
    expect(page.get_by_role("listbox")).not_to_contain_text("R#")
    page.get_by_role("radio", name="Source").click()
    expect(page.locator("[data-side=before]")).to_contain_text("return a + b;")
    rows(page, "Changes", "unchanged lines").click()
    expect(rows(page, "Changes", "scale = 2.0f")).to_be_visible()

    page.get_by_role("tab", name="Links").click()
    expect(page.locator(".rtcx-i-symbol[data-fate=dropped]")).to_contain_text("unused")
    expect(page.locator(".rtcx-i-curves path[d]")).to_have_count(4)


def test_every_view_fits_a_side_panel(visit, exported, expect):
    page = visit(exported, width=350)
    for view in "Listing", "Resources", "Difference", "Links":
        page.get_by_role("tab", name=view).click()
        expect(page.locator(".rtcx-i-waiting")).to_have_count(0)
        assert page.locator(".rtcx-inspector").evaluate("node => node.scrollWidth <= node.clientWidth"), view


def test_only_the_visible_rows_are_drawn(visit, tmp_path, expect):
    source = "// a line\n" * 40_000 + "__global__ void k(int* x) { *x = 1; }"
    rtcx.compile(source).inspect().export(tmp_path / "long.html")
    page = visit(tmp_path / "long.html")
    expect(rows(page, "Source", "__global__")).to_be_in_viewport()
    page.get_by_role("listbox", name="Source").press("Home")
    expect(rows(page, "Source").nth(1)).to_have_text("1// a line")
    assert page.get_by_role("option").count() < 150


def test_a_traces_heat_map(visit, tmp_path, expect):
    kernel = compiled("wasteful", name=HOSTILE).wasteful
    with pytest.warns(rtcx.RtcxWarning):
        trace = kernel.simulate[1, (32, 32)](np.ones(1024, "f"), np.ones((32, 4), "f"), np.ones(1024, "f"))
    trace.inspect().export(tmp_path / "trace.html")
    page = visit(tmp_path / "trace.html")
    page.get_by_role("button", name="of tile").click()
    expect(page.locator("[role=option][aria-selected=true]")).to_contain_text("tile[x][y]")
    page.get_by_role("radio", name="Bank conflicts").click()
    page.get_by_text("992", exact=True).last.hover()
    expect(page.locator(".rtcx-i-status")).to_contain_text("32 shared requests, of 32.0 passes each")
