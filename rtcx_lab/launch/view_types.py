"""Fills `cuda::std::span` and `cuda::std::mdspan` from an array."""

from __future__ import annotations

import re
from dataclasses import dataclass

from rtcx_lab.cxx.type_text import parse_type, template_parts
from rtcx_lab.cxx.types import DYNAMIC_EXTENT, CType, plain_name
from rtcx_lab.launch.arrays import ArgumentMismatch, ArrayView, check_dense, check_elements


@dataclass(frozen=True)
class ViewType:
    pointer_offset: int
    element: CType
    extents: tuple[int, ...]
    layout: str
    """`span`, or an mdspan's `right`, `left` or `stride`."""
    integers: tuple[tuple[int, CType], ...]
    """Where the dynamic extents go, and after them the strides."""

    def integer_values(self, view: ArrayView, module: str) -> list[int]:
        check_elements(view, self.element)
        itemsize = self.element.size or 1
        shape, strides = view.shape, view.byte_strides
        if self.layout == "span":
            check_dense(view, module)
            shape, strides = (view.size * view.dtype.itemsize // itemsize,), (itemsize,)
        elif view.dtype.itemsize != itemsize:
            raise ArgumentMismatch(
                f"needs one array item for each {self.element.spelling}. Use {{}}.view({self.element.dtype})."
            )
        if len(shape) != len(self.extents) or any(
            e not in (DYNAMIC_EXTENT, n) for e, n in zip(self.extents, shape, strict=True)
        ):
            wanted = ", ".join("any" if extent == DYNAMIC_EXTENT else str(extent) for extent in self.extents)
            raise ArgumentMismatch(f"needs an array of shape ({wanted}), got {shape}.")
        if self.layout == "right":
            check_dense(view, module)
        if self.layout == "left" and not view.is_dense("F"):
            raise ArgumentMismatch(
                f"has layout_left, and needs a Fortran-ordered array. Use {module}.asfortranarray({{}})."
            )
        values = [n for extent, n in zip(self.extents, shape, strict=True) if extent == DYNAMIC_EXTENT]
        if self.layout == "stride":
            if any(stride % itemsize for stride in strides):
                raise ArgumentMismatch(f"needs strides that are whole items, got {strides} bytes. Pass a copy.")
            values += [stride // itemsize for stride in strides]
        return values

    def reach(self, view: ArrayView) -> int:
        """The largest distance, in items, that indexing has to compute."""
        spans = (abs(stride) * max(length - 1, 0) for length, stride in zip(view.shape, view.byte_strides, strict=True))
        return sum(spans) // (self.element.size or 1)


def view_type(ctype: CType) -> ViewType | None:
    """Returns the layout of a `span` or an `mdspan`. Returns None for other types, or for unexpected members."""
    template, arguments = template_parts(plain_name(ctype.name))
    # Debug information gives a member's type without its namespace.
    template = template.removeprefix("cuda::std::")
    if template not in ("span", "mdspan") or ctype.kind != "record" or not arguments:
        return None
    if ctype.path_count > (ctype.size or 0):  # a class of the user's, with unions
        return None
    leaves = sorted(ctype.leaves(), key=lambda leaf: leaf[0])
    if not leaves or leaves[0][1].kind != "pointer" or not all(f.name.startswith("__") for f in ctype.fields):
        return None
    if template == "span":
        layout, written = "span", arguments[1:] or [str(DYNAMIC_EXTENT)]
    elif len(arguments) == 4 and "default_accessor" in arguments[3]:
        layout, written = arguments[2].rpartition("layout_")[2], template_parts(arguments[1])[1][1:]
    else:
        return None
    extents = tuple(int(re.sub(r"\D", "", text)) for text in written)
    expected = extents.count(DYNAMIC_EXTENT) + (len(extents) if layout == "stride" else 0)
    if layout not in ("span", "right", "left", "stride") or len(leaves) != 1 + expected:
        return None
    element = leaves[0][1].target
    return ViewType(
        leaves[0][0], element if element.size else parse_type(arguments[0]), extents, layout, tuple(leaves[1:])
    )
