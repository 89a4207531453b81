"""Results as text, exports and HTML, from samples that are given."""

import csv
import io
import json
import re
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.measure.compare.result import ComparisonRow
from rtcx_lab.measure.sweep.result import SweepRow
from rtcx_lab.measure.text import label, rate_text
from rtcx_lab.util.amounts import time_text
from rtcx_lab.views.html import Tag

HOSTILE = "<script>|*x*</script>"


def timing(microseconds, **more):
    return rtcx.Timing(tuple(microseconds * 1e-6 * factor for factor in (0.99, 1, 1, 1, 1.01)), "Card", **more)


@pytest.fixture
def comparison():
    rows = (
        ComparisonRow({"T": np.float32, "n": np.int64(1024)}, timing(20), timing(15), "FAST"),
        ComparisonRow({"T": HOSTILE, "n": 2**20}, timing(2000), timing(2200, notes=("Mind this.",)), "SLOW"),
    )
    return rtcx.Comparison(rows, True)


@pytest.fixture
def sweep():
    kernel = rtcx.compile("__global__ void fill(int* y) { y[threadIdx.x] = 7; }").fill

    def row(tile, block, unroll, microseconds):
        values = {"UNROLL": unroll, "TILE": tile, "block": block}
        return SweepRow(values, "ok", (1, 1, 1), (block, 1, 1), 0, None, timing(microseconds), kernel)

    failed = SweepRow({"UNROLL": 1, "TILE": 32, "block": 32}, "build failed", (1, 1, 1), (32, 1, 1), 0, HOSTILE)
    rows = row(8, 32, 1, 40), row(8, 32, 2, 30), row(8, 64, 1, 20), row(16, 4, 1, 10), row(16, 64, 1, 50), failed
    return rtcx.Sweep(rows, True)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0.00 µs"), (1.954e-6, "1.95 µs"), (1e-4, "100.0 µs"), (999.99e-6, "1.000 ms"), (12.5, "12.50 s")],
)
def test_a_time_has_its_unit(seconds, text):
    assert time_text(seconds) == text


def test_other_quantities():
    assert time_text(-1e-9, "+") == "+0.00 µs"
    assert [rate_text(rate, "B") for rate in (0, 3.35e12, 999.99e9)] == ["0 B/s", "3.35 TB/s", "1 TB/s"]
    assert [label(value) for value in ((16, 8), np.float32, "a\nb")] == ["16×8", "float32", "a b"]


def test_a_timing_gives_throughput_and_its_share():
    plain = timing(100)
    assert (plain.bandwidth, plain.bandwidth_share, plain.flop_rate, plain.flop_share) == (None,) * 4
    rated = replace(plain, _bytes=1e8, _flops=1e9, _peak_bandwidth=2e12, _peak_flop_rate=4e13)
    assert (rated.bandwidth, rated.bandwidth_share, rated.flop_share) == pytest.approx((1e12, 0.5, 0.25))
    assert repr(rated) == (
        "<Timing 100.0 µs ± 0.00%, 1 TB/s (50% of peak), 10 TFLOP/s (25% of peak), 5 samples, on Card, L2 flushed>"
    )
    assert "50% of 2 TB/s" in rated._repr_html_()
    idle = replace(rated, samples=(0.0,) * 5)
    assert idle.bandwidth is None and "0.00 µs" in idle._repr_html_()


def test_the_table_for_a_pull_request(comparison):
    lines = comparison.to_markdown().splitlines()
    cells = [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines[:4]]
    assert cells[0] == ["T", "n", "Ref Time", "Ref Noise", "Cmp Time", "Cmp Noise", "Diff", "%Diff", "Status"]
    assert cells[2] == ["float32", "1024", "20.00 µs", "0.00%", "15.00 µs", "0.00%", "-5.00 µs", "-25.00%", "FAST"]
    assert cells[3][0] == r"\<script\>\|\*x\*\</script\>" and cells[3][-3:] == ["+200.0 µs", "+10.00%", "SLOW"]
    assert lines[4:] == ["", "Card, L2 flushed. Outputs agree.", "Cmp: Mind this."]


def test_exports_hold_seconds_and_a_version(comparison, sweep, tmp_path):
    first, second = csv.DictReader(io.StringIO(comparison.to_csv()))
    assert (float(first["cmp_seconds"]), first["format_version"], second["T"]) == (pytest.approx(15e-6), "1", HOSTILE)
    path = tmp_path / "résultats 1.json"
    assert comparison.to_json(path) == path.read_text(encoding="utf-8")
    document = json.loads(comparison.to_json())
    assert (document["version"], document["rows"][0]["values"]) == (1, {"T": "float32", "n": 1024})
    assert document["rows"][0]["ref"]["samples"] == list(comparison.rows[0].ref.samples)
    best, *_, failed = json.loads(sweep.to_json())["rows"]
    assert (best["block"], best["registers"], failed["timing"]) == ([4, 1, 1], sweep.best.registers, None)
    assert [row["status"] for row in csv.DictReader(io.StringIO(sweep.to_csv()))] == ["ok"] * 5 + ["build failed"]
    with pytest.raises(rtcx.RtcxError, match="Cannot write"):
        sweep.to_markdown(tmp_path / "missing" / "table.md")


def test_a_reference_that_does_nothing_has_no_ratio():
    idle = rtcx.Comparison((ComparisonRow({}, timing(0), timing(5), "SLOW"),))
    assert json.loads(idle.to_json())["rows"][0]["relative_diff"] is None
    assert "were not checked" in repr(idle) and "SLOW" in idle._repr_html_()


def test_a_sweep_ranks_its_rows_and_launches_the_best(device, sweep):
    assert sweep.best_row.values == {"UNROLL": 1, "TILE": 16, "block": 4}
    y = device.array([0] * 6, "int32")
    sweep.launch(y)
    assert device.numpy(y).tolist() == [7, 7, 7, 7, 0, 0]
    assert re.search(r"Registers \| Spills \| Occupancy", repr(sweep))
    assert re.search(r"20.00 µs \| 0.00% \| +2.00× \| +\d+ \| +0 B \| +\d+% \| ok", sweep.to_markdown())
    assert "6 variants: 5 ok, 1 build failed." in repr(sweep)


def test_a_sweep_with_no_good_variant_says_why(sweep):
    failed = rtcx.Sweep(sweep.rows[-1:])
    with pytest.raises(rtcx.RtcxError, match=r"No variant works.*TILE=32"):
        _ = failed.best
    assert "No variant works" in failed._repr_html_() and json.loads(failed.to_json())["device"] is None


def test_a_heat_map_has_the_fastest_over_the_other_axes(sweep):
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in repr(sweep.heat_map()).splitlines()]
    assert rows[0] == ["block \\ TILE", "8", "16", "32"]
    assert rows[2:] == [
        ["32", "30.00 µs", "", "build failed"],
        ["64", "20.00 µs", "50.00 µs", ""],
        ["4", "", "10.00 µs", ""],
    ]
    assert repr(sweep.heat_map("UNROLL", "block")).startswith("| block \\ UNROLL")
    assert "fastest over UNROLL" in sweep.heat_map()._repr_html_()
    with pytest.raises(KeyError, match="Its axes: UNROLL, TILE, block"):
        sweep.heat_map("TYLE")


def test_html_needs_no_script_and_keeps_text_as_text(comparison, sweep):
    one_row = rtcx.Comparison(comparison.rows[1:])
    for result in (comparison, one_row, sweep, sweep.heat_map()):
        html = result._repr_html_()
        assert set(re.findall(r"<(\w+)", html)) <= set(get_args(Tag))
        assert "&lt;script&gt;" in html
