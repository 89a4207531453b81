"""Cards, the cache widget and the assembler, in one notebook."""

import os

import pytest

MARKUP = "</pre><script>window.attacked = true</script><img src=x onerror='window.attacked = true'>"
OP = "%%cuda_fragment op\n__device__ float op(float x) { return x * x; }"
CELLS = [
    "%load_ext rtcx_lab\nimport rtcx_lab as rtcx\nfrom rtcx_lab import xp\nrtcx.cache.clear()\n"
    "x = xp.linspace(-4, 4, 1000, dtype='float32'); y = xp.zeros_like(x); ints = xp.arange(8)",
    OP,
    "%%cuda_fragment wave\n__device__ float op(float x) { return __sinf(3 * x) / (1 + x * x); }",
    """%%cuda_fragment body
__device__ float op(float);
__global__ void apply(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, unused;
  if (i < n) y[i] = op(x[i]);
}""",
    "%link prog body op",
    "prog.apply[4, 256](x, y, x.size)",
    "%cuda_assemble",
    "%cuda_cache",
    "",
]
EDITED, LINK, LAUNCH, ASSEMBLER, CACHE, SPARE = 1, 4, 5, 6, 7, 8


@pytest.fixture(scope="module")
def lab(shared_lab):
    shared_lab.open(CELLS).run_all()
    yield shared_lab
    assert shared_lab.errors == [] and shared_lab.outside_requests == []


def shown(lab, index):
    lab.select(index)
    lab.cell(index).scroll_into_view_if_needed()
    return lab.output(index)


def pictures(lab, name, locator):
    """Set RTCX_SCREENSHOTS to a folder to see each view in both themes."""
    for theme in ("dark", "light") if (folder := os.environ.get("RTCX_SCREENSHOTS")) else ():
        lab.set_theme(theme)
        lab.screenshot(f"{folder}/{name}-{theme}.png", locator)


def test_a_card_turns_stale_and_follows_the_relink(lab, expect):
    card = shown(lab, LINK)
    expect(card).to_contain_text("apply(const float* x, float* y, int n)")
    lab.run(EDITED, OP.replace("x * x", "x / 0.3"))
    expect(card).to_contain_text("op changed")
    pictures(lab, "cards-stale", None)
    lab.run(LAUNCH)
    expect(card).not_to_contain_text("stale")
    expect(shown(lab, LINK)).to_contain_text("double precision")
    pictures(lab, "cards", None)
    lab.run(EDITED, OP)


def test_a_card_opens_into_the_inspector_by_keyboard(lab, expect):
    card = shown(lab, LINK)
    card.get_by_role("button", name="Inspect").press("Enter")
    expect(card.locator(".rtcx-card-inside")).to_contain_text("EXIT")
    pictures(lab, "card-open", lab.cell(LINK))
    card.get_by_role("button", name="Close", exact=True).press("Space")
    expect(card.locator(".rtcx-card-inside")).to_be_empty()


def test_an_error_shows_its_line_as_text_and_no_traceback(lab, expect):
    lab.run(SPARE, f"%%cuda_fragment bad\n__global__ void k() {{\n  oops; // {MARKUP}\n}}\n#warning {MARKUP}")
    output = shown(lab, SPARE)
    expect(output.locator("pre").first).to_contain_text(MARKUP)
    expect(output).to_contain_text("CompileError")
    expect(output).not_to_contain_text("Traceback")
    pictures(lab, "card-error", lab.cell(SPARE))
    lab.run(SPARE, f"rtcx.compile({'#warning ' + MARKUP!r}, name='<script>')")
    expect(output.locator(".rtcx-card b")).to_have_text("<script>")
    assert not lab.page.evaluate("window.attacked")


def test_the_assembler_links_and_launches(lab, expect):
    assembler = shown(lab, ASSEMBLER)
    assembler.get_by_label("float op(float)").select_option("wave")
    expect(assembler.locator("option", has_text="ints").first).to_be_disabled()
    # Typed letters must not reach the notebook, where each is a shortcut.
    assembler.get_by_role("textbox", name="int n").select_text()
    lab.page.keyboard.type("max(x.size, 1)")
    assembler.get_by_role("button", name="Launch", exact=True).click()
    expect(assembler).to_contain_text("256](x, y, max(x.size, 1))")
    expect(assembler.locator(".rtcx-assembler-array")).to_contain_text("float32[1000]")
    assert lab.evaluate("round(float(y[0]), 3)") == 0.032 and len(lab.sources()) == len(CELLS)
    pictures(lab, "assembler", lab.cell(ASSEMBLER))


def test_the_cache_widget_follows_sorts_evicts_and_clears(lab, expect):
    lab.run(SPARE, "rtcx.compile('', name='<b>zz');")
    cache = shown(lab, CACHE)
    names = cache.locator(".rtcx-cache-entries tbody td:nth-child(2)")
    expect(names.first).to_have_text("<b>zz")
    cache.get_by_role("button", name="name").press("Enter")
    cache.get_by_role("button", name="name").press("Enter")
    expect(names.first).to_have_text("wave")
    cache.get_by_role("button", name="name").press("a")  # the notebook's shortcut for a new cell
    assert len(lab.sources()) == len(CELLS)
    cache.get_by_label("Choose wave").press("Space")
    pictures(lab, "cache", lab.cell(CACHE))
    cache.get_by_role("button", name="Evict 1").click()
    expect(cache).to_contain_text("Evicted 1 entry.")
    expect(names.first).not_to_have_text("wave")
    cache.get_by_role("button", name="Clear").click()
    assert lab.evaluate("len(rtcx.cache.entries())") > 0
    cache.get_by_role("button", name="Clear all entries?").click()
    expect(cache).to_contain_text("The cache is empty.")
