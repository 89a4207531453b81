"""Writes C++ declarations for NumPy types, and for types that are known only from another fragment's signatures."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import rtcx_lab as rtcx
from rtcx_lab.algorithms import dtypes
from rtcx_lab.algorithms.dtypes import DType

_HEADERS = {
    "__half": "cuda_fp16.h",
    "__nv_bfloat16": "cuda_bf16.h",
    "__nv_fp8": "cuda_fp8.h",
    "cuda::std::complex": "cuda/std/complex",
    "cuda::std::span": "cuda/std/span",
    "cuda::std::mdspan": "cuda/std/mdspan",
    "thrust::complex": "thrust/complex.h",
}
_VECTOR = re.compile(r"(u?(char|short|int|long|longlong)|float|double)[1-4]")


class _Member(NamedTuple):
    name: str
    type: str
    offset: int
    size: int
    alignment: int


class Declarations:
    """Collects C++ declarations. Each method returns a type's name, and records what that type needs."""

    def __init__(self) -> None:
        self._includes: set[str] = set()
        self._names: dict[tuple[str, str], str] = {}
        self._items: dict[DType, str] = {}

    def __str__(self) -> str:
        return "".join(declaration.replace("@", name) + "\n" for (_, declaration), name in self._names.items())

    @property
    def includes(self) -> str:
        return "".join(f"#include <{header}>\n" for header in sorted(self._includes))

    def add(self, stem: str, declaration: str) -> str:
        """Adds a declaration, in which `@` stands for a generated name, and returns that name.

        Duplicates are merged: nvJitLink 13.0 does not inline a call that is declared with two copies of one struct.
        """
        return self._names.setdefault((stem, declaration), f"{stem}{len(self._names)}")

    def item(self, dtype: DType) -> str:
        """Returns the kernels' type for items of `dtype`. A record's fields are m0, m1... in the order of its names."""
        if dtype not in self._items:
            self._items[dtype] = self._new_item(dtype)
        return self._items[dtype]

    def expected(self, dtype: DType, declared: rtcx.Type | None) -> str:
        """Returns the user's type if it matches `dtype`, or else one that does, so that the ABI check reports it."""
        if declared is not None and (own := dtypes.dtype_of(declared)) is not None and dtypes.same_layout(dtype, own):
            return self.mirror(declared)
        if dtype.subdtype:
            extents = "".join(f"[{extent}]" for extent in dtype.shape)
            return self.add("Array", f"using @ = {self.expected(dtype.base, None)}{extents};")
        if not dtype.names:
            return self._known(dtypes.SCALARS[dtype])
        declared_members = {member.name: member.type for member in declared.members} if declared else {}
        members = [
            _Member(
                name if name in declared_members else f"field{number}",
                self.expected(member, declared_members.get(name)),
                offset,
                member.itemsize,
                dtypes.alignment(member),
            )
            for number, (name, member, offset) in enumerate(dtypes.fields(dtype))
        ]
        members += _unused_bytes(members, dtype)
        return self._struct("record", members, dtypes.alignment(dtype), dtype.itemsize)

    def mirror(self, declared: rtcx.Type) -> str:
        """Returns a type with the same layout, without its top-level `const`."""
        spelling, element = dtypes.unqualified(declared), declared.element
        if element is not None:
            inner = self.mirror(element)
            if dtypes.is_array(declared):
                return self.add("Array", f"using @ = {inner}[{(declared.size or 0) // (element.size or 1)}];")
            mark = "&" if spelling.endswith("&") else "*"
            return f"{inner}{' const' if dtypes.is_const(element) else ''}{mark}"
        is_known = spelling == "void" or spelling in dtypes.BY_SPELLING or spelling.startswith(tuple(_HEADERS))
        if is_known or _VECTOR.fullmatch(spelling):
            return self._known(spelling)
        if declared.size is None:
            return self.add("Incomplete", "struct @;")
        if not declared.members:
            stored = declared.underlying or dtypes.SCALARS.get(np.dtype(f"i{min(declared.size, 8)}"))
            return self.add("Enum", f"enum @ : {stored} {{ @_zero }};")
        members = [
            _Member(m.name, self.mirror(m.type), m.offset or 0, m.size or 0, m.type.alignment or 1)
            for m in declared.members
        ]
        name = spelling.partition("<")[0].rpartition("::")[2]
        return self._struct(name if name.isidentifier() else "unnamed", members, declared.alignment or 1, declared.size)

    def _known(self, spelling: str) -> str:
        self._includes.update(header for name, header in _HEADERS.items() if name in spelling)
        return spelling

    def _new_item(self, dtype: DType) -> str:
        if dtype.subdtype:
            return f"Several<{self.item(dtype.base)}, {math.prod(dtype.shape)}>"
        if dtype.kind == "c":
            return f"Complex<{'float' if dtype.itemsize == 8 else 'double'}>"
        if not dtype.names:
            return self._known(dtypes.SCALARS[dtype])
        lines, end = [], 0
        by_offset = sorted(enumerate(dtypes.fields(dtype)), key=lambda entry: entry[1][2])
        for number, (_, member, offset) in by_offset:
            if offset - end >= dtypes.alignment(member):
                lines.append(f"char before{number}[{offset - end}];")
            lines.append(f"{self.item(member)} m{number};")
            end = offset + member.itemsize
        if dtype.itemsize - end >= dtypes.alignment(dtype):
            lines.append(f"char after[{dtype.itemsize - end}];")
        return self.add("Record", f"struct @ {{ {' '.join(lines)} }};")

    def _struct(self, name: str, members: list[_Member], alignment: int, size: int) -> str:
        """Declares a struct. Gaps come from `alignas`, since the ABI check would count padding members."""
        is_union = len(members) > 1 and not any(member.offset for member in members)
        lines, end = [], 0
        for member in sorted(members, key=lambda member: member.offset):
            gap = f"alignas({member.offset & -member.offset}) " if member.offset - end >= member.alignment else ""
            lines.append(f"{gap}{member.type} {member.name.replace('@', '_')};")
            end = member.offset + member.size
        if size - end >= alignment and not is_union:
            alignment = size & -size
        keyword = "union" if is_union else "struct"
        namespace = self.add("in", f"namespace @ {{ {keyword} alignas({alignment}) {name} {{ {' '.join(lines)} }}; }}")
        return f"{namespace}::{name}"


def _unused_bytes(members: list[_Member], dtype: DType) -> Iterator[_Member]:
    """Yields members for the gaps in a view such as `array[["b", "d"]]`, so that it matches no gapless struct."""
    record_end = _Member("", "", dtype.itemsize, 0, dtypes.alignment(dtype))
    end = 0
    for member in [*sorted(members, key=lambda member: member.offset), record_end]:
        if (gap := member.offset - end) >= member.alignment:
            yield _Member(f"unused{end}[{gap}]", "char", end, gap, 1)
        end = member.offset + member.size
