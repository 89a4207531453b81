"""Registers a function that the driver provides, given as a Python function of all its callers' arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from rtcx_lab.backends.simulator.instructions.system import SYSTEM_CALLS
from rtcx_lab.backends.simulator.machine.code import Site, Slot, Step
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.machine.types import Unsupported

Function = TypeVar("Function", bound=Callable[..., Any])
_DIM3_BYTES = 12


def provides(*names: str, sizes: tuple[int, ...] = ()) -> Callable[[Function], Function]:
    """The function takes the group, the site, and a list of unsigned values for each parameter, of `sizes` bytes.

    It returns a result for each thread, or one for all.
    """

    def register(function: Function) -> Function:
        def decode(site: Site, arguments: tuple[Slot, ...], results: tuple[Slot, ...]) -> Step:
            if tuple(slot.size for slot in arguments) != sizes:
                raise Unsupported(f"this declaration of {names[0]}")
            site.stores = True  # `free` does, and others through their pointer arguments

            def step(group: Group) -> None:
                result = function(group, site, *(_argument(group, slot) for slot in arguments))
                for slot in results:
                    group.write_slot(slot, np.array(result, f"<u{slot.size}").reshape(-1, 1).view(np.uint8))

            return step

        SYSTEM_CALLS.update(dict.fromkeys(names, decode))
        return function

    return register


def _argument(group: Group, slot: Slot) -> list[Any]:
    data = group.read_slot(slot)
    if slot.size == _DIM3_BYTES:
        return list(map(tuple, data.view("<u4").tolist()))
    return list(data.view(f"<u{slot.size}").ravel().tolist())
