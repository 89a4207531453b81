"""Recognises a call that has been checked before. For a small input, the checks take longer than the kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from rtcx_lab.algorithms._arrays import cupy_array
from rtcx_lab.algorithms._functions import find_function


def fingerprint(arrays: tuple[Any, ...], op: Any, init: Any) -> tuple[Any, ...] | None:
    """All that the checks look at. None unless each of `arrays` is CuPy's or None, and `init` is a scalar."""
    key: list[Any] = []
    for array in arrays:
        if array is None:
            key.append(None)
        elif type(array) is cupy_array[0]:
            key += array.data.ptr, array.dtype, array.shape, array.strides
        else:
            return None
    if init is None or type(init) is int:
        key.append(init)
    elif type(init) is float:
        key.append(init.hex())  # 0.0 and -0.0 are equal
    elif isinstance(init, np.generic):
        key.append((init.dtype, init.tobytes()))
    else:
        return None
    return (*key, op if type(op) is str else find_function(op, 2, None, "op"))
