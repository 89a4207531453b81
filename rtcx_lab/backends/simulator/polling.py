"""Tells the race detector what a read is for: a wait, an index, or a guess for a compare-and-swap."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from rtcx_lab.backends.simulator.machine.code import Block, Branch, Repeat
from rtcx_lab.backends.simulator.machine.decoder import Decoder, items
from rtcx_lab.backends.simulator.machine.registers import Register
from rtcx_lab.backends.simulator.unset.operation import Operation
from rtcx_lab.util.graphs import reachable


def mark_polls(operations: list[Operation], blocks: list[Block]) -> None:
    """Sets `Site.is_poll` where a load decides whether its loop ends, or whether a fence follows.

    Other volatile accesses within a warp count on lock-step. `blocks` are in running order, which keeps loops whole.
    """
    loads = [each.decoder for each in operations if each.decoder.polls and "volatile" in each.modifiers]
    if not loads:
        return
    decoders: dict[Block, list[Decoder]] = defaultdict(list)
    for operation in operations:
        decoders[operation.block].append(operation.decoder)

    def deciding(branches: list[Block], among: list[Block]) -> list[Decoder]:
        writers = _writers(decoder for block in among for decoder in decoders[block])
        guards = [decoders[block][-1] for block in branches if isinstance(block.ending, Branch)]
        found = reachable(guards, lambda user: (each for register in user.reads for each in writers[register]))
        return [load for load in loads if load in found]

    fenced = {block for block in blocks if any(each.opcode in ("membar", "fence") for each in decoders[block])}
    polls = deciding([block for block in blocks if any(blocks[to] in fenced for to in block.successors)], blocks)
    for last, block in enumerate(blocks):
        if isinstance(block.ending, Repeat) and block.ending.may_wait:
            body = range(block.successors[0], last + 1)
            exits = [blocks[index] for index in body if any(to not in body for to in blocks[index].successors)]
            polls += deciding(exits, blocks[body.start : body.stop])
    # The compiler may move a loop's first turn out of it.
    lines = {poll.site.line for poll in polls} - {None}
    for load in loads:
        load.site.is_poll = load in polls or load.site.line in lines


def mark_indices(operations: list[Operation]) -> None:
    """Sets `Site.is_index` where an atomic's result is neither compared nor passed on through memory."""
    atomics = [each.decoder for each in operations if each.decoder.opcode == "atom"]
    users: dict[Register, list[Decoder]] = defaultdict(list)
    for operation in operations if atomics else ():
        for register in operation.decoder.values:
            users[register].append(operation.decoder)

    def following(decoder: Decoder) -> list[Decoder]:
        return [user for register in decoder.writes for user in users[register]]

    for atomic in atomics:
        found = reachable(following(atomic), following)
        atomic.site.is_index = not any(each.opcode in ("setp", "set", "atom") or not each.writes for each in found)


def mark_guesses(decoders: list[Decoder]) -> None:
    """Sets `Site.is_guess` where a loaded value is, but for moves, what a compare-and-swap expects."""
    swaps = [each for each in decoders if each.opcode == "atom" and "cas" in each.instruction.modifiers]
    if not swaps:
        return
    writers = _writers(decoders)

    def moved_from(decoder: Decoder) -> list[Decoder]:
        return [each for register in decoder.reads for each in writers[register]] if decoder.opcode == "mov" else []

    expected = [swap.meaning(item) for swap in swaps for item in items(swap.operands[2])]
    sources = [each for register in expected if isinstance(register, Register) for each in writers[register]]
    for source in reachable(sources, moved_from):
        source.site.is_guess = source.opcode == "ld"


def _writers(decoders: Iterable[Decoder]) -> dict[Register, list[Decoder]]:
    writers: dict[Register, list[Decoder]] = defaultdict(list)
    for decoder in decoders:
        for register in decoder.writes:
            writers[register].append(decoder)
    return writers
