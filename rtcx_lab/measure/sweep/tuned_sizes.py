"""The size of the problem that a variant's grid was chosen for, and whether other arguments exceed it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rtcx_lab.api.handles import linked_kernel
from rtcx_lab.api.kernel import Kernel
from rtcx_lab.cxx.types import CType
from rtcx_lab.formats.rows import Dim3
from rtcx_lab.launch.arrays import Pointer
from rtcx_lab.launch.descriptors import Descriptor

Size = int | tuple[int, ...]
"""An integer's value, or an array's shape."""
_MAX_ITEMS_PER_THREAD = 64


class TunedSizes:
    """Records the array shapes and item counts of a launch, without keeping its arguments alive."""

    def __init__(self, kernel: Kernel, grid: Dim3, block: Dim3, args: Sequence[Any]) -> None:
        self._slots = linked_kernel(kernel).signature.slots
        sizes = dict(self._sizes(args))
        self._shapes = {name: size for name, size in sizes.items() if isinstance(size, tuple)}
        most_items = max(map(math.prod, self._shapes.values()), default=0)
        integers = {name: size for name, size in sizes.items() if isinstance(size, int)}
        # The grid was made from an array's size if one is passed, and else from counts with an item for each block.
        fewest = most_items if most_items in integers.values() else min((n for n in grid if n > 1), default=1)
        self._counts = {
            name: count
            for name, count in integers.items()
            if (fewest <= count if count <= most_items else _gives_grid(count, grid, block))
        }

    def excess(self, args: Sequence[Any]) -> str | None:
        """Returns a message for the first argument that is larger than in the sweep, or None."""
        for name, size in self._sizes(args):
            if isinstance(size, int):
                if size > self._counts.get(name, size):
                    return f"{name} is {size:,}, and was {self._counts[name]:,} in the sweep"
            elif size != (tuned := self._shapes.get(name, size)) and _is_larger(size, tuned):
                return f"{name} has the shape {size}, and had {tuned} in the sweep"
        return None

    def _sizes(self, args: Sequence[Any]) -> Iterator[tuple[str, Size]]:
        for number, (slot, value) in enumerate(zip(self._slots, args, strict=False), 1):
            yield from _sizes_in(slot.name or f"arg{number}", slot.type, value)


def _gives_grid(count: int, grid: Dim3, block: Dim3) -> bool:
    """Returns whether the grid could come from `count`, which tells a number of samples from, say, a seed."""
    axes = [(blocks, threads) for blocks, threads in zip(grid, block, strict=True) if blocks * threads > 1]
    return any(
        count == blocks or (blocks - 1) * threads * each < count <= blocks * threads * each
        for blocks, threads in axes
        for each in range(1, (_MAX_ITEMS_PER_THREAD if blocks > 1 else 1) + 1)
    )


def _is_larger(shape: tuple[int, ...], tuned: tuple[int, ...]) -> bool:
    if len(shape) != len(tuned):
        return math.prod(shape) > math.prod(tuned)
    return any(length > limit for length, limit in zip(shape, tuned, strict=True))


def _sizes_in(name: str, ctype: CType | None, value: Any) -> Iterator[tuple[str, Size]]:
    if isinstance(value, int | np.integer):
        if ctype is None or ctype.dtype is None or (ctype.kind != "enum" and ctype.dtype.kind in "iu"):
            yield name, int(value)
    elif isinstance(value, Descriptor):
        yield from _sizes_in(name, None, value.array)
    elif isinstance(value, Pointer):
        if not isinstance(value.target, int):
            yield from _sizes_in(name, None, value.target)
    elif hasattr(value, "shape") and not _is_passed_by_value(ctype, value):
        yield name, tuple(value.shape)
    elif hasattr(value, "__cuda_array_interface__"):
        yield name, tuple(value.__cuda_array_interface__["shape"])
    elif not isinstance(value, float):
        yield from _sizes_of_members(name, ctype, value)


def _is_passed_by_value(ctype: CType | None, value: Any) -> bool:
    return isinstance(value, np.generic) or (isinstance(value, np.ndarray) and bool(ctype and ctype.kind != "pointer"))


def _sizes_of_members(name: str, ctype: CType | None, value: Any) -> Iterator[tuple[str, Size]]:
    types = {field.name: field.type for field in ctype.fields} if ctype and ctype.kind in ("record", "union") else {}
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, np.void | np.ndarray) and value.dtype.names and value.size == 1:
        value = {field: value[field].reshape(-1)[0] for field in value.dtype.names}
    elif isinstance(value, tuple | list) and types:
        value = dict(zip(getattr(value, "_fields", types), value, strict=False))
    if isinstance(value, Mapping):
        for field, member in value.items():
            yield from _sizes_in(f"{name}.{field}", types.get(field), member)
    elif isinstance(value, tuple | list):
        element = ctype.target if ctype and ctype.kind == "array" else None
        if ctype and ctype.kind == "pointer":
            yield name, (len(value),)
        for index, item in enumerate(value):
            yield from _sizes_in(f"{name}[{index}]", element, item)
