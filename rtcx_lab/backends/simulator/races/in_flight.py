"""Asynchronous accesses that have begun, and that no wait has covered yet."""

from __future__ import annotations

from rtcx_lab.backends.simulator.races.arrays import Array


class InFlight:
    def commit(self, queue: str, lanes: Array) -> None:
        """Closes each lane's open group of accesses."""

    def wait(self, queue: str, lanes: Array, pending: int, *, reads_only: bool = False) -> None:
        """Completes all but each lane's latest `pending` committed groups."""

    def complete_on(self, queue: str, lanes: Array, keys: Array) -> None:
        """Hands all that each lane has in the queue to the open phase of its synchronisation object."""
