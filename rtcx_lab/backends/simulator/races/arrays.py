"""NumPy helpers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


def run_starts(values: Array) -> Array:
    """Marks the first of each run of equal values."""
    first = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=first[1:])
    return first


def grouped(keys: Array) -> Iterator[tuple[int, Array]]:
    """Yields each distinct key with the positions that hold it."""
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    starts = np.flatnonzero(run_starts(keys)).tolist()
    for start, end in zip(starts, [*starts[1:], len(keys)], strict=False):
        yield int(keys[start]), order[start:end]


def ranges(starts: Array, counts: Array) -> Array:
    """`counts[i]` consecutive numbers from each `starts[i]`, one range after another."""
    return np.asarray(np.arange(counts.sum()) + (starts - counts.cumsum() + counts).repeat(counts))


def identities(objects: Array) -> Array:
    return np.fromiter(map(id, objects), np.int64, len(objects))
