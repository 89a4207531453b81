"""Compiling while typing, with real keystrokes."""

import pytest

from tests.browser.sample_cells import MARKUP, OP, PROGRAM


@pytest.fixture(scope="module")
def lab(shared_lab):
    shared_lab.open(PROGRAM).run_all()
    yield shared_lab
    assert shared_lab.errors == []


def retype(lab, line):
    """Replaces the last line of the operator's cell."""
    lab.cell(1).locator(".cm-line").last.click()
    for key in ("End", "Shift+Home"):
        lab.page.keyboard.press(key)
    lab.page.keyboard.insert_text(line[:-2])
    lab.page.keyboard.type(line[-2:], delay=20)


def test_a_pause_shows_errors_and_figures_and_shift_enter_finds_the_build(lab, expect):
    status, squiggle = lab.cell(1).locator(".rtcx-draft"), lab.cell(1).locator(".cm-lintRange-error")
    retype(lab, "__device__ float op(float x) { return x * y; }")
    expect(status).to_contain_text('line 2: identifier "y" is undefined')
    expect(squiggle).to_have_text("y")
    lab.pictures("drafts-error")

    retype(lab, "__device__ float op(float x) { return 6 / x; }")
    expect(status).to_have_attribute("data-state", "done")
    expect(status).to_contain_text("prog.apply")
    expect(status).to_contain_text("instructions +")
    expect(squiggle).to_have_count(0)
    lab.pictures("drafts-figures")
    assert "x * x" in lab.evaluate("op.source")

    lab.page.keyboard.press("Shift+Enter")
    expect(lab.output(1)).to_contain_text("compiled while you typed")
    expect(status).to_have_count(0)
    lab.run(4)
    assert lab.evaluate("[float(x[0]), prog.cache_state]") == [6.0, "draft"]


def test_typing_the_text_back_ends_the_draft_and_messages_stay_text(lab, expect):
    lab.run(1, OP)
    status = lab.cell(1).locator(".rtcx-draft")
    retype(lab, f"#error {MARKUP} ok")
    expect(status).to_contain_text("<script>attacked=1</script>")
    assert lab.page.evaluate("window.attacked") is None
    retype(lab, OP.partition("\n")[2])
    expect(status).to_have_count(0)
    expect(lab.cell(1).locator(".cm-lintRange-error")).to_have_count(0)


def test_an_open_inspector_previews_drafts(lab, expect):
    lab.run(1, OP)
    lab.output(3).get_by_role("button", name="Inspect").click()
    inspector = lab.output(3).locator(".rtcx-inspector")
    expect(inspector).to_contain_text("FMUL")
    retype(lab, "__device__ float op(float x) { return __sinf(x); }")
    expect(inspector.get_by_role("button", name="Preview the draft")).to_be_visible()
    lab.pictures("drafts-offer")
    inspector.get_by_role("button", name="Preview the draft").click()
    expect(inspector).to_contain_text("MUFU.SIN")
    retype(lab, "__device__ float op(float x) { return __cosf(x); }")
    expect(inspector).to_contain_text("MUFU.COS")
    expect(inspector).to_contain_text("Draft: this text has not been run")
    lab.pictures("drafts-preview")

    lab.run(4)
    expect(inspector).not_to_contain_text("Draft:")
    expect(inspector).to_contain_text("FMUL")
    expect(inspector).not_to_contain_text("MUFU")


def test_the_setting_turns_it_off(lab, expect):
    status = lab.cell(1).locator(".rtcx-draft")
    retype(lab, "__device__ float op(float x) { return x + 1; }")
    expect(status).to_have_attribute("data-state", "done")
    lab.command("rtcx-lab:toggle-drafts")
    expect(status).to_have_count(0)
    retype(lab, "__device__ float op(float x) { return x + 2; }")
    lab.page.wait_for_timeout(600)  # longer than the pause
    lab.wait_for_kernel()
    expect(status).to_have_count(0)
    lab.run(1)
    assert lab.evaluate("op.cache_state") == "miss"
