"""Whether two results agree. It takes NumPy arrays, and contiguous CuPy arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from rtcx_lab._measuring._differences import Differences, InKernels, OnHost, on_host
from rtcx_lab._measuring._statistics import checked_number
from rtcx_lab.runtime._saved_memory import on_gpu_if_possible

Place = type[OnHost] | type[InKernels]

# Of a type's epsilon: 7e-5 for float32, which leaves room for a long sum in another order.
_TOLERANCE_POWER = 0.6
_ITEMS_FOR_SCALE = 4096


@dataclass(frozen=True)
class Tolerance:
    """Items agree within `atol + rtol * abs(expected)`. None means the default for their type and size."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None:
                checked_number(name, value, "a number of 0 or more", zero=True)

    def difference(self, name: str, got: Any, expected: Any) -> str | None:
        """Says how `got` differs, or None if it agrees."""
        if got.size != expected.size or (got.ndim == expected.ndim and got.shape != expected.shape):
            return f"{name} has the shape {got.shape}, not {expected.shape}"
        if got.dtype.names or expected.dtype.names:
            return self._difference_of_records(name, got, expected.reshape(got.shape))
        count, first, _ = self._differences(got, expected)
        if not count:
            return None
        index = ", ".join(map(str, np.unravel_index(first, got.shape)))
        ours, theirs = (on_host(array.reshape(-1)[first : first + 1])[0] for array in (got, expected))
        place = f"{name}[{index}]" if index else name
        return f"{place} is {ours!s}, not {theirs!s}; {count:,} of {got.size:,} items differ"

    def holds_already(self, before: Any, expected: Any) -> bool:
        """Whether most of the answer was there before the run, so that a kernel that writes nothing would pass."""
        if before.size != expected.size or before.dtype.names != expected.dtype.names:
            return False
        if before.dtype.names:
            return all(self.holds_already(before[field], expected[field]) for field in before.dtype.names)
        return bool(2 * self._differences(before, expected).wrong < before.size)

    def _difference_of_records(self, name: str, got: Any, expected: Any) -> str | None:
        if got.dtype.names != expected.dtype.names:
            return f"{name} has the type {got.dtype}, not {expected.dtype}"
        found = (self.difference(f"{name}[{field!r}]", got[field], expected[field]) for field in got.dtype.names)
        return next(filter(None, found), None)

    def _differences(self, got: Any, expected: Any) -> Differences:
        if not got.size:
            return Differences(0, 0, 0)
        rtol = self.rtol if self.rtol is not None else _default_rtol(got.dtype, expected.dtype)
        place, (got, expected) = _side_by_side(got, expected)
        atol = self.atol if self.atol is not None else rtol and rtol * _typical_size(place, expected)
        return place.differences(got, expected, rtol, atol)


def is_all_nan(array: Any) -> bool:
    if not array.size or array.dtype.names or not _epsilon(array.dtype):
        return False
    return bool(Tolerance(0, 0)._differences(array, array).expected_nans == array.size)


def _epsilon(dtype: np.dtype[Any]) -> float:
    try:
        return float(ml_dtypes.finfo(dtype).eps)
    except ValueError:
        return 0.0


def _default_rtol(got: np.dtype[Any], expected: np.dtype[Any]) -> float:
    return float(max(_epsilon(got), _epsilon(expected)) ** _TOLERANCE_POWER) if _epsilon(got) else 0.0


def _typical_size(place: Place, expected: Any) -> float:
    """Items near zero are often the difference of larger ones, and carry their rounding."""
    some = place.sizes(expected, expected.size // _ITEMS_FOR_SCALE | 1)
    some = some[np.isfinite(some) & (some > 0)]
    return float(np.median(some)) if some.size else 0.0


def _side_by_side(*arrays: Any) -> tuple[Place, list[Any]]:
    """Flat, in one kind of memory, and of types that have arithmetic there."""
    flat = [array.reshape(-1) for array in arrays]
    flat = [a.astype(np.float32) if a.dtype.isbuiltin != 1 and _epsilon(a.dtype) > 1e-6 else a for a in flat]
    if not all(isinstance(array, np.ndarray) for array in flat):
        flat = [on_gpu_if_possible(array) if isinstance(array, np.ndarray) else array for array in flat]
    if any(isinstance(array, np.ndarray) for array in flat):
        return OnHost, [on_host(array) for array in flat]
    return InKernels, flat
