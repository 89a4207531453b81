"""Replaces chosen items of a host array with poison values, to show whether a kernel writes or reads them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes
import numpy as np

Array = np.ndarray[Any, Any]
Poison = Callable[[Array], Array]
Mask = list[Array]
"""One boolean array for each of an array's `fields`."""


def fields(array: Array, path: str = "") -> Iterator[tuple[str, Array]]:
    """Yields the path and a view of each scalar field of the items, since a kernel can skip a single field."""
    if array.dtype.names:
        for name in array.dtype.names:
            yield from fields(array[name], f"{path}[{name!r}]")
    elif array.dtype.kind == "c":
        yield from ((f"{path}.real", array.real), (f"{path}.imag", array.imag))
    elif array.dtype.kind in "biu" or _is_float(array.dtype):
        yield path, array
    else:
        yield path, array[..., np.newaxis].view(np.uint8)


def same_bits(first: Array, second: Array) -> Mask:
    return [_bits(a) == _bits(b) for (_, a), (_, b) in zip(fields(first), fields(second), strict=True)]


def replaced(array: Array, mask: Mask, source: Array, poison: Poison = np.asarray) -> Array:
    """Returns a copy in which the masked items are `poison` of those of `source`."""
    copy = array.copy()
    with np.errstate(all="ignore"):
        for (_, target), where, (_, values) in zip(fields(copy), mask, fields(source), strict=True):
            target[where] = poison(values[where])
    return copy


def toward_zero(values: Array) -> Array:
    """Moves values toward zero, and zero to one. They stay finite and in range, since they may be indices."""
    if values.dtype.kind == "b":
        return ~values
    smaller = values / values.dtype.type(2) if _is_float(values.dtype) else values - np.sign(values)
    return np.where((values == 0) | ~np.isfinite(values), values.dtype.type(1), smaller)


def above(values: Array) -> Array:
    if values.dtype.kind == "b":
        return np.ones_like(values)
    step = abs(values) + 1 if _is_float(values.dtype) else values < np.iinfo(values.dtype).max
    return np.asarray(values + step)


def below(values: Array) -> Array:
    if values.dtype.kind == "b":
        return np.zeros_like(values)
    step = abs(values) + 1 if _is_float(values.dtype) else values > np.iinfo(values.dtype).min
    return np.asarray(values - step)


def not_a_number(values: Array) -> Array:
    """Gives floats a negative, signalling NaN, whose bits any arithmetic changes. Integers stay."""
    if not _is_float(values.dtype):
        return values
    return (_bits(np.full_like(values, -np.inf)) | 1).view(values.dtype)


def out_of_range(values: Array) -> Array:
    """Returns values that a kernel which clamps or cleans its input would change."""
    return not_a_number(values) if _is_float(values.dtype) else ~values


def _bits(values: Array) -> Array:
    return values.view(f"u{values.dtype.itemsize}")


def _is_float(dtype: np.dtype[Any]) -> bool:
    try:
        return bool(ml_dtypes.finfo(dtype).dtype == dtype)
    except ValueError:
        return False
