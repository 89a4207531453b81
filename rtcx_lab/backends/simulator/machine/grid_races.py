"""Finds races between the grids of one launch: a parent and its child, or two children that no stream orders.

Each cell of global memory remembers its last write, its last read, and the last read by the grid before that.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rtcx_lab.backends.simulator.machine.clusters import identify_thread
from rtcx_lab.backends.simulator.machine.grids import Grid
from rtcx_lab.backends.simulator.machine.memory import Region, Storage
from rtcx_lab.backends.simulator.machine.trace import Line, Race
from rtcx_lab.backends.simulator.machine.types import Array
from rtcx_lab.backends.simulator.races.detector import Stored
from rtcx_lab.backends.simulator.races.order import clock_keys
from rtcx_lab.backends.simulator.races.records import THREAD_BITS, THREAD_MASK, Footprint, Kind, Scope
from rtcx_lab.formats.rows import Dim3
from rtcx_lab.launch.records import LaunchShape

if TYPE_CHECKING:
    from rtcx_lab.backends.simulator.machine.run import Run

_WRITE, _READ, _EARLIER_READ = range(3)
_WIDEST_CELL = 4
_PARENT_CURE = (
    "A child sees only what came before its launch, in the launching thread or behind a barrier. "
    "To use its results, launch another kernel into cudaStreamTailLaunch."
)
_SIBLING_CURE = "Launch both into one stream, or the second into cudaStreamTailLaunch."


class _Started(NamedTuple):
    grid: Grid
    name: str
    lanes_per_block: int
    shape: LaunchShape

    def identify(self, number: int) -> tuple[Dim3, Dim3]:
        return identify_thread(self.shape, *divmod(number, self.lanes_per_block))


class _Access(NamedTuple):
    by: _Started
    time: int
    line: Line
    kind: Kind


class _Cells:
    """A record is the number of an `_Access` above a thread's. 0 is none."""

    def __init__(self, size: int) -> None:
        self.width = _WIDEST_CELL
        self.records = np.zeros((size // self.width + 1, 3), np.int64)

    def covering(self, footprint: Footprint) -> tuple[Array, Array]:
        """Returns the cells, and each one's row in the footprint."""
        if footprint.size < self.width:
            # Untouched pages stay so, and take no memory.
            parts, used = self.width // footprint.size, np.flatnonzero(self.records.any(axis=1))
            finer = np.zeros((len(self.records), parts, 3), np.int64)
            finer[used] = self.records[used, None]
            self.width, self.records = footprint.size, finer.reshape(-1, 3)
        count = footprint.size // self.width
        cells = (footprint.offsets // self.width)[:, None] + np.arange(count)
        return cells.ravel(), np.arange(len(cells)).repeat(count)


class GridRaces:
    def __init__(self) -> None:
        self._accesses: list[_Access] = []
        self._cells: dict[int, _Cells] = {}

    def start(self, run: Run, grid: Grid) -> None:
        if grid.follows_all_before == grid.number:
            self._accesses, self._cells = [], {}
        self._running = _Started(grid, run.name, run.lanes_per_block, run.shape)
        self._first_record = (len(self._accesses) + 1) << THREAD_BITS
        self._regions: dict[Storage, Region] = {}
        self._shares_atomics = False

    def check(
        self, run: Run, storage: Storage, footprint: Footprint, kind: Kind, line: Line, time: int, stored: Stored | None
    ) -> None:
        if storage not in self._regions:
            self._regions = {region.storage: region for region in run.regions.values()}
        region = self._regions[storage]
        if region.origin not in self._cells:
            self._cells[region.origin] = _Cells(len(storage.bytes))
        table = self._cells[region.origin]
        cells, rows = table.covering(footprint)
        access, threads, old = _Access(self._running, time, line, kind), footprint.threads[rows], table.records[cells]
        is_foreign = (old > 0) & (old < self._first_record)

        for slot in (_WRITE, _READ, _EARLIER_READ) if kind.writes else (_WRITE,):
            suspects = np.flatnonzero(is_foreign[:, slot])
            numbers = old[suspects, slot] >> THREAD_BITS
            for number in np.unique(numbers).tolist():
                earlier, racing = self._accesses[number - 1], suspects[numbers == number]
                racing = racing[self._unordered(earlier, old[racing, slot] & THREAD_MASK)]
                if len(racing) and stored is not None and earlier.kind.stores_value:
                    racing = racing[stored.changes(table.width)[racing]]
                if len(racing) and min(kind.scope, earlier.kind.scope) < Scope.GRID:
                    first = racing[0]
                    pair = int(old[first, slot] & THREAD_MASK), int(threads[first])
                    _report(run, region, int(cells[first]) * table.width, (earlier, access), pair)
                elif len(racing):
                    self._shares_atomics = True
        if self._shares_atomics and kind.observes:
            # Grids that pass flags or locks may be ordered in ways that are not followed here.
            self._running.grid.follows_all_before = self._running.grid.number

        self._accesses.append(access)
        if not kind.writes:
            table.records[cells[is_foreign[:, _READ]], _EARLIER_READ] = old[is_foreign[:, _READ], _READ]
        table.records[cells, _WRITE if kind.writes else _READ] = threads | len(self._accesses) << THREAD_BITS

    def _unordered(self, earlier: _Access, threads: Array) -> Array:
        order = self._running.grid.order_after(earlier.by.grid)
        if isinstance(order, str):
            return np.full(len(threads), order == "concurrent")
        return ~order.covers(clock_keys(threads, earlier.by.lanes_per_block), np.full(len(threads), earlier.time))


def _report(run: Run, region: Region, offset: int, accesses: tuple[_Access, _Access], threads: tuple[int, int]) -> None:
    first, second = accesses
    if (key := frozenset((first.line, second.line))) in run.races:
        return
    variable, byte, element = region.describe(offset)
    (first_block, first_thread), (block, thread) = first.by.identify(threads[0]), second.by.identify(threads[1])
    verbs = "write" if first.kind.writes else "read", "write" if second.kind.writes else "read"
    cure = _SIBLING_CURE if isinstance(second.by.grid.order_after(first.by.grid), str) else _PARENT_CURE
    run.races[key] = Race(
        (first.line, second.line),
        verbs,
        variable,
        byte,
        block,
        (first_thread, thread),
        problem=f"global-memory race on {element} with another grid: thread {thread} of block {block} "
        f"{verbs[1]}s it at {run.spell(second.line)}, and thread {first_thread} of block {first_block} of "
        f"{first.by.name} {verbs[0]}s it at {run.spell(first.line)}. {cure}",
        space="global",
        element=element,
        first_block=first_block,
        cure=cure,
    )
