"""Checks that a block is alive when another one uses its shared memory.

A cluster's blocks run in step here, so that would nearly always hold by luck. An access counts as safe only if
synchronisation puts it after the block's start and before its exit.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from rtcx_lab.backends.simulator.machine.hazards import Side, report_hazard
from rtcx_lab.backends.simulator.machine.trace import UNKNOWN_LINE, Line
from rtcx_lab.backends.simulator.machine.types import Array

if TYPE_CHECKING:
    from rtcx_lab.backends.simulator.machine.access import Access
    from rtcx_lab.backends.simulator.machine.threads import Batch, Group

_NEVER = -1
_SYNC_AT_END = "Call cluster.sync() after the last such access, before any block returns."


class RemoteMemory:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        # For each lane and each rank, its last access to that block. An mbarrier's arrivals are kept apart.
        shape = 2, batch.lane_count, batch.run.blocks_per_cluster
        self._stamps = np.full(shape, _NEVER, np.int64)
        self._lines = np.zeros(shape, np.int32)
        self._offsets = np.zeros(shape, np.int32)
        self._line_numbers: dict[Line, int] = {UNKNOWN_LINE: 0}
        self._has_seen_start = np.zeros(shape[1:], bool)
        batch.on_exit.append(self._exit)

    def note(self, group: Group, access: Access, blocks: Array, offsets: Array) -> None:
        """Takes accesses to the given blocks. An asynchronous one is checked at the mbarrier on which it ends."""
        batch, size = self._batch, self._batch.run.blocks_per_cluster
        line, is_arrival = group.line(access.site), access.is_mbarrier
        rows = np.flatnonzero(blocks != group.blocks)
        rows = rows[np.unique(group.lanes[rows] * size + blocks[rows] % size, return_index=True)[1]]
        lanes, targets, ranks, offsets = group.lanes[rows], blocks[rows], blocks[rows] % size, offsets[rows]
        is_gone = ~batch.live_masks.reshape(batch.block_count, -1)[targets].any(axis=1)
        for row in np.flatnonzero(is_gone)[:1]:
            self._report(line, UNKNOWN_LINE, lanes[row], targets[row], offsets[row], is_arrival, "has exited")
        if (is_new := ~self._has_seen_start[lanes, ranks]).any():
            self._check_started(line, lanes[is_new], targets[is_new], offsets[is_new])
            self._has_seen_start[lanes, ranks] = True
        if access.queue is None:
            at = int(is_arrival), lanes, ranks
            self._stamps[at], self._offsets[at] = batch.order.stamp(lanes), offsets
            self._lines[at] = self._line_numbers.setdefault(line, len(self._line_numbers))

    def _check_started(self, line: Line, lanes: Array, targets: Array, offsets: Array) -> None:
        run, order = self._batch.run, self._batch.order
        for thread in range(run.threads_per_block):
            is_unsure = ~order.knows(lanes, targets * run.lanes_per_block + thread, np.zeros(len(lanes), np.int64))
            lanes, targets, offsets = lanes[is_unsure], targets[is_unsure], offsets[is_unsure]
            if not len(lanes):
                return
        problem = (
            f"{{0}} uses {{2}} in block {self._name(targets[0])}, which may not have started yet\n"
            "Call cluster.sync() before the first access to another block's shared memory."
        )
        side = Side(line, "write", lanes[0])
        report_hazard(self._batch, problem, side, side, offsets[0])

    def _exit(self, blocks: Array, line: Line) -> None:
        run = self._batch.run
        size, span = run.blocks_per_cluster, run.blocks_per_cluster * run.lanes_per_block
        visitors = (blocks // size * span)[:, None] + np.arange(span)
        kinds, rows, columns = np.nonzero(self._stamps[:, visitors, blocks[:, None] % size] != _NEVER)
        targets, lanes = blocks[rows], visitors[rows, columns]
        # The block lives until its last thread exits, so it is enough that one of them knows of an access.
        for thread in range(run.threads_per_block):
            if not len(lanes):
                return
            stamps = self._stamps[kinds, lanes, targets % size]
            is_unsure = ~self._batch.order.knows(targets * run.lanes_per_block + thread, lanes, stamps)
            kinds, targets, lanes = kinds[is_unsure], targets[is_unsure], lanes[is_unsure]
        if len(lanes):
            at = kinds[0], lanes[0], targets[0] % size
            where = list(self._line_numbers)[self._lines[at]]
            self._report(where, line, lanes[0], targets[0], self._offsets[at], bool(kinds[0]), "may have exited")

    def _report(self, line: Line, end: Line, lane: int, target: int, offset: int, is_arrival: bool, state: str) -> None:
        batch, whose = self._batch, f"in block {self._name(target)}, which {state}"
        if is_arrival:  # it changes no result, so the launch goes on
            problem = f"{{0}} arrives on the mbarrier at {{2}} {whose}\n{_SYNC_AT_END}"
            exiting = Side(line if end == UNKNOWN_LINE else end, "write", target * batch.run.lanes_per_block)
            return report_hazard(batch, problem, Side(line, "write", lane), exiting, offset)
        variable, byte = batch.run.shared.describe(int(offset))
        problem = f"access to byte {byte} of {variable} {whose}\n{_SYNC_AT_END}"
        raise batch.run.fault(problem, line, batch, int(lane))

    def _name(self, block: int) -> object:
        return self._batch.run.identify(self._batch.first_block, int(block) * self._batch.run.lanes_per_block)[0]
