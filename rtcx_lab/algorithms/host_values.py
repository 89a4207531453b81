"""Turns an initial value or a constant into the words that a kernel takes."""

from __future__ import annotations

import math
import numbers
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

import rtcx_lab as rtcx
from rtcx_lab.algorithms import dtypes
from rtcx_lab.algorithms.dtypes import DType


def own_dtype(value: Any) -> DType | None:
    """Returns the dtype of a NumPy scalar, record or array, and None for a Python value."""
    return value.dtype if isinstance(value, np.generic | np.ndarray) else None


def word_count(dtype: DType) -> int:
    return -(-dtype.itemsize // 8)


def words_of(value: Any, dtype: DType, role: str) -> tuple[int, ...]:
    if isinstance(value, np.ndarray) and value.size != 1:
        raise rtcx.ArgumentError(f"{role} needs one value, got an array of {value.size}.")
    if isinstance(value, np.generic | np.ndarray) and value.dtype == dtype:
        data = value.tobytes()
    else:
        held = np.zeros(1, dtype)
        held[0] = _fitted(value, dtype, role)
        data = held.tobytes()
    count = word_count(dtype)
    return struct.unpack(f"<{count}Q", data.ljust(8 * count, b"\0"))


def _fitted(value: Any, dtype: DType, role: str) -> Any:
    if dtype.subdtype:
        items = np.array(value, object)
        if items.shape != dtype.shape:
            raise rtcx.ArgumentError(f"{role} needs shape {dtype.shape}, got {value!r}.")
        return np.array([_fitted(item, dtype.base, role) for item in items.flat], dtype.base).reshape(dtype.shape)
    if isinstance(value, np.generic | np.ndarray) and value.size == 1:
        value = value.item()
    if dtype.names:
        if isinstance(value, Mapping) and set(value) == set(dtype.names):
            value = [value[name] for name in dtype.names]
        if not isinstance(value, tuple | list) or len(value) != len(dtype.names):
            listed = ", ".join(dtype.names)
            raise rtcx.ArgumentError(f"{role} needs a NumPy record, or a tuple or dict of ({listed}), got {value!r}.")
        members = zip(value, dtypes.fields(dtype), strict=True)
        return tuple(_fitted(item, member, f"{role}[{name!r}]") for item, (name, member, _) in members)
    if not isinstance(value, numbers.Complex):
        raise rtcx.ArgumentError(f"{role} needs a number on the host, got {type(value).__name__}.")
    if not _holds(dtype, value):
        raise rtcx.ArgumentError(
            f"{role} is {value!r}, which {dtype} cannot hold. Give a NumPy scalar of a type that can."
        )
    return int(value) if dtype.kind in "biu" and isinstance(value, int | float) else value


def _holds(dtype: DType, value: Any) -> bool:
    if dtype.kind != "c" and not isinstance(value, numbers.Real):
        return False
    if dtype.kind in "biu":
        lowest, highest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return bool(lowest <= value <= highest and value == int(value))
    try:
        with np.errstate(over="ignore"):
            rounded = complex(dtype.type(value if dtype.kind == "c" else float(value)))
    except OverflowError:
        return False
    return math.isinf(rounded.real) == math.isinf(value.real) and math.isinf(rounded.imag) == math.isinf(value.imag)
