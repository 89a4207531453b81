"""Recognises a call that has been checked before. For a small input, the checks take longer than the kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from rtcx_lab.algorithms._arrays import cupy_array
from rtcx_lab.algorithms._functions import identity_of


def fingerprint(arrays: tuple[Any, ...], op: Any, init: Any, device: int | None) -> tuple[Any, ...] | None:
    """All that the checks look at. None unless each of `arrays` is CuPy's, NumPy's or None, and `init` is a scalar."""
    if init is None or type(init) is int:
        init_key: Any = init
    elif type(init) is float:
        init_key = init.hex()  # 0.0 and -0.0 are equal
    elif isinstance(init, np.generic):
        init_key = init.dtype, init.tobytes()
    else:
        return None
    key, on_gpu = [device, init_key, op], cupy_array[0]
    for array in arrays:
        if array is None:
            key.append(None)
        elif type(array) is on_gpu:
            key += array.data.ptr, array.dtype, array.shape, array.strides
        elif type(array) is np.ndarray:
            key += array.ctypes.data, array.dtype, array.shape, array.strides
        else:
            return None
    if type(op) is not str:
        key[2] = identity_of(op)
    return tuple(key)
