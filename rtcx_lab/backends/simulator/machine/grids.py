"""Which of a launch's grids are ordered, by streams, events and tail launches."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal

from rtcx_lab.backends.simulator.races.clocks import Clock

TAIL_STREAM, FIRE_AND_FORGET_STREAM = 3, 4
Progress = dict[Hashable, int]
"""For each stream, how many of its launches are known to have finished."""


@dataclass(eq=False)
class Grid:
    parent: Grid | None = None
    stream: Hashable = None
    position: int = 0
    """How many launches came before it in its stream."""
    after: Progress = field(default_factory=dict)
    launch: Clock | None = None
    """Which of its parent's accesses happen before its launch."""
    number: int = 0
    """Its place in the order of running, in which a grid's descendants follow it directly."""
    follows_all_before: int = 0
    """All that the grids with a lower number did happens before it."""

    def start(self, number: int) -> None:
        assert self.parent is not None
        self.number, self.follows_all_before = number, self.parent.follows_all_before
        if self.stream == TAIL_STREAM and self.follows_all_before == self.parent.number:
            self.follows_all_before = number

    def order_after(self, earlier: Grid) -> Literal["ordered", "concurrent"] | Clock:
        """For an ancestor, returns the clock of those of its accesses that happen before this grid."""
        if earlier.number < self.follows_all_before:
            return "ordered"
        own = self
        while own.parent and own.parent.number > earlier.number:
            own = own.parent
        if own.stream == TAIL_STREAM:
            return "ordered"
        if own.parent is earlier:
            return own.launch or "concurrent"
        while earlier.parent and earlier.parent is not own.parent:
            earlier = earlier.parent
        return "ordered" if earlier.position < own.after.get(earlier.stream, 0) else "concurrent"


class Streams:
    """The streams and events of one running grid."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._progress: dict[Hashable, Progress] = {}
        """For each stream, what its next launch waits for, and for each event, what it has recorded."""

    def launch(self, stream: Hashable, clock: Clock | None) -> Grid:
        if stream in (TAIL_STREAM, FIRE_AND_FORGET_STREAM):
            return Grid(self.grid, stream, launch=clock)
        after = self._progress.get(stream, {})
        position = after.get(stream, 0)
        self._progress[stream] = {**after, stream: position + 1}
        return Grid(self.grid, stream, position, after, clock)

    def record(self, event: int, stream: Hashable) -> None:
        self._progress[event] = self._progress.get(stream, {})

    def wait(self, stream: Hashable, event: int) -> None:
        own, recorded = self._progress.get(stream, {}), self._progress.get(event, {})
        self._progress[stream] = {key: max(own.get(key, 0), recorded.get(key, 0)) for key in own.keys() | recorded}
