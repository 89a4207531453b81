"""The part of a cache that is in memory. Its owner holds a lock around every call."""

from __future__ import annotations

from dataclasses import dataclass

from cachetools import Cache, FIFOCache, LRUCache

from rtcx_lab.engine.cache.entry_file import Entry

MAX_BYTES = 256 * 2**20
# The limit on builds that were never asked for again. Most edits are like that, and the disk still has them.
MAX_UNREPEATED = 512


@dataclass(slots=True)
class Held:
    kind: str
    entry: Entry
    used_ns: int
    hits: int = 0


class Resident:
    """Entries in memory. Past a limit, the least recently used are dropped."""

    def __init__(self, max_entries: int) -> None:
        self.held: LRUCache[str, Held] = LRUCache(MAX_BYTES, lambda held: held.entry.size)
        self._unrepeated: FIFOCache[str, None] = FIFOCache(MAX_UNREPEATED + 1)
        self._max_entries = max_entries

    def listing(self) -> dict[str, Held]:
        """Return every entry, without counting that as a use."""
        return {key: Cache.__getitem__(self.held, key) for key in self.held}

    def use(self, key: str, now_ns: int) -> Held | None:
        if (held := self.held.get(key)) is not None:
            self._unrepeated.pop(key, None)
            held.used_ns = now_ns
            held.hits += 1
        return held

    def keep(self, key: str, held: Held, spare_copy: bool = False) -> None:
        """Add an entry. A `spare_copy` was just built, and is on disk too."""
        self.drop(key)
        if held.entry.size > MAX_BYTES:
            return
        self.held[key] = held
        if spare_copy:
            self._unrepeated[key] = None
            if len(self._unrepeated) > MAX_UNREPEATED:
                self.drop(self._unrepeated.popitem()[0])
        if len(self.held) > self._max_entries:
            self.held.popitem()

    def drop(self, key: str) -> None:
        self._unrepeated.pop(key, None)
        self.held.pop(key, None)
