"""Reads an array through DLPack."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np

from rtcx_lab.cxx.types import dtype_of
from rtcx_lab.launch.arrays import ArgumentMismatch, ArrayView

_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_SPECIAL = {(4, 16): "bfloat16", (10, 8): "float8_e4m3fn", (12, 8): "float8_e5m2"}
_READ_ONLY, _IS_COPY = 1, 2
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


@functools.cache
def dlpack_type(dtype: np.dtype[Any]) -> tuple[int, int]:
    """Returns its code and its bits, or zeros if DLPack has no such type."""
    bits = 8 * dtype.itemsize
    special = (key for key, name in _SPECIAL.items() if name == dtype.name)
    plain = ((code, bits) for code, kind in _KINDS.items() if kind == dtype.kind)
    return next(special, None) or next(plain, (0, 0))


def view_dlpack(array: Any, stream: int | None) -> ArrayView:
    """The producer makes `stream` wait for it. The view owns the capsule, which frees the tensor by itself."""
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # how the protocol tells a producer from before version 1
        capsule = array.__dlpack__(stream=stream)
    if _capsule_name(capsule) == b"dltensor_versioned":
        versioned = _VersionedTensor.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))
        # What is written to a copy is lost.
        tensor, read_only = versioned.tensor, bool(versioned.flags & (_READ_ONLY | _IS_COPY))
    else:
        tensor, read_only = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor")), False
    is_known = (tensor.code in _KINDS and not tensor.bits % 8) or (tensor.code, tensor.bits) in _SPECIAL
    if tensor.lanes != 1 or not is_known:
        raise ArgumentMismatch(f"got an array of an unknown type (DLPack code {tensor.code}, {tensor.bits} bits).")
    dtype = dtype_of(_SPECIAL.get((tensor.code, tensor.bits)) or f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    shape = tuple(tensor.shape[axis] for axis in range(tensor.ndim))
    strides = tuple(tensor.strides[axis] * dtype.itemsize for axis in range(tensor.ndim)) if tensor.strides else None
    return ArrayView(tensor.data + tensor.byte_offset, dtype, shape, strides, capsule, read_only)
