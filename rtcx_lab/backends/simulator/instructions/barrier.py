"""Barriers and fences."""

from __future__ import annotations

from collections.abc import Callable

from rtcx_lab.backends.simulator.instructions.warp import collective
from rtcx_lab.backends.simulator.machine.code import Barrier, Collective, Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes
from rtcx_lab.backends.simulator.machine.races import SCOPE_OF
from rtcx_lab.backends.simulator.machine.types import Array
from rtcx_lab.formats.ptx.syntax import Integer

_REDUCTIONS: dict[str, Callable[[Array, Array], Array]] = {
    "popc": lambda votes, voters: votes,
    "and": lambda votes, voters: votes == voters,
    "or": lambda votes, voters: votes > 0,
}


@decodes("bar", "barrier")
def _barrier(decoder: Decoder) -> Barrier | Collective:
    if decoder.flag("warp"):
        return collective(decoder, lambda lanes, members: (), (), ())
    decoder.flag("cta")
    is_aligned = decoder.flag("aligned") or decoder.opcode == "bar"
    kind = decoder.require("sync", "arrive", "red")
    operands = list(decoder.operands)
    reduce = result = None
    vote = decoder.source(Integer(0), "pred")
    if kind == "red":
        decoder.expect(3, 4)
        reduce = _REDUCTIONS[decoder.require(*_REDUCTIONS)]
        result = decoder.destination(operands.pop(0), decoder.require("u32", "pred"))
        vote = decoder.source(operands.pop(), "pred")
    else:
        decoder.expect(1, 2)
    number, thread_count = (decoder.source(operand, "u32") for operand in [*operands, Integer(0)][:2])
    return Barrier(number, thread_count, kind != "arrive", vote, reduce, result, is_aligned)


@decodes("membar", "fence")
def _fence(decoder: Decoder) -> Step:
    """Simulated memory is always consistent, so a fence matters only to the race detector."""
    ordering = decoder.take("sc", "acq_rel", "acquire", "release")
    decoder.take("sync_restrict::shared::cta", "sync_restrict::shared::cluster")
    scope, acquires, releases = SCOPE_OF[decoder.require(*SCOPE_OF)], ordering != "release", ordering != "acquire"
    return lambda group: group.batch.order.fence(group.lanes, scope, acquires=acquires, releases=releases)
