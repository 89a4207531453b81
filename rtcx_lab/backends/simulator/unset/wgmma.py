"""How unset values pass through `wgmma`: a result is unset if its row of A, its column of B or what it adds to is."""

from __future__ import annotations

import numpy as np

from rtcx_lab.backends.simulator.instructions.wgmma import Product
from rtcx_lab.backends.simulator.machine.code import Reader, Step
from rtcx_lab.backends.simulator.machine.decoder import items
from rtcx_lab.backends.simulator.machine.fragments import Layout
from rtcx_lab.backends.simulator.machine.origins import computed
from rtcx_lab.backends.simulator.machine.registers import Register
from rtcx_lab.backends.simulator.machine.shadows import Shadow
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.machine.types import Array, spread, unsigned
from rtcx_lab.backends.simulator.unset.memory import replaying
from rtcx_lab.backends.simulator.unset.operation import Operation
from rtcx_lab.backends.simulator.unset.registers import SET, assign, joined

_Unset = tuple[Array, int] | None
"""A matrix of unset bits, and the origin of one of them."""


def multiplying(operation: Operation, product: Product) -> Step:
    of_d, of_a = ([operation.register(each) for each in items(operand)] for operand in operation.decoder.operands[:2])

    def in_registers(group: Group, registers: list[Register | None], layout: Layout) -> _Unset:
        shadows = [operation.shadow(group, register) for register in registers] if group.frame.unset else []
        if (total := joined(shadows)) is None:
            return None
        words = [spread((shadow or SET).bits, group.size).astype(np.uint32) for shadow in shadows]
        return layout.gather(words), _first_origin(total)

    def step(group: Group) -> None:
        product.begin(group)
        (a, in_a), (b, in_b) = _reading(group, product.read_a), _reading(group, product.read_b)
        if product.a_layout is not None:
            in_a = in_registers(group, of_a, product.a_layout)
        in_d = in_registers(group, of_d, product.d_layout)
        product.finish(group, a, b)
        if not (in_a or in_b or in_d):
            return
        is_unset = np.zeros((group.warp_count, *product.d_layout.shape), bool)
        if in_d:
            is_unset |= (in_d[0] != 0) & product.adds(group)
        origin = in_d[1] if in_d and is_unset.any() else (in_a or in_b or (None, 0))[1]
        if in_a:
            is_unset |= in_a[0].any(axis=2).reshape(len(is_unset), -1, 1)
        if in_b:
            is_unset |= in_b[0].any(axis=2).repeat(len(is_unset) // len(b), axis=0)[:, None]
        element = unsigned(product.d_layout.bits // 8)
        for register, bits in zip(of_d, product.d_layout.scatter(is_unset * ~element.type(0)), strict=True):
            if register is not None:
                assign(group, register, Shadow(bits.astype(np.uint64), computed(np.array([origin]))))

    return step


def _reading(group: Group, read: Reader) -> tuple[Array, _Unset]:
    """Reads an operand and, if it is in shared memory and partly unset, its unset bits."""
    unset = group.batch.unset
    unset.is_listening = True
    matrix = read(group)
    loaded, unset.loaded, unset.is_listening = joined(unset.loaded or ()), None, False
    if loaded is None:
        return matrix, None
    with replaying(group, np.zeros((int(group.lanes[-1]) >> 5) + 1, np.int64)):
        return matrix, (read(group), _first_origin(loaded))


def _first_origin(shadow: Shadow) -> int:
    return int(spread(shadow.origins, len(shadow.bits))[(shadow.bits != 0).argmax()])
