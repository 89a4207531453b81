"""Finds a `wgmma` whose results are used before a wait covers it, or that no `wgmma.fence` precedes.

The compiler copies accumulators freely, and ptxas removes the copies. So a copy passes the duty to wait on, and only
another instruction counts as a use.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from rtcx_lab.backends.simulator.machine.code import Block, Branch, Site, Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder
from rtcx_lab.backends.simulator.machine.hazards import Side, report_hazard
from rtcx_lab.backends.simulator.machine.memory import LOCAL_REGION, REGION_BITS
from rtcx_lab.backends.simulator.machine.registers import Register
from rtcx_lab.backends.simulator.machine.threads import Batch, Group
from rtcx_lab.backends.simulator.machine.types import WARP, Array
from rtcx_lab.backends.simulator.machine.warpgroups import Warpgroups
from rtcx_lab.util.graphs import reachable

_COPIES = ("mov", "selp")
_SITE_BITS = 20


def watch_accumulators(decoders: Sequence[Decoder], blocks: Sequence[Block]) -> None:
    """Puts a check before each instruction of a function that touches an accumulator."""
    products = [each for each in decoders if each.instruction.mnemonic.startswith("wgmma.mma_async")]
    if not products:
        return
    copies: dict[Register, list[Register]] = defaultdict(list)
    for decoder in decoders:
        for register in decoder.reads if decoder.opcode in _COPIES else ():
            copies[register] += decoder.writes
    watch = _Watch(reachable({each for product in products for each in product.writes}, copies.__getitem__), products)
    checks = {decoder.site: check for decoder in decoders if (check := watch.check_for(decoder))}
    for block in blocks:
        steps, block.steps = block.steps, []
        for step, site in steps:
            block.steps += [(checks.pop(site), site), (step, site)] if site in checks else [(step, site)]
        if block.site in checks and not isinstance(block.ending, Branch | None):
            block.steps.append((checks.pop(block.site), block.site))


class _Watch:
    """A register's ticket, in each warp, has the group that will fill it and, in its low bits, the instruction."""

    def __init__(self, registers: set[Register], products: Sequence[Decoder]) -> None:
        self._rows = {register: row for row, register in enumerate(registers)}
        self._products = [product.site for product in products]
        self._numbers = {site: number for number, site in enumerate(self._products)}

    def _new_tickets(self, batch: Batch) -> Array:
        return np.zeros((len(self._rows), len(batch.live_masks)), np.int64)

    def check_for(self, decoder: Decoder) -> Step | None:
        site, is_product = decoder.site, decoder.site in self._numbers
        reads, writes = (
            [self._rows[each] for each in used if each in self._rows] for used in (decoder.reads, decoder.writes)
        )
        if not (reads or writes):
            return None
        if is_product:
            reads = sorted(set(reads) - set(writes))
        is_spilled = _spill_test(decoder)
        targets = np.array(writes, np.int64)[:, None]

        def check(group: Group) -> None:
            tickets, state = group.batch.part(self._new_tickets), group.batch.part(Warpgroups)
            warps = _warps_of(group)
            latest = tickets[reads].max(axis=0)[warps] if reads else np.zeros(len(warps), np.int64)
            if decoder.opcode not in _COPIES:
                is_early = latest >> _SITE_BITS > state.completed[warps]
                if is_early.any() and not is_spilled(group):
                    self._report_early_use(group, site, int(warps[is_early.argmax()]), int(latest[is_early.argmax()]))
                latest = np.zeros(1, np.int64)
            if is_product:
                latest = (state.committed[warps].astype(np.int64) + 1) << _SITE_BITS | self._numbers[site]
                for warp in warps[~state.is_fenced[warps]][:1]:
                    side = Side(group.line(site), "write", _first_lane(group, warp))
                    problem = "no wgmma.fence comes before the wgmma at {0}\nRun it once the registers are ready."
                    report_hazard(group.batch, problem, side, side)
            tickets[targets, warps] = latest

        return check

    def _report_early_use(self, group: Group, site: Site, warp: int, ticket: int) -> None:
        lane, product = _first_lane(group, warp), self._products[ticket & ((1 << _SITE_BITS) - 1)]
        problem = (
            "the accumulator of the wgmma at {0} is read at {1} before a wait covers it\n"
            "Run wgmma.commit_group and wgmma.wait_group first."
        )
        report_hazard(
            group.batch, problem, Side(group.line(product), "write", lane), Side(group.line(site), "read", lane)
        )


def _warps_of(group: Group) -> Array:
    return group.lanes[::WARP] >> 5 if group.size == WARP * group.warp_count else np.unique(group.lanes >> 5)


def _first_lane(group: Group, warp: int) -> int:
    return int(group.lanes[np.searchsorted(group.lanes, warp << 5)])


def _spill_test(decoder: Decoder) -> Callable[[Group], bool]:
    """A debug build keeps accumulators on the stack, and ptxas then waits after each `wgmma` by itself."""
    modifiers = decoder.instruction.modifiers
    if decoder.opcode != "st" or any(each.startswith(("global", "shared")) for each in modifiers):
        return lambda group: False
    if any(each.startswith(("local", "param")) for each in modifiers):
        return lambda group: True
    address = decoder.address(decoder.operands[0])
    return lambda group: bool(address(group)[0] >> REGION_BITS == LOCAL_REGION)
