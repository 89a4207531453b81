"""Vector clocks that share their parts, so that a thousand threads can pass one on without copying it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from rtcx_lab.backends.simulator.races.arrays import Array, run_starts

_NOTHING = np.zeros(0, np.int64)
_SHORT_CHAIN = 64


class Clock:
    """For each key, a time before which all of that key's accesses are known. Its parents' entries count too."""

    __slots__ = ("_recent", "depth", "is_flat", "keys", "newest", "parents", "size", "times")

    def __init__(
        self, parents: tuple[Clock, ...], keys: Array = _NOTHING, times: Array = _NOTHING, newest: int = 0
    ) -> None:
        """No time is later than `newest`."""
        depth = size = 0
        for parent in parents:
            # A chain is folded once it outweighs its entries, which bounds both its memory and the work.
            if parent.depth > _SHORT_CHAIN + parent.size // 4:
                parent.flatten()
            depth, size, newest = max(depth, parent.depth + 1), max(size, parent.size), max(newest, parent.newest)
        self.parents, self.keys, self.times = parents, keys, times
        self.depth: int = depth
        self.size: int = size + len(keys)
        self.newest: int = newest
        self.is_flat = False
        self._recent: tuple[int, tuple[Array, Array]] | None = None

    def covers(self, keys: Array, times: Array) -> Array:
        """Marks the accesses that it knows of. `keys` has a row for each name that they go by."""
        known_keys, known_times = self._entries(int(times.min()))
        if not len(known_keys):
            return np.zeros(len(times), bool)
        at = np.minimum(known_keys.searchsorted(keys), len(known_keys) - 1)
        return np.asarray(((known_keys[at] == keys) & (known_times[at] > times)).any(axis=0))

    def _entries(self, since: int) -> tuple[Array, Array]:
        """Sorted entries that include all those after that time. A question is mostly about the last few links."""
        if not self.is_flat and (self._recent is None or since < self._recent[0]):
            ancestors = self._ancestors(since)
            if len(ancestors) > _SHORT_CHAIN:
                self.flatten()
            else:
                self._recent = since, _latest(ancestors, since)
        return (self.keys, self.times) if self._recent is None else self._recent[1]

    def _ancestors(self, since: int) -> list[Clock]:
        """Itself, and the clocks behind it that know of something after that time."""
        found: list[Clock] = [self]
        seen = set(found)
        for clock in found:
            for parent in clock.parents:
                if parent.newest > since and parent not in seen:
                    seen.add(parent)
                    found.append(parent)
        return found

    def flatten(self) -> None:
        if not self.is_flat:
            self.keys, self.times = _latest(self._ancestors(0), 0)
            self.parents, self.depth, self.size, self.is_flat = (), 0, len(self.keys), True
            self._recent = None


def _latest(clocks: list[Clock], since: int) -> tuple[Array, Array]:
    """The sorted keys of these clocks' own entries after `since`, with the latest time of each."""
    keys, times = np.concatenate([each.keys for each in clocks]), np.concatenate([each.times for each in clocks])
    rows = np.flatnonzero(times > since)
    rows = rows[np.argsort(keys[rows], kind="stable")]
    starts = np.flatnonzero(run_starts(keys[rows]))
    return keys[rows[starts]], np.maximum.reduceat(times[rows], starts)


def distinct(clocks: Iterable[Clock | None]) -> tuple[Clock, ...]:
    return tuple(clock for clock in dict.fromkeys(clocks) if clock is not None)


def join(*clocks: Clock | None) -> Clock | None:
    """A clock that knows what any of these knows."""
    parents = distinct(clocks)
    if len(parents) == 2:
        first, second = parents
        if first in second.parents or second in first.parents:
            return second if first in second.parents else first
    return Clock(parents) if len(parents) > 1 else parents[0] if parents else None
