"""The shadows of registers. A frame holds one only for a register that is unset in some thread."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from rtcx_lab.backends.simulator.machine.code import Step
from rtcx_lab.backends.simulator.machine.registers import Register, reader, writer
from rtcx_lab.backends.simulator.machine.shadows import Shadow
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.machine.types import Array, DType, spread, unsigned

NO_BITS = np.zeros(1, np.uint64)
SET = Shadow(NO_BITS, np.zeros(1, np.int64))


def key_of(register: Register) -> int:
    return ~register.slot if register.is_temporary else register.slot


def every_bit(dtype: DType) -> np.uint64:
    return np.uint64(1 if dtype.kind == "b" else (1 << 8 * dtype.itemsize) - 1)


def shadow_of(group: Group, register: Register) -> Shadow | None:
    shadow = group.frame.unset.get(key_of(register))
    if shadow is None or register.is_temporary or group.rows is None or len(shadow.bits) == 1:
        return shadow
    bits = shadow.bits.take(group.rows)
    return Shadow(bits, shadow.origins.take(group.rows)) if bits.any() else None


def assign(group: Group, register: Register, shadow: Shadow | None) -> None:
    shadows, key = group.frame.unset, key_of(register)
    if not register.is_temporary and group.rows is not None and (shadow is not None or key in shadows):
        size = len(group.frame.lanes)
        whole = Shadow(*(spread(part, size).copy() for part in shadows.get(key, SET)))
        whole.bits[group.rows], whole.origins[group.rows] = shadow or SET
        shadow = whole
    if shadow is not None and shadow.bits.any():
        size = max(map(len, shadow))
        shadows[key] = Shadow(spread(shadow.bits, size), spread(shadow.origins, size))
    else:
        shadows.pop(key, None)


def joined(shadows: Iterable[Shadow | None]) -> Shadow | None:
    """Unset wherever any of them is, with the origin of the first."""
    total = None
    for shadow in filter(None, shadows):
        if total is not None:
            shadow = Shadow(total.bits | shadow.bits, np.where(total.bits != 0, total.origins, shadow.origins))
        total = shadow
    return total


def warp_origins(lanes: Array, shadow: Shadow) -> Array:
    """For each warp of the batch up to the last of these lanes, the origin of one of its unset values."""
    rows = np.flatnonzero(spread(shadow.bits, len(lanes)))[::-1]
    origins = np.zeros((int(lanes.max()) >> 5) + 1, np.int64)
    origins[lanes.take(rows) >> 5] = spread(shadow.origins, len(lanes)).take(rows)
    return origins


class Bits:
    """Reads and writes a register whole, as unsigned bits."""

    def __init__(self, register: Register) -> None:
        self.dtype = register.dtype if register.dtype.kind == "b" else unsigned(register.dtype.itemsize)
        self.read, self.write = reader(register, self.dtype), writer(register, self.dtype)


def changed_by_flipping(
    group: Group,
    step: Step,
    unset: Sequence[tuple[Register, Shadow]],
    results: Sequence[Register],
    overwritten: Sequence[Register],
    *,
    each_alone: bool,
) -> list[Array]:
    """Runs a pure step with the unset bits all 0 and all 1, and returns the bits of each result that depend on them.

    `overwritten` are the results that are sources too. With `each_alone`, it tries every combination of the registers.
    """
    outputs = [Bits(register) for register in results]
    kept = [(bits, bits.read(group)) for bits in map(Bits, overwritten)]
    sources = [(Bits(register), shadow.bits) for register, shadow in unset]
    values = [bits.read(group) for bits, _ in sources]
    count = len(sources)
    outcomes = []
    for fills in itertools.product((False, True), repeat=count) if each_alone else ([False] * count, [True] * count):
        for bits, value in kept:
            bits.write(group, value)
        for (bits, mask), value, fill in zip(sources, values, fills, strict=True):
            bits.write(group, value | mask.astype(bits.dtype) if fill else value & ~mask.astype(bits.dtype))
        step(group)
        outcomes.append([bits.read(group).astype(np.uint64) for bits in outputs])
    for bits, value in (*kept, *zip((bits for bits, _ in sources), values, strict=True)):
        bits.write(group, value)
    changed = [NO_BITS] * len(results)
    for outcome in outcomes[1:]:
        changed = [so_far | (a ^ b) for so_far, a, b in zip(changed, outcomes[0], outcome, strict=True)]
    return changed
