"""The panel, the cards, the squiggles and the saved file agree with what a launch runs."""

import random
import re
from pathlib import Path

import pytest

from tests.browser.panel import Panel
from tests.browser.sample_cells import LOAD
from tests.notebook import random_notebook as model

ENDLESS = (Path(__file__).parents[1] / "kernels" / "endless_compile.cu").read_text()
INDEX = {cell: index for index, cell in enumerate(model.CELLS, 1)}
HEADER, OP, BODY, LINK = INDEX.values()
LAUNCH, SPARE, OTHER = 5, 6, 7
BROKEN = {OP: model.op(1, name="opp"), HEADER: model.header("oops")}
ROWS = {model.HEADER: "k.cuh", model.OP: "op", model.BODY: "body", model.LINK: "prog"}


@pytest.fixture(scope="module")
def tab(shared_lab):
    shared_lab.open([LOAD, *model.FIRST.values(), model.LAUNCH, "", ""])
    shared_lab.panel = Panel(shared_lab)
    yield shared_lab
    assert shared_lab.errors == shared_lab.outside_requests == []


@pytest.fixture
def lab(tab):
    for index, text in enumerate([*model.FIRST.values(), model.LAUNCH, "", ""], 1):
        tab.edit(index, text)
    tab.run_all()
    return tab


def squiggles(lab, index):
    return lab.cell(index).locator(".cm-lintRange-error")


def saved_html(lab, index):
    return "".join(output.data["text/html"] for output in lab.save().cells[index].outputs if "data" in output)


def press_interrupt(lab):
    lab.command("notebook:interrupt-kernel")
    lab.wait_for_kernel()


def test_an_edit_is_marked_for_as_long_as_it_has_not_been_run(lab, expect):
    mark = lab.panel.row("op").locator(".rtcx-panel-edited")
    lab.edit(OP, model.op(2))
    expect(mark).to_be_visible()
    expect(lab.output(OP).locator(".rtcx-card-edited")).to_be_visible()
    lab.select(OP)
    lab.command("notebook:clear-cell-output")
    lab.select(OTHER)
    lab.command("notebook:insert-cell-below")
    lab.run(OTHER + 1, model.op(3))
    lab.command("notebook:delete-cell")
    expect(mark).to_be_visible()
    lab.edit(OP, model.op(3))
    expect(mark).to_have_count(0)


@pytest.mark.parametrize("index", BROKEN)
def test_a_failure_goes_once_its_cause_is_mended(lab, expect, index):
    at_fault, mended = BODY if index == OP else HEADER, lab.sources()[index]
    lab.run(index, BROKEN[index])
    lab.run(LINK)
    expect(lab.output(LINK)).to_contain_text("the build failed")
    expect(squiggles(lab, at_fault)).to_have_count(1)
    lab.run(index, mended)
    lab.run(LAUNCH)
    expect(lab.output(LAUNCH)).to_have_text("111")
    expect(lab.output(LINK)).to_contain_text("built again since the error below")
    expect(lab.output(LINK)).not_to_contain_text("the build failed")
    expect(squiggles(lab, at_fault)).to_have_count(0)


@pytest.mark.parametrize("index", BROKEN)
def test_an_error_first_met_at_a_launch_has_a_card_and_a_squiggle(lab, expect, index):
    lab.run(index, BROKEN[index])
    lab.run(LAUNCH)
    expect(lab.output(LINK if index == OP else OP)).to_contain_text("the build failed")
    expect(squiggles(lab, BODY if index == OP else HEADER)).to_contain_text("op()" if index == OP else "oops")


def test_a_misspelt_input_is_underlined(lab, expect):
    lab.run(LINK, "%%link prog\nbody\n  po  # the operator")
    expect(squiggles(lab, LINK)).to_have_text("po")


