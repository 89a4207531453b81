"""What to offer for each of a kernel's parameters, from the notebook's variables."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rtcx_lab.backends.current import current_backend
from rtcx_lab.cxx.interface import Declaration
from rtcx_lab.cxx.types import CType
from rtcx_lab.errors import ArgumentError
from rtcx_lab.launch.arguments import Signature, Slot
from rtcx_lab.launch.scalars import is_integer

_NAMES_OF_A_LENGTH = ("n", "size", "count", "len", "length", "num", "num_items", "n_items")
_POINTER_BYTES = 8


class Argument(NamedTuple):
    key: str
    """A choice is kept under this, for as long as a parameter has that place and type."""
    label: str
    value: str
    """A Python expression."""
    arrays: list[dict[str, Any]] | None
    """For a pointer: each array's name, what it is, and whether it fits."""
    is_written: bool


def arguments(kernel: Declaration, variables: Mapping[str, Any], choices: Mapping[str, str]) -> list[Argument]:
    arrays = {name: value for name, value in list(variables.items()) if not name.startswith("_") and is_array(value)}
    names = kernel.param_names or ("",) * len(kernel.type.params)
    params = [(f"{i} {t.spelling}", n, t) for i, (n, t) in enumerate(zip(names, kernel.type.params, strict=False))]
    found: dict[str, Argument] = {}
    for key, name, ctype in params:
        if ctype.kind == "pointer":
            offered = [{"name": n, "about": describe(a), "fits": _fits(ctype, a)} for n, a in arrays.items()]
            fitting = [str(array["name"]) for array in offered if array["fits"]]
            taken = {*names, *(argument.value for argument in found.values())}
            preferred = (choices.get(key), name, *(one for one in fitting if one not in taken))
            value = next((one for one in preferred if one and one in (*fitting, "None")), "")
            found[key] = Argument(key, ctype.declare(name), value, offered, not ctype.target.const)
    length = next(
        (size_expression(argument.value, arrays) for argument in found.values() if argument.value in arrays), ""
    )
    for key, name, ctype in params:
        if key not in found:
            is_length = name.lower() in _NAMES_OF_A_LENGTH and ctype.kind == "scalar" and is_integer(ctype)
            guess = name if name in variables and _fits(ctype, variables[name]) else length if is_length else ""
            found[key] = Argument(key, ctype.declare(name), choices.get(key, guess), None, False)
    return [found[key] for key, _, _ in params]


def is_array(value: Any) -> bool:
    if hasattr(type(value), "__cuda_array_interface__"):
        return hasattr(value, "dtype") and hasattr(value, "shape")
    return issubclass(type(value), np.ndarray)


def describe(array: Any) -> str:
    return f"{array.dtype}[{', '.join(map(str, array.shape))}]"


def size_expression(name: str, variables: Mapping[str, Any]) -> str:
    size = getattr(variables[name], "size", None)
    if isinstance(size, int):
        return f"{name}.size"
    return f"{name}.numel()" if callable(size) else str(math.prod(variables[name].shape))


def _fits(ctype: CType, value: Any) -> bool:
    if not ctype.resolved:  # a struct's layout is known after the link, and the launch checks it
        return ctype.kind == "pointer"
    slot = Slot("", ctype, 0, ctype.size or _POINTER_BYTES)
    try:
        Signature("", (slot,)).pack([value], current_backend().memory())
    except ArgumentError:
        return False
    return True
