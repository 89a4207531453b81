"""Times tensor-core products on the simulator, beside the tiled product of the same size.

It needs no GPU. Times are CPU time.
"""

import os

os.environ["RTCX_DEVICE"] = "cpu"

import statistics
import time
from pathlib import Path

import numpy as np
from _tables import duration, heading, row, times

import rtcx_lab as rtcx

FOLDER = Path(__file__).parent
SIZE = 256


def seconds(launcher, a, b, *rest):
    # Not BLAS, whose idle threads would add to the CPU time.
    samples, expected = [], np.einsum("ik,kj->ij", a, b, dtype=float)
    for _ in range(7):
        c = np.zeros((SIZE, SIZE), np.float32)
        start = time.process_time()
        launcher(a, b, c, SIZE, *rest)
        samples.append(time.process_time() - start)
        np.testing.assert_allclose(c, expected, rtol=1e-5)
    return statistics.median(samples)


def both_ways(kernel, tile, block, *arguments):
    """The times of `simulate`, and of an ordinary launch."""
    shape = (SIZE // tile, SIZE // tile), block
    return [seconds(launcher[shape], *arguments) for launcher in (kernel.simulate, kernel)]


def main():
    a, b = np.random.default_rng(0).random((2, SIZE, SIZE)).astype(np.float16)
    tiled = rtcx.compile(FOLDER / "simulator.cu")["tiled_product"]
    staged = rtcx.compile(FOLDER.parent / "tests/backends/simulator/kernels/tensor_product.cu")["product"]
    plain = rtcx.compile(FOLDER / "kernels/wmma_product.cu")["product"]
    baseline = both_ways(tiled, 16, (16, 16), a.astype(np.float32), b.astype(np.float32))
    heading(f"Product, {SIZE}×{SIZE}×{SIZE}", "`simulate`", "Faster by", "Ordinary launch", "Faster by")
    row("Tiled, in `float`", duration(baseline[0]), "", duration(baseline[1]), "")
    for label, (traced, ordinary) in [
        ("`mma.sync`, `ldmatrix` and two stages of `cp.async`", both_ways(staged, 64, 128, a, b, 0)),
        ("`wmma` from global memory", both_ways(plain, 16, 32, a, b)),
    ]:
        row(label, duration(traced), times(baseline[0] / traced), duration(ordinary), times(baseline[1] / ordinary))


if __name__ == "__main__":
    main()
