"""Holds one access against the earlier ones that it conflicts with."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from rtcx_lab.backends.simulator.races.arrays import Array
from rtcx_lab.backends.simulator.races.flags import Semantics
from rtcx_lab.backends.simulator.races.history import History
from rtcx_lab.backends.simulator.races.in_flight import Flight, InFlight
from rtcx_lab.backends.simulator.races.memory import Conflict, Memory
from rtcx_lab.backends.simulator.races.order import Order
from rtcx_lab.backends.simulator.races.records import THREAD_MASK, WARP, Footprint, Kind, Scope
from rtcx_lab.backends.simulator.races.shadow import PAIRS_AT_ONCE


class Stored:
    """The values of a store, which is checked before it takes effect."""

    def __init__(self, memory: Array, footprint: Footprint, values: list[Array]) -> None:
        """`memory` is bytes. `values` lie one after another, and each has an element for each row or one for all."""
        self._memory, self._footprint, self._values = memory, footprint, values

    @cached_property
    def new(self) -> Array:
        """A row of bytes for each row of the footprint."""
        shape = self._footprint.lanes.shape
        return np.column_stack([np.broadcast_to(value, shape) for value in self._values]).view(np.uint8)

    def changes(self, most_bytes: int) -> Array:
        """Marks the footprint's pieces of at most that size whose value changes."""
        size = self._footprint.size
        piece = min(size, most_bytes)
        word = np.dtype(f"u{min(piece, 8)}")
        old = self._memory.reshape(-1, size).take(self._footprint.offsets // size, axis=0)
        differs = (old.view(word) != self.new.view(word)).reshape(-1, piece // word.itemsize)
        return np.asarray(differs.any(axis=1)) if piece > word.itemsize else differs.ravel()


class Check:
    """One instruction's access to one memory."""

    def __init__(
        self, order: Order, memory: Memory, footprint: Footprint, kind: Kind, label: int, stored: Stored | None = None
    ) -> None:
        self._order = order
        self._memory = memory
        self._footprint = footprint
        self._kind = kind
        self._label = label
        self._stored = stored
        self._line = order.timeline.labels[label][0]
        self._raced = order.timeline.raced[self._line]

    def run(
        self,
        in_flight: InFlight,
        queue: str | None = None,
        semantics: Semantics | None = None,
        changes: Callable[[], Array] | None = None,
    ) -> None:
        """Synchronises, reports what races, and records the access. See `Flags.access` for the last two arguments."""
        order, memory, footprint, kind = self._order, self._memory, self._footprint, self._kind
        time = order.timeline.tick(self._label)
        if semantics is not None and queue is None:
            memory.flags.access(order, footprint, kind, semantics, changes)

        is_tangled = False
        # Overwritten stores come first, before this store adds to them.
        for history in sorted(memory.histories.values(), key=lambda history: not history.kind.is_overwritten):
            is_tangled |= self._compare_with(history)
        for flights in in_flight.queues.values():
            for flight in flights:
                if flight.memory is memory and flight.kind.conflicts_with(kind):
                    self._compare_with_flight(flight)
        if kind.conflicts_with(kind) and self._line not in self._raced and not footprint.is_distinct:
            self._compare_rows()

        if queue is not None:
            in_flight.begin(queue, memory, footprint, kind, self._label)
        elif is_tangled:
            memory.history(kind).add_now(footprint, time, order)
        else:
            memory.history(kind).add_later(footprint, time, order.block_times)

    def _compare_with(self, history: History) -> bool:
        """Returns whether that took a comparison cell by cell."""
        footprint, other = self._footprint, history.kind
        stored = self._stored if other.stores_value else None
        conflicts = other.conflicts_with(self._kind)
        if (not conflicts and stored is None) or history.lines <= self._raced:
            return False
        repeated = history.repeated_by(footprint)
        if repeated is not None:
            if repeated and stored is not None and (changed := stored.changes(other.size)).any():
                overwritten = self._memory.history(other._replace(is_overwritten=True))
                overwritten.add_later(footprint.subset(changed), repeated[0].time)
            return False

        offsets, lanes = footprint.pieces(other.size)
        if stored is not None:
            changed = stored.changes(other.size)
            offsets, lanes = offsets[changed], lanes[changed]
        if conflicts:
            self._search(history, offsets, lanes)
        if stored is not None:
            self._note_overwritten(history, offsets)
        return True

    def _note_overwritten(self, history: History, offsets: Array) -> None:
        offsets = offsets if self._footprint.is_distinct else np.unique(offsets)
        if found := list(history.shadow().find(offsets >> history.shift)):
            rows, records = map(np.concatenate, zip(*found, strict=True))
            kind = history.kind._replace(is_overwritten=True, size=min(history.kind.size, self._kind.size))
            overwritten = self._memory.history(kind)
            overwritten.lines |= history.lines
            overwritten.replace(offsets[rows], records, self._footprint.span)

    def _search(self, history: History, offsets: Array, lanes: Array, *, may_narrow: bool = True) -> None:
        """Reports the races with a history's records. Of very many pairs, it stops at the first that race."""
        other, pair_count, has_raced = history.kind, 0, False
        for rows, records in history.shadow().find(offsets >> history.shift):
            pair_count += len(rows)
            racing = self._order.unordered(records, lanes[rows], is_signalled=other.is_signalled)
            if len(racing):
                has_raced |= self._report_unordered(other, records[racing], offsets[rows[racing]], lanes[rows[racing]])
            if pair_count >= PAIRS_AT_ONCE + len(lanes):
                if has_raced:
                    return
                if may_narrow:
                    doubtful = self._doubtful(history, offsets, lanes)
                    self._search(history, offsets[doubtful], lanes[doubtful], may_narrow=False)
                    return

    def _doubtful(self, history: History, offsets: Array, lanes: Array) -> Array:
        """Marks the rows that may race, by asking once for all the lanes of a block that know the same."""
        cells, teams = offsets >> history.shift, self._order.teams(lanes)
        _, firsts, positions = np.unique(cells * (teams.max() + 1) + teams, return_index=True, return_inverse=True)
        doubtful = np.zeros(len(firsts), bool)
        for rows, records in history.shadow().find(cells[firsts]):
            asking = lanes[firsts[rows]]
            racing = self._order.unordered(records, asking, is_signalled=history.kind.is_signalled, by_block=True)
            doubtful[rows[racing]] = True
        return doubtful[positions]

    def _are_exposed(self, other: Kind, others: Array, lanes: Array) -> Array:
        """Marks the pairs of threads whose accesses are not atomic with each other."""
        threads = lanes + self._order.first_thread
        scope = min(other.scope, self._kind.scope)
        if scope == Scope.WEAK:
            return np.ones(len(lanes), bool)
        width = self._order.timeline.widths[scope]
        exposed: Array = others // width != threads // width
        if other.is_volatile and self._kind.is_volatile:
            exposed |= others // WARP == threads // WARP
        return exposed

    def _report_unordered(self, other: Kind, records: Array, offsets: Array, lanes: Array) -> bool:
        racing = np.flatnonzero(self._are_exposed(other, records & THREAD_MASK, lanes))
        if len(racing) and other.writes and other.scope != Scope.WEAK:
            racing = racing[records[racing] > self._observed(offsets[racing], lanes[racing])]
        if not len(racing):
            return False
        labels, firsts = np.unique(self._order.timeline.labels_of(records[racing]), return_index=True)
        for label, row in zip(labels.tolist(), racing[firsts].tolist(), strict=True):
            record, lane = int(records[row]), int(lanes[row])
            lacks_only_fence = not other.is_signalled and self._order.lacks_only_fence(record, lane)
            self._report(other, label, record & THREAD_MASK, offsets[row], lane, lacks_only_fence=lacks_only_fence)
        return True

    def _observed(self, offsets: Array, lanes: Array) -> Array:
        """For each lane, the newest strong read of its offset that happens before. It saw all older strong writes."""
        observers = [history for history in self._memory.histories.values() if history.kind.observes]
        if not observers:
            return np.zeros(len(lanes), np.int64)
        _, firsts, positions = np.unique(offsets * (lanes.max() + 1) + lanes, return_index=True, return_inverse=True)
        offsets, lanes, newest = offsets[firsts], lanes[firsts], np.zeros(len(firsts), np.int64)
        for history in observers:
            for rows, records in history.shadow().find(offsets >> history.shift):
                is_ordered = np.ones(len(rows), bool)
                is_ordered[self._order.unordered(records, lanes[rows])] = False
                np.maximum.at(newest, rows[is_ordered], records[is_ordered])
        return newest[positions]

    def _compare_with_flight(self, flight: Flight) -> None:
        footprint, other = self._footprint, flight.footprint
        if footprint.high <= other.low or other.high <= footprint.low:
            return
        offsets, lanes = footprint.pieces(other.size)
        cells, other_cells = offsets // other.size, other.offsets // other.size
        racing = np.isin(cells, other_cells)
        if racing.any() and self._stored is not None and flight.kind.stores_value:
            racing &= self._stored.changes(other.size)
        if racing.any():
            row = racing.argmax()
            issuer = other.threads[(other_cells == cells[row]).argmax()]
            if self._are_exposed(flight.kind, np.array([issuer]), lanes[row : row + 1])[0]:
                self._report(flight.kind, flight.label, issuer, offsets[row], lanes[row], is_in_flight=True)

    def _compare_rows(self) -> None:
        """Reports threads that write the same bytes in this one instruction."""
        offsets, lanes = self._footprint.offsets, self._footprint.lanes
        order = np.argsort(offsets, kind="stable")
        first, second = order[:-1], order[1:]
        threads = self._footprint.threads[first]
        racing = (offsets[first] == offsets[second]) & (lanes[first] != lanes[second])
        racing &= self._are_exposed(self._kind, threads, lanes[second])
        if self._stored is not None:
            racing &= (self._stored.new[first] != self._stored.new[second]).any(axis=1)
        if racing.any():
            row = racing.argmax()
            self._report(self._kind, self._label, threads[row], offsets[second[row]], lanes[second[row]])

    def _report(self, other: Kind, label: int, thread: Any, offset: Any, lane: Any, **facts: bool) -> None:
        line = self._order.timeline.labels[label][0]
        self._raced.add(line)
        self._order.timeline.raced[line].add(self._line)
        threads = int(thread), int(lane) + self._order.first_thread
        self._memory.report(Conflict(int(offset), (other, self._kind), (label, self._label), threads, **facts))
