"""The threads being simulated: a batch of blocks, the call frames, and groups that run in step.

A lane is a thread's position in its batch. Blocks are padded to whole warps, so `lane // 32` is a warp.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from rtcx_lab.backends.simulator.machine.code import Block, Call, Routine, Site, Slot
from rtcx_lab.backends.simulator.machine.memory import Storage
from rtcx_lab.backends.simulator.machine.races import BatchRaces
from rtcx_lab.backends.simulator.machine.shadows import Shadow
from rtcx_lab.backends.simulator.machine.trace import UNKNOWN_LINE, Line
from rtcx_lab.backends.simulator.machine.types import WARP, Array, Fault, align
from rtcx_lab.backends.simulator.machine.unset_memory import UnsetMemory, shared_shadow
from rtcx_lab.backends.simulator.races.in_flight import InFlight
from rtcx_lab.backends.simulator.races.order import Order

if TYPE_CHECKING:
    from rtcx_lab.backends.simulator.machine.access import Access, Place
    from rtcx_lab.backends.simulator.machine.run import Run

Part = TypeVar("Part")

_DEEPEST_CALL = 1024
_REGISTER_BYTES = 512 << 20
_LANE_BITS = 2.0 ** np.arange(WARP)


def warp_masks(lanes: Array, warp_count: int = 0) -> Array:
    """For each warp, the bit mask of its lanes that are listed."""
    return np.bincount(lanes >> 5, _LANE_BITS.take(lanes & (WARP - 1)), warp_count).astype(np.int64)


def count_warps(lanes: Array) -> int:
    first, last = int(lanes[0]), int(lanes[-1])
    if last - first == len(lanes) - 1:
        return last // WARP - first // WARP + 1
    warps = lanes >> 5
    return 1 + int(np.count_nonzero(warps[1:] != warps[:-1]))


class Batch:
    """Consecutive blocks of the grid that run together, with their shared and local memory."""

    def __init__(self, run: Run, first_block: int, block_count: int) -> None:
        self.run: Run = run
        self.first_block: int = first_block
        self.block_count = block_count
        self.lane_count = block_count * run.lanes_per_block
        self.lanes = run.lanes[: block_count * run.threads_per_block]
        self.live_count = len(self.lanes)
        self.live_masks = run.live_masks[: self.lane_count // WARP].copy()
        """For each warp, the lanes that have not exited."""
        self.shared = Storage.zeros(block_count * run.shared.stride)
        self.local = Storage.zeros(self.lane_count * run.stack_stride)
        self.shared.unset = shared_shadow(run.shared, block_count)
        self.unset = UnsetMemory()
        self.races: BatchRaces = BatchRaces(run, first_block, block_count)
        self.order: Order = self.races.order
        self.in_flight: InFlight = self.races.in_flight
        self.on_exit: list[Callable[[Array, Line], None]] = []
        """Each is given the blocks whose last threads have exited, and the line."""
        self.on_shared_store: list[Callable[[Place, Access], None]] = []
        self.parts: dict[object, Any] = {}
        for kind in sorted(run.kernel.parts, key=str):
            self.part(kind)

    def part(self, kind: Callable[[Batch], Part]) -> Part:
        """The state that only some instructions need, such as the cluster barrier. It is made on first use."""
        if kind not in self.parts:
            self.parts[kind] = kind(self)
        part: Part = self.parts[kind]
        return part

    def close(self) -> None:
        """Drops what points back to it, so that its memory and the launch's arrays are freed at once."""
        for held in self.parts, self.on_exit, self.on_shared_store:
            held.clear()

    def stacks(self) -> Array:
        """Local memory, with a row of bytes for each lane."""
        return self.local.bytes.reshape(self.lane_count, self.run.stack_stride)

    def retire(self, lanes: Array, line: Line) -> None:
        self.live_count -= len(lanes)
        self.run.exited_threads += len(lanes)
        if not self.live_count:
            self.in_flight.finish()
        if self.live_count or self.on_exit:
            self.live_masks -= warp_masks(lanes, len(self.live_masks))
        if self.on_exit:
            blocks = np.unique(self.run.lane_blocks.take(lanes))
            ended = blocks[~self.live_masks.reshape(self.block_count, -1)[blocks].any(axis=1)]
            for notify in self.on_exit if len(ended) else ():
                notify(ended, line)


class Caller(NamedTuple):
    group: Group
    resume_at: int
    results: tuple[Slot, ...]


class Frame:
    """One call of a routine, shared by the threads that made it together."""

    def __init__(
        self,
        routine: Routine,
        lanes: Array,
        base: int = 0,
        path: tuple[int, ...] = (),
        caller: Caller | None = None,
        call_line: Line = UNKNOWN_LINE,
    ) -> None:
        self.routine = routine
        self.lanes = lanes
        self.base = base
        """Where it starts in each thread's stack."""
        self.top = base + routine.frame_bytes
        self.path = path
        """The calls that led here. With a block's number it makes a key that sorts in running order."""
        self.caller = caller
        self.call_line = call_line
        self.registers = list(routine.registers)
        self.is_private = [False] * len(self.registers)
        """Whether a register's array is its alone, and so can be changed in place."""
        self.unset: dict[int, Shadow] = {}
        """The shadows of the registers that are unset in some thread."""


