"""Cards, the cache widget and the assembler, in one notebook."""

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


def test_a_card_turns_stale_and_follows_the_relink(lab, expect):
    card = shown(lab, LINK)
    expect(card).to_contain_text("apply(const float* x, float* y, int n)")
    lab.run(EDITED, OP.replace("x * x", "x / 0.3"))
    expect(card).to_contain_text("op changed")
    lab.pictures("cards-stale")
    lab.run(LAUNCH)
    expect(card).not_to_contain_text("stale")
    expect(shown(lab, LINK)).to_contain_text("double precision")
    lab.pictures("cards")
    lab.run(EDITED, OP)


def test_a_card_opens_into_the_inspector_by_keyboard(lab, expect):
    card = shown(lab, LINK)
    card.get_by_role("button", name="Inspect").press("Enter")
    expect(card.locator(".rtcx-card-inside")).to_contain_text("EXIT")
    lab.pictures("card-open", lab.cell(LINK))
    card.get_by_role("button", name="Close", exact=True).press("Space")
    expect(card.locator(".rtcx-card-inside")).to_be_empty()


def test_an_error_shows_its_line_as_text_and_no_traceback(lab, expect):
    lab.run(SPARE, f"%%cuda_fragment bad\n__global__ void k() {{\n  oops; // {MARKUP}\n}}\n#warning {MARKUP}")
    output = shown(lab, SPARE)
    expect(output.locator("pre").first).to_contain_text(MARKUP)
    expect(output).to_contain_text("CompileError")
    expect(output).not_to_contain_text("Traceback")
    lab.pictures("card-error", lab.cell(SPARE))
    lab.run(SPARE, f"rtcx.compile({'#warning ' + MARKUP!r}, name='<script>')")
    expect(output.locator(".rtcx-card b")).to_have_text(["<script>", "warning"])
    assert not lab.page.evaluate("window.attacked")
