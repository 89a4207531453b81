"""Checks a user's range in the same way with and without a profiler, so that attaching one breaks nothing."""

from __future__ import annotations

import functools
import numbers
import re
import reprlib
from typing import Any, NamedTuple

from rtcx_lab.errors import ArgumentError
from rtcx_lab.tracing.profiler import Payload
from rtcx_lab.tracing.ranges import Kind, Span, clean

_MAX_PAYLOAD = 256
_HEX_COLOR = re.compile(r"#([0-9a-fA-F]{3}){1,2}")
_OPAQUE = 0xFF000000


class Style(NamedTuple):
    domain: str | None
    color: int | None
    category: str | int | None
    payload: Payload | None

    @staticmethod
    def checked(domain: Any, color: Any, category: Any, payload: Any) -> Style:
        if domain is color is category is payload is None:
            return _PLAIN
        return Style(
            None if domain is None else checked_text(domain, "domain") or None,
            None if color is None else _color(color),
            None if category is None else _category(category),
            None if payload is None else _payload(payload),
        )

    def span(self, kind: Kind, message: str) -> Span:
        made = Span(kind, message)
        made.domain, made.color, made.category, made.payload = self
        return made


_PLAIN = Style(None, None, None, None)


def checked_text(value: Any, what: str = "message") -> str:
    if not isinstance(value, str):
        raise _bad_argument(what, "a str", value)
    return clean(str.__str__(value))


def _color(value: Any) -> int:
    if isinstance(value, str) and (known := _named_color(value)) is not None:
        return known
    if _is_uint32(value):
        return int(value)
    raise _bad_argument("color", 'a name such as "green", "#76b900", or a number up to 0xFFFFFFFF', value)


@functools.lru_cache(maxsize=256)
def _named_color(name: str) -> int | None:
    if _HEX_COLOR.fullmatch(name):
        return _OPAQUE | int(name[1:] if len(name) == 7 else "".join(digit * 2 for digit in name[1:]), 16)
    from nvtx.colors import color_to_hex

    try:
        return int(color_to_hex(name))
    except (TypeError, ValueError):
        return None


def _category(value: Any) -> str | int:
    if isinstance(value, str):
        return checked_text(value, "category")
    if _is_uint32(value):
        return int(value)
    raise _bad_argument("category", "a str, or a whole number from 0 to 2**32 - 1", value)


def _payload(value: Any) -> Payload | None:
    if type(value) is float or (type(value) is int and -(2**63) <= value < 2**63):
        return value
    import numpy as np

    array = None
    try:
        # Whatever else has a length may be on the GPU, or huge.
        if isinstance(value, numbers.Real | np.generic | np.ndarray) or (
            isinstance(value, list | tuple | range) and len(value) <= _MAX_PAYLOAD
        ):
            array = np.asarray(value)
    except (TypeError, ValueError, OverflowError):
        pass
    if array is not None and array.size <= _MAX_PAYLOAD and array.dtype.kind in "biuf":
        if not array.size:
            return None
        if array.dtype.kind != "u" or int(array.max()) < 2**63:
            items = array.astype(np.float64 if array.dtype.kind == "f" else np.int64).ravel().tolist()
            return tuple(items) if array.ndim else items[0]
    raise _bad_argument(
        "payload", f"a float, a signed 64-bit integer, or a list or NumPy array of up to {_MAX_PAYLOAD}", value
    )


def _is_uint32(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and 0 <= int(value) < 2**32


def _bad_argument(what: str, wanted: str, value: Any) -> ArgumentError:
    huge = isinstance(value, int) and value.bit_length() > 128
    return ArgumentError(f"An NVTX {what} is {wanted}, not {'so large a number' if huge else reprlib.repr(value)}.")
