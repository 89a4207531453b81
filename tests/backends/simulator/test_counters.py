import csv
import dataclasses
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest

import rtcx_lab as rtcx
from tests.backends.simulator.counter_cases import CASES, simulate
from tests.backends.simulator.support import library, line

# Nsight Compute's metrics, and the counter that each adds to.
METRICS = {
    f"{metric}_{operation}.sum": counter
    for operation in ("ld", "st")
    for metric, counter in {
        "l1tex__t_requests_pipe_lsu_mem_global_op": "global_requests",
        "l1tex__t_sectors_pipe_lsu_mem_global_op": "global_sectors",
        "smsp__inst_executed_op_shared": "shared_requests",
        "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op": "bank_conflicts",
    }.items()
}


def floats(count):
    return np.zeros(count, np.float32)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.name}-{case.argument}")
def test_sectors_and_bank_conflicts(case):
    total = simulate(case).total
    assert (total.global_sectors, total.bank_conflicts) == (case.global_sectors, case.bank_conflicts)


def test_counters_belong_to_their_lines():
    trace = library("counters")["strided_copy"].simulate[2, 64](floats(256), floats(128), 2)
    read, write = (trace.lines[line("counters", label)] for label in ("strided read", "dense write"))
    assert (read.global_requests, read.global_sectors) == (4, 32)
    assert (write.global_requests, write.global_sectors) == (4, 16)
    assert trace.total.instructions == sum(counters.instructions for counters in trace.lines.values())


def test_a_view_that_starts_mid_sector_costs_one_more():
    trace = library("counters")["strided_copy"].simulate[1, 32](floats(33)[1:], floats(32), 1)
    assert trace.lines[line("counters", "strided read")].global_sectors == 5


def test_instructions_are_counted_once_for_each_warp():
    kernel = library("counters")["strided_copy"]
    one, partial, many = (
        kernel.simulate[grid, block](floats(40000), floats(40000), 1).total.instructions
        for grid, block in [(1, 32), (1, 33), (625, 64)]
    )
    rows = [row.strip() for row in kernel.ptx.partition("{")[2].partition("}")[0].splitlines()]
    assert one == sum(row.endswith(";") and not row.startswith(".") for row in rows)
    assert (partial, many) == (2 * one, 1250 * one)


@pytest.mark.parametrize(("n", "divergent", "requests"), [(128, 0, 4), (64, 0, 2), (70, 1, 3)])
def test_only_a_warp_that_splits_diverges(n, divergent, requests):
    trace = library("counters")["guarded_store"].simulate[1, 128](floats(128), n)
    assert trace.lines[line("counters", "guard")].divergent_branches == divergent
    assert trace.lines[line("counters", "guarded")].global_requests == requests


def test_a_warp_joins_up_again_after_a_loop():
    trace = library("counters")["uneven_loop"].simulate[1, 64](floats(4), floats(64))
    assert trace.lines[line("counters", "loop body")].global_requests == 2 * 4
    assert trace.lines[line("counters", "after loop")].global_requests == 2
    assert trace.total.divergent_branches == 2 * 3


def test_a_trace_is_frozen_and_sums_itself_up():
    trace = simulate(CASES[1])
    assert "256 global requests (1,024 sectors), 256 shared requests (3,968 conflicts)" in repr(trace)
    with pytest.raises(dataclasses.FrozenInstanceError):
        trace.output = ""


@pytest.mark.gpu(alone=True)
def test_counters_match_nsight_compute():
    ncu = shutil.which("ncu")
    if ncu is None:
        pytest.skip("Nsight Compute (ncu) is not on the PATH")
    names = "|".join({case.name for case in CASES})
    options = ["--clock-control", "none", "--csv", "--print-units", "base", "--metrics", ",".join(METRICS)]
    command = [ncu, *options, "-k", f"regex:{names}", sys.executable, "-m", "tests.backends.simulator.counter_cases"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3], timeout=300)
    for sign in ("ERR_NVGPUCTRPERM", "Failed to initialize the profiler", "not supported"):
        if sign in done.stdout:
            pytest.skip(f"Nsight Compute cannot read this GPU's counters: {sign}")
    assert done.returncode == 0, done.stdout + done.stderr

    measured = defaultdict(Counter)
    for row in csv.DictReader(text for text in done.stdout.splitlines() if text.startswith('"')):
        measured[int(row["ID"])][METRICS[row["Metric Name"]]] += int(row["Metric Value"].replace(",", ""))
    totals = [simulate(case).total for case in CASES]
    simulated = [{counter: getattr(total, counter) for counter in METRICS.values()} for total in totals]
    assert [dict(measured[number]) for number in sorted(measured)] == simulated


@pytest.mark.parametrize("size", [1, 2, 4, 8, 16])
@pytest.mark.parametrize(("start", "threads"), [(0, 96), (1, 96), (3, 80), (32, 64)])
def test_consecutive_items_count_the_sectors_that_each_warp_touches(size, start, threads):
    source = f"""struct alignas({size}) Item {{ char bytes[{size}]; }};
        __global__ void clear(Item* x) {{ x[threadIdx.x] = Item{{}}; }}"""
    items = np.ones(128 * size, np.uint8)
    trace = rtcx.compile(source).clear.simulate[1, threads](rtcx.pointer(items[start * size :]))
    touched = {(thread // 32, (start + thread) * size // 32) for thread in range(threads)}
    assert trace.total.global_sectors == len(touched) * trace.total.global_requests // -(-threads // 32)
