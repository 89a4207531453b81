"""Compares the layout of a NumPy record type with that of a C++ class.

Both are graphs, in which nested unions reach one type by exponentially many paths, so each type is visited once.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from rtcx_lab.cxx.types import BIT_FIELDS, MAX_TYPE_DEPTH, CType

DType = np.dtype[Any]
_Scalars = dict[tuple[int, DType], str]
"""The name of a scalar of each type at each offset."""


def record_difference(got: DType, record: CType) -> str | None:
    """The first way in which two record types differ in layout. A field may be renamed, but not moved."""
    if packed := [field.name for field in record.fields if field.bits and field.name in (got.names or ())]:
        return f"{packed[0]} is a bit field, which no NumPy field can be"
    if got.itemsize != record.size:
        return f"its records have {got.itemsize} bytes, not {record.size}"
    wanted = _scalars_of_class(record)
    if got.names is None or list(wanted.values()) == [""]:
        return None  # raw bytes of the right size
    if moved := _moved_field(got, record, "", 0, set()):
        return moved
    try:
        found = _scalars_of_dtype(got, {}, 0)
    except RecursionError:
        return f"its fields are nested more than {MAX_TYPE_DEPTH} deep"
    if found.keys() == wanted.keys():
        return None
    lacking, extra = (sorted(a.keys() - b.keys(), key=lambda s: s[0]) for a, b in ((wanted, found), (found, wanted)))
    if lacking and extra:
        (offset, dtype), (their_offset, their_dtype) = lacking[0], extra[0]
        name = wanted[offset, dtype].lstrip(".")
        return f"where {name} is {dtype} at byte {offset}, it has {their_dtype} at byte {their_offset}"
    return f"its records hold {len(found)} values, not {len(wanted)}"


def _moved_field(got: DType, record: CType, owner: str, start: int, seen: set[tuple[int, CType]]) -> str | None:
    if (id(got), record) in seen:
        return None
    seen.add((id(got), record))
    theirs = dict(got.fields or {})
    by_offset = {field[1]: field[0] for field in theirs.values()}
    for field in record.fields:
        name, offset, inner = field.name, field.offset, field.type
        if name in theirs and theirs[name][1] != offset:
            return f"its field {owner}{name} is at byte {start + theirs[name][1]}, not {start + offset}"
        while inner.kind == "array":
            inner = inner.target
        if inner.fields and offset in by_offset:
            twin = theirs[name][0] if name in theirs else by_offset[offset]
            while twin.subdtype:
                twin = twin.base
            if moved := _moved_field(twin, inner, f"{owner}{name}.", start + offset, seen):
                return moved
    return None


@functools.lru_cache(maxsize=256)
def _scalars_of_class(ctype: CType) -> _Scalars:
    if ctype.dtype is None:
        return {}
    if ctype.kind == "array":
        item, step = _scalars_of_class(ctype.target), ctype.target.size or 0
        return _joined((f"[{index}]", index * step, item) for index in range(ctype.count or 0))
    if not (fields := [field for field in ctype.fields if field.bits is None and field.type.dtype is not None]):
        return {(0, ctype.dtype): ""}
    return _joined((f".{field.name}", field.offset, _scalars_of_class(field.type)) for field in fields)


def _scalars_of_dtype(dtype: DType, known: dict[int, _Scalars], depth: int) -> _Scalars:
    """`known` goes by identity, since NumPy hashes and compares a record type along every path."""
    if id(dtype) in known:
        return known[id(dtype)]
    if depth > MAX_TYPE_DEPTH:
        raise RecursionError
    if dtype.subdtype:
        base, shape = dtype.subdtype
        item = _scalars_of_dtype(base, known, depth + 1)
        scalars = _joined(("", index * base.itemsize, item) for index in range(math.prod(shape)))
    elif dtype.fields is not None:
        fields = [field for name, field in dtype.fields.items() if BIT_FIELDS not in name]
        scalars = _joined(("", field[1], _scalars_of_dtype(field[0], known, depth + 1)) for field in fields)
    else:
        scalars = {(0, dtype): ""}
    known[id(dtype)] = scalars
    return scalars


def _joined(parts: Iterable[tuple[str, int, _Scalars]]) -> _Scalars:
    scalars: _Scalars = {}
    for label, start, part in parts:
        for (offset, dtype), name in part.items():
            scalars.setdefault((start + offset, dtype), label + name)
    return scalars
