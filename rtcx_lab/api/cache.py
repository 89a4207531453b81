"""`rtcx.Cache`, and the `cache=` argument."""

from __future__ import annotations

import functools
import os
from typing import Literal

from rtcx_lab.engine.cache.cache import MAX_DISK_BYTES, MAX_ENTRIES, NO_CACHE, BuildCache, default_cache
from rtcx_lab.engine.cache.records import CacheEntry, CacheStats


class Cache:
    """A cache of builds in `directory`, or only in memory if that is None. Threads and processes can share one.

    Args:
        max_entries: How many fragments and libraries it keeps, in memory and on disk.
        max_disk_bytes: The limit on the total size of its files.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str] | None,
        max_entries: int = MAX_ENTRIES,
        max_disk_bytes: int = MAX_DISK_BYTES,
    ) -> None:
        self._builds = BuildCache(directory, max_entries, max_disk_bytes)

    def stats(self) -> CacheStats:
        """Return the hits and misses in memory and on disk, for fragments and for libraries."""
        return self._builds.stats()

    def entries(self) -> list[CacheEntry]:
        """Return the fragments and libraries in memory or on disk, most recently used first."""
        return self._builds.entries()

    def preload(self) -> int:
        """Read the most recently used entries from disk, as many as fit in memory. Return how many were read."""
        return self._builds.preload()

    def evict(self, *keys: str) -> int:
        """Remove the entries with these keys from memory and from disk. Return how many there were."""
        return self._builds.evict(*keys)

    def clear(self, memory: bool = True, disk: bool = True) -> None:
        """Remove every entry, but no other file. Fragments, libraries and kernels in use keep working."""
        self._builds.clear(memory, disk)

    def __repr__(self) -> str:
        store = self._builds.store
        return f"<Cache in {store.directory if store else 'memory'}>"


CacheChoice = Cache | BuildCache | Literal[False] | None


def chosen_cache(cache: CacheChoice) -> BuildCache:
    """Return the cache that a `cache=` argument asks for."""
    if cache is None or cache is True:  # type: ignore[comparison-overlap]
        return default_cache()
    if isinstance(cache, Cache):
        return cache._builds
    if cache is not False and not isinstance(cache, BuildCache):
        raise TypeError(f"cache takes an rtcx.Cache, None for the default one or False for none, not {cache!r}.")
    return cache or NO_CACHE


def default_handle() -> Cache:
    """Return `rtcx.cache`."""
    return _handle(default_cache())


@functools.cache
def _handle(builds: BuildCache) -> Cache:
    handle = Cache.__new__(Cache)
    handle._builds = builds
    return handle
