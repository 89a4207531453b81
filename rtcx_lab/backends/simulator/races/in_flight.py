"""Asynchronous accesses that have begun, and that no wait has covered yet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rtcx_lab.backends.simulator.races.arrays import Array, grouped
from rtcx_lab.backends.simulator.races.memory import Memory
from rtcx_lab.backends.simulator.races.order import Order
from rtcx_lab.backends.simulator.races.records import Footprint, Kind


@dataclass
class Flight:
    memory: Memory
    footprint: Footprint
    kind: Kind
    label: int
    groups: Array
    """For each row, how many groups its lane had committed before."""


class InFlight:
    """A queue is named after the family of instructions whose waits complete it."""

    def __init__(self, order: Order, lane_count: int, channel_of: Callable[[Array], Array]) -> None:
        """`channel_of` numbers synchronisation objects, so that no two of one block have the same number."""
        self._order = order
        self._lane_count = lane_count
        self._channel_of = channel_of
        self.queues: dict[str, list[Flight]] = defaultdict(list)
        self._commits: dict[str, Array] = defaultdict(lambda: np.zeros(lane_count, np.int32))

    def begin(self, queue: str, memory: Memory, footprint: Footprint, kind: Kind, label: int) -> None:
        self.queues[queue].append(Flight(memory, footprint, kind, label, self._commits[queue][footprint.lanes]))

    def commit(self, queue: str, lanes: Array) -> None:
        """Closes each lane's open group of accesses."""
        self._commits[queue][lanes] += 1

    def wait(self, queue: str, lanes: Array, pending: int, *, reads_only: bool = False) -> None:
        """Completes all but each lane's latest `pending` committed groups. They then count as the lane's own."""
        limits = np.zeros(self._lane_count, np.int32)
        limits[lanes] = self._commits[queue][lanes] - pending
        for flight, done in self._take(queue, limits, reads_only):
            time = self._order.timeline.tick(flight.label)
            flight.memory.history(flight.kind).add_later(done, time, self._order.block_times)

    def complete_on(self, queue: str, lanes: Array, keys: Array) -> None:
        """Hands all that each lane has in the queue to the open phase of its synchronisation object."""
        timeline = self._order.timeline
        for channel, rows in grouped(self._channel_of(keys)):
            limits = np.zeros(self._lane_count, np.int32)
            limits[lanes[rows]] = np.iinfo(np.int32).max
            for flight, done in self._take(queue, limits):
                time = timeline.tick(flight.label)
                timeline.channels[time] = channel
                flight.memory.history(flight.kind._replace(is_signalled=True)).add_now(done, time, self._order)
            self._order.signal(lanes[rows], keys[rows], channel)

    def finish(self) -> None:
        """Completes everything, once the batch's threads have exited."""
        for queue in self.queues:
            self.wait(queue, np.arange(self._lane_count), -1)

    def _take(self, queue: str, limits: Array, reads_only: bool = False) -> Iterator[tuple[Flight, Footprint]]:
        """Removes and yields the rows whose group is below their lane's limit."""
        flights, self.queues[queue] = self.queues[queue], []
        for flight in flights:
            footprint = flight.footprint
            is_done = flight.groups < limits[footprint.lanes]
            if is_done.any() and not (reads_only and flight.kind.writes):
                yield flight, footprint.subset(is_done)
                if is_done.all():
                    continue
                flight.footprint, flight.groups = footprint.subset(~is_done), flight.groups[~is_done]
            self.queues[queue].append(flight)
