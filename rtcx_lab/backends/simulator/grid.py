"""Runs a grid, batch after batch. A batch that waits for later blocks stays while they start."""

from __future__ import annotations

from rtcx_lab.backends.simulator.machine.run import Run
from rtcx_lab.backends.simulator.machine.threads import Batch
from rtcx_lab.backends.simulator.scheduler import Scheduler
from rtcx_lab.errors import LaunchError

_RESIDENT_BYTES = 768 << 20


def run_grid(run: Run) -> None:
    most_batches = max(1, _RESIDENT_BYTES // (run.bytes_per_block * run.blocks_per_batch))
    most_blocks = most_batches * run.blocks_per_batch
    if run.shape.cooperative and run.block_count > most_blocks:
        raise LaunchError(
            f"{run.name}: a cooperative launch keeps all its blocks resident, and the simulator has room "
            f"for {most_blocks} of these, not {run.block_count}. Launch fewer blocks."
        )

    resident: list[Scheduler] = []
    started = 0
    is_stalled = is_still = False
    while resident or started < run.block_count:
        can_start = started < run.block_count and len(resident) < most_batches
        if can_start and (not resident or is_stalled or run.shape.cooperative):
            count = min(run.blocks_per_batch, run.block_count - started)
            resident.append(Scheduler(Batch(run, started, count)))
            started += count
        elif is_stalled and is_still and all(scheduler.is_stuck for scheduler in resident):
            for scheduler in resident:
                scheduler.fail_if_threads_wait()
        changes, exited = run.memory_changes, run.exited_threads
        resident = [scheduler for scheduler in resident if not scheduler.advance()]
        is_still = run.memory_changes == changes
        is_busy = any(scheduler.was_preempted for scheduler in resident)
        is_stalled = run.exited_threads == exited and (is_still or is_busy)
