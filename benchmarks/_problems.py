"""The work that the simulator is timed on, for the kernels in simulator.cu."""

import statistics
import time
from typing import NamedTuple

import numpy as np

TILE = 16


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
    samples = []
    output = problem.arguments[2]
    for _ in range(repeats):
        output[...] = problem.initial
        start = time.perf_counter()
        launcher[problem.shape](*problem.arguments)
        samples.append(time.perf_counter() - start)
        np.testing.assert_allclose(output, problem.expected, rtol=1e-5)
    return statistics.median(samples)
