"""The values that a sweep's variants start with in their `__device__` and `__constant__` variables."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from rtcx_lab.api.globals import Variable
from rtcx_lab.api.handles import record_of
from rtcx_lab.api.library import Library


class StartingGlobals:
    """`original` is the library whose variants these are, if there is one. `given` wins over its values."""

    def __init__(self, original: Library | None, given: Mapping[str, Any]) -> None:
        # A template instance works on the variables of the library that it was asked of.
        self._original = original and (original._owner or original)
        self._given = given

    def set_in(self, variant: Library) -> None:
        if self._original:
            self._carry_over(self._original, variant)
        for name, value in self._given.items():
            variant.globals[name] = value

    def _carry_over(self, original: Library, variant: Library) -> None:
        assigned = original.globals._arrays_in_use
        for theirs, ours in original.globals._twins(variant):
            if ours.name in self._given:
                continue
            if _layout(theirs) != _layout(ours):
                if ours.name in assigned:
                    variant.globals[ours.name] = original.globals[ours.name]
            # An initial value that differs comes from an axis, or is an address in the variant's own code.
            elif ours.name in assigned or _read(self._untouched, theirs) == _read(variant, ours):
                variant.globals._write(ours.name, _read(original, theirs), assigned.get(ours.name, ()))

    @cached_property
    def _untouched(self) -> Library:
        """The original, with the values that its source gives."""
        assert self._original is not None
        return Library(record_of(self._original))


def _layout(variable: Variable) -> tuple[object, ...]:
    return variable.type.spelling, variable.type.size, str(variable.type.dtype)


def _read(library: Library, variable: Variable) -> bytes:
    return library.globals._store().read_global(variable.symbol)
