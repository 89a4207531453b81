"""The usual slips in a thread's index, told by which elements were written."""

from __future__ import annotations

from typing import Any

import numpy as np

from course._comparing import Slip


def blocks_for(n: int, block: int) -> int:
    return -(-n // block)


def index_slips(before: Any, grid: int, block: int, mirrored: bool = False) -> list[Slip]:
    """For a kernel whose thread `i` writes element `i`, or with `mirrored` perhaps element `n - 1 - i`."""
    b, t = np.ogrid[:grid, :block]

    def writes_only(indices: Any) -> Any:
        reached = np.isin(np.arange(before.size), indices)
        ways = [reached, reached[::-1]] if mirrored else [reached]
        return lambda found: not reached.all() and any(np.array_equal(found != before, way) for way in ways)

    slips = [
        (t, "Only one block's worth was written. `threadIdx.x` starts at 0 in every block: add the blocks before."),
        (b, "One element was written for each block. A block has many threads: use `threadIdx.x` too."),
        (b + t, "Each block starts only one element after the last. Multiply `blockIdx.x` by the size of a block."),
        (b * grid + t, "`gridDim.x` is the number of blocks. The number of threads in a block is `blockDim.x`."),
        (b * block, "Only the first thread of each block has an element. Add `threadIdx.x` to the index."),
        (t * block + b, "`threadIdx.x` and `blockIdx.x` have changed places in the index."),
        (b * 256 + t, "The index takes every block to have 256 threads. Ask `blockDim.x`."),
        (np.arange(before.size - 1), "The last element is left out. The guard is `i < n`, and not `i < n - 1`."),
    ]
    return [(writes_only(indices), hint) for indices, hint in slips]
