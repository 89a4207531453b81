"""Atomic operations. Threads that hit the same address take effect in the order of their lanes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from rtcx_lab.backends.simulator.instructions.float import Operation, extreme, flushing, format_of, in_pairs, rounded
from rtcx_lab.backends.simulator.instructions.load_store import SCOPES, take_space
from rtcx_lab.backends.simulator.instructions.warp import REDUCTIONS
from rtcx_lab.backends.simulator.machine.access import Access, Place, locate
from rtcx_lab.backends.simulator.machine.code import Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes, items
from rtcx_lab.backends.simulator.machine.rounding import canonical
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.machine.traffic import gather, indices
from rtcx_lab.backends.simulator.machine.types import (
    BITS,
    DTYPES,
    FLOATS,
    HALVES,
    INTEGERS,
    Array,
    Fault,
    Unsupported,
    as_bits,
    spread,
)

# With more threads than this on one address, a running total beats taking turns.
_CROWD = 16
_WIDE = np.dtype("u8, u8")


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


def _update_of(name: str, type_: str, space: str) -> _Update:
    if type_ not in FLOATS:
        return _INTEGER_UPDATES[name]
    if name != "add":
        choose = extreme(format_of(type_), is_minimum=name == "min")
        return _Update(in_pairs(choose) if type_.endswith("x2") else choose)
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
            values = update.scan(np.concatenate((memory[index[start : start + 1]], operands[start:end])))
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


def _apply(place: Place, name: str, type_: str, operands: list[list[Array]]) -> list[Array]:
    """Updates memory, and returns the old values. They and each operand have a value for each element of a vector."""
    dtype, size = DTYPES[type_], place.group.size
    columns = [[spread(place.share(value), size) for value in operand] for operand in operands]
    is_wide = len(columns[0]) > 1 and type_ not in FLOATS
    if is_wide:  # the halves of a 128-bit value change as one
        dtype, columns = _WIDE, [[np.stack(halves, axis=1).view(_WIDE).ravel()] for halves in columns]
    elif len(columns[0]) > 1 and place.space != "global":
        raise Fault(f"a vector atomic on {place.space} memory, which a GPU has only for global", place.group.lanes[0])
    index, found = spread(indices(place, dtype), size), []
    for element, values in enumerate(zip(*columns, strict=True)):
        memory = place.storage.typed(dtype)[element:]
        if name == "cas":
            found.append(_compare_and_swap(memory, index, *values))
        else:
            update = _update_of(name, type_, place.space)
            found.append(_update(memory, index, values[0], update))
        place.group.batch.run.memory_changes += memory[index].tobytes() != found[-1].tobytes()
    return list(found[0].view(DTYPES[type_]).reshape(-1, 2).T.copy()) if is_wide else found


def _differ(first: list[Array], second: list[Array]) -> Array:
    return np.asarray(np.any([as_bits(a) != as_bits(b) for a, b in zip(first, second, strict=True)], axis=0))


def _changes(name: str, type_: str, space: str, found: list[Array], operands: list[Array]) -> Array:
    """Marks the threads that left another value than they found. For a swap, it assumes success."""
    if name == "cas":
        return _differ(found, operands)
    update = _update_of(name, type_, space)
    left = [
        update.apply(old, spread(new, len(old))).astype(old.dtype) for old, new in zip(found, operands, strict=True)
    ]
    return _differ(found, left)


def reduce_into(group: Group, access: Access, addresses: Array, name: str, type_: str, values: Array) -> None:
    """An atomic update with no result, for the asynchronous reductions."""
    for place in locate(group, access, addresses):
        found = _apply(place, name, type_, [[values]])
        changes = partial(_changes, name, type_, place.space, found, [place.share(values)])
        group.batch.races.update(place, access, False, changes)


@decodes("atom", "red")
def _atomic(decoder: Decoder) -> Step:
    space, name = take_space(decoder), decoder.require("cas", *_INTEGER_UPDATES)
    type_ = decoder.require(*BITS, *INTEGERS, *FLOATS)
    count = int((decoder.take("v2", "v4", "v8") or "v1")[1])
    if type_ in FLOATS and name != "add" and not (type_ in HALVES and name in ("min", "max") and count > 1):
        raise Unsupported
    ordering = decoder.take("relaxed", "acquire", "release", "acq_rel") or "relaxed"
    scope = decoder.take(*SCOPES) or "gpu"
    decoder.flag("noftz")
    has_result = decoder.opcode == "atom"
    decoder.expect(has_result + (3 if name == "cas" else 2))
    address, *sources = decoder.operands[has_result:]
    read_address = decoder.address(address)
    readers = [[decoder.source(item, type_) for item in items(source)] for source in sources]
    writers = [decoder.destination(item, type_) for item in items(decoder.operands[0])] if has_result else []
    if any(len(each) != count for each in readers):
        raise Unsupported("this vector")
    results = decoder.writes
    dtype = DTYPES[type_]
    access = Access(decoder.site, space, count * dtype.itemsize, "atomic update", ordering, scope)
    decoder.polls = has_result
    decoder.needs.compares_and_swaps |= name == "cas"

    def step(group: Group) -> None:
        operands = [[read(group) for read in each] for each in readers]
        places = locate(group, access, read_address(group))
        is_used = any(register.is_read for register in results)
        found = [_apply(place, name, type_, operands) for place in places]
        for place, old in zip(places, found, strict=True):
            own = [[place.share(value) for value in operand] for operand in operands]
            failed = _differ(old, own[0]) if name == "cas" else None
            changes = partial(_changes, name, type_, place.space, old, own[-1])
            group.batch.races.update(place, access, is_used, changes, failed)
        if is_used:
            group.batch.run.polls += 1
            for element, write in enumerate(writers):
                write(group, gather(group, places, [each[element] for each in found]))

    return step
