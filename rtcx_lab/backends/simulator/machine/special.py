"""The special registers. Clocks and multiprocessor numbers are made up, within what PTX promises."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from rtcx_lab.backends.simulator.machine.clusters import block_coordinate, own_address
from rtcx_lab.backends.simulator.machine.code import Reader
from rtcx_lab.backends.simulator.machine.device import MULTIPROCESSORS
from rtcx_lab.backends.simulator.machine.memory import GRID_SYNC_REGION, region_address
from rtcx_lab.backends.simulator.machine.types import WARP, Array, align, uniform

if TYPE_CHECKING:
    from rtcx_lab.backends.simulator.machine.run import Run
    from rtcx_lab.backends.simulator.machine.threads import Group

RESERVED_SHARED = "%reserved_smem_offset_1"
GRID_SYNC_REGISTERS = ("%envreg1", "%envreg2")
_WARPS_PER_MULTIPROCESSOR = 64


def per_launch(value: Callable[[Run], int]) -> Reader:
    return lambda group: uniform(value(group.batch.run), "u32")


def _per_lane(value: Callable[[int], int]) -> Reader:
    table = np.concatenate([uniform(value(lane), "u32") for lane in range(WARP)])
    return lambda group: table.take(group.lanes & (WARP - 1))


def _axis_registers(axis: int, letter: str) -> dict[str, Reader]:
    def thread_index(group: Group) -> Array:
        batch = group.batch
        if batch.run.shape.block[axis] == 1:
            return uniform(0, "u32")
        return batch.run.thread_indices[axis].take(group.lanes)

    def block_index(group: Group) -> Array:
        batch = group.batch
        grid = batch.run.shape.grid
        if grid[axis] == 1:
            return uniform(0, "u32")
        numbers = batch.first_block + np.arange(batch.block_count)
        return np.asarray(block_coordinate(batch.run.shape, numbers, axis), np.uint32).take(group.blocks)

    return {
        f"%tid.{letter}": thread_index,
        f"%ctaid.{letter}": block_index,
        f"%ntid.{letter}": per_launch(lambda run: run.shape.block[axis]),
        f"%nctaid.{letter}": per_launch(lambda run: run.shape.grid[axis]),
    }


def _grid_sync_address(run: Run) -> int:
    """The driver passes cooperative groups the address of a counter, in two halves."""
    return region_address(GRID_SYNC_REGION) if run.shape.cooperative else 0


def _clock(is_global: bool, shift: int = 0) -> Reader:
    def read(group: Group) -> Array:
        clock = group.batch.run.device.clock
        return uniform((clock.read() + (clock.epoch if is_global else 0)) >> shift, "u64")

    return read


CLOCKS: dict[str, Reader] = {
    **dict.fromkeys(("%clock", "%clock64"), _clock(is_global=False)),
    **dict.fromkeys(("%globaltimer", "%globaltimer_lo"), _clock(is_global=True)),
    "%clock_hi": _clock(is_global=False, shift=32),
    "%globaltimer_hi": _clock(is_global=True, shift=32),
}
SPECIAL_REGISTERS: dict[str, Reader] = {
    **CLOCKS,
    "%smid": lambda group: ((group.batch.first_block + group.blocks) % MULTIPROCESSORS).astype(np.uint32),
    "%nsmid": per_launch(lambda run: MULTIPROCESSORS),
    "%nwarpid": per_launch(lambda run: _WARPS_PER_MULTIPROCESSOR),
    "%gridid": per_launch(lambda run: run.device.streams.grid.number + 1),
    "%current_graph_exec": per_launch(lambda run: 0),
    "%total_smem_size": per_launch(lambda run: align(run.shared.size - run.shared.reserved_bytes, 128)),
    "%aggr_smem_size": per_launch(lambda run: align(run.shared.size, 128)),
    **_axis_registers(0, "x"),
    **_axis_registers(1, "y"),
    **_axis_registers(2, "z"),
    "WARP_SZ": per_launch(lambda run: WARP),
    "%warpid": lambda group: (group.lanes % group.batch.run.lanes_per_block // WARP).astype(np.uint32),
    "%laneid": _per_lane(lambda lane: lane),
    "%lanemask_eq": _per_lane(lambda lane: 1 << lane),
    "%lanemask_lt": _per_lane(lambda lane: (1 << lane) - 1),
    "%lanemask_le": _per_lane(lambda lane: (2 << lane) - 1),
    "%lanemask_gt": _per_lane(lambda lane: -(2 << lane)),
    "%lanemask_ge": _per_lane(lambda lane: -(1 << lane)),
    "%dynamic_smem_size": per_launch(lambda run: run.shape.shared_bytes),
    "%envreg1": per_launch(lambda run: _grid_sync_address(run) >> 32),
    "%envreg2": per_launch(_grid_sync_address),
    RESERVED_SHARED: lambda group: own_address(group, group.batch.run.shared.addresses[RESERVED_SHARED], "u32"),
}
