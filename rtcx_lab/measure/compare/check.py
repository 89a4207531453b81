"""Makes the first calls of a comparison's two sides, and checks that their results agree."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rtcx_lab.backends.cuda.saved_memory import assign, contents, poisoned_allocations
from rtcx_lab.errors import RtcxError
from rtcx_lab.launch.arrays import ArrayView
from rtcx_lab.measure.checks.differences import on_host
from rtcx_lab.measure.checks.tolerance import Tolerance, is_all_nan
from rtcx_lab.measure.checks.unwritten import Arrays, WriteCheck
from rtcx_lab.measure.session import Session, Subject, as_list, view_of

_Prepare = Callable[[], object]


class _Results(NamedTuple):
    copies: Arrays
    returned: dict[str, ArrayView]
    """Kept alive, or the memory pool would give cmp an "empty" array that holds ref's answer."""


@dataclass(frozen=True)
class CompareCheck:
    session: Session
    tolerance: Tolerance
    ref: Subject
    cmp: Subject
    outputs: dict[str, ArrayView]
    checks_returned: bool

    def disagreement(self) -> str | None:
        self.cmp.prepare()
        before = {name: on_host(contents(view)) for name, view in self.outputs.items()}
        expected, got = self._call(self.ref), self._call(self.cmp)
        return (
            self._difference(got.copies, expected.copies)
            or self._unwritten(self.outputs, before, got.copies, expected.copies, self.cmp.prepare)
            or self._unwritten_in_returned(got.returned, expected.copies)
        )

    def _difference(self, got: Arrays, expected: Arrays) -> str | None:
        if got.keys() != expected.keys():
            return "they return different numbers of results."
        for name in got:
            if is_all_nan(expected[name]):
                return f"ref leaves nothing but NaN in {name}, so there is nothing to check cmp against."
        difference = self.tolerance.first_difference(got, expected)
        return difference and f"they disagree. After cmp, {difference}. If that is only rounding, pass rtol= or atol=."

    def _unwritten(
        self, views: Mapping[str, ArrayView], before: Arrays, got: Arrays, expected: Arrays, prepare: _Prepare
    ) -> str | None:
        def run(subject: Subject, start: Arrays) -> Arrays:
            prepare()
            for name, values in start.items():
                assign(views[name], values)
            return self._results(subject).copies

        check = WriteCheck(self.tolerance, before, expected, functools.partial(run, self.ref))
        finding = check.finding(got, functools.partial(run, self.cmp))
        advice = "If cmp counts on what the array holds, fill it within cmp."
        return finding and f"they disagree. After cmp, {finding.message} {advice}"

    def _unwritten_in_returned(self, returned: Mapping[str, ArrayView], expected: Arrays) -> str | None:
        """Checks an array that cmp returns on every call, which still holds the previous call's answer."""
        if not returned:
            return None
        got = self._call(self.cmp)
        kept = {
            name: view
            for name, view in got.returned.items()
            if name in returned and returned[name].address == view.address and not view.read_only
        }
        # If a second call gives something else, it works in place, and the first call was a valid test.
        if not kept or self._difference(got.copies, expected):
            return None
        with self.session.restoring(list(kept.values())) as saved:

            def prepare() -> None:
                saved.restore()
                self.cmp.prepare()

            prepare()
            before = {name: on_host(contents(view)) for name, view in kept.items()}
            return self._unwritten(kept, before, got.copies, expected, prepare)

    def _call(self, subject: Subject) -> _Results:
        subject.prepare()
        return self._results(subject)

    def _results(self, subject: Subject) -> _Results:
        with poisoned_allocations() if self.outputs or self.checks_returned else nullcontext():
            returned = self.session.run(subject.work)
        if callable(returned):
            raise TypeError("ref and cmp must launch the work, not return a function. To make data, use inputs=.")
        named = _returned(returned) if self.checks_returned else {}
        copies = {name: contents(x) if isinstance(x, ArrayView) else x for name, x in {**self.outputs, **named}.items()}
        return _Results(copies, {name: item for name, item in named.items() if isinstance(item, ArrayView)})


def _returned(value: Any) -> dict[str, Any]:
    items = as_list(value)
    if not items:
        raise RtcxError('outputs is "return", but ref or cmp returns nothing. Pass the arrays that they write.')
    names = ["result"] if len(items) == 1 else [f"result[{number}]" for number in range(len(items))]
    in_host_memory = np.ndarray | np.generic | int | float | complex
    return {
        name: np.array(item) if isinstance(item, in_host_memory) else view_of(item, "what is returned")
        for name, item in zip(names, items, strict=True)
    }
