"""The `mbarrier` instructions, on which `cuda::barrier` is built."""

from __future__ import annotations

import numpy as np

from rtcx_lab.backends.simulator.instructions.load_store import take_space
from rtcx_lab.backends.simulator.machine.code import Step, Wait
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes
from rtcx_lab.backends.simulator.machine.mbarriers import MbarrierOperand, State, UnawaitedCopies, update, why_stuck
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.machine.types import Array, spread
from rtcx_lab.backends.simulator.machine.warpgroups import Warpgroups
from rtcx_lab.formats.ptx.syntax import Integer

_TRUE, _FALSE = np.array([True]), np.array([False])


@decodes("mbarrier")
def _mbarrier(decoder: Decoder) -> Step | Wait:
    name = decoder.require(
        "init", "inval", "arrive", "arrive_drop", "expect_tx", "complete_tx", "test_wait", "try_wait", "pending_count"
    )
    barrier = MbarrierOperand(decoder.site, take_space(decoder))
    relaxed = decoder.take("release", "acquire", "relaxed") == "relaxed"
    decoder.take("cta", "cluster")
    decoder.require("b64")
    if name == "pending_count":
        return decoder.compute(lambda token: State.of(token).pending, "u32", "s64")
    if name.endswith("wait"):
        return _wait(decoder, barrier, relaxed)
    if name.startswith("arrive"):
        return _arrive(decoder, barrier, relaxed, drops=name == "arrive_drop")
    decoder.expect(1 if name == "inval" else 2)
    address = decoder.address(decoder.operands[0])
    if name == "inval":
        return lambda group: barrier.reset(group, address(group), None)
    count = decoder.source(decoder.operands[1], "u32")
    if name == "init":
        return lambda group: barrier.reset(group, address(group), count(group))
    sign = np.array([1 if name == "expect_tx" else -1])

    def change_bytes(group: Group) -> None:
        update(group, barrier.use(group, address(group)), expected_bytes=sign * count(group))

    return change_bytes


def _arrive(decoder: Decoder, barrier: MbarrierOperand, relaxed: bool, drops: bool) -> Step:
    expects, may_complete = decoder.flag("expect_tx"), not decoder.flag("noComplete")
    decoder.expect(2, 3)
    target, operand, amount = [*decoder.operands, Integer(1)][:3]
    address, count, write = decoder.address(operand), decoder.source(amount, "u32"), decoder.destination(target, "s64")

    def step(group: Group) -> None:
        batch, keys = group.batch, barrier.use(group, address(group))
        if Warpgroups in batch.parts:
            batch.part(Warpgroups).learn_of_waits(group.lanes)
        batch.order.arrive(group.lanes, keys, relaxed=relaxed)
        arrivals, expected_bytes = (1, count(group)) if expects else (count(group), 0)
        write(group, update(group, keys, arrivals, expected_bytes, drops, may_complete))

    return step


def _wait(decoder: Decoder, barrier: MbarrierOperand, relaxed: bool) -> Wait:
    """Both forms may block here. They fail only when no other thread can run."""
    by_parity = decoder.flag("parity")
    decoder.expect(3, 4)  # the fourth is a time limit
    address, write = decoder.address(decoder.operands[1]), decoder.destination(decoder.operands[0], "pred")
    phase = decoder.source(decoder.operands[2], "u32" if by_parity else "s64")

    def ready(group: Group) -> Array:
        awaited = phase(group) & 1 if by_parity else State.of(phase(group)).parity
        return np.asarray(barrier.peek(group, address(group))[1].parity == spread(awaited ^ 1, group.size))

    def passed(group: Group) -> None:
        keys = barrier.use(group, address(group))
        group.batch.order.observe(group.lanes, keys, relaxed=relaxed)
        group.batch.part(UnawaitedCopies).awaited(keys)
        write(group, _TRUE)

    return Wait(
        ready,
        passed,
        explain=lambda group: why_stuck(group.batch, *barrier.peek(group, address(group))),
        give_up=lambda group: write(group, _FALSE),
    )


@decodes("cp", family="mbarrier")
def _arrive_after_copies(decoder: Decoder) -> Step:
    """`cp.async.mbarrier.arrive`. Without `.noinc` it also adds one to the count, so only its ordering is left."""
    for modifier in ("async", "mbarrier", "arrive", "b64"):
        decoder.require(modifier)
    decoder.expect(1)
    arrivals = int(decoder.flag("noinc"))
    barrier, address = MbarrierOperand(decoder.site, take_space(decoder)), decoder.address(decoder.operands[0])

    def step(group: Group) -> None:
        keys = barrier.use(group, address(group))
        group.batch.in_flight.complete_on("cp.async", group.lanes, keys)
        update(group, keys, arrivals)

    return step
