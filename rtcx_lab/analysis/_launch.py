"""A checked launch, as the GPU runtime and the simulator both receive it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

Dim3 = tuple[int, int, int]


class LaunchShape(NamedTuple):
    grid: Dim3
    block: Dim3
    shared_bytes: int = 0
    cluster: Dim3 | None = None
    cooperative: bool = False


@dataclass(frozen=True)
class ArrayArgument:
    """An array whose address belongs in the 8 bytes at `offset` of the parameter block."""

    offset: int
    name: str
    """The parameter, as errors name it: `x`, or `view.data` inside a struct."""
    array: Any
    """A NumPy array for the simulator. Strided only where the user opted out of the layout check."""
    element_size: int
    """The size of the pointed-to C++ type, which turns a byte offset into an index."""


@dataclass(frozen=True)
class PackedArguments:
    """The kernel's whole parameter block, each parameter at its natural alignment."""

    data: bytes
    arrays: tuple[ArrayArgument, ...]
