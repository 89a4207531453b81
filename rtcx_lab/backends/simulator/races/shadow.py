"""The records of one kind of access, by cell of memory.

A table holds each cell's latest record, in pages that are made when first touched. Earlier records that may still race
are kept in sorted runs. When those outgrow the table, each cell keeps the few that decide a race between barriers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from rtcx_lab.backends.simulator.races.arrays import Array, ranges, run_starts
from rtcx_lab.backends.simulator.races.records import THREAD_MASK, WARP, Scope, Timeline

_PAGE_BITS = 6
_PAGE_CELLS = 1 << _PAGE_BITS
_SPARE_RECORDS = 1 << 17
PAIRS_AT_ONCE = 1 << 16


class Shadow:
    def __init__(self, cell_count: int, timeline: Timeline) -> None:
        self._timeline = timeline
        self._pages = np.zeros((cell_count >> _PAGE_BITS) + 1, np.int32)
        # Page 0 stays empty, and stands for all that were never touched.
        self._page_count = 1
        self._latest = np.zeros(2 * _PAGE_CELLS, np.int64)
        """Negated in a cell that was thinned while two blocks shared it, and so needs no more earlier records."""
        self._runs: list[tuple[Array, Array]] = []
        self._unsorted: list[tuple[Array, Array]] = []
        self._earlier_count = 0
        self._thinned_count = 0

    def _slots(self, cells: Array) -> Array:
        pages = self._pages.take(cells >> _PAGE_BITS).astype(np.int64)
        return np.asarray(pages << _PAGE_BITS | cells & (_PAGE_CELLS - 1))

    def _make_slots(self, cells: Array) -> Array:
        slots = self._slots(cells)
        if slots.min() >= _PAGE_CELLS:
            return slots
        pages = cells[slots < _PAGE_CELLS] >> _PAGE_BITS
        pages = np.unique(pages[run_starts(pages)])
        self._pages[pages] = np.arange(self._page_count, self._page_count + len(pages))
        self._page_count += len(pages)
        if self._page_count * _PAGE_CELLS > len(self._latest):
            self._latest.resize(self._page_count * _PAGE_CELLS * 5 // 4, refcheck=False)
        return self._slots(cells)

    def add(self, cells: Array, records: Array, still_matter: Callable[[Array, Array], Array]) -> None:
        """`still_matter` takes displaced records and the rows that displace them. It selects those to keep."""
        slots = self._make_slots(cells)
        old = self._latest.take(slots)
        if self._thinned_count:
            records = np.where(old < 0, -records, records)
        self._latest[slots] = records
        is_stored = self._latest.take(slots) == records
        if not is_stored.all():
            hidden = np.flatnonzero(~is_stored & (old >= 0))
            self._keep(cells[hidden], records[hidden])
        rows = np.flatnonzero(is_stored & (old > 0))
        if len(rows):
            rows = rows[still_matter(old[rows], rows)]
            self._keep(cells[rows], old[rows])
        if self._earlier_count > _SPARE_RECORDS + self._page_count * _PAGE_CELLS + 2 * self._thinned_count:
            self._thin()

    def _keep(self, cells: Array, records: Array) -> None:
        if len(cells):
            self._unsorted.append((cells, records))
            self._earlier_count += len(cells)

    def _sort(self) -> None:
        """Makes a run of the unsorted records. Runs of like size merge, so there are few."""
        parts, self._unsorted = self._unsorted, []
        if not parts:
            return
        while self._runs and len(self._runs[-1][0]) <= 2 * sum(len(cells) for cells, _ in parts):
            parts.insert(0, self._runs.pop())
        cells, records = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((-records, records & THREAD_MASK, cells))
        cells, records = cells[order], records[order]
        is_newest = run_starts(cells) | run_starts(records & THREAD_MASK)
        self._runs.append((cells[is_newest], records[is_newest]))
        self._earlier_count = sum(len(cells) for cells, _ in self._runs)

    def _thin(self) -> None:
        """Keeps each cell's newest record from another thread, warp, block and cluster than its latest is from."""
        cells, records = map(np.concatenate, zip(*self._runs, *self._unsorted, strict=True))
        slots = self._slots(cells)
        threads, latest = records & THREAD_MASK, np.abs(self._latest.take(slots)) & THREAD_MASK
        is_kept = np.zeros(len(cells), bool)
        widths = self._timeline.widths
        for width in sorted({1, WARP, widths[Scope.BLOCK], widths[Scope.CLUSTER]}):
            rows = np.flatnonzero(threads // width != latest // width)
            newest = np.zeros_like(self._latest)
            np.maximum.at(newest, slots[rows], records[rows])
            is_kept |= newest.take(slots) == records
        self._latest[slots[rows]] = -np.abs(self._latest[slots[rows]])
        self._runs, self._unsorted = [], [(cells[is_kept], records[is_kept])]
        self._earlier_count = int(is_kept.sum())
        self._thinned_count = max(1, self._earlier_count)

    def find(self, cells: Array) -> Iterator[tuple[Array, Array]]:
        """Yields positions in `cells`, each paired with a record of that cell, a bounded number at a time."""
        latest = self._latest.take(self._slots(cells))
        rows = np.flatnonzero(latest)
        if not len(rows):
            return
        yield rows, np.abs(latest[rows])
        self._sort()
        cells = cells[rows]
        for run_cells, records in self._runs:
            starts = run_cells.searchsorted(cells)
            counts = run_cells.searchsorted(cells, "right") - starts
            totals, first, done = counts.cumsum(), 0, 0
            while done < totals[-1]:
                part = slice(first, int(totals.searchsorted(done + PAIRS_AT_ONCE)) + 1)
                yield rows[part].repeat(counts[part]), records[ranges(starts[part], counts[part])]
                first, done = part.stop, totals[part][-1]
