"""How unset bits pass between the lanes of a warp."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from rtcx_lab.backends.simulator.machine.code import Collective, Reader, Writer
from rtcx_lab.backends.simulator.machine.decoder import items
from rtcx_lab.backends.simulator.machine.origins import computed
from rtcx_lab.backends.simulator.machine.shadows import Shadow
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.machine.types import Array, as_bits
from rtcx_lab.backends.simulator.machine.unset_log import Source
from rtcx_lab.backends.simulator.unset.operation import Operation
from rtcx_lab.backends.simulator.unset.registers import NO_BITS, SET, assign, every_bit, warp_origins

EXCHANGES = ("shfl", "vote", "match", "redux")
_ABSENT = -1
"""The origin of what a shuffle got from no lane, until the instruction that asked for it gives it one."""


def exchanging(operation: Operation, collective: Collective) -> Collective:
    """Passes the shadow of the first source along as two more sources, and takes back that of the results.

    Lanes may meet at different instructions of one kind, so all of them take the same form.
    """
    decoder = operation.decoder
    source = operation.register(decoder.operands[1])
    targets = [operation.register(operand) for operand in items(decoder.operands[0])]
    is_shuffle = decoder.opcode == "shfl"

    def part(index: int) -> Reader:
        return lambda group: (operation.shadow(group, source) or SET)[index]

    def write(group: Group, packed: Array) -> None:
        shadow = None
        if packed.shape[1]:
            bits, origins = packed[:, 0].astype(np.uint64), packed[:, 1]
            if (origins == _ABSENT).any():
                absent = Source("shuffle", group.line(decoder.site), "", decoder.site.in_library)
                origins = np.where(origins == _ABSENT, group.batch.unset.log.origins(absent, group.lanes), origins)
            shadow = Shadow(bits, origins)
        for position, register in enumerate(targets):
            if register is not None:
                mask = every_bit(register.dtype)
                if shadow is None or (is_shuffle and position):
                    assign(group, register, None)
                else:
                    assign(group, register, Shadow(shadow.bits if mask > 1 else (shadow.bits != 0) * mask, origins))

    results: tuple[Writer, ...] = (write, *collective.results)
    compute = partial(_shuffled if is_shuffle else _combined, collective)
    return replace(collective, sources=(part(0), part(1), *collective.sources), compute=compute, results=results)


def _packed(count: int, shadow: Shadow | None) -> Array:
    """A row for each lane, which is empty if all is set."""
    if shadow is None:
        return np.empty((count, 0), np.int64)
    return np.stack([shadow.bits.astype(np.int64), shadow.origins], axis=1)


def _shuffled(
    shuffle: Collective, lanes: Array, members: Array, bits: Array, origins: Array, value: Array, *steering: Array
) -> tuple[Array, ...]:
    result, is_valid, sources = shuffle.compute(lanes, members, value, *steering)
    is_absent = members >> (sources & 31) & 1 == 0
    if not bits.any() and not is_absent.any():
        return _packed(len(lanes), None), result, is_valid
    rows = np.zeros((int(lanes.max()) | 31) + 1, np.int64)
    rows[lanes] = np.arange(len(lanes))
    rows = rows.take(sources)
    moved = (
        np.where(is_absent, every_bit(value.dtype), bits.take(rows)),
        np.where(is_absent, _ABSENT, origins.take(rows)),
    )
    return _packed(len(lanes), Shadow(*moved)), result, is_valid


def _combined(
    collective: Collective, lanes: Array, members: Array, bits: Array, origins: Array, value: Array
) -> tuple[Array, ...]:
    results = collective.compute(lanes, members, value)
    if not bits.any():
        return _packed(len(lanes), None), *results
    mask, plain = (bits.astype(bool), value) if value.dtype.kind == "b" else (bits, as_bits(value))
    mask = mask.astype(plain.dtype)
    changed = NO_BITS
    for flipped in plain & ~mask, plain | mask:
        other = collective.compute(lanes, members, flipped.view(value.dtype))[0]
        changed = changed | (other.astype(np.uint32) ^ results[0].astype(np.uint32))
    if not collective.mnemonic.startswith("vote"):
        changed = (changed != 0) * np.uint64(0xFFFFFFFF)
    origins = warp_origins(lanes, Shadow(bits, origins)).take(lanes >> 5)
    return _packed(len(lanes), Shadow(changed, computed(origins))), *results
