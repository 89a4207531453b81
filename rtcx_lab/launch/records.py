"""A checked launch, as the GPU runtime and the simulator both receive it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from rtcx_lab.formats.rows import Dim3

if TYPE_CHECKING:  # the guard process imports this module, and starts faster without NumPy
    from rtcx_lab.cxx.types import CType
    from rtcx_lab.launch.arrays import ArrayView
    from rtcx_lab.launch.texture_layout import TextureHandle


class LaunchShape(NamedTuple):
    grid: Dim3
    block: Dim3
    shared_bytes: int = 0
    cluster: Dim3 | None = None
    cooperative: bool = False


@dataclass(slots=True)
class ArrayArgument:
    """An array that a parameter or a variable points to."""

    offset: int | None
    """Where its address is in the parameter block or the variable; in a table, where the outermost table's is.

    The simulator is given None for an array whose address is not in the parameter block.
    """
    name: str
    """As errors name it: `x`, `view.data` inside a struct, or `rows[2]` in a table."""
    array: Any
    """An `ArrayView`. The simulator is given a NumPy array."""
    element_size: int
    """The size of the pointed-to C++ type, which turns a byte offset into an index."""
    element: CType | None = None
    depth: int = 0
    """How many tables lie on the way to it."""
    is_table: bool = False
    """Whether it was made from a list."""
    texture: TextureHandle | None = None
    """For the array of a texture or a surface, the handle that is at `offset` in place of its address."""

    @property
    def is_const(self) -> bool:
        if self.texture:
            return not self.texture.layout.is_surface
        return self.element is not None and self.element.const


@dataclass(slots=True)
class PackedArguments:
    """The kernel's whole parameter block."""

    data: bytes
    arrays: tuple[ArrayArgument, ...]
    written: Sequence[ArrayView] = ()
    """Those that the kernel can store to, and whose libraries want to know."""
    offsets: Sequence[int] = ()
    """Where each parameter starts."""
    has_cupy_handles: bool = False
    """Whether one of CuPy's own texture or surface objects is among them."""
