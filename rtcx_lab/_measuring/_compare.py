"""`rtcx.compare`: whether one piece of GPU work is faster than another, and gives the same results."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rtcx_lab._kernel import Kernel
from rtcx_lab._kernel_holder import KernelHolder
from rtcx_lab._matrix import Axes
from rtcx_lab._measuring._axes import Point, arguments_for, at_point, points
from rtcx_lab._measuring._bench import timings, warn_of_no_work
from rtcx_lab._measuring._checks import Tolerance, is_all_nan
from rtcx_lab._measuring._compare_table import Comparison, ComparisonRow
from rtcx_lab._measuring._progress import progress_bar
from rtcx_lab._measuring._session import Session, Subject, listed, measuring, plain_object, preparation, view_of
from rtcx_lab._measuring._statistics import StoppingRule, checked_number, status
from rtcx_lab._measuring._tables import point_text
from rtcx_lab.analysis._arrays import ArrayView, describe
from rtcx_lab.errors import RtcxError
from rtcx_lab.runtime._saved_memory import contents, fill_with_zeros

__all__ = ["Comparison", "compare"]

_RETURNED = "return"


def compare(
    ref: Any,
    cmp: Any,
    axes: Axes | None = None,
    *,
    launch: Callable[..., object] | None = None,
    inputs: Callable[..., Mapping[str, Any]] | None = None,
    outputs: Any = (),
    rtol: float | None = None,
    atol: float | None = None,
    restore: Any = (),
    setup: Callable[..., object] | None = None,
    flush: bool = True,
    threshold: float = 0.005,
    max_noise: float = 0.005,
    max_time: float = 0.5,
    progress: bool = True,
) -> Comparison:
    """Times `ref` and `cmp` in turn, and says whether `cmp` is FAST, SLOW or the SAME.

    To see if the last edit helped: `rtcx.compare(k.previous, k, launch=lambda k: k[grid, block](x, y), outputs=y)`.
    Each function here is given those axes and inputs that it names as parameters.

    Args:
        ref: A function that launches work. With `launch`, anything: a kernel, a library, a block size.
        cmp: Likewise.
        axes: Names and their values, as in `{"n": [2**16, 2**24]}`. Each combination is a row.
        launch: Is given `ref` or `cmp` first, and launches it.
        inputs: Makes a row's data, untimed, as a dict: `lambda n: {"x": xp.ones(n), "y": xp.empty(n)}`.
        outputs: The arrays on which the two must agree, or their names in `inputs`, or `"return"` for what they return.
        rtol: Items agree within `atol + rtol * abs(ref's)`. The default suits the type, and integers must be equal.
        atol: By default, `rtol` times the size of a typical item.
        restore: More arrays, or names, to put back before each call and at the end, as `outputs` are.
        setup: Is called before each call, and not timed.
        flush: Whether each call starts with nothing of its own in L2.
        threshold: A relative difference up to this is SAME, however small the noise.
        max_noise: A row's sampling ends once both noises are below this,
        max_time: or else after this many seconds.
        progress: Whether to show a progress bar.
    """
    sides = [_side(name, side, launch) for name, side in (("ref", ref), ("cmp", cmp))]
    for name, function in (("launch", launch), ("setup", setup)):
        if function is not None and not callable(function):
            raise TypeError(f"{name} takes a function, and got {describe(function)}.")
    checked_number("threshold", threshold, "a fraction such as 0.005", zero=True)
    plan = _Plan(sides, launch, inputs, outputs, restore, setup, Tolerance(rtol, atol), threshold)
    rule, chosen = StoppingRule(max_noise, max_time), points(axes)
    rows: list[ComparisonRow] = []
    with measuring(flush) as session, progress_bar("Comparing", progress) as report:
        for point in chosen:
            report(len(rows) / len(chosen), point_text(point))
            rows.append(plan.row(session, point, rule))
    for name in ("ref", "cmp"):
        warn_of_no_work(max((getattr(row, name) for row in rows), key=lambda timing: timing.median), name)
    return Comparison(tuple(rows), bool(listed(outputs)))


def _side(name: str, side: Any, launch: object) -> Any:
    if isinstance(side, Kernel | KernelHolder):
        if launch is None:
            how = (
                "lambda k: k[grid, block](x, y)" if isinstance(side, Kernel) else "lambda p: p.name[grid, block](x, y)"
            )
            raise TypeError(f"{name} is a {side.__class__.__name__}, so say how to launch it: launch={how}.")
        return plain_object(side)
    if launch is None and not callable(side):
        raise TypeError(f"{name} takes a function, and got {describe(side)}. Put the call in a lambda.")
    return side


class _Results(NamedTuple):
    copies: dict[str, Any]
    returned: list[ArrayView]
    """Held, or a memory pool would hand ref's answer to cmp as a new, empty array."""


