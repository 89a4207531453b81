"""Atomic operations. Threads that hit the same address take effect in the order of their lanes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rtcx_lab.backends.simulator.instructions.float import Operation, flushing, format_of, in_pairs, rounded
from rtcx_lab.backends.simulator.instructions.load_store import SCOPES, take_space
from rtcx_lab.backends.simulator.instructions.warp import REDUCTIONS
from rtcx_lab.backends.simulator.machine.access import Access, locate
from rtcx_lab.backends.simulator.machine.code import Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes
from rtcx_lab.backends.simulator.machine.rounding import canonical
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.machine.traffic import gather, indices
from rtcx_lab.backends.simulator.machine.types import (
    BITS,
    DTYPES,
    FLOATS,
    INTEGERS,
    Array,
    Unsupported,
    as_bits,
    spread,
)

# With more threads than this on one address, a running total beats taking turns.
_CROWD = 16


class _Update(NamedTuple):
    apply: Operation
    scan: Callable[[Array], Array | None] | None = None
    """From the old value and the operands, to every value in turn. It may decline with None."""


def _accumulating(operation: np.ufunc) -> _Update:
    return _Update(operation, lambda values: operation.accumulate(values, dtype=values.dtype))


def _count_up(values: Array) -> Array | None:
    start, limit = int(values[0]), int(values[1])
    if start > limit or (values[1:] != limit).any():
        return None
    return ((start + np.arange(len(values))) % (limit + 1)).astype(values.dtype)


def _running_sum(values: Array) -> Array | None:
    """Declines where flushing subnormal numbers would matter."""
    sums = canonical(np.add.accumulate(values))
    flush = format_of("f32").flush
    is_plain = all(np.array_equal(as_bits(flush(each)), as_bits(each)) for each in (values, sums))
    return sums if is_plain else None


_INTEGER_UPDATES = {
    **{name: _accumulating(operation) for name, operation in REDUCTIONS.items()},
    "exch": _Update(lambda old, new: new, lambda values: values),
    "inc": _Update(lambda old, limit: np.where(old >= limit, 0, old + 1), _count_up),
    "dec": _Update(lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1)),
}


def _float_update(type_: str, space: str) -> _Update:
    if type_ == "f64":
        return _accumulating(np.add)
    add = rounded("add", format_of(type_), "rn")
    if type_ == "f32":
        # Only global memory's adder flushes subnormal numbers.
        return _Update(flushing(format_of(type_), add) if space == "global" else add, _running_sum)
    return _Update(in_pairs(add) if type_.endswith("x2") else add)


def _update(memory: Array, index: Array, operands: Array, update: _Update) -> Array:
    """Applies each thread's operand in turn, and returns the values that they found."""
    order = np.argsort(index, kind="stable")
    index, operands = index.take(order), operands.take(order)
    starts = np.flatnonzero(np.diff(index, prepend=-1))
    ends = np.append(starts[1:], len(index))
    found = np.empty(len(index), memory.dtype)
    if update.scan is not None:
        for run in np.flatnonzero(ends - starts > _CROWD):
            start, end = starts[run], ends[run]
            values = update.scan(np.concatenate((memory[index[start]][None], operands[start:end])))
            if values is not None:
                found[start:end], memory[index[start]] = values[:-1], values[-1]
                starts[run] = end
    while (unfinished := starts < ends).any():
        starts, ends = starts[unfinished], ends[unfinished]
        found[starts] = old = memory[index[starts]]
        memory[index[starts]] = update.apply(old, operands[starts])
        starts += 1
    result = np.empty_like(found)
    result[order] = found
    return result


def _compare_and_swap(memory: Array, index: Array, expected: Array, desired: Array) -> Array:
    """In each round, those that would change nothing finish, and one thread wins each address."""
    found: Array = memory[index]
    rows = np.flatnonzero((found == expected) & (found != desired))
    while len(rows):
        _, firsts = np.unique(index[rows], return_index=True)
        winners = rows[firsts]
        memory[index[winners]] = desired[winners]
        rows = np.delete(rows, firsts)
        found[rows] = memory[index[rows]]
        rows = rows[(found[rows] == expected[rows]) & (found[rows] != desired[rows])]
    return found


@decodes("atom", "red")
def _atomic(decoder: Decoder) -> Step:
    space, name = take_space(decoder), decoder.require("cas", *_INTEGER_UPDATES)
    type_ = decoder.require(*BITS, *INTEGERS, *FLOATS)
    if type_ in FLOATS and name != "add":
        raise Unsupported
    ordering = decoder.take("relaxed", "acquire", "release", "acq_rel") or "relaxed"
    scope = decoder.take(*SCOPES) or "gpu"
    decoder.flag("noftz")
    has_result = decoder.opcode == "atom"
    decoder.expect(has_result + (3 if name == "cas" else 2))
    address, *sources = decoder.operands[has_result:]
    read_address = decoder.address(address)
    readers = [decoder.source(source, type_) for source in sources]
    write = decoder.destination(decoder.operands[0], type_) if has_result else None
    results = decoder.writes
    dtype = DTYPES[type_]
    access = Access(decoder.site, space, dtype.itemsize, "atomic update", ordering, scope)
    # Locks are commonly released by a bare atomicExch or atomicCAS.
    releases = ordering in ("release", "acq_rel") or name in ("exch", "cas")
    decoder.polls = has_result
    decoder.needs.compares_and_swaps |= name == "cas"

    def step(group: Group) -> None:
        run, races = group.batch.run, group.batch.races
        operands = [read(group) for read in readers]
        places = locate(group, access, read_address(group))
        found = []
        for place in places:
            memory, index = place.storage.typed(dtype), spread(indices(place, dtype), place.group.size)
            values = [spread(place.share(operand), len(index)) for operand in operands]
            if name == "cas":
                found.append(_compare_and_swap(memory, index, *values))
            else:
                update = _float_update(type_, place.space) if type_ in FLOATS else _INTEGER_UPDATES[name]
                found.append(_update(memory, index, values[0], update))
            run.memory_changes += not np.array_equal(as_bits(memory[index]), as_bits(found[-1]))
            if races is not None and place.space == "shared":
                races.write(place, access, changed=None, lost=None)
        if races is not None and releases:
            races.release(group.lanes)
        if write is not None and any(register.is_read for register in results):
            run.polls += 1
            if races is not None:
                races.acquire(group.lanes)
            write(group, gather(group, places, found))

    return step
