"""Finds the addresses that a value of some type holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rtcx_lab.cxx.types import TENSOR_MAP, CType, plain_name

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
    """Returns the offsets of a type's pointers. With `integers`, each 64-bit integer may be an address too."""
    return _pointers(ctype, integers, {}, {})


def repeated(offsets: Offsets, count: int, step: int) -> Offsets:
    return (np.arange(count, dtype=np.int64)[:, None] * step + offsets).ravel()


def words_of(data: np.ndarray[Any, np.dtype[np.uint8]]) -> Words:
    """A view that has the 64-bit word starting at each byte."""
    return np.ndarray(max(data.size - _WORD + 1, 0), np.uint64, data, strides=(1,))


def _pointers(
    ctype: CType, integers: bool, enclosing: Mapping[str, CType], known: dict[CType, list[Pointers]]
) -> list[Pointers]:
    """Groups offsets by target and visits each class once, so that nested unions do not take exponential time."""
    if ctype in known:
        return known[ctype]
    at_start = np.zeros(1, np.int64)
    if ctype.kind in ("pointer", "reference"):
        # Inside itself, as in a list's node, a class is known by name alone.
        target = ctype.target
        return [Pointers(at_start, enclosing.get(target.name, target) if target.kind == "opaque" else target)]
    if ctype.kind == "array":
        inside = _pointers(ctype.target, integers, enclosing, known)
        return [Pointers(repeated(at, ctype.count or 0, ctype.target.size or 0), target) for at, target in inside]
    if plain_name(ctype.name) == TENSOR_MAP:
        return [Pointers(at_start, None)]
    if ctype.kind in ("record", "union"):
        by_target: defaultdict[CType | None, list[Offsets]] = defaultdict(list)
        for member in ctype.members:
            for at, pointee in _pointers(member.type, integers, {**enclosing, ctype.name: ctype}, known):
                by_target[None if ctype.kind == "union" else pointee].append(at + member.offset)
        known[ctype] = [Pointers(np.unique(np.concatenate(parts)), target) for target, parts in by_target.items()]
        return known[ctype]
    if ctype.kind == "opaque" and _WORD <= (ctype.size or 0) <= _MAX_UNTYPED_BYTES:
        return [Pointers(repeated(at_start, (ctype.size or 0) // _WORD, _WORD), None)]
    is_word = integers and ctype.kind == "scalar" and ctype.dtype in (np.int64, np.uint64)
    return [Pointers(at_start, None)] if is_word else []
