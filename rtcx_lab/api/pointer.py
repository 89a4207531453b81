"""`rtcx.pointer`."""

from __future__ import annotations

from typing import Any

import numpy as np

from rtcx_lab.launch.arrays import Pointer


def pointer(array_or_address: Any) -> Pointer:
    """Passes an array or an address as a pointer, with no check of dtype, layout or alignment."""
    target = array_or_address.target if isinstance(array_or_address, Pointer) else array_or_address
    if isinstance(target, int | np.integer) and not isinstance(target, bool | np.timedelta64):
        if not 0 <= int(target) < 2**64:
            raise ValueError(f"{target} is not a 64-bit address.")
        return Pointer(int(target))
    if not any(
        hasattr(type(target), name) or hasattr(target, name) for name in ("__dlpack__", "__cuda_array_interface__")
    ):
        raise TypeError(f"rtcx.pointer takes an array or an address, not {type(target).__name__}.")
    return Pointer(target)
