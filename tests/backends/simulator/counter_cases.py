"""Launches whose memory counters are known. Run as a module, it launches each on the GPU, for a profiler."""

from typing import NamedTuple

import numpy as np

from tests.backends.simulator.support import library


class Case(NamedTuple):
    name: str
    grid: object
    block: object
    argument: int
    global_sectors: int
    bank_conflicts: int


# A 64 × 64 matrix is 128 warps. A warp's row of floats is 4 sectors, and its column 32.
CASES = [
    Case("naive_transpose", (2, 2), (32, 32), 64, 128 * (4 + 32), 0),
    Case("tiled_transpose", (2, 2), (32, 32), 64, 128 * 8, 128 * 31),
    Case("padded_transpose", (2, 2), (32, 32), 64, 128 * 8, 0),
    Case("swizzled_transpose", (2, 2), (32, 32), 64, 128 * 8, 0),
    *(Case("strided_copy", 2, 64, stride, 4 * (4 + min(4 * stride, 32)), 0) for stride in (1, 2, 3, 8, 32)),
    *(Case("shared_stride_4", 1, 32, stride, 8, 2 * extra) for stride, extra in [(1, 0), (2, 1), (3, 0), (32, 31)]),
    *(Case("shared_stride_1", 1, 32, stride, 2, 2 * extra) for stride, extra in [(1, 0), (16, 3)]),
    *(Case("shared_stride_8", 1, 32, stride, 16, 2 * extra) for stride, extra in [(1, 0), (2, 2), (16, 30)]),
    *(Case("shared_stride_16", 1, 32, stride, 32, 2 * extra) for stride, extra in [(1, 0), (2, 4), (8, 28)]),
]


def simulate(case):
    x, y = np.zeros(4096, np.float32), np.zeros(4096, np.float32)
    return library("counters")[case.name].simulate[case.grid, case.block](x, y, case.argument)


if __name__ == "__main__":
    import cupy

    x, y = cupy.zeros(4096, "float32"), cupy.zeros(4096, "float32")
    for case in CASES:
        library("counters")[case.name][case.grid, case.block](x, y, case.argument)
    cupy.cuda.Device().synchronize()
