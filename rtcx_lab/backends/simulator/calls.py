"""Enters and leaves device functions, copying parameters between stack frames."""

from __future__ import annotations

from collections.abc import Sequence

from rtcx_lab.backends.simulator.machine.code import Block, Call, Slot
from rtcx_lab.backends.simulator.machine.threads import Caller, Frame, Group
from rtcx_lab.backends.simulator.machine.types import Fault, align

_DEEPEST_CALL = 1024
_REGISTER_BYTES = 512 << 20


def enter(group: Group, address: int, call: Call, block: Block, path: tuple[int, ...]) -> Group:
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
