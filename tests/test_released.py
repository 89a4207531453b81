"""The examples in the manual of release 0.1.0, and files that it wrote. Never edit what is in released/."""

from pathlib import Path

import pytest

import rtcx_lab as rtcx
from tests import test_docs
from tests.test_docs import blocks, cells

RELEASED = Path(__file__).parent / "released"
PAGES = sorted(RELEASED.glob("*.md"))
# What is still in the manual is run from there.
CURRENT_EXAMPLES = {code for page in test_docs.PAGES for code in blocks(page, "python")}
CURRENT_NOTEBOOKS = [cells(page) for page in test_docs.PAGES]


def test_the_examples_that_left_the_manual_still_run(device, tmp_path, monkeypatch):
    examples = [code for page in PAGES for code in blocks(page, "python")]
    assert len(examples) > 20
    for number, example in enumerate(examples):
        if example not in CURRENT_EXAMPLES and (device.name == "gpu" or not example.startswith("# Needs a GPU")):
            (folder := tmp_path / str(number)).mkdir()
            test_docs.test_an_example_runs(device, example, folder, monkeypatch)


@pytest.mark.parametrize("page", [page for page in PAGES if cells(page)], ids=lambda page: page.name)
def test_a_pages_cells_still_run(device, notebook, page):
    if cells(page) in CURRENT_NOTEBOOKS:
        pytest.skip("the manual still has these cells")
    test_docs.test_a_pages_cells_run_in_order(device, notebook, page)


@pytest.mark.parametrize("file", ["scale.rtcx", "scale-saved.rtcx"])
def test_a_file_in_which_int64_t_was_long_long_links_with_new_code(device, file):
    body = rtcx.compile(
        """#include <cstdint>
        __device__ int64_t scale(const int64_t* x, int64_t by);
        __global__ void k(int64_t* v) { *v = scale(v, 3); }"""
    )
    values = device.array([2**40], "int64")
    rtcx.link([body, RELEASED / file]).k[1, 1](values)
    assert device.numpy(values)[0] == 3 * 2**40
