"""Converts a Python or NumPy number to a C++ scalar, refusing whatever would change its value."""

from __future__ import annotations

import enum
import math
import numbers
import re
from fractions import Fraction
from typing import Any

import numpy as np

from rtcx_lab.cxx.types import CType, plain_name
from rtcx_lab.launch.arrays import ArgumentMismatch, describe

# CuPy's objects whose `ptr` is the 64-bit handle that a kernel takes.
_HANDLE_CLASSES = ("TextureObject", "SurfaceObject")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^A-Za-z_]+")


def is_cupy_handle(value: Any) -> bool:
    return type(value).__name__ in _HANDLE_CLASSES


def is_integer(ctype: CType) -> bool:
    return ctype.kind == "enum" or (ctype.dtype is not None and (ctype.dtype.kind in "biu" or "int128" in ctype.name))


def scalar_bytes(ctype: CType, value: Any) -> bytes:
    assert ctype.size is not None and ctype.dtype is not None
    if isinstance(value, np.void) and value.dtype == ctype.dtype:  # an __int128, as `globals` gives it
        return value.tobytes()
    if is_integer(ctype):
        whole = integer_value(ctype, value, 8 * ctype.size)
        return whole.to_bytes(ctype.size, "little", signed=whole < 0)
    number = _number(ctype, value)
    if isinstance(number, complex) and ctype.dtype.kind != "c":
        raise ArgumentMismatch(f"needs a real number, got {describe(value)}.")
    try:
        exact = complex(number)
    except OverflowError:
        raise ArgumentMismatch(
            f"cannot hold {describe(value)}: it is too large for {plain_name(ctype.name)}."
        ) from None
    with np.errstate(all="ignore"):
        converted = np.array(exact if ctype.dtype.kind == "c" else exact.real).astype(ctype.dtype)
    rounded = complex(converted.astype(np.complex128 if ctype.dtype.kind == "c" else np.float64))
    for before, after in ((exact.real, rounded.real), (exact.imag, rounded.imag)):
        if (math.isfinite(before) and not math.isfinite(after)) or (math.isinf(before) and before != after):
            import ml_dtypes

            largest = float(ml_dtypes.finfo(ctype.dtype).max)
            raise ArgumentMismatch(
                f"cannot hold {describe(value)}: the largest {plain_name(ctype.name)} is {largest:g}."
            )
    return converted.tobytes()


def integer_value(ctype: CType, value: Any, bits: int) -> int:
    if ctype.kind == "enum":
        return _enum_value(ctype, value, bits)
    if bits == 8 and ctype.name != "bool" and isinstance(value, str | bytes) and len(value) == 1 and ord(value) < 128:
        return ord(value)
    if is_cupy_handle(value) and ctype.dtype == np.uint64:
        return int(value.ptr)
    number = _number(ctype, value)
    if isinstance(number, complex) or number % 1 != 0:
        raise ArgumentMismatch(f"needs a whole number, got {describe(value)}.")
    signed = ctype.name == "__int128" or (ctype.dtype is not None and ctype.dtype.kind == "i")
    low, high = (
        (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, 1 if ctype.name == "bool" else (1 << bits) - 1)
    )
    if not low <= number <= high:
        raise ArgumentMismatch(f"cannot hold {describe(value)}: its range is {low} to {high}.")
    return int(number)


def enumerators_like(ctype: CType, member: enum.Enum) -> list[str]:
    """Returns the C++ enumerators that match a Python one: for `MUL_ADD`, `MulAdd`, `kMulAdd` or `OP_MUL_ADD`."""

    def words(name: str) -> str:
        return "".join(f"_{word.lower()}" for word in _WORD.findall(name))

    names, ours = [name for name, _ in ctype.enumerators], member.name
    if not ours:  # a combination of flags
        return []
    alike = {name: words(name).count("_") for name in names if words(name).endswith(words(ours))}
    return [ours] if ours in names else [name for name in alike if alike[name] == min(alike.values())]


def _enum_value(ctype: CType, value: Any, bits: int) -> int:
    names = dict(ctype.enumerators)
    if isinstance(value, enum.Enum):
        alike = enumerators_like(ctype, value)
        if alike and isinstance(value.value, int) and value.value not in map(names.get, alike):
            raise ArgumentMismatch(f"has {alike[0]} = {names[alike[0]]}, but the Python enum has {value.value}.")
        value = value.name if value.name in names else value.value
    if isinstance(value, str):
        if (number := names.get(value.rpartition("::")[2])) is None:
            raise ArgumentMismatch(f"has no value named {value!r}. Its values are {', '.join(names)}.")
        return number
    return integer_value(ctype.target, value, bits)


def _number(ctype: CType, value: Any) -> int | Fraction | float | complex:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, np.generic):
        if isinstance(value, np.datetime64 | np.timedelta64):
            raise ArgumentMismatch(f"needs a number, got {describe(value)}, which has a unit.")
        value = value.item()
    if isinstance(value, numbers.Integral):
        return int(value)
    # A float would round these.
    if isinstance(value, Fraction) or (isinstance(value, np.longdouble) and np.isfinite(value) and value):
        return Fraction(*value.as_integer_ratio())
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, numbers.Complex):
        return complex(value)
    hint = " Use {}.item(), which waits for the GPU." if getattr(value, "shape", None) == () else ""
    raise ArgumentMismatch(f"needs a number, got {describe(value)}.{hint}")
