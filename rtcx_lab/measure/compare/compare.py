"""`rtcx.compare`: whether one piece of GPU work is faster than another, and gives the same results."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from rtcx_lab.api.fragment import Fragment
from rtcx_lab.api.handles import snapshot
from rtcx_lab.api.kernel import Kernel
from rtcx_lab.api.library import Library
from rtcx_lab.api.matrix import Axes
from rtcx_lab.errors import RtcxError
from rtcx_lab.launch.arrays import ArrayView, describe
from rtcx_lab.measure.axes import Point, arguments_for, evaluate_at, points
from rtcx_lab.measure.bench import timings, warn_if_no_work
from rtcx_lab.measure.checks.tolerance import Tolerance
from rtcx_lab.measure.compare.check import CompareCheck
from rtcx_lab.measure.compare.result import Comparison, ComparisonRow
from rtcx_lab.measure.progress import progress_bar
from rtcx_lab.measure.session import Session, Subject, as_list, measuring, preparation, view_of
from rtcx_lab.measure.statistics import StoppingRule, checked_number, status
from rtcx_lab.measure.text import point_text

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
        launch: Takes `ref` or `cmp` as its first argument, and launches it.
        inputs: Makes a row's data, untimed, as a dict: `lambda n: {"x": xp.ones(n), "y": xp.empty(n)}`.
        outputs: The arrays on which the two must agree, or their names in `inputs`, or `"return"` for what they return.
        rtol: Items agree within `atol + rtol * abs(ref's)`. The default suits the type, and integers must be equal.
        atol: By default, estimated from the rounding errors of the items that agree within `rtol`.
        restore: More arrays, or names, to restore before each call and at the end, as `outputs` are.
        setup: An untimed function to run before each call.
        flush: Whether to flush L2 before each call.
        threshold: A relative difference up to this is SAME, however small the noise.
        max_noise: A row's sampling ends once both noises are below this,
        max_time: or after this many seconds.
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
        warn_if_no_work(max((getattr(row, name) for row in rows), key=lambda timing: timing.median), name)
    return Comparison(tuple(rows), bool(as_list(outputs)))


def _side(name: str, side: Any, launch: object) -> Any:
    if isinstance(side, Kernel | Fragment | Library):
        if launch is None:
            how = (
                "lambda k: k[grid, block](x, y)" if isinstance(side, Kernel) else "lambda p: p.name[grid, block](x, y)"
            )
            raise TypeError(f"{name} is a {side.__class__.__name__}, so say how to launch it: launch={how}.")
        return snapshot(side)
    if launch is None and not callable(side):
        raise TypeError(f"{name} takes a function, and got {describe(side)}. Put the call in a lambda.")
    return side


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
        made = evaluate_at(self.inputs, point, "inputs")
        if made is not None and not isinstance(made, Mapping):
            raise TypeError(f'inputs must give a dict, as in {{"x": x, "y": y}}, and gave {describe(made)}.')
        values = {**point, **(made or {})}
        outputs, others = _arrays("outputs", self.outputs, values), _arrays("restore", self.restore, values)
        setup = self.setup and functools.partial(self.setup, **arguments_for(self.setup, values, "setup"))
        with session.restoring([*outputs.values(), *others.values()]) as saved:
            prepare = preparation(session, saved, setup)
            subjects = [Subject(work, prepare) for work in self._calls(values)]
            checks_returned = any(isinstance(item, str) and item == _RETURNED for item in as_list(self.outputs))
            check = CompareCheck(session, self.tolerance, subjects[0], subjects[1], outputs, checks_returned)
            if problem := check.disagreement():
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


def _arrays(what: str, given: Any, values: Mapping[str, Any]) -> dict[str, ArrayView]:
    items, views = as_list(given), {}
    for number, item in enumerate(items):
        if isinstance(item, str) and item != _RETURNED:
            if item not in values:
                raise RtcxError(f"{what} names {item!r}, which inputs does not make. Pass the array itself.")
            views[item] = view_of(values[item], f"{what} ({item})")
        elif not isinstance(item, str):
            name = "output" if len(items) == 1 else f"outputs[{number}]"
            views[str(list(given)[number]) if isinstance(given, Mapping) else name] = view_of(item, what)
    return views