@pytest.mark.parametrize("how", ["too large", "timeout", "interrupt"])
def test_a_fragment_whose_own_link_fails_is_failed(lab, expect, how):
    too_large = "__global__ void k(float* x) { __shared__ float s[100000]; s[threadIdx.x] = *x; *x = s[int(*x)]; }"
    cell = f"%%cuda_fragment bad {'--timeout 1' * (how == 'timeout')}\n{too_large if how == 'too large' else ENDLESS}"
    lab.start_running(SPARE, cell)
    if how == "interrupt":
        expect(lab.output(SPARE)).to_contain_text(re.compile(r"bad.* s$"))
        press_interrupt(lab)
    error = {"too large": "LinkError", "timeout": "CompileTimeout", "interrupt": "KeyboardInterrupt"}[how]
    expect(lab.output(SPARE)).to_contain_text(error)
    assert lab.save().cells[SPARE].outputs[-1].ename == error
    expect(lab.panel.row("bad")).to_have_attribute("data-mark", "failed")


def test_the_saved_card_is_the_one_on_screen(lab, expect):
    lab.run(OP, model.op("int(sinf(clock()))"))
    expect(lab.output(LINK)).to_contain_text("op changed")
    assert "op changed" in saved_html(lab, LINK)
    registers = lab.evaluate("prog.apply.registers")
    lab.run(SPARE, "pass")
    expect(lab.output(LINK)).to_contain_text(re.compile(rf"{registers} registers \+"))
    assert f"{registers} registers" in saved_html(lab, LINK) and "stale" not in saved_html(lab, LINK)


def test_a_loop_around_a_link_gives_one_card_for_each(lab, expect):
    lab.run(SPARE, "%%cuda_fragment op2\n__device__ int op() { __shared__ int s[9]; return atomicAdd(s + 8, 1); }")
    for _ in range(2):
        lab.run(OTHER, 'for o in ["op", "op2"]:\n    %link v body {o}')
        first, second = (lab.output(OTHER).locator(".rtcx-card").nth(index) for index in (0, 1))
        expect(first).to_contain_text(re.compile(r"since replaced.* 0 B shared"))
        expect(second).to_contain_text("36 B shared")
        expect(second).not_to_contain_text("since replaced")


def test_a_build_that_the_panel_starts_is_shown_and_waits_once_stopped(lab, expect):
    inspector = lab.panel.section("Inspector")
    lab.run(SPARE, '%%cuda_fragment slow\n#include "k.cuh"\n' + ENDLESS.replace("<15>", "<K>"))
    narrow = lab.panel.root.bounding_box()["width"]
    lab.panel.heading("Inspector").click()
    expect(lab.panel.inspector).to_contain_text("blow_up")
    lab.panel.root.get_by_role("button", name="Pin").click()
    assert lab.panel.root.bounding_box()["width"] > narrow

    lab.run(HEADER, model.header(15))
    stop = lab.panel.root.get_by_role("button", name="Stop")
    expect(lab.panel.root.locator(".rtcx-panel-busy")).to_contain_text(re.compile(r"· \d+ s"))
    lab.run(OTHER, "print('not held up')")
    expect(lab.output(OTHER)).to_have_text("not held up")
    stop.click()
    expect(lab.panel.row("slow")).to_contain_text("it was interrupted")
    expect(stop).to_be_hidden()

    # Nothing starts it again, or this link would wait for it.
    lab.run(OTHER, "get_ipython().Completer.complete('slow.'); pass")
    lab.run(LINK)
    expect(lab.output(LINK)).to_contain_text("registers")
    expect(lab.panel.row("slow")).to_contain_text("it was interrupted")

    # A cell that needs the compiler says what it waits for, and Interrupt stops both.
    inspector.get_by_role("button", name="Show the current build").click()
    expect(stop).to_be_visible()
    lab.start_running(LINK)
    expect(lab.output(LINK)).to_contain_text("Waiting for a build that a widget started")
    press_interrupt(lab)
    expect(stop).to_be_hidden()

    lab.panel.root.get_by_role("button", name="Pin").click()
    lab.panel.heading("Inspector").click()
    expect(lab.panel.root).to_have_css("width", re.compile(rf"^{narrow:.0f}(\.|px)|^{narrow - 1:.0f}\."))


