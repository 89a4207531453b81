"""Warp-wide instructions: shuffles, votes, matches and reductions."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rtcx_lab.backends.simulator.machine.code import Collective, Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes, items
from rtcx_lab.backends.simulator.machine.threads import warp_masks
from rtcx_lab.backends.simulator.machine.types import WARP, Array

REDUCTIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def collective(
    decoder: Decoder,
    compute: Callable[..., tuple[Array, ...]],
    result_types: tuple[str, ...],
    source_types: tuple[str, ...],
) -> Collective:
    """The usual form: any results, the sources, then the mask."""
    decoder.require("sync")
    decoder.expect(bool(result_types) + len(source_types) + 1)
    *sources, mask = decoder.operands[bool(result_types) :]
    targets = zip(items(decoder.operands[0]), result_types, strict=False)
    return Collective(
        mnemonic=decoder.instruction.mnemonic,
        mask=decoder.source(mask, "b32"),
        sources=tuple(decoder.source(*pair) for pair in zip(sources, source_types, strict=True)),
        compute=compute,
        results=tuple(decoder.destination(*pair) for pair in targets),
        # In PTX only __syncwarp() does. But cuda::pipeline lets one lane release for those that it has matched with.
        orders_memory=decoder.opcode == "bar" or (decoder.opcode == "match" and decoder.site.in_library),
    )


def _by_lane(lanes: Array, values: Array) -> Array:
    """The values at their lanes' positions. Lanes that take no part hold 0."""
    table = np.zeros((int(lanes.max()) | (WARP - 1)) + 1, values.dtype)
    table[lanes] = values
    return table


@decodes("shfl")
def _shuffle(decoder: Decoder) -> Collective:
    mode = decoder.require("up", "down", "bfly", "idx")
    decoder.require("b32")

    def shuffle(lanes: Array, members: Array, value: Array, step: Array, limits: Array) -> tuple[Array, ...]:
        """The two results, and then the lane that each one read."""
        lane = lanes.astype(np.int32) & (WARP - 1)
        step = step & (WARP - 1)
        segment = (limits >> 8) & (WARP - 1)
        bound = (lane & segment) | (limits & (WARP - 1) & ~segment)
        if mode == "up":
            source = lane - step
        elif mode == "down":
            source = lane + step
        elif mode == "bfly":
            source = lane ^ step
        else:
            source = (lane & segment) | (step & ~segment)
        is_valid = source >= bound if mode == "up" else source <= bound
        sources = lanes + (source - lane) * is_valid
        return _by_lane(lanes, value).take(sources), is_valid, sources

    return collective(decoder, shuffle, ("b32", "pred"), ("b32", "s32", "s32"))


@decodes("vote")
def _vote(decoder: Decoder) -> Collective:
    mode = decoder.require("all", "any", "uni", "ballot")

    def vote(lanes: Array, members: Array, predicate: Array) -> tuple[Array]:
        warps = lanes >> 5
        ballot = warp_masks(lanes[predicate], int(warps.max()) + 1).take(warps) & members
        if mode == "uni":
            return ((ballot == members) | (ballot == 0),)
        return (ballot == members if mode == "all" else ballot != 0 if mode == "any" else ballot,)

    return collective(decoder, vote, (decoder.require("pred", "b32"),), ("pred",))


@decodes("match")
def _match(decoder: Decoder) -> Collective:
    wants_all = decoder.require("any", "all") == "all"

    def match(lanes: Array, members: Array, value: Array) -> tuple[Array, ...]:
        is_equal = _by_lane(lanes, value).reshape(-1, WARP).take(lanes >> 5, axis=0) == value[:, None]
        peers = np.packbits(is_equal, axis=1, bitorder="little").view("<u4").ravel() & members
        return (members * (peers == members), peers == members) if wants_all else (peers,)

    return collective(decoder, match, ("b32", "pred"), (decoder.require("b32", "b64"),))


@decodes("redux")
def _reduce(decoder: Decoder) -> Collective:
    name, type_ = decoder.require(*REDUCTIONS), decoder.require("u32", "s32", "b32")

    def reduce(lanes: Array, members: Array, value: Array) -> tuple[Array]:
        _, firsts, teams = np.unique((lanes >> 5) << 32 | members, return_index=True, return_inverse=True)
        totals = np.zeros(len(firsts), value.dtype) if name in ("add", "xor") else value[firsts]
        REDUCTIONS[name].at(totals, teams, value)
        return (totals.take(teams),)

    return collective(decoder, reduce, (type_,), (type_,))


@decodes("elect")
def _elect(decoder: Decoder) -> Collective:
    def elect(lanes: Array, members: Array) -> tuple[Array, Array]:
        leader = np.frexp(members & -members)[1] - 1
        return leader, leader == lanes & (WARP - 1)

    return collective(decoder, elect, ("b32", "pred"), ())


@decodes("activemask")
def _active_mask(decoder: Decoder) -> Step:
    decoder.expect(1)
    write = decoder.destination(decoder.operands[0], decoder.require("b32"))

    return lambda group: write(group, warp_masks(group.lanes).take(group.lanes >> 5))
