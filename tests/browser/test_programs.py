"""A `%%cuda` cell in JupyterLab: its colours, output, card, squiggles and row in the panel."""

from tests.browser.panel import Panel
from tests.browser.sample_cells import LOAD

PROGRAM = r"""%%cuda demo --args 4096
#include <cstdio>
#include <cstdlib>
__global__ void fill(int* x) { x[threadIdx.x] = 7; }
int main(int argc, char** argv) {
  int *x, threads = atoi(argv[1]);
  cudaMalloc(&x, threads * sizeof(int));
  fill<<<1, threads>>>(x);
  printf("launched <b>%d</b>\n", threads);
}"""


def test_a_program_is_coloured_underlined_listed_and_inspected(lab, expect):
    lab.open([LOAD, PROGRAM, "demo.run(32)"])
    expect(lab.cell(1).locator(".cm-content")).to_have_attribute("data-language", "cuda")
    panel, underlined = Panel(lab), lab.cell(1).locator(".cm-lintRange-error")
    lab.run(0)
    lab.run(1)
    expect(lab.output(1)).to_contain_text("launched <b>4096</b>")
    expect(lab.output(1)).to_contain_text("registers")
    expect(underlined.first).to_contain_text("fill<<<1, threads>>>(x);")
    expect(panel.names("Programs")).to_have_text(["demo"])
    expect(panel.names("Kernels")).to_have_text(["demo.library.fill"])
    lab.pictures("program")

    lab.run(2)
    expect(lab.output(2)).to_contain_text("fill<<<1, 32>>>")
    expect(underlined).to_have_count(0)
    lab.output(1).get_by_role("button", name="Inspect").click()
    expect(lab.output(1)).to_contain_text("STG")
    panel.row("demo.library.fill").click()
    panel.heading("Inspector").click()
    expect(panel.inspector).to_contain_text("STG")
    assert not lab.errors