def test_a_long_name_wraps_before_the_button(lab, expect):
    lab.run(SPARE, f"%%cuda_fragment {'long' * 60}\n__global__ void {'k' * 200}() {{}}")
    facts = lab.output(SPARE).locator(".rtcx-card-facts")
    expect(facts).to_contain_text("registers")
    assert facts.evaluate("node => [node, ...node.querySelectorAll('*')].every(n => n.scrollWidth <= node.clientWidth)")


def test_views_hold_through_a_reload_and_a_restart(lab, expect):
    lab.run(SPARE, "%%cuda_fragment k\n__global__ void first() {}")
    lab.edit(OP, model.op(2))
    lab.reload()
    expect(lab.panel.row("op")).to_have_attribute("data-mark", "edited")
    lab.run(OTHER, "%%cuda_fragment k\n__global__ void second() {}")
    expect(lab.output(SPARE)).to_contain_text(re.compile(r"since replaced.*first\(\)"))
    assert re.search(r"since replaced.*first\(\)", saved_html(lab, SPARE))

    lab.run(HEADER, "%%cuda_header k.cuh\nusing Number = oops;\nconstexpr int K = 1;")
    lab.run(LAUNCH)
    expect(squiggles(lab, HEADER)).to_have_text("oops")
    lab.restart_kernel()
    expect(lab.output(OP)).to_contain_text(re.compile("the build failed.*not live", re.DOTALL))
    expect(squiggles(lab, HEADER)).to_have_text("oops")
    lab.run(0)
    lab.run(HEADER, "%%cuda_header k.cuh\nusing oops = int;\nusing Number = oops;\nconstexpr int K = 1;")
    expect(squiggles(lab, HEADER)).to_have_count(0)


def test_through_random_steps_every_view_agrees_with_a_launch(lab, expect):
    rng, texts, ran = random.Random(17), dict(model.FIRST), dict(model.FIRST)
    lab.restart_kernel()
    lab.run_all()
    steps = ["edit"] * 8 + ["edit and run"] * 14 + ["run"] * 4 + ["reload", "restart"]
    rng.shuffle(steps)
    for step in steps:
        cell, text = model.random_edit(rng)
        if "edit" in step:
            texts[cell] = text
            lab.edit(INDEX[cell], text)
        if "run" in step:
            ran[cell] = texts[cell]
            lab.run(INDEX[cell])
        if step == "reload":
            lab.reload()
        if step == "restart":
            lab.restart_kernel()
            expect(lab.output(OP)).to_contain_text("not live")
            expect(lab.panel.root).to_contain_text("has not loaded rtcx-lab")
            for index in range(LAUNCH):
                lab.run(index)
            ran = dict(texts)

        for cell, name in ROWS.items():
            expect(lab.panel.row(name).locator(".rtcx-panel-edited")).to_have_count(int(texts[cell] != ran[cell]))
        for cell in set(model.CELLS) - model.cells_at_fault(ran):
            expect(squiggles(lab, INDEX[cell])).to_have_count(0)

        lab.run(LAUNCH)
        trouble = lab.panel.root.locator("[data-mark=failed], [data-mark=stale]")
        cards = lab.page.locator(".rtcx-card").filter(has_text=re.compile("the build failed|stale"))
        if result := model.expected(ran):
            expect(lab.output(LAUNCH)).to_contain_text(re.compile(rf"{result}\s*$"))
            expect(trouble).to_have_count(0)
            expect(cards).to_have_count(0)
        else:
            expect(lab.output(LAUNCH)).to_contain_text("Error")
            expect(lab.panel.row("prog")).to_have_attribute("data-mark", re.compile("failed|stale"))
            expect(cards.first).to_be_attached()
            if texts == ran:
                expect(lab.page.locator(".cm-lintRange-error").first).to_be_attached()
