"""A running total of what a cache folder holds, shared by its processes, so that none has to list the folder."""

from __future__ import annotations

import contextlib
import os
import struct
import time
import zlib
from typing import NamedTuple

from rtcx_lab.engine.cache.drafts import opened, try_lock

_RECORD = struct.Struct("<QQQQ")
_SECONDS_TRUSTED = 86400
_LOCK_TRIES = 20


class Usage(NamedTuple):
    entries: int = 0
    """Fragments and libraries."""
    others: int = 0
    size: int = 0

    def plus(self, other: Usage) -> Usage:
        return Usage(self.entries + other.entries, self.others + other.others, self.size + other.size)

    def exceeds(self, limit: Usage) -> bool:
        return self.entries > limit.entries or self.others > limit.others or self.size > limit.size


def add_usage(path: str, more: Usage) -> Usage | None:
    """Add to the total and return it. Return None if it is missing, damaged or a day old, and must be recounted."""
    with contextlib.suppress(OSError, struct.error), opened(path, os.O_RDWR) as descriptor:
        lock_briefly(descriptor)
        content = os.pread(descriptor, _RECORD.size + 5, 0)
        *counts, counted_at = _RECORD.unpack_from(content)
        total = Usage(*counts)
        if content != usage_bytes(total, counted_at) or abs(time.time() - counted_at) > _SECONDS_TRUSTED:
            return None
        total = total.plus(more)
        os.pwrite(descriptor, usage_bytes(total, counted_at), 0)
        return total
    return None


def usage_bytes(total: Usage, counted_at: float) -> bytes:
    record = _RECORD.pack(*total, int(counted_at))
    return record + zlib.crc32(record).to_bytes(4, "little")


def lock_briefly(descriptor: int) -> None:
    """Try to lock a counter for about 10 ms. Losing an update is better than waiting for a suspended process."""
    for _ in range(_LOCK_TRIES):
        if try_lock(descriptor) is not False:
            return
        time.sleep(0.0005)
