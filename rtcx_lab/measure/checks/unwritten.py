"""Finds output items that are never written, and look right only because the array already held the right value.

A second run poisons the items that the checked run left unchanged. An item that still holds its poison
afterwards is unwritten, unless the reference leaves it too, or the array is an input, as a histogram's counts are.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from rtcx_lab.measure.checks import poison
from rtcx_lab.measure.checks.differences import on_host
from rtcx_lab.measure.checks.poison import Array, Mask, fields, replaced, same_bits
from rtcx_lab.measure.checks.tolerance import Tolerance

Arrays = Mapping[str, Any]
Run = Callable[[Arrays], Arrays | None]
"""Runs the work with the given arrays in place of the caller's, and returns the outputs. None means a fault."""


class Finding(NamedTuple):
    array: str
    message: str


class WriteCheck:
    """Checks the arrays of which `before` has host copies. `reference` is None if it is a value, not a function."""

    def __init__(
        self, tolerance: Tolerance, before: Arrays, expected: Arrays, reference: Callable[[Arrays], Arrays] | None
    ) -> None:
        self.expected = expected
        self._tolerance = tolerance
        self._before = before
        self._reference = reference
        self._inputs: set[str] = set()
        self._answers: dict[str, tuple[Array, Arrays]] = {}

    def finding(self, results: Arrays, run: Run) -> Finding | None:
        """Returns the first array with unwritten items. `results`, from the first run, agree with the reference."""
        for name, before in self._before.items():
            if name not in self._inputs and (message := self._problem(name, before, results[name], run)):
                return Finding(name, message)
        return None

    def _problem(self, name: str, before: Array, first: Any, run: Run) -> str | None:
        after = on_host(first)
        unchanged = same_bits(before, after)
        if not _count(unchanged):
            return None
        start = replaced(before, unchanged, before, poison.toward_zero)
        if (results := run({name: start})) is None:
            return None
        if Tolerance(0, 0).difference(name, results[name], first) is None:
            return None  # the common case, decided with no further copy to the host
        second = on_host(results[name])
        left = _both(unchanged, same_bits(start, second))
        is_read = self._differs({**results, name: replaced(second, left, after)} if _count(left) else results)
        if is_read and _is_all(left):
            self._inputs.add(name)
            return None
        if _count(left) and not is_read:
            if self._reference:
                left = _both(left, self._written_by_reference(name, start))
            if _count(left) and not self._reads(name, before, after, [~where for where in unchanged], run):
                left = _never_rewritten(name, before, left, run)
                if _count(left):
                    return _description(name, before, left)
        # Work that reads its output was not tested by starting from the whole answer, unless that is all zeros.
        if self._reference and _is_all(unchanged) and not _is_all(same_bits(before, np.zeros_like(before))):
            difference = self._tolerance.first_difference(results, self._answer_from(name, start))
            return difference and f"{difference}. {name} held its answer already, so it started from other values."
        return None

    def _reads(self, name: str, before: Array, after: Array, changed: Mask, run: Run) -> bool:
        """Returns whether the results depend on the old values of the changed items, as a sum or a maximum does."""
        poisons = (poison.above, poison.below, poison.not_a_number) if _count(changed) else ()
        runs = (run({name: replaced(before, changed, after, values)}) for values in poisons)
        return any(results is None or self._differs(results) for results in runs)

    def _differs(self, results: Arrays) -> bool:
        return self._tolerance.first_difference(results, self.expected) is not None

    def _written_by_reference(self, name: str, start: Array) -> Mask:
        first, second = (
            on_host(answer[name]).reshape(start.shape).astype(start.dtype)
            for answer in (self.expected, self._answer_from(name, start))
        )
        return [~left | same for left, same in zip(same_bits(start, second), same_bits(first, second), strict=True)]

    def _answer_from(self, name: str, start: Array) -> Arrays:
        """Runs the reference from `start`. The last answer is cached, since most variants ask for the same one."""
        assert self._reference is not None
        if name not in self._answers or not _is_all(same_bits(self._answers[name][0], start)):
            answer = self._reference({name: start})
            self._answers[name] = start, {key: on_host(values) for key, values in answer.items()}
        return self._answers[name][1]


def _never_rewritten(name: str, before: Array, left: Mask, run: Run) -> Mask:
    """Returns the items that are really unwritten: work in place, such as adding zero, may write what it read."""
    start = replaced(before, left, before, poison.out_of_range)
    results = run({name: start})
    return _both(left, same_bits(start, on_host(results[name]))) if results else []


def _is_all(mask: Mask) -> bool:
    return all(where.all() for where in mask)


def _both(first: Mask, second: Mask) -> Mask:
    return [a & b for a, b in zip(first, second, strict=True)]


def _count(mask: Mask) -> int:
    return sum(int(np.count_nonzero(where)) for where in mask)


def _description(name: str, before: Array, left: Mask) -> str:
    path, where = next((path, where) for (path, _), where in zip(fields(before), left, strict=True) if where.any())
    items = where.reshape(*before.shape, -1).any(axis=-1)
    index = ", ".join(map(str, np.unravel_index(items.argmax(), items.shape)))
    place = f"{name}[{index}]{path}" if index else name + path
    return f"{place} only held its answer already; {items.sum():,} of {items.size:,} items are never written."
