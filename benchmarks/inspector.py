"""Times the inspector on a kernel of 40,000 SASS lines: making its data, and using it in Chromium.

    python benchmarks/inspector.py

It needs Playwright and Chromium, and no GPU.
"""

import difflib
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from _tables import heading, row
from playwright.sync_api import sync_playwright

import rtcx_lab as rtcx
from rtcx_lab.notebook.widgets.inspector import Inspector
from rtcx_lab.views.inspector.difference import aligned, normalised
from rtcx_lab.views.inspector.inspection import Question

HERE = Path(__file__).parent
LINES = 40_000
DIFFLIB_LINES = 5000


def progress(text):
    print(text, file=sys.stderr)


def build(is_long, seed):
    source = HERE / "kernels" / "long_listing.cu"
    return rtcx.compile(source, defines={"LONG": int(is_long), "SEED": seed}, timeout=600)


def cpu_ms(work):
    started = time.process_time()
    result = work()
    return (time.process_time() - started) * 1000, result


def data_times(before, after):
    """With the compiler's and nvdisasm's output at hand, so that only the inspector's own work counts."""
    for kernel in (before, after):
        assert kernel.ptx and kernel.sass
    inspection = Inspector(after, previous=before).inspection
    listing_ms, listing = cpu_ms(lambda: inspection.answer(Question("listing", None, "mix")))
    changes_ms, changes = cpu_ms(lambda: inspection.answer(Question("changes", None, "mix", "sass")))
    assert changes["counts"]["changed"]
    lines = {language: len(listing[language]["kind"].replace("d", "")) for language in ("ptx", "sass")}
    return lines, {"Make the listing's data": listing_ms, "Make the difference's data": changes_ms}


def alignment_times(before, after):
    sides = []
    for kernel in (before, after):
        rows = Inspector(kernel).inspection.build.entry("mix").rows("sass")
        sides.append([normalised(row.text) for row in rows if row.kind == "instruction"][:DIFFLIB_LINES])
    aligned([], [])
    ours, pairs = cpu_ms(lambda: aligned(*sides))
    theirs, _ = cpu_ms(lambda: difflib.SequenceMatcher(None, *sides, autojunk=False).get_opcodes())
    assert len(pairs) >= DIFFLIB_LINES
    return ours, theirs


def browser_times(path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.goto(path.as_uri())
        page.get_by_role("tab", name="Listing").wait_for()
        times = page.evaluate((HERE / "inspector.js").read_text(encoding="utf-8"))
        browser.close()
    return times


def main():
    progress("compiling")
    small, large = ([build(is_long, seed).mix for seed in (1, 2)] for is_long in (False, True))
    progress("making data")
    (few, quick), (lines, slow) = data_times(*small), data_times(*large)
    assert lines["sass"] >= LINES, lines
    ours, theirs = alignment_times(*small)
    progress("drawing")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.html")
        Inspector(large[1], view="links").export(path)
        drawn = browser_times(path)
    assert drawn["lastRow"] >= LINES and drawn["matches"] > 1000 and drawn["lit"] > 0 and drawn["rows"] < 300

    heading(f"In Chromium, {lines['sass']:,} SASS and {lines['ptx']:,} PTX lines", "ms", "Drawing every row", "Ratio")
    opening, peer = drawn["opening"], drawn["everyRow"]
    row("Open the listing", f"{opening:.0f}", f"{peer:,.0f}", f"{peer / opening:.0f}×")
    for label, key in (
        ("Scroll three rows", "wheel"),
        ("Jump to another screenful", "jump"),
        ("Point at a line", "hover"),
        ("Search", "search"),
    ):
        median = statistics.median(drawn[key])
        row(f"{label}, median", f"{median:.1f}", "", "")

    print()
    heading("In Python, CPU ms", f"{few['sass']:,} lines", f"{lines['sass']:,} lines", "Growth for each line")
    for label in slow:
        growth = slow[label] / quick[label] * few["sass"] / lines["sass"]
        row(label, f"{quick[label]:,.0f}", f"{slow[label]:,.0f}", f"{growth:.2f}×")

    print()
    heading("Lining up two listings, CPU ms", "rtcx-lab", "difflib", "Ratio")
    row(f"{DIFFLIB_LINES:,} lines", f"{ours:.1f}", f"{theirs:,.0f}", f"{theirs / ours:,.0f}×")


if __name__ == "__main__":
    main()
