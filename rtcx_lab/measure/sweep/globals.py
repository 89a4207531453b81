"""The values that a sweep's variants start with in their `__device__` and `__constant__` variables."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from rtcx_lab.api.handles import executable_of, owner_of, record_of
from rtcx_lab.api.library import Library
from rtcx_lab.backends.current import current_backend
from rtcx_lab.launch.variables import Variables, same_layout


class StartingGlobals:
    """Sets a variant's variables from the `original` library, if there is one, and then from `given`."""

    def __init__(self, original: Library | None, given: Mapping[str, Any]) -> None:
        # A template instance uses the variables of the library that it came from.
        self._original = original and owner_of(original)
        self._given = given

    def set_in(self, variant: Library) -> None:
        if self._original:
            self._carry_over(self._original, variant)
        for name, value in self._given.items():
            variant.globals[name] = value

    def _carry_over(self, original: Library, variant: Library) -> None:
        backend, source, target = current_backend(), executable_of(original).variables, executable_of(variant).variables
        assigned = source.assigned(backend)
        for theirs, ours in source.matching(target):
            if (name := ours.name) in self._given:
                continue
            if not same_layout(theirs.type, ours.type):
                if name in assigned:
                    variant.globals[name] = original.globals[name]
            # An initial value that differs comes from an axis, or is an address in the variant's own code.
            elif name in assigned or self._initial.read(name, backend).data == target.read(name, backend).data:
                target.write(name, source.read(name, backend), backend)

    @cached_property
    def _initial(self) -> Variables:
        """The original's variables, with the values that its source gives."""
        assert self._original is not None
        return executable_of(Library(record_of(self._original))).variables