class Group:
    """Threads of one frame that are at the same instruction. Their lanes are in rising order."""

    __slots__ = ("_blocks", "_warp_count", "batch", "frame", "lanes", "patterns", "rows", "size", "temporaries")

    def __init__(self, batch: Batch, frame: Frame, rows: Array | None = None) -> None:
        self.batch: Batch = batch
        self.frame = frame
        self.rows = None if rows is None or len(rows) == len(frame.lanes) else rows
        """Their positions in the frame, or None for all of it."""
        self.lanes: Array = frame.lanes if self.rows is None else frame.lanes.take(self.rows)
        self.size = len(self.lanes)
        self.temporaries: dict[int, Array] = {}
        self.patterns: dict[object, Any] = {}
        """What is known of the shared addresses in some registers."""
        self._blocks: Array | None = None
        self._warp_count = 0

    @property
    def blocks(self) -> Array:
        """Each thread's block, counted from the batch's first."""
        if self._blocks is None:
            self._blocks = self.batch.run.lane_blocks.take(self.lanes)
        return self._blocks

    @property
    def warp_count(self) -> int:
        self._warp_count = self._warp_count or count_warps(self.lanes)
        return self._warp_count

    def line(self, site: Site) -> Line:
        return site.line or self.frame.call_line

    def subset(self, positions: Array | None) -> Group:
        if positions is None or len(positions) == self.size:
            return self
        return Group(self.batch, self.frame, positions if self.rows is None else self.rows.take(positions))

    def read_slot(self, slot: Slot) -> Array:
        """A row of bytes for each thread."""
        start = self.frame.base + slot.offset
        return np.ascontiguousarray(self.batch.stacks()[self.lanes, start : start + slot.size])

    def write_slot(self, slot: Slot, data: Array) -> None:
        start = self.frame.base + slot.offset
        self.batch.stacks()[self.lanes, start : start + slot.size] = data

    def repeat(self, counts: Array | int) -> Group:
        """The same threads, each listed `counts` times, for an instruction that has many addresses in one thread."""
        repeated = Group(self.batch, self.frame)
        repeated.rows = (np.arange(self.size) if self.rows is None else self.rows).repeat(counts)
        repeated.lanes = self.lanes.repeat(counts)
        repeated.size = len(repeated.lanes)
        return repeated

    def where(self, condition: Array) -> Group:
        return self.subset(condition.nonzero()[0])


def merge(groups: list[Group]) -> Group:
    first = groups[0]
    if len(groups) == 1:
        return first
    if sum(group.size for group in groups) == len(first.frame.lanes):
        return Group(first.batch, first.frame)
    rows = np.concatenate([group.rows for group in groups if group.rows is not None])
    return Group(first.batch, first.frame, np.sort(rows, kind="stable"))


def enter(group: Group, address: int, call: Call, block: Block, path: tuple[int, ...]) -> Group:
    """Returns the threads as a group of a new frame, with the arguments copied to it."""
    run = group.batch.run
    routine = run.kernel.routines.get(address)
    if routine is None or len(routine.parameters) != len(call.arguments):
        raise Fault(f"a call through {address:#x}, which is not a function of that type", group.lanes[0])
    frame = Frame(
        routine,
        group.lanes,
        base=align(group.frame.top, routine.frame_alignment),
        path=path,
        caller=Caller(group, block.successors[0], call.results),
        call_line=group.line(block.site),
    )
    depth = len(path) // 2
    is_too_large = frame.top > run.stack_stride or depth * group.size * routine.bytes_per_thread > _REGISTER_BYTES
    if depth > _DEEPEST_CALL or is_too_large:
        raise Fault(f"stack overflow, {depth} calls deep\nLook for endless recursion.", group.lanes[0])
    _copy(group, call.arguments, frame, routine.parameters)
    return Group(group.batch, frame)


def leave(group: Group) -> tuple[Group, int]:
    """Returns the threads as a group of their caller's frame, and the block where they go on."""
    frame = group.frame
    assert frame.caller is not None
    callers, resume_at, results = frame.caller
    _copy(group, frame.routine.results, callers.frame, results)
    return callers.subset(group.rows), resume_at


def _copy(group: Group, sources: Sequence[Slot], frame: Frame, targets: Sequence[Slot]) -> None:
    stacks = group.batch.stacks()
    for source, target in zip(sources, targets, strict=False):
        size = min(source.size, target.size)
        start, to = group.frame.base + source.offset, frame.base + target.offset
        stacks[group.lanes, to : to + size] = stacks[group.lanes, start : start + size]
        if (shadow := group.batch.local.unset) is not None and not shadow.is_all_set():
            shadow.copy_in_rows(stacks.shape[1], group.lanes, start, to, size)
