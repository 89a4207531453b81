"""Reads an array's type and extent, whichever library made it. The launch is given the array itself."""

from __future__ import annotations

from itertools import pairwise
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import rtcx_lab as rtcx
from rtcx_lab.algorithms.dtypes import DType
from rtcx_lab.backends.cuda.array_views import view_array
from rtcx_lab.launch.arrays import ArgumentMismatch, ArrayView

_DEFAULT_STREAM = 1  # DLPack's number for it

cupy_array: list[Any] = [None]
"""Holds CuPy's array class once a GPU is in use. Importing CuPy sooner would load CUDA."""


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
    return hasattr(type(value), "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def layout_of(array: Any, role: str) -> Layout:
    view = _view(array, role)
    dtype, shape, strides, size = view.dtype, view.shape, view.strides, view.size
    steps = [(length, stride) for length, stride in zip(shape, strides or (), strict=False) if length > 1]
    evenly_spaced = all(outer == length * inner for (_, outer), (length, inner) in pairwise(steps))
    if size and not evenly_spaced:
        raise rtcx.ArgumentError(
            f"{role} needs evenly spaced items in C order, got shape {shape} with strides {strides}. "
            f"Use {rtcx.xp.__name__}.ascontiguousarray({role}), which copies."
        )
    stride = steps[-1][1] if size and steps else dtype.itemsize
    # A strided array reaches the launch as `rtcx.pointer`, which is not checked there.
    if stride not in (0, dtype.itemsize) and role == "out" and view.read_only:
        raise rtcx.ArgumentError("out is written to, but got a read-only array.")
    return Layout(dtype, size, view.address, None if stride == dtype.itemsize else stride)


def _view(array: Any, role: str) -> ArrayView:
    if isinstance(array, np.ndarray) and type(array) is not np.ndarray and np.ma.isMaskedArray(array):
        raise rtcx.ArgumentError(f"{role} is a masked array, and a reduction reads no mask. Use {role}.filled(...).")
    xp = rtcx.xp
    try:
        if xp is np:
            view = view_array(array)
        else:
            cupy_array[0] = xp.ndarray
            view = view_array(array, xp.cuda.runtime.getDevice(), xp.cuda.get_current_stream().ptr or _DEFAULT_STREAM)
    except ArgumentMismatch as mismatch:
        raise rtcx.ArgumentError(f"{role} {mismatch.about(role)}") from None
    if view is None:
        fix = f" Use {xp.__name__}.asarray({role})." if isinstance(array, list | tuple) else ""
        raise rtcx.ArgumentError(f"{role} needs an array or an iterator, got {type(array).__name__}.{fix}")
    return view
