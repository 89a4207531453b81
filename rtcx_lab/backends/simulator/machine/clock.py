"""The simulator's clock. It measures nothing: it only moves forwards, the same way in every run of a launch."""

from __future__ import annotations

import threading

_TICK, _LONGEST_TICK = 8, 1 << 20
_lock = threading.Lock()


class Clock:
    """Counts from the start of one launch. A cycle is a nanosecond."""

    _earlier_launches = 0

    def __init__(self) -> None:
        self.epoch = Clock._earlier_launches
        """The global timer's value at the start."""
        self.cycles = 0
        self._tick = 0

    def read(self) -> int:
        """Each read takes longer than the last, so that a wait for a billion cycles ends after thousands of them."""
        self._tick = min(self._tick + _TICK, _LONGEST_TICK)
        self.cycles += self._tick
        return self.cycles

    def stop(self) -> None:
        """Lets the next launch's global timer go on from here."""
        with _lock:
            Clock._earlier_launches = max(Clock._earlier_launches, self.epoch + self.cycles)
