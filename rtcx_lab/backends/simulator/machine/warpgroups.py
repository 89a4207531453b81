"""Warpgroups: four neighbouring warps, which run each `wgmma` instruction together."""

from __future__ import annotations

import numpy as np

from rtcx_lab.backends.simulator.machine.code import Step, Stuck, Wait
from rtcx_lab.backends.simulator.machine.threads import Batch, Group
from rtcx_lab.backends.simulator.machine.types import FULL_MASK, WARP, Array

WARPGROUP = 4 * WARP
QUEUE = "wgmma"
# Below the keys of the cluster barriers.
_FIRST_KEY = -(1 << 32)


def first_lanes(batch: Batch, lanes: Array) -> Array:
    """The first lane of each lane's warpgroup."""
    return np.asarray(lanes - lanes % batch.run.lanes_per_block % WARPGROUP)


def when_all_arrive(name: str, step: Step) -> Wait:
    """Runs `step` on whole warpgroups."""

    def present(group: Group) -> Array:
        firsts = first_lanes(group.batch, group.lanes) >> 5
        return np.asarray(np.bincount(firsts).take(firsts))

    def explain(group: Group) -> Stuck:
        why = f"It needs all 128 threads of a warpgroup, and {present(group)[0]} reached it."
        if group.batch.run.threads_per_block % WARPGROUP:
            return Stuck(f"`{name}`", f"{why} Launch a multiple of 128 threads in each block.", 0, 3)
        return Stuck(f"`{name}`", why, 0, 0)

    return Wait(lambda group: present(group) == WARPGROUP, step, explain, is_joint=True)


class Warpgroups:
    """How far each warp of a batch is with its `wgmma` groups, which are numbered from 1."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.committed = np.zeros(len(batch.live_masks), np.int32)
        self.completed = self.committed.copy()
        self.is_fenced = np.zeros(len(batch.live_masks), bool)

    def synchronize_warps(self, lanes: Array) -> None:
        self._batch.order.synchronize_lanes(lanes, np.full(len(lanes), FULL_MASK))

    def fence(self, lanes: Array) -> None:
        self.is_fenced[lanes[::WARP] >> 5] = True

    def commit(self, lanes: Array) -> None:
        """Like `wait`, it takes whole warpgroups. A warp's first lane stands for it in its reads."""
        self.committed[lanes[::WARP] >> 5] += 1
        self._batch.in_flight.commit(QUEUE, lanes[::WARP])

    def wait(self, lanes: Array, pending: int) -> None:
        batch, leaders = self._batch, lanes[::WARP]
        warps = leaders >> 5
        self.completed[warps] = np.maximum(self.completed[warps], self.committed[warps] - pending)
        batch.in_flight.wait(QUEUE, leaders, pending)
        self.synchronize_warps(lanes)
        keys = _FIRST_KEY - first_lanes(batch, leaders)
        batch.order.arrive(leaders, keys)
        batch.order.complete_phase(keys[:: WARPGROUP // WARP])

    def learn_of_waits(self, lanes: Array) -> None:
        """Lets an arrival on an mbarrier speak for the whole warpgroup. CUTLASS frees its buffers in that way."""
        if len(lanes := lanes[self.completed[lanes >> 5] > 0]):
            self._batch.order.observe(lanes, _FIRST_KEY - first_lanes(self._batch, lanes))
