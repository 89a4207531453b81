"""Compares a kernel's result with NumPy's, and looks for the slip that would explain a difference."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from course._mistake import Mistake

Slip = tuple[Any, str]
"""A usual mistake and its hint. The mistake is the array that it gives, or a test of the result."""

_BLANK = -777
_TOLERANCES = {"float32": 1e-5, "float64": 1e-12}


def blank(shape: Any, dtype: str = "float32") -> Any:
    """An output array in which an element that was never written can be told."""
    return np.full(shape, _BLANK, dtype)


def samples(shape: Any, low: int = 1, high: int = 100, dtype: str = "float32") -> Any:
    """Whole numbers, whose sums are exact in any order. They are the same on every run."""
    return np.random.default_rng([*np.atleast_1d(shape), abs(low), abs(high)]).integers(low, high, shape).astype(dtype)


def agrees(found: Any, expected: Any) -> Any:
    """Element by element."""
    if found.dtype.name not in _TOLERANCES:
        return found == expected
    return np.isclose(found, expected, rtol=_TOLERANCES[found.dtype.name], atol=1e-30)


def compare(
    name: str,
    before: Any,
    found: Any,
    expected: Any,
    case: str,
    slips: Sequence[Slip],
    start: str,
    gaps: str,
    wrong: str,
) -> None:
    bad = ~agrees(found, expected)
    if not bad.any():
        return
    if np.array_equal(found, before):
        raise Mistake(f"{case}, the kernel left `{name}` as it was.", start)
    only_gaps = (found == before)[bad].all()
    first = tuple(np.argwhere(bad)[0])
    element = f"`{name}{''.join(f'[{i}]' for i in first)}`"
    values = f"{found[first]!s}, and should be {np.asarray(expected, found.dtype)[first]!s}"
    count = f"{bad.sum():,} of the {bad.size:,} elements of `{name}` {'was' if bad.sum() == 1 else 'were'}"
    if only_gaps:
        finding = f"{case}, {count} never written. The first is {element}."
    elif bad.size == 1:
        finding = f"{case}, {element} is {values}."
    else:
        finding = f"{case}, {count} wrong. The first, {element}, is {values}."
    known = (hint for slip, hint in slips if (slip(found) if callable(slip) else agrees(found, slip).all()))
    raise Mistake(finding, next(known, gaps if only_gaps else wrong))
