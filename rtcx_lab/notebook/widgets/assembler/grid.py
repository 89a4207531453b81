"""The suggested grid: one thread for each item of the arrays. It is written without evaluating the user's text."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from rtcx_lab.errors import LinkError, RtcxError
from rtcx_lab.formats.rows import Dim3
from rtcx_lab.launch.kernel import LinkedKernel
from rtcx_lab.notebook.session.expressions import parsed_expression

_REFUSED = "Nothing was launched."
_BLOCK_INDEX = re.compile(r"%ctaid\.([xyz])\b")


class Extent(NamedTuple):
    size: str
    """Like the axes, a Python expression."""
    axes: list[str]
    """Last axis first. Empty if the arrays differ in shape."""


def common_extent(arrays: Mapping[str, Any]) -> Extent | None:
    """Return None unless the arrays have one size. A single item, such as a sum, does not count beside longer ones."""
    shapes = {name: tuple(array.shape) for name, array in arrays.items()}
    shapes = {name: shape for name, shape in shapes.items() if math.prod(shape) != 1} or shapes
    if len(set(map(math.prod, shapes.values()))) != 1:
        return None
    name, shape = next(iter(shapes.items()))
    size = getattr(arrays[name], "size", None)
    text = f"{name}.size" if isinstance(size, int) else f"{name}.numel()" if callable(size) else str(math.prod(shape))
    axes = [f"{name}.shape[{axis}]" for axis in reversed(range(len(shape)))]
    return Extent(text, axes if len(set(shapes.values())) == 1 else [])


def covering_grid(extent: Extent, block: str, variables: Mapping[str, Any]) -> str:
    """Return an expression for the grid, or "" if the block is none.

    A block with as many dimensions as the arrays covers each axis, with x along the last. Any other covers all
    the items along x.
    """
    if not (threads := _block_axes(block, variables)):
        return ""
    if 1 < len(threads) == len(extent.axes):
        return f"({', '.join(map(_blocks, extent.axes, threads))})"
    return _blocks(extent.size, threads[0])


def check_suggested(kernel: LinkedKernel, grid: Dim3, axes: int) -> None:
    """Raise if the kernel uses other axes of the grid than the first `axes`, which the suggestion is made for."""
    try:
        read = set(_BLOCK_INDEX.findall(kernel.ptx))
    except LinkError:
        raise RtcxError(f"{_REFUSED} {kernel.name} has no PTX to check the grid against. Type a grid.") from None
    for index, (axis, blocks) in enumerate(zip("xyz", grid, strict=True)):
        if axis in read and index >= axes:
            raise RtcxError(
                f"{_REFUSED} {kernel.name} reads blockIdx.{axis}, and the suggested grid has no {axis} dimension. "
                "Type a grid, or a block with as many dimensions as the arrays."
            )
        if axis not in read and blocks > 1:
            raise RtcxError(
                f"{_REFUSED} {kernel.name} never reads blockIdx.{axis}, so the suggested grid's {blocks} blocks "
                f"along {axis} would repeat the same work. Type a grid."
            )


def _block_axes(block: str, variables: Mapping[str, Any]) -> list[ast.expr]:
    node = parsed_expression(block)
    if isinstance(node, ast.Tuple | ast.List):
        return node.elts
    if isinstance(node, ast.Name) and isinstance(value := variables.get(node.id), tuple | list):
        return [ast.Subscript(node, ast.Constant(axis)) for axis in range(min(len(value), 3))]
    return [node] if node else []


def _blocks(items: str, threads: ast.expr) -> str:
    if isinstance(threads, ast.Constant) and type(threads.value) is int:
        return f"({items} + {threads.value - 1}) // {threads.value}"
    text = ast.unparse(threads)
    text = text if isinstance(threads, ast.Name | ast.Subscript | ast.Attribute | ast.Call) else f"({text})"
    return f"({items} + {text} - 1) // {text}"
