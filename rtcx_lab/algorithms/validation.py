"""`validate=True`: finds the first offset or index that is out of range. It waits for the device."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

import rtcx_lab as rtcx
from rtcx_lab.algorithms.call import Call
from rtcx_lab.algorithms.codegen import Binding
from rtcx_lab.algorithms.iterators import UNBOUNDED, Arguments, Form, Gather, Transform, Zipped
from rtcx_lab.algorithms.memory import memory_for

_THREADS = 256
_MAX_BLOCKS = 2048


def validate_call(call: Call, segments: int, stream: Any, options: str | tuple[str, ...]) -> None:
    validator, count = _Validator(stream, options), segments + (len(call.bounds) == 1)
    for role, source in call.bounds.items():
        validator.check_indices(source, count, role)
    validator.check_offsets(call.bounds, count, call.size)
    validator.check_indices(call.values, call.size, "values")
    validator.check_indices(call.out, segments, "out")


class _Validator(NamedTuple):
    stream: Any
    options: str | tuple[str, ...]

    def check_offsets(self, bounds: dict[str, Any], count: int, size: int) -> None:
        found = [(*first, role) for role, source in bounds.items() if (first := self._first(source, count, 0, size))]
        if found:
            position, offset, role = min(found, key=lambda entry: entry[0])
            limit = "below 0" if offset < 0 else f"past the end of the {size:,} values"
            raise rtcx.ArgumentError(f"{role}[{position}] is {offset}, which is {limit}. Nothing was reduced.")

    def check_indices(self, source: Any, count: int, role: str) -> None:
        """Checks each `gather` in `source`, of which `count` items are used."""
        if isinstance(source, Transform):
            self.check_indices(source.source, count, role)
        elif isinstance(source, Zipped):
            for part in source.sources:
                self.check_indices(part, count, role)
        elif isinstance(source, Gather):
            _, size = Arguments().add(source.source, role)
            self.check_indices(source.indices, count, role)
            self.check_indices(source.source, size, role)
            if count != UNBOUNDED and (first := self._first(source.indices, count, -size, size - 1)):
                raise rtcx.ArgumentError(
                    f"{role} is gathered by indices[{first[0]}], which is {first[1]}, from {size:,} items. "
                    "Nothing was reduced."
                )

    def _first(self, source: Any, count: int, lowest: int, highest: int) -> tuple[int, int] | None:
        if not count:
            return None
        arguments, memory = Arguments(), memory_for(rtcx.settings.device)
        form, _ = arguments.add(source, "offsets")
        library = _library(form, self.options, memory.device())
        blocks = min(-(-count // _THREADS), _MAX_BLOCKS)

        def launch(found: Any) -> None:
            library["find_outside"][blocks, _THREADS, 0, self.stream](*arguments.values, count, lowest, highest, found)
            library["fetch_found"][1, 1, 0, self.stream](*arguments.values, count, found)

        found = memory.run_and_read(launch, np.array([count, 0], np.uint64), self.stream)
        position, number = (found.view(np.int64) if form.dtype.kind == "i" else found).tolist()
        return (position, number) if position < count else None


@functools.lru_cache(maxsize=32)
def _library(form: Form, options: str | tuple[str, ...], device: int | None) -> rtcx.Library:
    binding = Binding()
    return binding.build("validate", {"ITERATOR": "".join(binding.input(form, "offsets"))}, options=options)