@dataclass(frozen=True)
class _Plan:
    sides: list[Any]
    launch: Callable[..., object] | None
    inputs: Any
    outputs: Any
    restore: Any
    setup: Callable[..., object] | None
    tolerance: Tolerance
    threshold: float

    def row(self, session: Session, point: Point, rule: StoppingRule) -> ComparisonRow:
        made = at_point(self.inputs, point, "inputs")
        if made is not None and not isinstance(made, Mapping):
            raise TypeError(f'inputs must give a dict, as in {{"x": x, "y": y}}, and gave {describe(made)}.')
        values = {**point, **(made or {})}
        outputs, others = _arrays("outputs", self.outputs, values), _arrays("restore", self.restore, values)
        setup = self.setup and functools.partial(self.setup, **arguments_for(self.setup, values, "setup"))
        with session.restoring([*outputs.values(), *others.values()]) as saved:
            prepare = preparation(session, saved, setup)
            subjects = [Subject(work, prepare) for work in self._calls(values)]
            if problem := self._disagreement(session, subjects, outputs):
                where = f" at {point_text(point)}" if point else ""
                raise RtcxError(f"ref and cmp were not timed{where}: {problem}")
            ref, cmp = timings(session, subjects, rule)
        return ComparisonRow(point, ref, cmp, status(ref.samples, cmp.samples, self.threshold))

    def _calls(self, values: Mapping[str, Any]) -> list[Callable[[], object]]:
        if self.launch is not None:
            named = arguments_for(self.launch, values, "launch", after=1)
            return [functools.partial(self.launch, side, **named) for side in self.sides]
        pairs = zip(("ref", "cmp"), self.sides, strict=True)
        return [functools.partial(side, **arguments_for(side, values, name)) for name, side in pairs]

    def _disagreement(self, session: Session, subjects: list[Subject], outputs: dict[str, ArrayView]) -> str | None:
        """It also makes each side's first call."""
        subjects[0].prepare()
        before = {name: contents(view) for name, view in outputs.items()}
        expected, got = (self._results(session, subject, outputs, []) for subject in subjects)
        if problem := self._first_difference(got.copies, expected.copies):
            return problem
        # An answer left by an earlier launch would hide the items that one side never writes.
        stale = [outputs[name] for name in outputs if self.tolerance.holds_already(before[name], expected.copies[name])]
        theirs = {view.address for view in expected.returned if view.size}
        stale += [view for view in got.returned if view.address in theirs]
        if stale:
            with session.restoring(stale):
                expected, got = (self._results(session, subject, outputs, stale) for subject in subjects)
            if problem := self._first_difference(got.copies, expected.copies, nan_is_wrong=False):
                return f"{problem} Both started from zeros, since the output held the answer already."
        return None

    def _results(
        self, session: Session, subject: Subject, outputs: dict[str, ArrayView], zeroed: list[ArrayView]
    ) -> _Results:
        subject.prepare()
        for view in zeroed:
            fill_with_zeros(view)
        returned = session.run(subject.work)
        if callable(returned):
            raise TypeError("ref and cmp must launch the work, not return a function. To make data, use inputs=.")
        is_checked = any(isinstance(item, str) and item == _RETURNED for item in listed(self.outputs))
        named = _returned(returned) if is_checked else {}
        copies = {name: contents(x) if isinstance(x, ArrayView) else x for name, x in {**outputs, **named}.items()}
        return _Results(copies, [item for item in named.values() if isinstance(item, ArrayView)])

    def _first_difference(self, got: dict[str, Any], expected: dict[str, Any], nan_is_wrong: bool = True) -> str | None:
        if got.keys() != expected.keys():
            return "they return different numbers of results."
        for name in got:
            if nan_is_wrong and is_all_nan(expected[name]):
                return f"ref leaves nothing but NaN in {name}, so there is nothing to check cmp against."
            if difference := self.tolerance.difference(name, got[name], expected[name]):
                return f"they disagree. After cmp, {difference}. If that is only rounding, pass rtol= or atol=."
        return None


def _arrays(what: str, given: Any, values: Mapping[str, Any]) -> dict[str, ArrayView]:
    items, views = listed(given), {}
    for number, item in enumerate(items):
        if isinstance(item, str) and item != _RETURNED:
            if item not in values:
                raise RtcxError(f"{what} names {item!r}, which inputs does not make. Pass the array itself.")
            views[item] = view_of(values[item], f"{what} ({item})")
        elif not isinstance(item, str):
            name = "output" if len(items) == 1 else f"outputs[{number}]"
            views[str(list(given)[number]) if isinstance(given, Mapping) else name] = view_of(item, what)
    return views


def _returned(value: Any) -> dict[str, Any]:
    items = listed(value)
    if not items:
        raise RtcxError('outputs is "return", but ref or cmp returns nothing. Pass the arrays that they write.')
    names = ["result"] if len(items) == 1 else [f"result[{number}]" for number in range(len(items))]
    on_host = np.ndarray | np.generic | int | float | complex
    return {
        name: np.array(item) if isinstance(item, on_host) else view_of(item, "what is returned")
        for name, item in zip(names, items, strict=True)
    }
