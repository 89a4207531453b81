"""Suggests a fix for undefined names that are common in courses and older code."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rtcx_lab.engine.compiler.target_advice import target_advice
from rtcx_lab.errors import Diagnostic

_UNDEFINED = re.compile(r'identifier "(\w+)" is undefined')
_NO_MEMBER = re.compile(r'namespace "(\w+)[^"]*" has no member "(\w+)"')
_NO_NAMESPACE = re.compile(r'name (?:followed by "::" )?must be a (?:class or )?namespace name')
_WORD = re.compile(r"\w+")
_ADVICE = (
    (r"(?:__)?half2?|__(?:float2half|half2float)\w*", r"\g<0> needs #include <cuda_fp16.h>"),
    (r"(?:__)?nv_bfloat162?|__(?:float2bfloat16|bfloat162float)\w*", r"\g<0> needs #include <cuda_bf16.h>"),
    (r"curandState\w*|curand(?:_init|_uniform|_normal)?", r"\g<0> needs #include <curand_kernel.h>"),
    (r"__COUNTER__\d*", "__COUNTER__ has no value where an #if, or a macro given to another, decides its count"),
    (r"cooperative_groups::", "cooperative_groups needs #include <cooperative_groups.h>"),
    (r"cub::", "cub needs #include <cub/cub.cuh>"),
    (r"__shfl(?:_up|_down|_xor)?|__any|__all|__ballot", r"\g<0> is gone from CUDA: write \g<0>_sync(0xffffffff, ...)"),
    (r"cub::(Max|Min)", r"\g<0> is gone from CUB: write cuda::maximum<>() or cuda::minimum<>()"),
    (r"cub::Sum", "cub::Sum is gone from CUB: write cuda::std::plus<>()"),
    (r"(?:std::)?s?rand", r"device code has no \g<0>: use curand_uniform, from <curand_kernel.h>"),
    (r"(?:std::)?c(?:out|err)", r"device code has no \g<0>: use printf"),
)


def with_advice(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """Appends each suggestion once, after all the messages."""
    advice: dict[str, str] = {}
    for name in _missed_names(diagnostics):
        for pattern, wording in _ADVICE:
            if match := re.fullmatch(pattern, name):
                advice.setdefault(pattern, match.expand(wording))
    return [*diagnostics, *(Diagnostic("note", text) for text in advice.values()), *target_advice(diagnostics)]


def _missed_names(diagnostics: list[Diagnostic]) -> Iterator[str]:
    """Yields the undefined names. That of a namespace ends in `::`."""
    for error in (one for one in diagnostics if one.severity == "error"):
        if match := _UNDEFINED.match(error.message) or _NO_MEMBER.match(error.message):
            yield "::".join(match.groups())
        elif _NO_NAMESPACE.match(error.message) and (
            word := _WORD.match(error.source_line or "", (error.column or 1) - 1)
        ):
            yield f"{word[0]}::"
