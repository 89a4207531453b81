"""Whether two results agree. It takes NumPy and CuPy arrays alike."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from rtcx_lab._bench_statistics import checked_number
from rtcx_lab.runtime._driver import cupy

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
        wrong = self._wrong(got, expected)
        if not (count := int(wrong.sum())):
            return None
        first = int(wrong.argmax())
        index = ", ".join(map(str, np.unravel_index(first, got.shape)))
        ours, theirs = (_on_host(array.reshape(-1)[first : first + 1])[0] for array in (got, expected))
        place = f"{name}[{index}]" if index else name
        return f"{place} is {ours!s}, not {theirs!s}; {count:,} of {got.size:,} items differ"

    def holds_already(self, before: Any, expected: Any) -> bool:
        """Whether most of the answer was there before the run, so that a kernel that writes nothing would pass."""
        if before.size != expected.size or before.dtype.names != expected.dtype.names:
            return False
        if before.dtype.names:
            return all(self.holds_already(before[field], expected[field]) for field in before.dtype.names)
        return bool(2 * self._wrong(before, expected).sum() < before.size)

    def _difference_of_records(self, name: str, got: Any, expected: Any) -> str | None:
        if got.dtype.names != expected.dtype.names:
            return f"{name} has the type {got.dtype}, not {expected.dtype}"
        found = (self.difference(f"{name}[{field!r}]", got[field], expected[field]) for field in got.dtype.names)
        return next(filter(None, found), None)

    def _wrong(self, got: Any, expected: Any) -> Any:
        rtol = self.rtol if self.rtol is not None else _default_rtol(got.dtype, expected.dtype)
        got, expected = _side_by_side(got.reshape(-1), expected.reshape(-1))
        if not rtol and not self.atol:
            return (got != expected) & ((got == got) | (expected == expected))
        atol = self.atol if self.atol is not None else rtol * _typical_size(expected)
        wide = np.result_type(got.dtype, expected.dtype, np.float32)
        got, expected = got.astype(wide, copy=False), expected.astype(wide, copy=False)
        with np.errstate(all="ignore"):
            # An infinity is close only to itself, and a NaN only to a NaN.
            close = (abs(got - expected) <= atol + rtol * abs(expected)) & np.isfinite(expected)
        return ~(close | (got == expected) | ((got != got) & (expected != expected)))


def is_all_nan(array: Any) -> bool:
    return bool(array.size and not array.dtype.names and _epsilon(array.dtype) and (array != array).all())


def _epsilon(dtype: np.dtype[Any]) -> float:
    try:
        return float(ml_dtypes.finfo(dtype).eps)
    except ValueError:
        return 0.0


def _default_rtol(got: np.dtype[Any], expected: np.dtype[Any]) -> float:
    return float(max(_epsilon(got), _epsilon(expected)) ** _TOLERANCE_POWER) if _epsilon(got) else 0.0


def _typical_size(expected: Any) -> float:
    """Items near zero are often the difference of larger ones, and carry their rounding."""
    some = np.abs(_on_host(expected[:: expected.size // _ITEMS_FOR_SCALE | 1]).astype(np.complex128))
    some = some[np.isfinite(some) & (some > 0)]
    return float(np.median(some)) if some.size else 0.0


def _side_by_side(*arrays: Any) -> list[Any]:
    """In one kind of memory, and of types that have arithmetic there."""
    widened = [a.astype(np.float32) if a.dtype.isbuiltin != 1 and _epsilon(a.dtype) > 1e-6 else a for a in arrays]
    if all(isinstance(array, np.ndarray) for array in widened):
        return widened
    return [cupy().asarray(array) for array in widened]


def _on_host(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else array.get()
