"""Clusters: their special registers, their barrier, and the addresses of other blocks' shared memory."""

from __future__ import annotations

import numpy as np

from rtcx_lab.backends.simulator.machine.access import WINDOWS
from rtcx_lab.backends.simulator.machine.clusters import (
    RANK_SHIFT,
    WITHIN_BLOCK,
    cluster_grid,
    cluster_shape,
    coordinate,
    ranks_of,
)
from rtcx_lab.backends.simulator.machine.code import Reader, Step, Stuck, Wait
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes
from rtcx_lab.backends.simulator.machine.remote_memory import RemoteMemory
from rtcx_lab.backends.simulator.machine.special import SPECIAL_REGISTERS, per_launch
from rtcx_lab.backends.simulator.machine.threads import Batch, Group
from rtcx_lab.backends.simulator.machine.types import DTYPES, WARP, Array, Fault
from rtcx_lab.util.amounts import counted


def _axis_registers(axis: int, letter: str) -> dict[str, Reader]:
    def cluster_index(group: Group) -> Array:
        run = group.batch.run
        numbers = (group.batch.first_block + group.blocks) // run.blocks_per_cluster
        return np.asarray(coordinate(numbers, cluster_grid(run.shape), axis))

    return {
        f"%clusterid.{letter}": cluster_index,
        f"%nclusterid.{letter}": per_launch(lambda run: cluster_grid(run.shape)[axis]),
        f"%cluster_ctaid.{letter}": lambda group: coordinate(
            ranks_of(group), cluster_shape(group.batch.run.shape), axis
        ),
        f"%cluster_nctaid.{letter}": per_launch(lambda run: cluster_shape(run.shape)[axis]),
    }


SPECIAL_REGISTERS.update(
    {
        **_axis_registers(0, "x"),
        **_axis_registers(1, "y"),
        **_axis_registers(2, "z"),
        "%cluster_ctarank": ranks_of,
        "%cluster_nctarank": per_launch(lambda run: run.blocks_per_cluster),
        "%is_explicit_cluster": per_launch(lambda run: run.shape.cluster is not None),
    }
)


@decodes("mapa")
def _map_address(decoder: Decoder) -> Step:
    decoder.needs.parts.add(RemoteMemory)
    window = 0 if decoder.flag("shared::cluster") else WINDOWS["shared"]
    type_ = decoder.require("u32", "u64")

    def mapped(address: Array, rank: Array) -> Array:
        # A rank outside the cluster faults only when the address is used.
        return (
            (address.astype(np.int64) & WITHIN_BLOCK) + (np.minimum(rank, 31).astype(np.int64) << RANK_SHIFT) + window
        )

    return decoder.compute(mapped, type_, type_, "u32")


@decodes("getctarank")
def _rank_of_address(decoder: Decoder) -> Step:
    decoder.flag("shared::cluster")
    type_ = decoder.require("u32", "u64")
    return decoder.compute(lambda address: address.astype(DTYPES["u32"]) >> RANK_SHIFT, "u32", type_)


class _ClusterBarrier:
    """One barrier for each cluster of a batch. Threads that have exited are not waited for."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._span = batch.run.lanes_per_block * batch.run.blocks_per_cluster
        self._phases = np.zeros(batch.lane_count // self._span, np.int64)
        self._arrivals = np.zeros(batch.lane_count, np.int64)
        self._must_wait = np.zeros(batch.lane_count, bool)

    def arrive(self, group: Group, relaxed: bool) -> None:
        if (is_early := self._must_wait[group.lanes]).any():
            problem = "a second barrier.cluster.arrive with no barrier.cluster.wait in between"
            raise Fault(problem, group.lanes[is_early.argmax()])
        self._must_wait[group.lanes] = True
        self._arrivals[group.lanes] += 1
        self._batch.order.arrive(group.lanes, _keys(group.lanes // self._span), relaxed=relaxed)
        self._batch.run.memory_changes += 1

    def ready(self, group: Group) -> Array:
        has_arrivals = (self._arrivals.reshape(-1, self._span) > self._phases[:, None]).any(axis=1)
        if len(complete := np.flatnonzero(has_arrivals & (self._missing() == 0))):
            self._phases[complete] += 1
            self._batch.order.complete_phase(_keys(complete))
        lanes = group.lanes
        return np.asarray(self._must_wait[lanes] & (self._arrivals[lanes] <= self._phases[lanes // self._span]))

    def passed(self, group: Group) -> None:
        self._must_wait[group.lanes] = False
        self._batch.order.observe(group.lanes, _keys(group.lanes // self._span))

    def explain(self, group: Group) -> Stuck:
        if not self._must_wait[group.lanes[0]]:
            return Stuck("a wait at the cluster barrier", "The thread has not run barrier.cluster.arrive.", 0, 3)
        missing = int(self._missing()[group.lanes[0] // self._span])
        return Stuck("a wait at the cluster barrier", f"It lacks {counted(missing, 'thread')} of the cluster.", 0, 0)

    def _missing(self) -> Array:
        is_live = (self._batch.live_masks[:, None] >> np.arange(WARP) & 1).astype(bool).reshape(-1, self._span)
        return np.asarray((is_live & (self._arrivals.reshape(-1, self._span) <= self._phases[:, None])).sum(axis=1))


def _keys(clusters: Array) -> Array:
    return -1 - clusters


@decodes("barrier", family="cluster")
def _cluster_barrier(decoder: Decoder) -> Step | Wait:
    decoder.flag("cluster")
    decoder.flag("aligned")
    relaxed = decoder.take("release", "acquire", "relaxed") == "relaxed"
    if decoder.require("arrive", "wait") == "arrive":
        return lambda group: group.batch.part(_ClusterBarrier).arrive(group, relaxed)
    return Wait(
        ready=lambda group: group.batch.part(_ClusterBarrier).ready(group),
        passed=lambda group: group.batch.part(_ClusterBarrier).passed(group),
        explain=lambda group: group.batch.part(_ClusterBarrier).explain(group),
    )
