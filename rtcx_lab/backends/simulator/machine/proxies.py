"""Finds ordinary stores to shared memory that the copy engine or `wgmma` reads with no `fence.proxy.async` between."""

from __future__ import annotations

import numpy as np

from rtcx_lab.backends.simulator.machine.access import Access, Place
from rtcx_lab.backends.simulator.machine.hazards import Side, report_hazard
from rtcx_lab.backends.simulator.machine.threads import Batch, Group
from rtcx_lab.backends.simulator.machine.trace import Line
from rtcx_lab.backends.simulator.machine.types import Array, spread

_PIECE_BITS = 4
_CLEAN = -1


class UnfencedStores:
    """Remembers the last such store to each 16 bytes."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        pieces = len(batch.shared.bytes) >> _PIECE_BITS
        self._writers = np.full(pieces, _CLEAN, np.int32)
        self._stamps = np.zeros(pieces, np.int64)
        self._lines = np.zeros(pieces, np.int32)
        self._line_numbers: dict[Line, int] = {}
        self._is_clean = True
        batch.on_shared_store.append(self._stored)

    def _stored(self, place: Place, access: Access) -> None:
        group, pieces = place.group, spread(place.offsets, place.group.size) >> _PIECE_BITS
        # CUTLASS has wgmma read what cp.async wrote with no fence.
        if access.queue is not None or access.is_mbarrier:
            if not self._is_clean:
                self._writers[pieces] = _CLEAN
            return
        self._writers[pieces], self._stamps[pieces] = group.lanes, self._batch.order.stamp(group.lanes)
        self._lines[pieces] = self._line_numbers.setdefault(group.line(access.site), len(self._line_numbers))
        self._is_clean = False

    def fence(self, group: Group) -> None:
        """A fence covers its thread's own stores, and those that synchronisation has put before it."""
        if self._is_clean:
            return
        batch, run = self._batch, self._batch.run
        fences = np.zeros(batch.lane_count, bool)
        fences[group.lanes] = True
        pieces = np.flatnonzero(self._writers != _CLEAN)
        self._writers[pieces[fences[self._writers[pieces]]]] = _CLEAN
        # One lane of each warp will do, for a warp that fences together has passed the same barriers.
        leaders = group.lanes[np.unique(group.lanes >> 5, return_index=True)[1]]
        for thread in np.unique(leaders % run.lanes_per_block):
            pieces = pieces[self._writers[pieces] != _CLEAN]
            observers = (pieces << _PIECE_BITS) // run.shared.stride * run.lanes_per_block + thread
            asked, observers = pieces[fences[observers]], observers[fences[observers]]
            if len(asked):
                is_known = batch.order.knows(observers, self._writers[asked].astype(np.int64), self._stamps[asked])
                self._writers[asked[is_known]] = _CLEAN
        self._is_clean = not (self._writers[pieces] != _CLEAN).any()

    def check_read(self, place: Place, line: Line) -> None:
        if self._is_clean:
            return
        offsets: Array = spread(place.offsets, place.group.size)
        for row in np.flatnonzero(self._writers[offsets >> _PIECE_BITS] != _CLEAN)[:1]:
            piece = offsets[row] >> _PIECE_BITS
            store = Side(list(self._line_numbers)[self._lines[piece]], "write", self._writers[piece])
            problem = (
                "no proxy fence lies between the store to {2} at {0} and its asynchronous read at {1}\n"
                "Run fence.proxy.async in the storing threads, before the barrier."
            )
            report_hazard(self._batch, problem, store, Side(line, "read", place.group.lanes[row]), offsets[row])
