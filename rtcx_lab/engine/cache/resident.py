"""The part of a cache that is in memory. Its owner holds a lock around every call."""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import dataclass

from rtcx_lab.engine.cache.entry_file import Entry

MAX_BYTES = 256 * 2**20
# Most builds of a long session are edits that nobody returns to, and the disk has them if somebody does.
MAX_UNREPEATED = 512


@dataclass(slots=True)
class Held:
    kind: str
    entry: Entry
    used_ns: int
    hits: int = 0


class Resident:
    """Drops what was least recently used."""

    def __init__(self, max_entries: int) -> None:
        self.held: OrderedDict[str, Held] = OrderedDict()
        self._unrepeated: OrderedDict[str, None] = OrderedDict()
        self._max_entries = max_entries
        self.size = 0

    def use(self, key: str, now_ns: int) -> Held | None:
        if (held := self.held.get(key)) is not None:
            self.held.move_to_end(key)
            self._unrepeated.pop(key, None)
            held.used_ns = now_ns
            held.hits += 1
        return held

    def keep(self, key: str, held: Held, spare_copy: bool = False) -> None:
        """A `spare_copy` was just built, and is on disk too."""
        self.drop(key)
        self.held[key] = held
        self.size += held.entry.size
        if spare_copy:
            self._unrepeated[key] = None
            if len(self._unrepeated) > MAX_UNREPEATED:
                self.drop(next(iter(self._unrepeated)))
        while len(self.held) > self._max_entries or self.size > MAX_BYTES:
            self.drop(next(iter(self.held)))

    def drop(self, key: str) -> None:
        self._unrepeated.pop(key, None)
        if (held := self.held.pop(key, None)) is not None:
            self.size -= held.entry.size
