"""Computes a sweep's expected outputs once, and checks each variant against them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rtcx_lab.backends.cuda import faults
from rtcx_lab.backends.cuda.saved_memory import assign, contents, on_gpu_if_possible
from rtcx_lab.errors import KernelFault, RtcxError
from rtcx_lab.launch.arrays import ArrayView
from rtcx_lab.measure.axes import arguments_for
from rtcx_lab.measure.checks.differences import on_host
from rtcx_lab.measure.checks.tolerance import Tolerance, is_all_nan
from rtcx_lab.measure.checks.unwritten import Arrays, WriteCheck
from rtcx_lab.measure.session import Session, view_of

_LEAVES_ITEMS = "If the kernel is meant to leave items as they are, make reference a function that starts from {}."


@dataclass
class Reference:
    session: Session
    tolerance: Tolerance
    kernel: str
    arrays: dict[str, ArrayView]
    written: list[str]
    """The names of the arrays that the kernel may write."""
    tables: set[str]
    """The names of those that hold pointers, which are never poisoned."""
    given: Any
    names: Mapping[str, Any]
    """The values that `given` can name as parameters, if it is a function."""
    restore: Callable[[], object]

    def __post_init__(self) -> None:
        expected = {} if self.given is None else self._expected_from({})
        for name, values in expected.items():
            if is_all_nan(values):
                raise RtcxError(f"The reference for {name} is nothing but NaN, so there is nothing to check against.")
        outputs = [name for name in self.written if name in expected and name not in self.tables]
        before = {name: on_host(contents(self.arrays[name])) for name in outputs}
        again = self._expected_from if callable(self.given) else None
        self._check = WriteCheck(self.tolerance, before, expected, again)

    def check(self, launch: Callable[[], object], prepare: Callable[[], object]) -> str | None:
        """Launches at least once, and returns a message if the results are wrong."""

        def run(start: Arrays) -> Arrays | None:
            try:
                return results(start)
            except KernelFault as fault:
                if fault.kind == "interrupted" or faults.earlier_fault():
                    raise
                return None  # the poison caused a fault, which the guard contained

        def results(start: Arrays) -> Arrays:
            prepare()
            self._start_from(start)
            self.session.run(launch)
            return {name: contents(self.arrays[name]) for name in self._check.expected}

        got = results({})
        if difference := self.tolerance.first_difference(got, self._check.expected):
            return difference
        finding = self._check.finding(got, run)
        return finding and f"{finding.message}\n{_LEAVES_ITEMS.format(finding.array)}"

    def _start_from(self, start: Arrays) -> None:
        for name, values in start.items():
            assign(self.arrays[name], values)

    def _expected_from(self, start: Arrays) -> Arrays:
        self.restore()
        self._start_from(start)
        expected = self._expected(self.given)
        self.restore()
        return expected

    def _expected(self, given: Any) -> Arrays:
        if callable(given):
            given = self.session.run(functools.partial(given, **arguments_for(given, self.names, "reference")))
            if given is None:  # it wrote to the arrays itself
                given = {name: self.arrays[name] for name in self.written}
        if not isinstance(given, Mapping):
            if len(self.written) > 1:
                example = f'reference={{"{self.written[-1]}": ...}}'
                raise RtcxError(f"{self.kernel} may write {', '.join(self.written)}, so say which is meant: {example}.")
            given = dict.fromkeys(self.written, given)
        if not given:
            raise RtcxError(f"The reference has no output of {self.kernel} to check.")
        for name in given.keys() - self.arrays.keys():
            raise RtcxError(f"reference names {name!r}, and the arrays of {self.kernel} are {', '.join(self.arrays)}.")
        return {name: _copy_of(value, self.arrays[name]) for name, value in given.items()}


def _copy_of(value: Any, output: ArrayView) -> Any:
    """Copies an expected value, to the GPU if possible, so that it is transferred only once."""
    if isinstance(value, np.ndarray | np.generic | int | float | complex | list | tuple):
        host = np.array(value, order="C")
        return on_gpu_if_possible(np.full(output.shape, host) if host.ndim == 0 else host)
    return contents(value if isinstance(value, ArrayView) else view_of(value, "reference"))
