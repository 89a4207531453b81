"""What the matrix instructions share. They are `.sync.aligned`: all 32 lanes of a warp run the very same one."""

from __future__ import annotations

import re

import numpy as np

from rtcx_lab.backends.simulator.machine.code import Reader, Step, Stuck, Wait, Writer
from rtcx_lab.backends.simulator.machine.decoder import Decoder, items
from rtcx_lab.backends.simulator.machine.fragments import Layout
from rtcx_lab.backends.simulator.machine.threads import Group, warp_masks
from rtcx_lab.backends.simulator.machine.types import FULL_MASK, WARP, Array, Fault, Unsupported, spread
from rtcx_lab.formats.ptx.syntax import Operand

_SHAPE = re.compile(r"m(\d+)n(\d+)k(\d+)")
_ADVICE = "Every branch and early return before it must be the same for the whole warp."


def aligned(decoder: Decoder, step: Step) -> Step:
    """Makes a warp's lanes wait for each other before `step`, and fail unless all 32 come."""
    decoder.require("sync")
    decoder.flag("aligned")
    name = decoder.instruction.mnemonic.partition(".sync")[0]
    why = f"All 32 lanes of a warp must reach the same `{name}`. {_ADVICE}"
    decoder.gate = Wait(_has_all_live_lanes, lambda group: None, lambda group: Stuck(f"`{name}`", why, 0, blame=1))

    def checked(group: Group) -> None:
        if group.size != WARP * group.warp_count:
            raise _missing_lanes(name, group)
        step(group)

    return checked


def _has_all_live_lanes(group: Group) -> Array:
    if group.size == WARP * group.warp_count:
        return np.ones(1, bool)
    live = group.batch.live_masks
    return np.asarray(warp_masks(group.lanes, len(live)) == live).take(group.lanes >> 5)


def _missing_lanes(name: str, group: Group) -> Fault:
    masks = warp_masks(group.lanes).take(group.lanes >> 5)
    row = int((masks != FULL_MASK).argmax())
    mask, lane, run = int(masks[row]), int(group.lanes[row]), group.batch.run
    if lane % run.lanes_per_block | (WARP - 1) >= run.threads_per_block:
        advice = f"A block of {run.threads_per_block} threads ends in a partial warp. Launch a multiple of 32."
    else:
        advice = _ADVICE
    problem = f"`{name}` needs all 32 lanes of a warp, but {mask.bit_count()} reached it (mask {mask:#010x})"
    return Fault(f"{problem}\n{advice}", lane)


def take_shape(decoder: Decoder) -> tuple[int, int, int]:
    """M, N and K."""
    shape = decoder.require(*filter(_SHAPE.fullmatch, decoder.modifiers))
    m, n, k = map(int, re.findall(r"\d+", shape))
    return m, n, k


def _registers(operand: Operand, layout: Layout) -> tuple[Operand, ...]:
    registers = items(operand)
    if len(registers) % layout.register_count:
        raise Unsupported(f"a fragment of {len(registers)} registers")
    return registers


def fragment_reader(decoder: Decoder, operand: Operand, layout: Layout) -> Reader:
    """Reads each warp's matrix. wmma's half operands fill 8 registers with copies, of which only the first is used."""
    registers = _registers(operand, layout)[: layout.register_count]
    readers = [decoder.source(register, f"b{layout.register_bits}") for register in registers]
    return lambda group: layout.gather([spread(read(group), group.size) for read in readers])


def fragment_writer(decoder: Decoder, operand: Operand, layout: Layout) -> Writer:
    """Writes each warp's matrix, as many times over as there are registers for."""
    writers = [decoder.destination(register, f"b{layout.register_bits}") for register in _registers(operand, layout)]

    def write(group: Group, matrices: Array) -> None:
        values = layout.scatter(matrices)
        for position, write_register in enumerate(writers):
            write_register(group, values[position % len(values)])

    return write
