"""The state of mbarriers, which lies in their own 8 bytes of shared memory.

A phase completes when no arrival is pending and no byte of an asynchronous copy is. A barrier's key is its offset in
the batch's shared memory.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rtcx_lab.backends.simulator.machine.access import Access, Place, locate
from rtcx_lab.backends.simulator.machine.code import Site, Stuck
from rtcx_lab.backends.simulator.machine.hazards import Side, report_hazard
from rtcx_lab.backends.simulator.machine.threads import Batch, Group
from rtcx_lab.backends.simulator.machine.trace import Line
from rtcx_lab.backends.simulator.machine.traffic import load_from, store_to
from rtcx_lab.backends.simulator.machine.types import DTYPES, Array, Fault, spread
from rtcx_lab.util.amounts import counted

MAX_COUNT = (1 << 20) - 1
_WORD = DTYPES["s64"]
_EXPECTED, _BYTES, _PARITY, _TAG = 20, 40, 61, 62
_NO_BYTES = MAX_COUNT + 1
_VALID = 1


class State(NamedTuple):
    pending: Array
    expected: Array
    pending_bytes: Array
    """Negative where a copy has finished before it was expected."""
    parity: Array

    @staticmethod
    def of(words: Array) -> State:
        pending_bytes = (words >> _BYTES & (2 * _NO_BYTES - 1)) - _NO_BYTES
        return State(words & MAX_COUNT, words >> _EXPECTED & MAX_COUNT, pending_bytes, words >> _PARITY & 1)

    def words(self) -> Array:
        fields = self.pending | self.expected << _EXPECTED | (self.pending_bytes + _NO_BYTES) << _BYTES
        return np.asarray(fields | self.parity << _PARITY | _VALID << _TAG)


class MbarrierOperand:
    """The barriers that one instruction names."""

    def __init__(self, site: Site, space: str, queue: str | None = None) -> None:
        self.site = site
        # To the race detector, `init` and `inval` write a barrier, and all else reads it.
        self._use = Access(site, space, 8, "read", is_counted=False, queue=queue, is_mbarrier=True)
        self._reset = Access(site, space, 8, "write", is_counted=False, is_mbarrier=True)

    def reset(self, group: Group, addresses: Array, counts: Array | None) -> None:
        """Initialises the barriers, or with no `counts` invalidates them."""
        words = zero = np.zeros(1, _WORD)
        if counts is not None:
            if (is_bad := (counts < 1) | (counts > MAX_COUNT)).any():
                row = is_bad.argmax()
                raise Fault(f"mbarrier.init with a count of {counts[row]}, outside 1 to {MAX_COUNT}", group.lanes[row])
            words = State(counts.astype(_WORD), counts.astype(_WORD), zero, zero).words()
        store_to(self._reset, [self._place(group, self._reset, addresses)], [words])

    def peek(self, group: Group, addresses: Array) -> tuple[Array, State]:
        """Returns each thread's key and state, and leaves no trace. A barrier that is not valid has parity -1."""
        keys = spread(self._place(group, self._use, addresses).offsets, group.size)
        words = group.batch.shared.typed(_WORD).take(keys >> 3)
        state = State.of(words)
        return keys, state._replace(parity=np.where(words >> _TAG == _VALID, state.parity, -1))

    def use(self, group: Group, addresses: Array) -> Array:
        """Returns each thread's key."""
        place = self._place(group, self._use, addresses)
        keys = spread(place.offsets, group.size)
        if (is_bad := group.batch.shared.typed(_WORD).take(keys >> 3) >> _TAG != _VALID).any():
            row = is_bad.argmax()
            raise Fault(
                f"use of {describe(group.batch, keys[row])}, which is not initialised\n{_INIT}", group.lanes[row]
            )
        load_from(group, self._use, [place], _WORD)
        return keys

    @staticmethod
    def _place(group: Group, access: Access, addresses: Array) -> Place:
        places = locate(group, access, addresses)
        for place in places:
            if place.space != "shared":
                raise Fault(f"an mbarrier in {place.space} memory\nDeclare it __shared__.", place.group.lanes[0])
        return places[0]


_INIT = "Run mbarrier.init in one thread and then __syncthreads(), and store nothing else in its 8 bytes."


def describe(batch: Batch, key: int) -> str:
    variable, byte = batch.run.shared.describe(int(key))
    return f"the mbarrier at byte {byte} of {variable}"


