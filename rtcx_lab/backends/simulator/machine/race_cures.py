"""Chooses the advice that fits a race."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rtcx_lab.backends.simulator.races.memory import Conflict
from rtcx_lab.backends.simulator.races.records import WARP, Scope, Timeline

if TYPE_CHECKING:
    from rtcx_lab.backends.simulator.machine.access import Access

DIFFERENT_BARRIERS = "All the threads of a block must reach the same call, so move it out of the branch."
_WAITS = {
    "cp.async": "cp.async.wait_group, __pipeline_wait_prior() or the pipeline's consumer_wait()",
    "wgmma": "wgmma.wait_group",
}
_OTHER_WAIT = "its group's wait, or its mbarrier"


def cure_for(
    conflict: Conflict, first: Access, second: Access, on_one_line: bool, has_flags: bool, timeline: Timeline
) -> str:
    """`has_flags` tells whether the kernel seems to synchronise through memory."""
    earlier, later = conflict.kinds
    in_warp, in_block, in_cluster = (
        conflict.threads[0] // width == conflict.threads[1] // width
        for width in (WARP, timeline.widths[Scope.BLOCK], timeline.widths[Scope.CLUSTER])
    )
    barrier = "__syncwarp() or __syncthreads()" if in_warp else "__syncthreads()" if in_block else "cluster.sync()"
    if earlier.is_signalled:
        return "The first is asynchronous: wait for the phase of its mbarrier before the second."
    if conflict.is_in_flight:
        wait = "The first is asynchronous, and nothing has waited for it: use "
        wait += _WAITS.get(first.queue or "", _OTHER_WAIT)
        is_own = conflict.threads[0] == conflict.threads[1]
        return f"{wait}." if is_own or not in_cluster else f"{wait}, and then {barrier}."
    if first.queue and in_cluster:
        return f"The first is asynchronous, and a wait covers only its own thread: put a {barrier} after the wait."
    if first.is_mbarrier and earlier.writes and in_cluster:
        return f"Put a {barrier} between the mbarrier's initialisation and its use."
    if conflict.lacks_only_fence:
        fence = "__threadfence_block()" if in_block else "__threadfence()"
        return f"The second thread saw the flag or took the lock, but didn't acquire: put a {fence} after that read."
    if earlier.is_volatile and later.is_volatile and in_warp:
        return "A warp's threads don't run in lock-step, even with volatile: put a __syncwarp() between the two."
    if Scope.WEAK not in (earlier.scope, later.scope):
        return (
            "The scope of one leaves out the other's thread: use device scope, such as atomicAdd for atomicAdd_block."
        )

    if conflict.labels[0] == conflict.labels[1]:
        return "They store different values: give each thread its own element, let only one store, or use an atomic."
    if on_one_line and earlier.writes != later.writes:
        other = f"put a {barrier} between the read and the write" if in_cluster else "write to a second array"
        cure = f"To update one element from many threads, use an atomic such as atomicAdd. Otherwise {other}."
    elif in_cluster:
        cure = f"Put a {barrier} between them, or use atomics for both."
    else:
        cure = "No barrier orders two blocks: use atomics for both, two launches, or a grid sync."
    if has_flags:
        fence = "__threadfence_block()" if in_block else "__threadfence()"
        cure += f" A flag or a lock needs a {fence} before it is set, and another after it is read."
    return cure
