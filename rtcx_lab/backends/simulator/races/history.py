"""The past accesses of one kind to one memory.

Most accesses meet no other: they fall outside all earlier ones, or repeat one thread for thread. So they are only
listed, and enter the shadow when another access has to be compared with them cell by cell.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from rtcx_lab.backends.simulator.races.arrays import Array
from rtcx_lab.backends.simulator.races.order import Order
from rtcx_lab.backends.simulator.races.records import THREAD_BITS, THREAD_MASK, Footprint, Kind, Scope, Timeline
from rtcx_lab.backends.simulator.races.shadow import Shadow

_MOST_LISTED = 4096
_MOST_LISTED_ITEMS = 1 << 21
_MOST_REPEATS = 4
_NOWHERE = (1 << 62, 0)


class Listed(NamedTuple):
    footprint: Footprint
    time: int
    block_times: Array | None
    span: tuple[int, int]
    """Bounds this access and all that are listed before it."""


class History:
    def __init__(self, kind: Kind, memory_bytes: int, timeline: Timeline) -> None:
        self.kind = kind
        self.shift = kind.size.bit_length() - 1
        """Turns an offset into a cell."""
        self.lines: set[Hashable] = set()
        self._cell_count = memory_bytes >> self.shift
        self._timeline = timeline
        self._listed: list[Listed] = []
        self._listed_items = 0
        self._shadow: Shadow | None = None
        self._shadow_span = _NOWHERE
        # Whether a strong access races depends on its thread, so only that thread's next access can stand for it.
        self._follows_order = kind.scope == Scope.WEAK and not kind.is_overwritten

    def repeated_by(self, footprint: Footprint) -> list[Listed] | None:
        """The accesses that `footprint` meets, if each byte was its own thread's in them. Otherwise None."""
        low, high = footprint.span
        if low < self._shadow_span[1] and self._shadow_span[0] < high:
            return None
        repeated: list[Listed] = []
        for listed in reversed(self._listed):
            if high <= listed.span[0] or listed.span[1] <= low:
                break
            if low < listed.footprint.high and listed.footprint.low < high:
                is_own = not self.kind.is_signalled and footprint.repeats(listed.footprint) and footprint.is_distinct
                if not is_own or len(repeated) == _MOST_REPEATS:
                    return None
                repeated.append(listed)
        return repeated

    def add_later(self, footprint: Footprint, time: int, block_times: Array | None = None) -> None:
        self.lines.add(self._timeline.line_at(time))
        listed = self._listed
        if listed and listed[-1].time < time and footprint.repeats(listed[-1].footprint):
            self._listed_items -= listed.pop().footprint.held_items
        span = _hull(listed[-1].span, footprint.span) if listed else footprint.span
        listed.append(Listed(footprint, time, block_times, span))
        self._listed_items += footprint.held_items
        if len(listed) > _MOST_LISTED or self._listed_items > _MOST_LISTED_ITEMS:
            self.shadow()

    def add_now(self, footprint: Footprint, time: int, order: Order) -> None:
        """Also drops the records that happen before the new ones, since a race with those is a race with these."""
        if not self._follows_order:
            self.add_later(footprint, time)
            return

        def still_matter(old: Array, rows: Array) -> Array:
            return order.unordered(old, footprint.lanes[rows], is_signalled=self.kind.is_signalled)

        self.lines.add(self._timeline.line_at(time))
        records = footprint.threads | time << THREAD_BITS
        self.shadow(footprint.span).add(footprint.offsets >> self.shift, records, still_matter)

    def replace(self, offsets: Array, records: Array, span: tuple[int, int]) -> None:
        """Adds records of any threads and times, in place of their cells' latest."""
        self.shadow(span).add(offsets >> self.shift, records, lambda old, rows: rows[:0])

    def shadow(self, span: tuple[int, int] = _NOWHERE) -> Shadow:
        """All the records, by cell. `span` bounds what the caller will add."""
        if self._shadow is None:
            self._shadow = Shadow(self._cell_count, self._timeline)
        for listed in self._listed:
            footprint = listed.footprint
            records = footprint.threads | listed.time << THREAD_BITS
            self._shadow.add(footprint.offsets >> self.shift, records, partial(self._outlast, listed))
            span = _hull(span, listed.span)
        self._listed, self._listed_items, self._shadow_span = [], 0, _hull(self._shadow_span, span)
        return self._shadow

    def _outlast(self, listed: Listed, old: Array, rows: Array) -> Array:
        """Marks the old records that neither program order nor a block's barrier puts before a listed access."""
        lanes, others = listed.footprint.lanes[rows], (old & THREAD_MASK) - listed.footprint.first_thread
        times = old >> THREAD_BITS
        matter = (others != lanes) | (times > listed.time)
        if self._follows_order and listed.block_times is not None:
            width = self._timeline.widths[Scope.BLOCK]
            matter &= (others // width != lanes // width) | (times >= listed.block_times[lanes // width])
        return np.asarray(matter)


def _hull(first: tuple[int, int], second: tuple[int, int]) -> tuple[int, int]:
    return min(first[0], second[0]), max(first[1], second[1])
