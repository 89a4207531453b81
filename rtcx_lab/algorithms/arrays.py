"""Reads an array's type and extent, whichever library made it. The launch is given the array itself."""

from __future__ import annotations

import math
import sys
from itertools import pairwise
from types import SimpleNamespace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import rtcx_lab as rtcx
from rtcx_lab.algorithms.dtypes import DType

_ON_HOST = (1, 3)  # DLPack's device types for ordinary and pinned memory

cupy_array: list[Any] = [None]
"""Holds CuPy's array class once one has been seen. Importing CuPy to ask would load CUDA."""


class Layout(NamedTuple):
    dtype: DType
    size: int
    address: int
    stride: int | None
    """In bytes. None where the items follow one another."""


Span = tuple[int, int, int, int]
"""An array's address, length, stride and item size."""


def overlap(one: Span, other: Span) -> bool:
    """Returns whether two arrays share a byte. Two columns of one matrix do not."""
    (start, size, stride, width), (other_start, other_size, other_stride, other_width) = one, other
    if stride == width and other_stride == other_width:
        return max(start, other_start) < min(start + size * width, other_start + other_size * other_width)
    return bool(size and other_size) and np.shares_memory(_fake_array(*one), _fake_array(*other))


def _fake_array(address: int, size: int, stride: int, width: int) -> Any:
    interface = {"version": 3, "data": (address, True), "shape": (size,), "strides": (stride,), "typestr": f"|V{width}"}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def is_array(value: Any) -> bool:
    kind = type(value)
    return hasattr(kind, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def layout_of(array: Any, role: str) -> Layout:
    dtype, shape, strides, address = _describe(array, role)
    size = math.prod(shape)
    steps = [(length, stride) for length, stride in zip(shape, strides or (), strict=False) if length > 1]
    evenly_spaced = all(outer == length * inner for (_, outer), (length, inner) in pairwise(steps))
    if size and not evenly_spaced:
        raise rtcx.ArgumentError(
            f"{role} needs evenly spaced items in C order, got shape {tuple(shape)} with strides {strides}. "
            f"Use {rtcx.xp.__name__}.ascontiguousarray({role}), which copies."
        )
    stride = steps[-1][1] if size and steps else dtype.itemsize
    # A strided array reaches the launch as `rtcx.pointer`, which is not checked there.
    if stride not in (0, dtype.itemsize) and role == "out" and _is_read_only(array):
        raise rtcx.ArgumentError("out is written to, but got a read-only array.")
    return Layout(dtype, size, address, None if stride == dtype.itemsize else stride)


def _is_read_only(array: Any) -> bool:
    names = "__array_interface__", "__cuda_array_interface__"
    # A tensor is never read-only, and one that needs a gradient refuses to give its interface.
    return not hasattr(array, "requires_grad") and any(getattr(array, n)["data"][1] for n in names if hasattr(array, n))


def _describe(array: Any, role: str) -> tuple[DType, tuple[int, ...], tuple[int, ...] | None, int]:
    if isinstance(array, np.ndarray):
        if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
            raise rtcx.ArgumentError(
                f"{role} is a masked array, and a reduction reads no mask. Use {role}.filled(...)."
            )
        return array.dtype, array.shape, array.strides, array.ctypes.data
    if (cupy := sys.modules.get("cupy")) and isinstance(array, cupy.ndarray):
        cupy_array[0] = cupy.ndarray
        return array.dtype, array.shape, array.strides, array.data.ptr
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        name = str(array.dtype).removeprefix("torch.")
        try:
            strides = tuple(stride * array.element_size() for stride in array.stride())
            return np.dtype(getattr(ml_dtypes, name, name)), tuple(array.shape), strides, array.data_ptr()
        except (RuntimeError, TypeError) as error:
            raise rtcx.ArgumentError(f"{role} needs a dense tensor of numbers: {error}") from None
    if (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
        # The interface spells records and bfloat16 as plain bytes.
        own = getattr(array, "dtype", None)
        dtype = own if isinstance(own, np.dtype) else np.dtype(interface["typestr"])
        return dtype, interface["shape"], interface.get("strides"), interface["data"][0] or 0
    if hasattr(type(array), "__dlpack__"):
        module = np if array.__dlpack_device__()[0] in _ON_HOST else rtcx.xp
        return _describe(module.from_dlpack(array), role)
    fix = f" Use {rtcx.xp.__name__}.asarray({role})." if isinstance(array, list | tuple) else ""
    raise rtcx.ArgumentError(f"{role} needs an array or an iterator, got {type(array).__name__}.{fix}")
