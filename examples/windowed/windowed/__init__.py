"""Folds each window of an array with the user's operator. The kernel ships compiled, in kernels.rtcx."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import rtcx_lab as rtcx

_CPP_TYPES = {"float32": "float", "float64": "double", "int32": "int"}
_bundle = rtcx.Bundle.open(Path(__file__).with_name("kernels.rtcx"))


def fold(x: Any, width: int, operator: str) -> Any:
    """`operator` is CUDA C++ that defines `__device__ value op(value a, value b)`."""
    if x.dtype.name not in _CPP_TYPES:
        raise TypeError(f"fold takes an array of {', '.join(_CPP_TYPES)}, not {x.dtype}.")
    if x.ndim != 1 or not 1 <= width <= x.size:
        raise ValueError(f"fold takes a vector, and a width from 1 to its size: got shape {x.shape} and width {width}.")
    out = rtcx.xp.empty(x.size - width + 1, x.dtype)
    _kernel(_CPP_TYPES[x.dtype.name], operator).forall(out.size)(x, out, out.size, width)
    return out


@lru_cache(maxsize=64)
def _kernel(cpp_type: str, operator: str) -> rtcx.Kernel:
    op = rtcx.compile(
        operator,
        name="operator",
        options=["-include", "windowed/op.cuh"],
        defines={"ELEMENT": cpp_type},
        include_dirs=[_bundle],
    )
    return rtcx.link([_bundle.fragment(f"fold-{cpp_type}"), op])["fold"]
