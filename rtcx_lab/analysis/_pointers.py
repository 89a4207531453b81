"""Finds the addresses that a value of some type holds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from rtcx_lab.analysis._types import TENSOR_MAP, CType, plain_name

Words = np.ndarray[Any, np.dtype[np.uint64]]
Offsets = np.ndarray[Any, np.dtype[np.int64]]

_WORD = 8
# Anything larger whose type is unknown is taken for plain data.
_MAX_UNTYPED_BYTES = 256


class Pointers(NamedTuple):
    offsets: Offsets
    target: CType | None
    """What they point to. None for words that only may be addresses."""


def pointers_in(ctype: CType, integers: bool = False) -> list[Pointers]:
    """With `integers`, each 64-bit integer may be an address too."""
    return list(_walk(ctype, np.zeros(1, np.int64), integers, {}))


def repeated(offsets: Offsets, count: int, step: int) -> Offsets:
    return (np.arange(count, dtype=np.int64)[:, None] * step + offsets).ravel()


def words_of(data: np.ndarray[Any, np.dtype[np.uint8]]) -> Words:
    """A view that has the 64-bit word starting at each byte."""
    return np.ndarray(max(data.size - _WORD + 1, 0), np.uint64, data, strides=(1,))


def _walk(ctype: CType, at: Offsets, integers: bool, enclosing: Mapping[str, CType]) -> Iterator[Pointers]:
    if ctype.kind in ("pointer", "reference"):
        # Inside itself, as in a list's node, a class is known by name alone.
        target = ctype.target
        yield Pointers(at, enclosing.get(target.name, target) if target.kind == "opaque" else target)
    elif ctype.kind == "array":
        for inner in _walk(ctype.target, at, integers, enclosing):
            yield inner._replace(offsets=repeated(inner.offsets, ctype.count or 0, ctype.target.size or 0))
    elif plain_name(ctype.name) == TENSOR_MAP:
        yield Pointers(at, None)
    elif ctype.kind in ("record", "union"):
        for member in ctype.members:
            for inner in _walk(member.type, at + member.offset, integers, {**enclosing, ctype.name: ctype}):
                yield inner._replace(target=None) if ctype.kind == "union" else inner
    elif ctype.kind == "opaque":
        if _WORD <= (ctype.size or 0) <= _MAX_UNTYPED_BYTES:
            yield Pointers(repeated(at, (ctype.size or 0) // _WORD, _WORD), None)
    elif integers and ctype.kind == "scalar" and ctype.dtype in (np.int64, np.uint64):
        yield Pointers(at, None)
