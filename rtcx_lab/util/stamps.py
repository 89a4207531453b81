"""Tells whether a file may have changed, without reading it."""

from __future__ import annotations

import os
import time

Stamp = tuple[int, int, int, int]

# The coarsest file systems keep times to two seconds.
_CLOCK_GRAIN_NS = 2_000_000_000


def stamp(path: str) -> Stamp | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def settled(file_stamp: Stamp | None) -> bool:
    """Return whether the stamp is old enough that the next write is sure to change it."""
    return file_stamp is None or time.time_ns() - file_stamp[0] > _CLOCK_GRAIN_NS
