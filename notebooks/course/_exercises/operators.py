"""Tutorial 9. An operator is tried on single pairs, so that a mistake shows with the two values that cause it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

import rtcx_lab as rtcx
from course._answers import definition_hint, fragment_of, linked, supplied
from course._comparing import agrees
from course._mistake import Mistake
from course._trial import SECONDS

_MEAN = np.dtype([("mean", "float32"), ("count", "int32")])


def latest(answer: Any) -> str:
    hint = definition_hint("__device__ int op(int a, int b)")
    library = linked(fragment_of(answer), supplied("pairs.cu", VALUE="int"), hint)
    for a, b, found in _on_all_pairs(library, [3, 8, 0, -5, 2**31 - 1, -(2**31)], "int32"):
        if found != (b or a):
            if b == 0:
                hint = "A 0 on the right means that nothing newer was read, so the left one stays."
            elif b < 0:
                hint = "A reading may be negative. Only 0 means that there is none."
            else:
                hint = "`b` comes later than `a`. If it is a reading, it wins, whatever their sizes."
            raise Mistake(f"`op({a}, {b})` gave {found}, and should give {b or a}.", hint)
    return "It is right on every pair, in both orders."


def mean(answer: Any) -> str:
    hint = f"Keep the struct as it was. {definition_hint('__device__ Mean op(Mean a, Mean b)')}"
    library = linked(fragment_of(answer), supplied("pairs.cu", VALUE="Mean"), hint)
    values = [(2, 1), (7.25, 1), (-1.5, 6), (40.25, 100_000), (0, 3), (0, 0)]
    for a, b, found in _on_all_pairs(library, values, _MEAN):
        count = a["count"] + b["count"]
        average = np.average([a["mean"], b["mean"]], weights=[a["count"], b["count"]]) if count else 0.0
        if found["count"] != count:
            hint = "The result stands for both sides' items, so the counts add up. A side is empty if its count is 0."
        elif agrees(found["mean"], average):
            continue
        elif not count:
            hint = "Both sides may be empty, and 0 / 0 is NaN, which spoils all that it meets. Give a mean of 0 then."
        elif agrees(found["mean"], (a["mean"] + b["mean"]) / 2):
            hint = "A mean of means is not associative. Weight each by its count."
        else:
            hint = "Turn each mean back into a sum, add those, and divide by the new count, all in `float`."
        given, wanted = f"{_braced(*a)}, {_braced(*b)}", _braced(average, count)
        raise Mistake(f"`op({given})` gave `{_braced(*found)}`, and should give `{wanted}`.", hint)
    return "It matches NumPy's weighted average on every pair, empty ones included."


def _on_all_pairs(library: rtcx.Library, values: Sequence[Any], dtype: Any) -> list[tuple[Any, Any, Any]]:
    a, b = (np.array(list(side), dtype) for side in zip(*itertools.product(values, repeat=2), strict=True))
    out = np.zeros_like(a)
    library.pairs.simulate(timeout=SECONDS)[1, a.size](a, b, out)
    return list(zip(a, b, out, strict=True))


def _braced(mean: float, count: int) -> str:
    return f"{{{mean:g}, {count}}}"
