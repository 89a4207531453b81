"""Times the simulator beside Numba's CUDA simulator, and shows how its cost grows with the work.

It needs no GPU.
"""

import os

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
os.environ["RTCX_DEVICE"] = "cpu"

import tracemalloc
from pathlib import Path

import numba
from _problems import TILE, saxpy, seconds, tiled_product
from _tables import duration, heading, row, times
from numba import cuda

import rtcx_lab as rtcx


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


def peak_bytes(launcher, problem):
    tracemalloc.start()
    launcher[problem.shape](*problem.arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main():
    library = rtcx.link([rtcx.compile(Path(__file__).with_suffix(".cu"))])
    speeds, growths = [], []
    for small, large, peer in [
        (saxpy(2**14), saxpy(2**24), numba_saxpy),
        (tiled_product(64), tiled_product(256), numba_tiled_product),
    ]:
        kernel = library[small.kernel]
        first = seconds(kernel.simulate, small, 1)
        traced, plain = seconds(kernel.simulate, small, 15), seconds(kernel, small, 15)
        theirs = seconds(peer, small, 3)
        speeds.append((small.label, *map(duration, (first, traced, plain, theirs)), times(theirs / traced)))

        large_traced, large_plain = seconds(kernel.simulate, large, 3), seconds(kernel, large, 3)
        peak, growth, more_work = peak_bytes(kernel.simulate, large), large_traced / traced, large.work // small.work
        scaling = f"{times(growth)} for {more_work:,}×"
        memory = f"{peak / 2**20:.0f} MiB"
        growths.append((large.label, duration(large_traced), duration(large_plain), scaling, memory))

    heading("Work", "First launch", "`simulate`", "Ordinary launch", f"Numba {numba.__version__}", "Faster by")
    for cells in speeds:
        row(*cells)
    print()
    heading("Larger work", "`simulate`", "Ordinary launch", "Time for work", "Memory beyond the arrays")
    for cells in growths:
        row(*cells)


if __name__ == "__main__":
    main()
