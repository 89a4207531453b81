from pathlib import Path

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.api.handles import linked_kernel
from rtcx_lab.backends.guard.profile_launch import describe
from rtcx_lab.formats.profiler_report import read_profiler_report
from rtcx_lab.notebook.widgets.inspector import Inspector


@pytest.fixture(scope="module")
def trace(text_of):
    kernel = rtcx.compile(text_of("wasteful"), name="w").wasteful
    with pytest.warns(rtcx.RtcxWarning, match="race"):
        return kernel.simulate[1, (32, 32)](np.ones(1024, "f"), np.ones((32, 4), "f"), np.ones(1024, "f"))


def column(data, name):
    """Each line's figure and heat."""
    index = [column["name"] for column in data["columns"]].index(name)
    return {line: tuple(cells[index][:2]) for line, cells in data["files"][0]["cells"] if cells[index][0]}


def test_only_waste_is_hot(trace, ask):
    data = ask(trace.inspect(), "trace")
    # A float4 for each lane needs all of its 16 sectors. A float for every other lane does not.
    assert column(data, "Sectors / request") == {4: ("4.0", 0), 6: ("16.0", 0), 8: ("16.0", 0.667)}
    assert column(data, "Bank conflicts") == {4: ("0", 0), 5: ("992", 1)}
    assert column(data, "Divergence")[7][0] == "32"
    assert column(data, "Races") == {4: ("1", 1), 5: ("1", 1)}
    assert data["columns"][data["column"]]["name"] == "Races"
    assert "writes it at w:4" in data["findings"][0]["text"] and data["findings"][0]["line"] == ["w", 5]


BROKEN = """__global__ void broken(int* o, int n) {
  int sum;
  for (int i = 0; i < n; i++) sum += o[64 + i];
  o[threadIdx.x] = sum;
  o[100] += threadIdx.x;
  o[101] = threadIdx.x;
  o[102] = threadIdx.x;
  if (threadIdx.x < 32) { o[threadIdx.x]++; __syncthreads(); }
  else { __syncthreads(); o[threadIdx.x]--; }
}"""


def test_every_kind_of_finding_is_shown_in_every_form(ask):
    with pytest.warns(rtcx.RtcxWarning):
        trace = rtcx.compile(BROKEN, name="b").broken.simulate[1, 64](np.ones(128, "int32"), 8)
    data, forms = ask(trace.inspect(), "trace"), trace._repr_mimebundle_()
    assert column(data, "Unset values") == {2: ("source", 0.5), 4: ("used", 1)}
    assert {*column(data, "Races")} == {5, 6, 7, 8, 9}
    assert len(data["findings"]) == len(trace.races) + 1 > 4
    for text in forms["text/plain"], forms["text/html"]:
        assert all(words in text for words in ("race on o[102]", "meet at different", "declared at b:2"))


def test_a_trace_displays_as_a_table_of_its_lines(trace):
    forms = trace._repr_mimebundle_()
    (row,) = (row for row in forms["text/plain"].splitlines() if row.startswith("w:5"))
    assert "float value = tile[x][y];" in row and "992" in row
    assert "<table" in forms["text/html"] and "rgba(240,96,32,0.60)" in forms["text/html"]


def test_a_trace_that_was_not_simulated_falls_back_to_its_repr():
    assert rtcx.Trace("k")._repr_mimebundle_() is None
    with pytest.raises(rtcx.RtcxError, match=r"kernel\.simulate"):
        Inspector(rtcx.Trace("k"))


def test_a_profiles_stalls_stand_beside_the_source_and_the_sass(prog, ask):
    sass = ask(Inspector(prog.reduce), "listing")["sass"]
    row = next(row for row, text in enumerate(sass["text"]) if text.startswith("kSTS"))
    waits, meets = {"long_scoreboard": 60, "selected": 5}, {"barrier": 35}
    stalls = {("body", 8): waits, ("body", 15): meets, ("<no line information>", 0): {"drain": 0}}
    inspector = rtcx.Profile(
        "reduce", 2.5e-5, 0.8, 0.1, 0.5, 1.0, stalls, {sass["position"][row]: waits}, prog.reduce
    ).inspect()
    data = ask(inspector, "profile")
    assert [tile["value"] for tile in data["tiles"]] == ["25.00 µs", "80%", "10%", "50%", "100%"]
    assert column(data, "Samples") == {8: ("65.0%", 1), 15: ("35.0%", 0.538)}
    assert column(data, "Barrier") == {15: ("35.0%", 0.538)}
    assert data["findings"][0]["text"].startswith("60% of samples are long scoreboard (waiting for data from global")
    samples = {str(row): ["100.0%", 1, "Samples: 60 long scoreboard, 5 selected."]}
    assert ask(inspector, "listing")["sass"]["samples"] == samples
    assert "samples" not in ask(inspector, "listing", "clear")["sass"]
    assert "Memory throughput 80%" in inspector.as_text()


def test_a_report_from_nsight_compute(ask):
    folder = Path(__file__).parents[2] / "backends" / "cuda"
    kernel = rtcx.compile((folder / "profiled.cu").read_text(), name="cell", arch=90).stream
    profile = describe(linked_kernel(kernel), read_profiler_report((folder / "reports" / "ncu-stream.txt").read_text()))
    text = profile._repr_mimebundle_()["text/plain"]
    assert "Duration 115.6 µs" in text and "y[i] += 2 * x[i];" in text
    assert all("(" in column["help"] for column in ask(profile.inspect(), "profile")["columns"][1:])


def test_a_profile_with_no_samples(prog, ask):
    inspector = rtcx.Profile("clear", 2e-6, 0, 0, 0, 1, {}, {}, prog.clear).inspect()
    assert "no samples" in ask(inspector, "profile")["note"] and "Duration 2.00 µs" in inspector.as_text()
