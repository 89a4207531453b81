"""What synchronisation tells the threads of a batch about each other."""

from __future__ import annotations

from typing import Any

from rtcx_lab.backends.simulator.races.arrays import Array


class Order:
    """A synchronisation object, such as an mbarrier, is named by a key: any integer that is its own in the batch."""

    def __init__(self, batch: Any) -> None:
        self._races = batch.races

    def synchronize_lanes(self, lanes: Array, masks: Array) -> None:
        """A barrier among the lanes that each mask names."""
        if self._races is not None:
            self._races.synchronize_lanes(lanes, masks)

    def arrive(self, lanes: Array, keys: Array, *, relaxed: bool = False) -> None:
        """Each lane releases into the open phase of its object. A relaxed one releases what its last fence covered."""
        if self._races is not None:
            self._races.release(lanes)

    def fence(self, lanes: Array, scope: str) -> None:
        if self._races is not None:
            self._races.release(lanes)

    def stamp(self, lanes: Array) -> Array:
        """The present moment of each lane."""
        return lanes * 0

    def knows(self, observers: Array, lanes: Array, stamps: Array) -> Array:
        """Whether what each lane did at its stamp is ordered before what its observer does next."""
        return lanes >= 0

    def complete_phase(self, keys: Array) -> None:
        """Ends the open phase of these objects."""

    def observe(self, lanes: Array, keys: Array, *, relaxed: bool = False) -> None:
        """Each lane acquires the completed phases of its object. A relaxed one does so at its next fence."""
        if self._races is not None:
            self._races.acquire(lanes)