def update(
    group: Group,
    keys: Array,
    arrivals: Array | int = 0,
    expected_bytes: Array | int = 0,
    drops: bool = False,
    may_complete: bool = True,
) -> Array:
    """Applies what each thread does to its barrier. Returns the words that the barriers held before."""
    batch = group.batch
    memory = batch.shared.typed(_WORD)
    distinct, firsts, owners = np.unique(keys, return_index=True, return_inverse=True)
    before = memory.take(distinct >> 3)
    state = State.of(before)
    arrived, added = (
        np.bincount(owners, np.broadcast_to(each, len(keys))).astype(_WORD) for each in (arrivals, expected_bytes)
    )
    pending, pending_bytes = state.pending - arrived, state.pending_bytes + added
    is_complete = (pending == 0) & (pending_bytes == 0)
    for row in np.flatnonzero((pending < 0) | (abs(pending_bytes) > MAX_COUNT) | is_complete & (not may_complete))[:1]:
        barrier = describe(batch, distinct[row])
        if pending[row] < 0:
            problem = (
                f"{counted(int(arrived[row]), 'arrival')} on {barrier}, whose phase has room for "
                f"{state.pending[row]} more\nIt was initialised to expect {state.expected[row]} in each phase."
            )
            if state.pending_bytes[row]:
                problem += f" {_about_bytes(int(state.pending_bytes[row]))}"
        elif is_complete[row]:
            problem = f"an arrival with .noComplete completed the phase of {barrier}"
        else:
            problem = f"{barrier} has {pending_bytes[row]} bytes pending, past its limit of {MAX_COUNT}"
        raise Fault(problem, group.lanes[firsts[row]])
    expected = state.expected - arrived * drops
    after = State(np.where(is_complete, expected, pending), expected, pending_bytes, state.parity ^ is_complete)
    memory[distinct >> 3] = after.words()
    if is_complete.any():
        batch.order.complete_phase(distinct[is_complete])
    batch.run.memory_changes += 1
    return np.asarray(before.take(owners))


def complete_copies(group: Group, queue: str, site: Site, keys: Array, sizes: Array | int) -> None:
    """Ends the copies that these threads have in `queue`, each on its barrier."""
    group.batch.in_flight.complete_on(queue, group.lanes, keys)
    group.batch.part(UnawaitedCopies).add(group, site, keys)
    update(group, keys, expected_bytes=-np.asarray(sizes, _WORD))


def why_stuck(batch: Batch, keys: Array, state: State) -> Stuck:
    # Bytes that never come are a likelier cause than the arrivals that then never come either.
    lacks_bytes = (state.pending_bytes != 0) & (state.pending == 0)
    blame = np.select([state.parity < 0, lacks_bytes, state.pending < state.expected], [4, 3, 2], 1)
    row = int(blame.argmax())
    pending, expected, pending_bytes, parity = (int(field[row]) for field in state)
    if parity < 0:
        why = f"It is not initialised. {_INIT}"
    else:
        why = f"Its open phase, of parity {parity}, has had {expected - pending} of {counted(expected, 'arrival')}."
        if pending_bytes:
            why += f" {_about_bytes(pending_bytes)}"
        elif pending == expected:
            why += " If the phase that was meant is over, the wait has the wrong parity."
    return Stuck(f"a wait on {describe(batch, keys[row])}", why, row, int(blame[row]))


def _about_bytes(pending: int) -> str:
    difference = "fewer" if pending > 0 else "more"
    return f"Its copies brought {counted(abs(pending), 'byte')} {difference} than expect_tx announced."


class UnawaitedCopies:
    """The barriers on which a copy has ended since a thread last waited for them."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._copies: dict[int, Side] = {}
        batch.on_exit.append(self._exit)

    def add(self, group: Group, site: Site, keys: Array) -> None:
        line, (distinct, rows) = group.line(site), np.unique(keys, return_index=True)
        for key, lane in zip(distinct.tolist(), group.lanes[rows].tolist(), strict=True):
            self._copies[key] = Side(line, "write", lane)

    def awaited(self, keys: Array) -> None:
        for key in np.unique(keys).tolist() if self._copies else ():
            self._copies.pop(key, None)

    def _exit(self, blocks: Array, line: Line) -> None:
        run, exited = self._batch.run, set(blocks.tolist())
        for key in [key for key in self._copies if key // run.shared.stride in exited]:
            problem = (
                "nothing waits for the copy at {0}, which ends on the mbarrier at {2}, before its block exits\n"
                "It may then write to another block's memory. Wait on the mbarrier."
            )
            exiting = Side(line, "write", key // run.shared.stride * run.lanes_per_block)
            report_hazard(self._batch, problem, self._copies.pop(key), exiting, key)
