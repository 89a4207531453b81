"""The variants of a sweep: each one's macros and launch shape."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rtcx_lab.api.matrix import MAX_VARIANTS, Axes
from rtcx_lab.errors import LaunchError, RtcxError
from rtcx_lab.formats.rows import Dim3
from rtcx_lab.launch.shapes import dimensions, whole_number
from rtcx_lab.measure.axes import Point, evaluate_at, points

BLOCK = "block"


@dataclass(frozen=True)
class Variant:
    values: Point
    """The value on each axis."""
    names: Point
    """What the user's functions can name as parameters: the axes, and the block."""
    grid: Dim3
    block: Dim3
    shared: int
    problem: str | None = None
    """Why it has no launch shape."""

    @property
    def macros(self) -> Point:
        return {name: value for name, value in self.values.items() if name != BLOCK}


def plan_variants(
    axes: Axes | None, block: Any, grid: Any, threads: Any, shared: Any, skip: Callable[..., object] | None
) -> list[Variant]:
    if (grid is None) == (threads is None):
        raise TypeError("Give the launch's size as either grid= (in blocks) or threads= (in threads).")
    if isinstance(axes, Mapping):
        # The axes are iterated twice, so a generator is read into a list.
        axes = {k: list(islice(v, MAX_VARIANTS + 1)) if isinstance(v, Iterator) else v for k, v in axes.items()}
    on_an_axis = BLOCK in points(axes)[0]
    if on_an_axis == (block is not None):
        raise TypeError("Give the block once: block=256, block=(16, 16), or a list of sizes to try.")
    if isinstance(block, Iterable) and not isinstance(block, tuple | str | Mapping):
        sizes = block.tolist() if hasattr(block, "tolist") else block
        axes, on_an_axis = {**(axes or {}), BLOCK: [tuple(s) if isinstance(s, list) else s for s in sizes]}, True
    variants = []
    for values in points(axes):
        if isinstance(block, str) and block not in values:
            raise RtcxError(f"block names the axis {block!r}, and the axes are: {', '.join(values) or 'none'}.")
        size = values[BLOCK] if on_an_axis else values[block] if isinstance(block, str) else None
        names = {**values, BLOCK: evaluate_at(block, values, "block") if size is None else size}
        if skip is None or not _is_skipped(skip, names):
            variants.append(_shaped(values, names, grid, threads, shared))
    if not variants:
        raise RtcxError("skip leaves no variant.")
    if all(variant.problem for variant in variants):
        raise LaunchError(variants[0].problem)
    return variants


def _is_skipped(skip: Callable[..., object], names: Point) -> object:
    parameters = list(inspect.signature(skip).parameters.values())
    # As for `compile_matrix`, it may take them all as one dict.
    takes_a_dict = len(parameters) == 1 and parameters[0].kind != parameters[0].VAR_KEYWORD
    return skip(dict(names)) if takes_a_dict and parameters[0].name not in names else evaluate_at(skip, names, "skip")


def _shaped(values: Point, names: Point, grid: Any, threads: Any, shared: Any) -> Variant:
    size = evaluate_at(grid, names, "grid") if threads is None else evaluate_at(threads, names, "threads")
    dynamic = evaluate_at(shared, names, "shared")
    try:
        block = dimensions("sweep", "block", names[BLOCK])
        x, y, z = dimensions("sweep", "grid" if threads is None else "number of threads", size)
        if threads is not None:
            x, y, z = (-(-count // each) for count, each in zip((x, y, z), block, strict=True))
        return Variant(values, names, (x, y, z), block, whole_number("sweep", "dynamic shared memory", dynamic, 0))
    except LaunchError as error:
        return Variant(values, names, (0, 0, 0), (0, 0, 0), 0, str(error))
