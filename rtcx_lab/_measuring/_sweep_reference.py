"""What a sweep's variants must write, worked out once, and the check of each against it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rtcx_lab._measuring._axes import arguments_for
from rtcx_lab._measuring._checks import Tolerance, is_all_nan
from rtcx_lab._measuring._session import Session, view_of
from rtcx_lab.analysis._arrays import ArrayView
from rtcx_lab.errors import RtcxError
from rtcx_lab.runtime._saved_memory import contents, fill_with_zeros, on_gpu_if_possible

Expected = dict[str, Any]


@dataclass
class Reference:
    session: Session
    tolerance: Tolerance
    kernel: str
    arrays: dict[str, ArrayView]
    written: list[str]
    """The names of the arrays that the kernel may write."""
    _cases: dict[str | None, Expected] = field(default_factory=dict)
    """By the array that starts as zeros, if any."""

    def work_out(self, given: Any, names: Mapping[str, Any], restore: Callable[[], object]) -> None:
        expected = self._cases[None] = {} if given is None else self._expected(given, names)
        restore()
        for name, values in expected.items():
            if is_all_nan(values):
                raise RtcxError(f"The reference for {name} is nothing but NaN, so there is nothing to check against.")
        # An answer left by an earlier launch would hide the items that a variant never writes.
        if not self._difference(expected):
            for name in filter(expected.__contains__, self.written):
                fill_with_zeros(self.arrays[name])
                self._cases[name] = self._expected(given, names) if callable(given) else expected
                restore()

    def check(self, launch: Callable[[], object], prepare: Callable[[], object]) -> str | None:
        """Launches at least once, and says what came out wrong."""
        for zeroed, expected in self._cases.items():
            prepare()
            if zeroed:
                fill_with_zeros(self.arrays[zeroed])
            self.session.run(launch)
            if problem := self._difference(expected):
                why = f"{zeroed} started as zeros, since it held the answer already. If it is an input too, reset it."
                return f"{problem}\n{why}" if zeroed else problem
        return None

    def _difference(self, expected: Expected) -> str | None:
        found = (self.tolerance.difference(name, contents(self.arrays[name]), expected[name]) for name in expected)
        return next(filter(None, found), None)

    def _expected(self, given: Any, names: Mapping[str, Any]) -> Expected:
        if callable(given):
            given = self.session.run(functools.partial(given, **arguments_for(given, names, "reference")))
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
    """On the GPU where it can be, so that it crosses over once."""
    if isinstance(value, np.ndarray | np.generic | int | float | complex | list | tuple):
        host = np.array(value, order="C")
        return on_gpu_if_possible(np.full(output.shape, host) if host.ndim == 0 else host)
    return contents(value if isinstance(value, ArrayView) else view_of(value, "reference"))
