"""Finds the registers of a routine that can be unset. Instructions that touch none run as they are."""

from __future__ import annotations

from collections import defaultdict

from rtcx_lab.backends.simulator.machine.code import Block
from rtcx_lab.backends.simulator.machine.decoder import Decoder
from rtcx_lab.backends.simulator.machine.names import KernelParameter
from rtcx_lab.backends.simulator.machine.registers import Register
from rtcx_lab.backends.simulator.unset.collectives import EXCHANGES
from rtcx_lab.backends.simulator.unset.operation import Operation
from rtcx_lab.formats.ptx.syntax import Address, Name
from rtcx_lab.util.graphs import reachable

_LOADS = ("ld", "ldu", "atom", "ldmatrix")


def read_before_written(operations: list[Operation], blocks: list[Block]) -> set[Register]:
    """The registers that some path from the first block reads before it writes them."""
    bits: dict[Register, int] = {}
    needed, written = dict.fromkeys(blocks, 0), dict.fromkeys(blocks, 0)
    for operation in operations:
        block = operation.block
        for register in operation.decoder.reads:
            if not register.is_temporary:
                needed[block] |= bits.setdefault(register, 1 << len(bits)) & ~written[block]
        for register in operation.decoder.writes:
            if not register.is_temporary:
                written[block] |= bits.setdefault(register, 1 << len(bits))
    has_grown = True
    while has_grown:
        has_grown = False
        for block in reversed(blocks):
            later = 0
            for successor in block.successors:
                later |= needed[blocks[successor]]
            if new := later & ~written[block] & ~needed[block]:
                needed[block] |= new
                has_grown = True
    return {register for register, bit in bits.items() if bit & needed[blocks[0]]}


def find_suspects(operations: list[Operation], at_entry: set[Register]) -> set[Register]:
    derived: dict[Register, list[Register]] = defaultdict(list)
    first = set(at_entry)
    for operation in operations:
        decoder = operation.decoder
        if can_yield_unset(operation):
            first.update(decoder.writes)
        elif operation.index is not None or decoder.opcode in EXCHANGES:
            for register in decoder.values:
                derived[register] += decoder.writes
    return reachable(first, lambda register: derived[register])


def surviving_marks(decoders: list[Decoder]) -> frozenset[str]:
    marks = {register for decoder in decoders if decoder.opcode == "unset" for register in decoder.writes}
    users = (decoder.instruction for decoder in decoders if marks and not marks.isdisjoint(decoder.reads))
    return frozenset("memory" if user.opcode == "st" and "local" in user.modifiers else "registers" for user in users)


def is_matrix_load(operation: Operation) -> bool:
    return operation.decoder.opcode == "ldmatrix" or (operation.decoder.opcode, *operation.modifiers[:1]) == (
        "wmma",
        "load",
    )


def can_yield_unset(operation: Operation) -> bool:
    """Whether its result can be unset though all its operands are set."""
    decoder, modifiers = operation.decoder, operation.modifiers
    if decoder.opcode not in _LOADS and not is_matrix_load(operation):
        return decoder.opcode in ("shfl", "unset", "wgmma")
    if "global" in modifiers:
        return decoder.names.symbol.unit.symbols.has_unset_globals
    bases = (Name(each.base) for each in decoder.operands if isinstance(each, Address) and each.base)
    return "const" not in modifiers and not any(isinstance(decoder.meaning(base), KernelParameter) for base in bases)
