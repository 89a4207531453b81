"""Finds shared-memory races.

Each cell of shared memory remembers its last write and two earlier reads. A record holds the lane,
the instruction, and the time, which ticks at every synchronisation. Two accesses are ordered if a
barrier that both threads passed lies between them, or a release by one warp and an acquire by the other.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rtcx_lab.backends.simulator.machine.trace import Line, Race, other_lines
from rtcx_lab.backends.simulator.machine.types import FULL_MASK, WARP, Array

if TYPE_CHECKING:
    from rtcx_lab.backends.simulator.machine.access import Access, Place
    from rtcx_lab.backends.simulator.machine.run import Run
    from rtcx_lab.backends.simulator.machine.threads import Batch

SHADOW_BYTES = 24
"""The most that the records of one byte of shared memory take."""

# A record, from its low bits up: lane, whether the access was strong, instruction number, time.
MOST_LANES = 1 << 15
_LANE_MASK = MOST_LANES - 1
_STRONG = MOST_LANES
_SITE_SHIFT = 16
_TIME_SHIFT = 34
_MOST_PENDING_READS = 48


class RaceDetector:
    def __init__(self, batch: Batch) -> None:
        self._run: Run = batch.run
        self._identify = partial(batch.run.identify, batch.first_block)
        self._lane_count = batch.lane_count
        self._cell_bytes = 4
        cells = len(batch.shared.bytes) // self._cell_bytes
        self._writes, self._reads, self._other_reads = (np.zeros(cells, np.int64) for _ in range(3))
        self._sites: dict[tuple[Line, tuple[Line, ...], str], int] = {}
        # Most reads are followed by a barrier before any write, and never need recording.
        self._pending_reads: list[tuple[Array, Array, int, int]] = []
        self._has_new_writes = self._has_new_reads = False

        self._now = 1
        warps = batch.lane_count // WARP
        self._block_times = np.ones(batch.block_count, np.int64)
        self._warp_times, self._releases, self._acquires = (np.zeros(warps, np.int64) for _ in range(3))
        self._warp_pair_times: Array | None = None
        self._lane_pair_times: Array | None = None

    def _tick(self) -> int:
        self._now += 1
        return self._now

    def synchronize_blocks(self, blocks: Array | None) -> None:
        """A barrier for the marked blocks, or for all."""
        if blocks is None or blocks.all():
            self._block_times[:] = self._tick()
            self._pending_reads.clear()
            self._has_new_writes = self._has_new_reads = False
        else:
            self._block_times[blocks] = self._tick()

    def synchronize_warps(self, members: Array) -> None:
        """A barrier among the marked warps of each block."""
        if not members.any():
            return
        if self._warp_pair_times is None:
            self._warp_pair_times = np.zeros((*members.shape, members.shape[1]), np.int64)
        # What any member had seen of a third warp, all have now seen.
        known = (self._warp_pair_times * members[:, :, None]).max(axis=1)
        known[members] = self._tick()
        np.copyto(self._warp_pair_times, known[:, None, :], where=members[:, :, None])

    def synchronize_lanes(self, lanes: Array, masks: Array) -> None:
        """A barrier among the lanes that each mask names."""
        if not self._has_new_writes and not self._has_new_reads:
            return
        if masks.min() == FULL_MASK:
            self._warp_times[lanes >> 5] = self._tick()
            return
        if self._lane_pair_times is None:
            self._lane_pair_times = np.zeros((self._lane_count, WARP), np.int32)
        is_member = (masks[:, None] >> np.arange(WARP)) & 1
        self._lane_pair_times[lanes] = np.maximum(self._lane_pair_times[lanes], is_member * self._tick())

    def release(self, lanes: Array) -> None:
        self._releases[lanes >> 5] = self._tick()

    def acquire(self, lanes: Array) -> None:
        self._acquires[lanes >> 5] = self._tick()

    def read(self, place: Place, access: Access) -> None:
        cells, lanes = self._cells(place.offsets, place.group.lanes, access.size)
        line = place.group.line(access.site)
        if self._has_new_writes:
            self._check(self._writes.take(cells), cells, lanes, line, access)
        self._has_new_reads = True
        self._pending_reads.append((place.offsets, place.group.lanes, access.size, self._stamp(line, access)))
        if len(self._pending_reads) > _MOST_PENDING_READS:
            self._record_reads()

    def write(self, place: Place, access: Access, changed: Array | None, lost: Array | None) -> None:
        """`changed` marks threads that altered the value, and `lost` those whose value didn't stay.

        Threads that store the same value, as when all set a flag, don't race with each other.
        """
        if access.queue is not None:
            cells, _ = self._cells(place.offsets, place.group.lanes, access.size)
            self._writes[cells] = 1
            return
        self._record_reads()
        cells, lanes = self._cells(place.offsets, place.group.lanes, access.size)
        line = place.group.line(access.site)
        each = len(cells) // place.group.size
        if access.verb != "write" or self._has_new_writes:
            writes = self._writes.take(cells)
            self._check(writes if changed is None else writes * changed.repeat(each), cells, lanes, line, access)
        if self._has_new_reads:
            self._check(self._reads.take(cells), cells, lanes, line, access)
            self._check(self._other_reads.take(cells), cells, lanes, line, access)
        self._writes[cells] = lanes | self._stamp(line, access)
        self._has_new_writes = True
        if lost is not None and lost.any():
            self._check(self._writes.take(cells) * lost.repeat(each), cells, lanes, line, access)

    def _stamp(self, line: Line, access: Access) -> int:
        site = self._sites.setdefault((line, other_lines(line), _kind(access)), len(self._sites))
        return self._now << _TIME_SHIFT | site << _SITE_SHIFT | _STRONG * access.is_strong

    def _cells(self, offsets: Array, lanes: Array, size: int) -> tuple[Array, Array]:
        """Every cell that an access covers, with the lane that covers it."""
        if size < self._cell_bytes:
            shadows = (self._writes, self._reads, self._other_reads)
            self._writes, self._reads, self._other_reads = (s.repeat(self._cell_bytes // size) for s in shadows)
            self._cell_bytes = size
        cells = offsets >> (self._cell_bytes.bit_length() - 1)
        each = size // self._cell_bytes
        if each == 1:
            return cells, lanes
        return (cells[:, None] + np.arange(each)).ravel(), lanes.repeat(each)

    def _record_reads(self) -> None:
        for offsets, readers, size, stamp in self._pending_reads:
            cells, lanes = self._cells(offsets, readers, size)
            earlier = self._reads.take(cells)
            kept = self._unordered(earlier, lanes)
            self._other_reads[cells[kept]] = earlier[kept]
            records = lanes | stamp
            self._reads[cells] = records
            # Where lanes share a cell, the highest is now recorded. Keep the lowest too.
            hidden = np.flatnonzero(self._reads.take(cells) != records)[::-1]
            self._other_reads[cells[hidden]] = records[hidden]
        self._pending_reads.clear()

    def _unordered(self, records: Array, lanes: Array) -> Array:
        """The positions of the records that nothing orders before what the lanes do now."""
        rows = np.flatnonzero(records >= int(self._block_times.min()) << _TIME_SHIFT)
        rows = rows[records[rows] & _LANE_MASK != lanes[rows]]
        if not len(rows):
            return np.asarray(rows)
        times, others, lanes = records[rows] >> _TIME_SHIFT, records[rows] & _LANE_MASK, lanes[rows]
        warps, other_warps = lanes >> 5, others >> 5
        latest = np.maximum(
            self._block_times[self._run.lane_blocks[lanes]],
            np.minimum(self._releases[other_warps], self._acquires[warps]),
        )
        within_warp = self._warp_times[warps]
        if self._lane_pair_times is not None:
            within_warp = np.maximum(within_warp, self._lane_pair_times[lanes, others & (WARP - 1)])
        latest = np.maximum(latest, within_warp * (warps == other_warps))
        if self._warp_pair_times is not None:
            per_block = self._warp_pair_times.shape[2]
            latest = np.maximum(latest, self._warp_pair_times.reshape(-1, per_block)[warps, other_warps % per_block])
        return np.asarray(rows[times >= latest])

    def _check(self, records: Array, cells: Array, lanes: Array, line: Line, access: Access) -> None:
        if access.is_strong:
            records = records * (records & _STRONG == 0)
        rows = self._unordered(records, lanes)
        if not len(rows):
            return
        numbers, firsts = np.unique(records[rows] % (1 << _TIME_SHIFT) >> _SITE_SHIFT, return_index=True)
        sites = list(self._sites)
        for number, row in zip(numbers.tolist(), rows[firsts].tolist(), strict=True):
            earlier_line, _, earlier_kind = sites[number]
            block, thread = self._identify(int(lanes[row]))
            other = self._identify(int(records[row]) & _LANE_MASK)[1]
            variable, byte = self._run.shared.describe(int(cells[row]) * self._cell_bytes)
            race = Race((earlier_line, line), (earlier_kind, _kind(access)), variable, byte, block, (other, thread))
            self._run.races.setdefault(frozenset(race.lines), race)


def _kind(access: Access) -> str:
    return "read" if access.verb == "read" else "write"
