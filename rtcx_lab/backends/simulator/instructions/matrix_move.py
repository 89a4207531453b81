"""Moves matrices to and from a warp's registers: `ldmatrix`, `stmatrix`, `movmatrix`, `wmma.load` and `wmma.store`.

A warp makes the same requests as on a GPU, so sectors and bank conflicts count as they do there.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from rtcx_lab.backends.simulator.instructions.aligned import aligned, fragment_reader, fragment_writer, take_shape
from rtcx_lab.backends.simulator.machine.access import Access, Place, locate
from rtcx_lab.backends.simulator.machine.code import Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes
from rtcx_lab.backends.simulator.machine.fragments import Layout, operand, warp_layouts
from rtcx_lab.backends.simulator.machine.matrix import ELEMENT_BITS
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.machine.traffic import load_from, store_to
from rtcx_lab.backends.simulator.machine.types import FULL_MASK, WARP, Array, Fault, spread, unsigned
from rtcx_lab.formats.ptx.syntax import Integer, Operand

_ROW_BYTES = 16


class Requests(NamedTuple):
    """How a warp reaches a row-major matrix: in each request, its first lanes move `size` bytes each."""

    rows: Array
    columns: Array
    """Where each lane starts, by request and lane."""
    size: int


Addresses = Callable[[Group], Array]
"""Gives them by request, warp and lane."""


@decodes("movmatrix")
def _transpose(decoder: Decoder) -> Step:
    for modifier in "m8n8", "trans", "b16":
        decoder.require(modifier)
    decoder.expect(2)
    tile = operand(8, 8, 16)
    read = fragment_reader(decoder, decoder.operands[1], tile)
    write = fragment_writer(decoder, decoder.operands[0], tile.transposed())
    return aligned(decoder, lambda group: write(group, read(group)))


@decodes("ldmatrix", "stmatrix")
def _move_rows(decoder: Decoder) -> Step:
    """Lane i names row i of a stack of 8 x 8 matrices, and each register holds one of those."""
    decoder.require("m8n8")
    decoder.require("b16")
    decoder.expect(2)
    row_count = 8 * int(decoder.require("x1", "x2", "x4")[1])
    layout = operand(row_count, 8, 16)
    if decoder.flag("trans"):
        layout = Layout(layout.rows // 8 * 8 + layout.columns, layout.rows % 8, 16)
    is_load = decoder.opcode == "ldmatrix"
    registers, address = decoder.operands if is_load else reversed(decoder.operands)
    read = decoder.address(address)
    rows = np.arange(row_count)[None]

    def addresses(group: Group) -> Array:
        return spread(read(group), group.size).reshape(1, -1, WARP)[:, :, :row_count]

    space = "shared" if decoder.take("shared", "shared::cta") else "generic"
    access = Access(decoder.site, space, _ROW_BYTES, "read" if is_load else "write")
    return _transfer(decoder, access, registers, layout, Requests(rows, 0 * rows, _ROW_BYTES), addresses)


@decodes("wmma")
def _move_fragment(decoder: Decoder) -> Step:
    is_load = decoder.require("load", "store") == "load"
    which, order = decoder.require("a", "b", "c", "d"), decoder.require("row", "col")
    (m, n, k), bits = take_shape(decoder), ELEMENT_BITS[decoder.require(*ELEMENT_BITS)]
    space = (decoder.take("global", "shared", "shared::cta") or "generic").partition("::")[0]
    decoder.expect(2, 3)
    registers, address = decoder.operands[:2] if is_load else reversed(decoder.operands[:2])
    # Elements smaller than a byte move as whole bytes.
    per_byte = max(1, 8 // bits)
    layout, requests = _plan(which, order, (m, n, k // per_byte), bits * per_byte, space)
    stride = decoder.operands[2] if len(decoder.operands) == 3 else Integer(layout.shape[1] * per_byte)
    read_start, read_stride = decoder.address(address), decoder.source(stride, "u32")
    name = f"wmma.{'load' if is_load else 'store'}"

    def addresses(group: Group) -> Array:
        start = _for_each_warp(group, read_start(group), name, "address")
        pitch = _for_each_warp(group, read_stride(group), name, "stride").astype(np.int64) * bits // 8
        return np.asarray(start + requests.rows[:, None] * pitch + requests.columns[:, None] * (layout.bits // 8))

    access = Access(decoder.site, space, requests.size, "read" if is_load else "write")
    return _transfer(decoder, access, registers, layout, requests, addresses)


def _for_each_warp(group: Group, values: Array, name: str, what: str) -> Array:
    rows = spread(values, group.size).reshape(-1, WARP)
    if (differs := rows != rows[:, :1]).any():
        advice = "The warp moves one matrix together. Compute it from the warp's number, not from the thread's."
        raise Fault(f"the lanes of a warp give `{name}` more than one {what}\n{advice}", group.lanes[differs.argmax()])
    return rows[:, :1]


@cache
def _plan(which: str, order: str, shape: tuple[int, int, int], bits: int, space: str) -> tuple[Layout, Requests]:
    """The fragment's layout over the matrix as it lies in memory, and the requests that ptxas makes for it."""
    layout = warp_layouts(*shape, bits, bits)[min("abcd".index(which), 2)]
    if order == "col":
        layout = layout.transposed()
    height, width = layout.shape
    is_operand = which in "ab"
    run = max(1, 32 // bits) if is_operand else 2
    runs_along_rows = bool(layout.columns[1, 0])
    if space == "shared" and is_operand and (bits == 16 or (bits == 8 and runs_along_rows)):
        # As `ldmatrix`. For bytes it takes two matrices at a time.
        step = _ROW_BYTES * 8 // bits
        columns, rows = np.divmod(np.arange(height * width // step), height)
        lanes = min(len(rows), 2 * bits)
        return layout, Requests(rows.reshape(-1, lanes), step * columns.reshape(-1, lanes), _ROW_BYTES)
    moved = layout
    if not runs_along_rows and bits == 16:  # The registers are transposed by `movmatrix`.
        moved = operand(height, width, bits)
    elif not runs_along_rows:
        run = 1
    return layout, Requests(moved.rows[:, ::run].T, moved.columns[:, ::run].T, run * bits // 8)


def _transfer(
    decoder: Decoder, access: Access, registers: Operand, layout: Layout, requests: Requests, addresses: Addresses
) -> Step:
    word, element = unsigned(min(access.size, 8)), unsigned(layout.bits // 8)
    lane_count = requests.rows.shape[1]
    starts = requests.rows * layout.shape[1] + requests.columns
    # With the elements in the order of the requests, the layout says where each register's are.
    cells = (starts[:, :, None] + np.arange(access.size // element.itemsize)).ravel()
    positions = np.argsort(cells).take(layout.rows * layout.shape[1] + layout.columns)
    in_order = Layout(np.zeros(1, int), positions, layout.bits)
    is_shared_only = decoder.opcode != "wmma"

    def each_request(group: Group) -> tuple[Group, list[list[Place]]]:
        movers = group if lane_count == WARP else group.where(group.lanes % WARP < lane_count)
        found = [locate(movers, access, each.ravel()) for each in addresses(group)]
        for place in (place for places in found for place in places):
            if place.space != "shared" and (is_shared_only or place.space != "global"):
                allowed = "shared" if is_shared_only else "shared or global"
                problem = f"`{decoder.opcode}` needs an address in {allowed} memory, and got a {place.space} one"
                raise Fault(problem, place.group.lanes[0])
        return movers, found

    if access.verb == "read":
        write = fragment_writer(decoder, registers, in_order)

        def move(group: Group) -> None:
            movers, found = each_request(group)
            parts = [np.stack(load_from(movers, access, places, word), axis=1) for places in found]
            write(group, np.concatenate([part.reshape(group.warp_count, -1) for part in parts], axis=1).view(element))
    else:
        read = fragment_reader(decoder, registers, in_order)

        def move(group: Group) -> None:
            movers, found = each_request(group)
            parts = read(group).view(word).reshape(group.warp_count, len(found), -1)
            for number, places in enumerate(found):
                store_to(access, places, list(parts[:, number].reshape(movers.size, -1).T))

    def step(group: Group) -> None:
        # The warp does this as one, so it is ordered with what any of its lanes does before and after.
        masks = np.full(group.size, FULL_MASK)
        group.batch.order.synchronize_lanes(group.lanes, masks)
        move(group)
        group.batch.order.synchronize_lanes(group.lanes, masks)

    return aligned(decoder, step)
