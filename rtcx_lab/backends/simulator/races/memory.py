"""What is remembered of one buffer, one variable, or a batch's shared memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rtcx_lab.backends.simulator.races.flags import Flags
from rtcx_lab.backends.simulator.races.history import History
from rtcx_lab.backends.simulator.races.records import Kind, Scope, Timeline


class Conflict(NamedTuple):
    """Two accesses that race. Each pair is in the order simulated."""

    offset: int
    kinds: tuple[Kind, Kind]
    labels: tuple[int, int]
    threads: tuple[int, int]
    is_in_flight: bool = False
    """The first is asynchronous, and no wait has covered it."""
    lacks_only_fence: bool = False


class Memory:
    def __init__(self, size: int, timeline: Timeline, widest: Scope, report: Callable[[Conflict], None]) -> None:
        """`widest` is the scope of the threads that can reach it."""
        self._size = size
        self._timeline = timeline
        self.histories: dict[Kind, History] = {}
        self.flags = Flags(widest)
        self.report = report

    def history(self, kind: Kind) -> History:
        if kind not in self.histories:
            self.histories[kind] = History(kind, self._size, self._timeline)
        return self.histories[kind]

    def forget_ordered(self) -> None:
        """Call when all the threads that can reach it have passed a barrier."""
        self.histories = {kind: history for kind, history in self.histories.items() if kind.is_signalled}
