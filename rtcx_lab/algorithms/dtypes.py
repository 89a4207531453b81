"""NumPy types, and the C++ types that match them."""

from __future__ import annotations

import functools
import math
import re
from typing import Any

import ml_dtypes
import numpy as np

import rtcx_lab as rtcx

DType = np.dtype[Any]
LARGEST_ITEM = 512

SCALARS: dict[DType, str] = {
    np.dtype(np.bool_): "bool",
    np.dtype(np.int8): "signed char",
    np.dtype(np.uint8): "unsigned char",
    np.dtype(np.int16): "short",
    np.dtype(np.uint16): "unsigned short",
    np.dtype(np.int32): "int",
    np.dtype(np.uint32): "unsigned int",
    np.dtype(np.int64): "long long",
    np.dtype(np.uint64): "unsigned long long",
    np.dtype(np.float16): "__half",
    np.dtype(ml_dtypes.bfloat16): "__nv_bfloat16",
    np.dtype(np.float32): "float",
    np.dtype(np.float64): "double",
    np.dtype(np.complex64): "cuda::std::complex<float>",
    np.dtype(np.complex128): "cuda::std::complex<double>",
}
BY_SPELLING: dict[str, DType] = {
    **{spelling: dtype for dtype, spelling in SCALARS.items()},
    "char": np.dtype(np.int8),
    "long": np.dtype(np.int64),
    "unsigned long": np.dtype(np.uint64),
    "thrust::complex<float>": np.dtype(np.complex64),
    "thrust::complex<double>": np.dtype(np.complex128),
}


def is_real(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype == ml_dtypes.bfloat16


def fields(dtype: DType) -> list[tuple[str, DType, int]]:
    """Returns the name, type and offset of each field of a record, in the order of its names."""
    return [(name, field[0], field[1]) for name in dtype.names or () for field in [dict(dtype.fields or {})[name]]]


def describe(dtype: DType) -> str:
    gaps = has_gaps(dtype)
    members = ", ".join(
        f"{name}: {describe(member)}" + (f" at byte {at}" if gaps else "") for name, member, at in fields(dtype)
    )
    return f"records of {dtype.itemsize} bytes ({members})" if members else str(dtype)


def has_gaps(dtype: DType) -> bool:
    """Returns whether a record's layout differs from that of a C++ struct of its fields."""
    if not dtype.names:
        return False
    plain = record_of(tuple(member for _, member, _ in fields(dtype)))
    return plain.itemsize != dtype.itemsize or [f[2] for f in fields(plain)] != [f[2] for f in fields(dtype)]


def record(names: list[str], formats: list[DType], offsets: list[int], size: int) -> DType:
    layout: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": size}
    dtype: DType = np.dtype(layout)
    return dtype


@functools.lru_cache(maxsize=256)
def record_of(members: tuple[DType, ...]) -> DType:
    """Returns the record type that has the layout of a C++ struct of these members."""
    offsets, end = [], 0
    for member in members:
        offsets.append(end + -end % alignment(member))
        end = offsets[-1] + member.itemsize
    size = end + -end % max(map(alignment, members))
    return record([f"f{number}" for number in range(len(members))], list(members), offsets, size)


def alignment(dtype: DType) -> int:
    """Returns the alignment on the GPU, where a complex number is aligned to its whole size."""
    if dtype.names:
        return max(alignment(member) for _, member, _ in fields(dtype))
    return alignment(dtype.base) if dtype.subdtype else dtype.itemsize


def checked(dtype: DType, role: str) -> DType:
    """Returns `dtype`, or raises if no C++ type matches it."""
    if dtype.itemsize > LARGEST_ITEM:
        raise rtcx.ArgumentError(f"{role} has items of {dtype.itemsize:,} bytes, and the limit is {LARGEST_ITEM}.")
    if not dtype.names:
        if dtype not in SCALARS:
            raise rtcx.ArgumentError(f"{role} needs numbers or records of them, in native byte order, got {dtype}.")
        return dtype
    end = 0
    for name, member, offset in sorted(fields(dtype), key=lambda field: field[2]):
        checked(member.base, f"the field {name!r} of {role}")
        if offset < end or offset % alignment(member) or dtype.itemsize % alignment(member) or not member.itemsize:
            raise rtcx.ArgumentError(
                f"{role} has records that C++ would lay out differently: see the field {name!r} in {dtype}. "
                "Make the type with numpy.dtype([...], align=True)."
            )
        end = offset + member.itemsize
    return dtype


def same_layout(one: DType, other: DType) -> bool:
    """Returns whether both hold the same numbers at the same offsets. A field may be renamed, but not moved."""
    return one.itemsize == other.itemsize and not _has_moved(one, other) and _numbers(one, 0) == _numbers(other, 0)


def _has_moved(one: DType, other: DType) -> bool:
    offsets = {name: offset for name, _, offset in fields(one)}
    members = {offset: member for _, member, offset in fields(one)}
    return any(
        offsets.get(name, offset) != offset or (offset in members and _has_moved(members[offset].base, member.base))
        for name, member, offset in fields(other)
    )


def _numbers(dtype: DType, offset: int) -> set[tuple[int, DType]]:
    if dtype.subdtype:
        parts = [(dtype.base, index * dtype.base.itemsize) for index in range(math.prod(dtype.shape))]
    elif dtype.names:
        parts = [(member, start) for _, member, start in fields(dtype)]
    elif dtype.kind == "c":
        parts = [(np.dtype(f"f{dtype.itemsize // 2}"), start) for start in (0, dtype.itemsize // 2)]
    else:
        return {(offset, dtype)}
    return {number for part, start in parts for number in _numbers(part, offset + start)}


def unqualified(ctype: rtcx.Type) -> str:
    return ctype.removesuffix(" const") if ctype.element is not None else ctype.removeprefix("const ")


def is_const(ctype: rtcx.Type) -> bool:
    return is_const(ctype.element) if ctype.element and is_array(ctype) else unqualified(ctype) != ctype


def is_array(ctype: rtcx.Type) -> bool:
    return ctype.endswith("]") and not re.search(r"\([*&]( const)?\)\[", ctype)


def without_reference(ctype: rtcx.Type) -> rtcx.Type:
    return ctype.element if ctype.element is not None and ctype.endswith("&") else ctype


def dtype_of(ctype: rtcx.Type) -> DType | None:
    """Returns the matching dtype, or None. A pointer counts as its address, and an enum as its integer."""
    if ctype.size is None:
        return None
    if ctype.element is not None:
        if not is_array(ctype):
            return np.dtype(np.uint64)
        element = dtype_of(ctype.element)
        if element is None:
            return None
        return np.dtype((element.base, (ctype.size // element.itemsize, *element.shape)))
    if (known := BY_SPELLING.get(unqualified(ctype.underlying or ctype))) is not None:
        return known
    if not ctype.members:
        return np.dtype(f"i{ctype.size}") if ctype.size <= 8 and "fp8" not in ctype else None
    formats = [dtype for member in ctype.members if (dtype := dtype_of(member.type)) is not None]
    if len(formats) != len(ctype.members):
        return None
    return record([m.name for m in ctype.members], formats, [m.offset or 0 for m in ctype.members], ctype.size)
