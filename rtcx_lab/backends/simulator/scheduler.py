"""Runs one batch: always the group that is earliest in the program, so that those behind catch up."""

from __future__ import annotations

import heapq
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from rtcx_lab.backends.simulator.calls import enter, leave
from rtcx_lab.backends.simulator.machine.code import (
    Barrier,
    Block,
    Branch,
    Call,
    Collective,
    Jump,
    Repeat,
    Return,
    Switch,
)
from rtcx_lab.backends.simulator.machine.threads import Batch, Frame, Group, merge
from rtcx_lab.backends.simulator.machine.types import Fault, spread
from rtcx_lab.backends.simulator.waiting import WaitingRoom

# A polling loop that also writes to memory gives way after this many turns.
_TURNS_BEFORE_YIELDING = 256


class _ReadyQueue:
    """Groups that can run. Those that reach the same block of the same frame merge."""

    def __init__(self) -> None:
        self._groups: dict[tuple[int, ...], list[Group]] = {}
        self._order: list[tuple[int, ...]] = []

    def __bool__(self) -> bool:
        return bool(self._order)

    def push(self, group: Group, block: int) -> None:
        key = (*group.frame.path, block)
        if key in self._groups:
            self._groups[key].append(group)
        else:
            self._groups[key] = [group]
            heapq.heappush(self._order, key)

    def pop(self) -> tuple[Group, int]:
        key = heapq.heappop(self._order)
        return merge(self._groups.pop(key)), key[-1]


