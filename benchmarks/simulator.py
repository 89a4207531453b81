"""Times the simulator beside Numba's CUDA simulator, and checks that its cost follows the work.

    pip install numba numba-cuda
    python benchmarks/simulator.py

It needs no GPU. It exits with 1 if a target is missed.
"""

import os

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
os.environ["RTCX_DEVICE"] = "cpu"

import platform
import statistics
import sys
import time
import tracemalloc
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
from numba import cuda

import rtcx_lab as rtcx

TILE = 16
MOST_BYTES = 1 << 30


@cuda.jit
def numba_saxpy(a, x, y, n):
    i = cuda.grid(1)
    if i < n:
        y[i] = a * x[i] + y[i]


@cuda.jit
def numba_tiled_product(a, b, c, n):
    left = cuda.shared.array((TILE, TILE), numba.float32)
    right = cuda.shared.array((TILE, TILE), numba.float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.grid(2)
    total = numba.float32(0)
    for start in range(0, n, TILE):
        left[y, x] = a[row, start + x]
        right[y, x] = b[start + y, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    c[row, column] = total


class Problem(NamedTuple):
    label: str
    kernel: str
    shape: tuple
    arguments: tuple
    initial: np.ndarray
    expected: np.ndarray
    work: int


def saxpy(n):
    x, y = np.random.default_rng(0).random((2, n), np.float32)
    return Problem(f"saxpy, {n:,} items", "saxpy", (n // 256, 256), (2.0, x, y.copy(), n), y, 2 * x + y, n)


def tiled_product(n):
    a, b, c = np.random.default_rng(0).random((3, n, n), np.float32)
    shape = (n // TILE, n // TILE), (TILE, TILE)
    return Problem(f"tiled product, {n}×{n}", "tiled_product", shape, (a, b, c.copy(), n), c, a @ b, n**3)


def seconds(launcher, problem, repeats):
    """The median time of a launch. Every launch's result is checked."""
    times = []
    output = problem.arguments[2]
    for _ in range(repeats):
        output[...] = problem.initial
        start = time.perf_counter()
        launcher[problem.shape](*problem.arguments)
        times.append(time.perf_counter() - start)
        np.testing.assert_allclose(output, problem.expected, rtol=1e-5)
    return statistics.median(times)


def peak_bytes(launcher, problem):
    tracemalloc.start()
    launcher[problem.shape](*problem.arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def processor():
    rows = Path("/proc/cpuinfo").read_text().splitlines()
    return next((row.partition(": ")[2] for row in rows if row.startswith("model name")), platform.machine())


def main():
    print(f"{processor()}, {os.cpu_count()} cores; Python {platform.python_version()}, ", end="")
    print(f"NumPy {np.__version__}, Numba {numba.__version__}\n")
    library = rtcx.link([rtcx.compile(Path(__file__).with_suffix(".cu"))])
    rows, verdicts = [], []
    for small, large, peer, target in [
        (saxpy(2**14), saxpy(2**24), numba_saxpy, 300),
        (tiled_product(64), tiled_product(256), numba_tiled_product, 50),
    ]:
        kernel = library[small.kernel]
        first = seconds(kernel.simulate, small, 1)
        traced, plain = seconds(kernel.simulate, small, 15), seconds(kernel, small, 15)
        theirs = seconds(peer, small, 3)
        large_traced, large_plain = seconds(kernel.simulate, large, 3), seconds(kernel, large, 3)
        peak = peak_bytes(kernel.simulate, large)
        rows.append(f"| {small.label} | {1e3 * traced:.1f} | {1e3 * plain:.1f} | {1e3 * theirs:,.0f} |")
        rows.append(f"| {large.label} | {1e3 * large_traced:,.0f} | {1e3 * large_plain:,.0f} | |")

        speedup, growth, more_work = theirs / traced, large_traced / traced, large.work // small.work
        verdicts += [
            (speedup >= target, f"{small.label}: {speedup:,.0f}× Numba's speed (target {target}×)"),
            (
                None,
                f"{small.label}: {1e3 * first:.0f} ms for the first launch, which gets and decodes the PTX",
            ),
            (growth <= more_work, f"{large.label}: {growth:,.0f}× the time for {more_work:,}× the work"),
            (peak < MOST_BYTES, f"{large.label}: {peak / 2**20:.0f} MiB beyond the arrays"),
        ]

    print("| Median, ms | `simulate` | ordinary launch | Numba |\n|---|---|---|---|", *rows, "", sep="\n")
    for is_met, text in verdicts:
        print({True: "met   ", False: "MISSED", None: "      "}[is_met], text)
    return any(is_met is False for is_met, _ in verdicts)


if __name__ == "__main__":
    sys.exit(main())
