"""What the results of a compile and of a link have in common."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from rtcx_lab.engine.cache.cache import Built
from rtcx_lab.engine.source_map import SourceMap
from rtcx_lab.errors import Diagnostic


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BuildRecord:
    name: str
    built: Built
    """The output, and whether it came from the cache."""
    diagnostics: tuple[Diagnostic, ...]
    source_map: SourceMap
    seconds: float
    """How long the call that made it took."""
    views: dict[Callable[..., Any], Any] = field(default_factory=dict)
    """The result of each `@view` function that has been called on it."""

    @property
    def key(self) -> str:
        return self.built.key

    @property
    def spills(self) -> Mapping[str, Sequence[int]]:
        """The bytes of spill stores and loads, by symbol."""
        spills: Mapping[str, Sequence[int]] = self.built.artifact.meta["spills"]
        return spills


Record = TypeVar("Record", bound=BuildRecord)
Value = TypeVar("Value")


def view(compute: Callable[[Record], Value]) -> Callable[[Record], Value]:
    """Makes a function of a record remember its result in that record. It takes no lock: the first result wins."""

    @functools.wraps(compute)
    def remembered(record: Record) -> Value:
        if remembered not in record.views:
            record.views.setdefault(remembered, compute(record))
        value: Value = record.views[remembered]
        return value

    return remembered