class Scheduler:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._run = batch.run
        self._ready = _ReadyQueue()
        self._waiting = WaitingRoom(batch, self._ready.push)
        self._spinning: list[tuple[Group, int]] = []
        self._spin_state: list[tuple[Frame, int, int]] | None = None
        self._only_waits = True
        self._seen = (0, 0)
        self._busy_turns = 0
        self._calls = itertools.count()
        self.is_stuck = False
        """Whether nothing but a change to memory can move its threads on."""
        self.was_preempted = False
        """Whether a polling loop had to be stopped, because it also kept writing."""
        self._ready.push(Group(batch, Frame(batch.run.kernel.entry, batch.lanes)), 0)

    def advance(self) -> bool:
        """Runs until every thread has exited, which returns True, or is polling or waiting."""
        for group, block in self._spinning:
            self._ready.push(group, block)
        self._spinning.clear()
        self._only_waits = True
        self.was_preempted = False
        while self._ready or self._waiting.release():
            self._execute(*self._ready.pop())
        if not self._spinning:
            self.fail_if_threads_wait()
            return True
        state = [(group.frame, block, group.size) for group, block in self._spinning]
        self.is_stuck = self._only_waits and state == self._spin_state
        self._spin_state = state
        return False

    def fail_if_threads_wait(self) -> None:
        if stuck := self._waiting.describe():
            problem, line, lane = stuck
            if self._spinning:
                group, block = self._spinning[0]
                loop = group.line(group.frame.routine.blocks[block].site)
                problem += f" Others poll memory that nothing changes, at {self._run.spell(loop)}."
            raise self._run.fault(problem, line, self._batch, lane)

    def _execute(self, group: Group, number: int) -> None:
        run = self._run
        block = group.frame.routine.blocks[number]
        if run.tally is not None and block.issued:
            run.tally.count_block(block, group)
        site = block.site
        try:
            for step, site in block.steps:  # noqa: B007 (a fault needs the site)
                step(group)
            site = block.site
            _ENDINGS[type(block.ending)](self, group, block, block.ending, number)
            if time.monotonic() >= run.next_check and self._batch_is_needed() and run.is_out_of_time():
                raise Fault(self._timeout_message(), group.lanes[0], "timeout")
        except Fault as fault:
            raise run.fault(str(fault), group.line(site), self._batch, fault.lane, fault.kind) from None
        group.release_temporaries()

    def _batch_is_needed(self) -> bool:
        """False once the launch's last thread has exited: finished work is never a timeout."""
        run = self._run
        return run.exited_threads < run.block_count * run.threads_per_block

    def _timeout_message(self) -> str:
        stuck = self._waiting.describe()
        waiting = f"Other threads wait at {self._run.spell(stuck[1])}. " if stuck else ""
        return (
            f"timed out after {self._run.timeout:g} s\n{waiting}"
            f"Look for an endless loop, or allow more time with kernel.{self._run.attribute}(timeout=...)."
        )

    def run_jump(self, group: Group, block: Block, ending: Jump, number: int) -> None:
        self._ready.push(group, block.successors[0])

    def run_branch(self, group: Group, block: Block, ending: Branch, number: int) -> None:
        condition = ending.condition(group)
        count = np.count_nonzero(condition)
        if count in (0, len(condition)):
            self._ready.push(group, block.successors[0 if count else 1])
            return
        taken, skipped = group.where(condition), group.where(~condition)
        if self._run.tally is not None and not ending.is_guard:
            divergent = taken.warp_count + skipped.warp_count - group.warp_count
            self._run.tally.count_divergence(group.line(block.site), divergent)
        self._ready.push(taken, block.successors[0])
        self._ready.push(skipped, block.successors[1])

    def run_switch(self, group: Group, block: Block, ending: Switch, number: int) -> None:
        index = spread(ending.index(group), group.size)
        if index.max() >= len(block.successors):
            raise Fault("a jump past the end of a switch table", group.lanes[index.argmax()])
        targets = np.array(block.successors).take(index)
        if self._run.tally is not None:
            self._run.tally.count_split(group, block.site, targets)
        for target in np.unique(targets).tolist():
            self._ready.push(group.where(targets == target), target)

    def run_repeat(self, group: Group, block: Block, ending: Repeat, number: int) -> None:
        if ending.may_wait:
            polls, changes = self._seen
            self._seen = self._run.polls, self._run.memory_changes
            if self._run.polls != polls:
                self._busy_turns += 1
                if self._run.memory_changes == changes or self._busy_turns >= _TURNS_BEFORE_YIELDING:
                    self.was_preempted |= self._run.memory_changes != changes
                    self._busy_turns = 0
                    self._only_waits &= ending.only_waits
                    self._spinning.append((group, block.successors[0]))
                    return
        self._ready.push(group, block.successors[0])

    def run_call(self, group: Group, block: Block, ending: Call, number: int) -> None:
        addresses = ending.address(group)
        if len(addresses) > 1 and self._run.tally is not None:
            self._run.tally.count_split(group, block.site, addresses)
        for address in (np.unique(addresses) if len(addresses) > 1 else addresses).tolist():
            callers = group.where(addresses == address) if len(addresses) > 1 else group
            path = (*group.frame.path, number, next(self._calls))
            self._ready.push(enter(callers, address, ending, block, path), 0)

    def run_return(self, group: Group, block: Block, ending: Return, number: int) -> None:
        if ending.ends_thread:
            self._batch.retire(group.lanes)
        else:
            self._ready.push(*leave(group))

    def run_barrier(self, group: Group, block: Block, ending: Barrier, number: int) -> None:
        self._waiting.arrive_at_barrier(group, block, ending)

    def run_collective(self, group: Group, block: Block, ending: Collective, number: int) -> None:
        self._waiting.arrive_at_collective(group, block, ending)


_ENDINGS: dict[type, Callable[[Scheduler, Group, Block, Any, int], None]] = {
    Jump: Scheduler.run_jump,
    Branch: Scheduler.run_branch,
    Switch: Scheduler.run_switch,
    Repeat: Scheduler.run_repeat,
    Call: Scheduler.run_call,
    Return: Scheduler.run_return,
    Barrier: Scheduler.run_barrier,
    Collective: Scheduler.run_collective,
}
