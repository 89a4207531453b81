"""Release sequences: the clocks that strong writes leave at an address, for strong reads to acquire."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rtcx_lab.backends.simulator.races.arrays import Array, grouped
from rtcx_lab.backends.simulator.races.clocks import Clock, join
from rtcx_lab.backends.simulator.races.order import Order
from rtcx_lab.backends.simulator.races.records import Footprint, Kind, Scope


class Semantics(NamedTuple):
    """What a strong access does beyond its `Kind`."""

    reads: bool
    """Whether it can acquire, by itself or with a later fence."""
    acquires: bool = False
    releases: bool = False


class Flags:
    """The addresses of one memory that hold a release."""

    def __init__(self, widest: Scope) -> None:
        self._widest = widest
        self._clocks: dict[int, dict[tuple[Scope, int], Clock | None]] = {}
        """By offset, and then by the block, cluster or grid that may acquire."""
        self._releasers: dict[int, int] = {}

    def access(
        self,
        order: Order,
        footprint: Footprint,
        kind: Kind,
        semantics: Semantics,
        changes: Callable[[], Array] | None = None,
    ) -> None:
        """The rows take effect in turn. `changes` marks the atomics that changed the value.

        The others release nothing: no reader can tell whether they came first.
        """
        lanes = footprint.lanes
        releases = np.zeros(len(lanes), bool)
        if kind.writes:
            releases = ~releases if semantics.releases else order.have_fenced(lanes)
            if changes is not None and releases.any():
                releases &= changes()
        has_releases = bool(releases.any())
        if not has_releases and not (self._clocks and (semantics.reads or not kind.is_atomic)):
            return

        scopes = [scope for scope in order.scopes if scope <= min(kind.scope, self._widest)]
        widths = [order.timeline.widths[scope] for scope in scopes]
        offsets, threads = footprint.offsets, footprint.threads
        if kind.is_atomic and not semantics.reads and not semantics.releases:
            self._release_together(order, offsets[releases], lanes[releases], scopes)
            return
        if not has_releases and not kind.stores_value:
            # Lanes of one block that poll one address all find the same.
            polled = offsets * len(order.block_times) + lanes // widths[0]
            _, rows, positions = np.unique(polled, return_index=True, return_inverse=True)
        else:
            rows = positions = np.arange(len(lanes))
        snapshot = order.snapshot(lanes) if semantics.releases and has_releases else None
        seen = np.full((len(scopes), len(rows)), None)
        turns = zip(*(each[rows].tolist() for each in (offsets, lanes, threads, releases)), strict=True)
        for turn, (offset, lane, thread, does_release) in enumerate(turns):
            clocks = self._clocks.get(offset)
            if clocks and semantics.reads:
                for level, (scope, width) in enumerate(zip(scopes, widths, strict=True)):
                    seen[level, turn] = clocks.get((scope, thread // width))
            if clocks and kind.stores_value and self._releasers[offset] != thread:
                del self._clocks[offset]  # only an atomic, or the releasing thread, continues a release sequence
            if does_release:
                clocks = self._clocks.setdefault(offset, {})
                self._releasers[offset] = thread
                own = snapshot.clock_of(lane) if snapshot else None
                for scope, width in zip(scopes, widths, strict=True):
                    key = scope, thread // width
                    clocks[key] = join(clocks.get(key), own, order.fenced(lane, scope))
        for scope, found in zip(scopes, seen, strict=True):
            if found.astype(bool).any():
                order.acquire(lanes, found[positions], None if semantics.acquires else scope)

    def _release_together(self, order: Order, offsets: Array, lanes: Array, scopes: list[Scope]) -> None:
        """Atomics that acquire nothing need no turns, so a block's lanes make one release at each address."""
        widths = order.timeline.widths
        for _, rows in grouped(offsets * len(order.block_times) + lanes // widths[Scope.BLOCK]):
            offset, thread = int(offsets[rows[-1]]), int(lanes[rows[-1]]) + order.first_thread
            clocks = self._clocks.setdefault(offset, {})
            self._releasers[offset] = thread
            for scope in scopes:
                key = scope, thread // widths[scope]
                clocks[key] = join(clocks.get(key), order.all_fenced(lanes[rows], scope))
