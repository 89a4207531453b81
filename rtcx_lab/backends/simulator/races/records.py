"""How an access is described and remembered.

A thread's number is its block's times the lanes of a block, plus its lane. A record is one integer: the time of an
access above its thread's number. Every access and every synchronisation has a time of its own.
"""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Hashable
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rtcx_lab.backends.simulator.races.arrays import Array

THREAD_BITS = 35
THREAD_MASK = (1 << THREAD_BITS) - 1
WARP = 32


class Scope(IntEnum):
    """The threads with which an access is atomic."""

    WEAK = -1
    BLOCK = 0
    CLUSTER = 1
    GRID = 2


class Kind(NamedTuple):
    """All that decides which accesses one conflicts with."""

    size: int
    writes: bool
    scope: Scope = Scope.WEAK
    is_atomic: bool = False
    is_volatile: bool = False
    """Volatile, and no wait for a flag. Within a warp such accesses count on lock-step, so they race."""
    observes: bool = False
    """A strong read whose value is used. What its thread does next comes after the writes that it saw."""
    is_signalled: bool = False
    """An asynchronous access that completed on an mbarrier. Only a wait on that barrier orders it."""
    is_overwritten: bool = False
    """A store whose value is gone, so that no later store can have the same."""

    @property
    def stores_value(self) -> bool:
        return self.writes and not self.is_atomic and not self.is_overwritten

    def conflicts_with(self, other: Kind) -> bool:
        """Whether any two threads can race with these."""
        is_exposed = min(self.scope, other.scope) < Scope.GRID or (self.is_volatile and other.is_volatile)
        return (self.writes or other.writes) and is_exposed


class Timeline:
    """The clock and the thread numbering of one launch."""

    def __init__(self, lanes_per_block: int, blocks_per_cluster: int = 1) -> None:
        self.widths = {
            Scope.WEAK: 1,
            Scope.BLOCK: lanes_per_block,
            Scope.CLUSTER: lanes_per_block * blocks_per_cluster,
            Scope.GRID: 1 << THREAD_BITS,
        }
        """How many consecutive thread numbers share each scope."""
        self.has_clusters = blocks_per_cluster > 1
        self.labels: list[tuple[Any, Any]] = [(None, None)]
        """Each instruction's line, and what else the caller wants reported of it."""
        self.raced: dict[Hashable, set[Hashable]] = defaultdict(set)
        """For each line, those that it is known to race with."""
        self._label_numbers = array("i", [0])
        self.channels: dict[int, int] = {}
        """For the time at which signalled accesses completed, the mbarrier that they completed on."""

    def add_label(self, line: Hashable, details: object) -> int:
        self.labels.append((line, details))
        return len(self.labels) - 1

    def tick(self, label: int = 0) -> int:
        self._label_numbers.append(label)
        return len(self._label_numbers) - 1

    def line_at(self, time: int) -> Any:
        return self.labels[self._label_numbers[time]][0]

    def labels_of(self, records: Array) -> Array:
        return np.frombuffer(self._label_numbers, np.intc).take(records >> THREAD_BITS)

    def channels_of(self, records: Array) -> Array:
        times, positions = np.unique(records >> THREAD_BITS, return_inverse=True)
        return np.array([self.channels[time] for time in times.tolist()], np.int64)[positions]


class Footprint:
    """The bytes that one instruction touches: `size` of them at each offset, each for a lane of a batch."""

    def __init__(
        self, pattern: Array | None, lanes: Array, first_thread: int, size: int, span: tuple[int, int]
    ) -> None:
        """`pattern` is the offsets less the start of `span`, or None if the lanes fill `span` in order.

        `span` bounds the bytes. In shared memory it counts from the start of each block's own.
        """
        self._pattern = pattern
        self.lanes = lanes
        self.first_thread = first_thread
        self.size = size
        self.low, self.high = self.span = span

    @property
    def offsets(self) -> Array:
        return np.arange(self.low, self.high, self.size) if self._pattern is None else self._pattern + self.low

    @property
    def threads(self) -> Array:
        return np.asarray(self.lanes + self.first_thread)

    @property
    def held_items(self) -> int:
        """The array elements that it alone keeps alive."""
        return len(self.lanes) * ((self._pattern is not None) + (self.lanes.base is None))

    @cached_property
    def is_distinct(self) -> bool:
        """Whether no two rows share a byte."""
        offsets = self._pattern
        if offsets is None or (offsets[1:] > offsets[:-1]).all():
            return True
        offsets = np.sort(offsets)
        return bool((offsets[1:] != offsets[:-1]).all())

    def repeats(self, other: Footprint) -> bool:
        """Whether the same threads touch the same bytes."""
        return (
            (self.span, self.size, self.first_thread) == (other.span, other.size, other.first_thread)
            and (self.lanes is other.lanes or np.array_equal(self.lanes, other.lanes))
            and (self._pattern is other._pattern or np.array_equal(self.offsets, other.offsets))
        )

    def subset(self, is_kept: Array) -> Footprint:
        if is_kept.all():
            return self
        return Footprint(self.offsets[is_kept] - self.low, self.lanes[is_kept], self.first_thread, self.size, self.span)

    def pieces(self, most_bytes: int) -> tuple[Array, Array]:
        """Cuts each row into pieces of at most that size. Returns their offsets and their lanes."""
        if self.size <= most_bytes:
            return self.offsets, self.lanes
        steps = np.arange(0, self.size, most_bytes)
        return (self.offsets[:, None] + steps).ravel(), self.lanes.repeat(len(steps))
