"""Iterators: sequences that a kernel computes as it goes, so that they take no memory."""

from __future__ import annotations

import functools
import numbers
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

import rtcx_lab as rtcx
from rtcx_lab.algorithms import dtypes
from rtcx_lab.algorithms.arrays import Span, cupy_array, layout_of
from rtcx_lab.algorithms.dtypes import DType
from rtcx_lab.algorithms.functions import Function, find_function
from rtcx_lab.algorithms.host_values import own_dtype, words_of

UNBOUNDED = 1 << 56
"""The length given to an iterator that never ends."""

_WORD = (1 << 64) - 1
_INT64: DType = np.dtype(np.int64)


class Form(NamedTuple):
    """The part of an iterator that the generated code depends on. Iterators of one form share a build."""

    kind: str
    dtype: DType
    parts: tuple[Form, ...] = ()
    function: Function | None = None


class Arguments:
    """Collects a launch's arguments, in the order in which codegen.py declares its parameters."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.spans: list[Span] = []
        self.missing_array: str | None = None
        """The argument that was given as a dtype. That is enough to build, but not to launch."""

    def add(self, source: Any, role: str) -> tuple[Form, int]:
        """Adds an array, an iterator, a range or a dtype, and returns its form and length."""
        if type(source) is cupy_array[0] and source.flags.c_contiguous:
            dtype, size, address, stride = source.dtype, source.size, source.data.ptr, None
        elif isinstance(source, Iterator):
            return source.bind(self, role)
        elif isinstance(source, range):
            return _from_range(source, role).bind(self, role)
        elif isinstance(source, np.dtype | type | str):
            self.missing_array = role
            return _array_form(_as_dtype(source, role), role)[0], UNBOUNDED
        else:
            dtype, size, address, stride = layout_of(source, role)

        form, alignment = _array_form(dtype, role)
        if size and (address | (stride or 0)) % alignment:
            raise rtcx.ArgumentError(
                f"{role} has {dtype} items that are not aligned to {alignment} bytes. Pass a copy."
            )
        self.spans.append((address, size, dtype.itemsize if stride is None else stride, dtype.itemsize))
        if stride is not None:
            self.values += rtcx.pointer(source), stride
            return Form("strided", dtype), size
        self.values += source, size
        return form, size


@functools.lru_cache(maxsize=256)
def _array_form(dtype: DType, role: str) -> tuple[Form, int]:
    return Form("array", dtypes.checked(dtype, role)), dtypes.alignment(dtype)


def _as_dtype(given: Any, role: str) -> DType:
    try:
        dtype: DType = np.dtype(given)
    except (TypeError, ValueError):
        raise rtcx.ArgumentError(f"{role}: {given!r} is not a NumPy type.") from None
    return dtypes.checked(dtype, role)


class Iterator(ABC):
    @abstractmethod
    def bind(self, arguments: Arguments, role: str) -> tuple[Form, int]: ...


@dataclass(frozen=True, eq=False)
class Counting(Iterator):
    start: float
    step: float
    dtype: DType | None
    size: int = UNBOUNDED

    def bind(self, arguments: Arguments, role: str) -> tuple[Form, int]:
        is_whole = isinstance(self.start, int) and isinstance(self.step, int)
        dtype = np.dtype(np.int64 if is_whole else np.float64) if self.dtype is None else self.dtype
        if dtype.kind in "iu":
            arguments.values += int(self.start) & _WORD, int(self.step) & _WORD
        else:
            arguments.values += float(self.start), float(self.step)
        return Form("counting", dtype), self.size

    def check_wrapping(self, count: int, role: str) -> None:
        last = self.start + max(count - 1, 0) * self.step
        if self.dtype is not None and self.dtype.kind in "iu" and not _fits(last, self.dtype):
            raise rtcx.ArgumentError(f"{role} counts to {last:,}, which {self.dtype} cannot hold. Count in int64.")


def _from_range(given: range, role: str) -> Counting:
    if given[UNBOUNDED - 1 :] or (given and not (_fits(given[0], _INT64) and _fits(given[-1], _INT64))):
        raise rtcx.ArgumentError(f"{role} is a range with 2**56 items or more, or with one that int64 cannot hold.")
    return Counting(given.start, given.step, None, len(given))


def _fits(number: float, dtype: DType) -> bool:
    limits = np.iinfo(dtype)
    return bool(limits.min <= number <= limits.max)


@dataclass(frozen=True, eq=False)
class Constant(Iterator):
    dtype: DType
    words: tuple[int, ...]

    def bind(self, arguments: Arguments, role: str) -> tuple[Form, int]:
        arguments.values += self.words
        return Form("constant", self.dtype), UNBOUNDED


@dataclass(frozen=True, eq=False)
class Transform(Iterator):
    source: Any
    function: Any
    state: Any

    def bind(self, arguments: Arguments, role: str) -> tuple[Form, int]:
        function = find_function(self.function, 1, self.state, f"the transform of {role}")
        inner, size = arguments.add(self._source_for(function.input_dtype, role), role)
        if self.state is not None:
            arguments.values.append(self.state)
        return Form("transform", function.result_dtype, (inner,), function), size

    def _source_for(self, wanted: DType | None, role: str) -> Any:
        """Gives an untyped `counting` the type that the function takes."""
        source = self.source
        if isinstance(source, range):
            source = _from_range(source, role)
        is_untyped = isinstance(source, Counting) and source.dtype is None
        if is_untyped and wanted is not None and (dtypes.is_real(wanted) or _counts_whole(source, wanted)):
            return replace(source, dtype=wanted)
        return source


def _counts_whole(source: Counting, dtype: DType) -> bool:
    is_whole = isinstance(source.start, int) and isinstance(source.step, int)
    last = source.start if source.size == UNBOUNDED else source.start + max(source.size - 1, 0) * source.step
    return is_whole and dtype.kind in "iu" and _fits(source.start, dtype) and _fits(last, dtype)


@dataclass(frozen=True, eq=False)
class Zipped(Iterator):
    sources: tuple[Any, ...]

    def bind(self, arguments: Arguments, role: str) -> tuple[Form, int]:
        forms, sizes = zip(*[arguments.add(source, role) for source in self.sources], strict=True)
        if len(known := set(sizes) - {UNBOUNDED}) > 1:
            raise rtcx.ArgumentError(f"{role} zips sequences of different lengths: {sorted(known)}.")
        dtype = dtypes.record_of(tuple(form.dtype for form in forms))
        return Form("zipped", _array_form(dtype, role)[0].dtype, forms), min(sizes)


@dataclass(frozen=True, eq=False)
class Gather(Iterator):
    source: Any
    indices: Any

    def bind(self, arguments: Arguments, role: str) -> tuple[Form, int]:
        source, source_size = arguments.add(self.source, role)
        indices, size = arguments.add(self.indices, "indices")
        if indices.dtype.kind not in "iu":
            raise rtcx.ArgumentError(f"{role} must be gathered by integers, got {indices.dtype}.")
        if size and not source_size:
            raise rtcx.ArgumentError(f"{role} is gathered from an empty array, so that no index is valid.")
        arguments.values.append(source_size)
        return Form("gather", source.dtype, (source, indices)), size


def counting(start: Any = 0, step: Any = 1, dtype: Any = None) -> Iterator:
    """`start`, `start + step`, ... with no end. As offsets, `counting(0, width)` gives the rows of a matrix.

    The type is `dtype`, or that of a NumPy `start`, or else int64 or float64.
    """
    chosen = own_dtype(start) if dtype is None else _as_dtype(dtype, "counting")
    start, step = (number.item() if isinstance(number, np.generic) else number for number in (start, step))
    if not all(isinstance(number, numbers.Real) for number in (start, step)):
        raise rtcx.ArgumentError(f"counting needs two real numbers, got {start!r} and {step!r}.")
    if chosen is not None and chosen.kind not in "iu" and not dtypes.is_real(chosen):
        raise rtcx.ArgumentError(f"counting needs an integer or floating-point type, got {chosen}.")
    if chosen.kind in "iu" if chosen is not None else isinstance(start, int) and isinstance(step, int):
        start_type, step_type = _INT64 if chosen is None else chosen, _INT64
    else:
        start_type = step_type = np.dtype(np.float64)
    words_of(start, start_type, "the start of counting")
    words_of(step, step_type, "the step of counting")
    return Counting(start, step, chosen)


def constant(value: Any, dtype: Any = None) -> Iterator:
    """`value`, with no end. The type is `dtype`, or that of a NumPy `value`, or else the one NumPy gives it."""
    if dtype is None and (dtype := own_dtype(value)) is None:
        if not isinstance(value, numbers.Complex):
            raise rtcx.ArgumentError(f"constant needs a number or a NumPy record, or a dtype for {value!r}.")
        dtype = type(value)
    chosen = _as_dtype(dtype, "constant")
    return Constant(chosen, words_of(value, chosen, "constant"))


def transform(source: Any, function: Any, state: Any = None) -> Iterator:
    """`function(source[i])`. As an output, it stores `source[i] = function(result)`.

    Args:
        source: An array or an iterator.
        function: A fragment that provides `U f(T)`, or `U f(State, T)`.
        state: The first argument of `f`, given as for a kernel launch.
    """
    if isinstance(source, rtcx.Fragment):
        raise rtcx.ArgumentError("transform takes the array or iterator first: transform(source, fragment).")
    find_function(function, 1, state, "transform")
    return Transform(source, function, state)


def zipped(*sources: Any) -> Iterator:
    """Records of one item from each source, laid out as a C++ struct. As an output, it splits records up."""
    if not sources:
        raise rtcx.ArgumentError("zipped needs at least one array or iterator.")
    return Zipped(sources)


def gather(source: Any, indices: Any) -> Iterator:
    """`source[indices[i]]`. As an output, it scatters. A negative index counts from the end."""
    return Gather(source, indices)


def without_data(source: Any) -> Any:
    """Returns the same iterator, with each array replaced by its dtype."""
    if isinstance(source, Transform):
        return replace(source, source=without_data(source.source))
    if isinstance(source, Zipped):
        return Zipped(tuple(map(without_data, source.sources)))
    if isinstance(source, Gather):
        return Gather(without_data(source.source), without_data(source.indices))
    has_no_data = source is None or isinstance(source, Iterator | np.dtype | type | str | range)
    return source if has_no_data else layout_of(source, "").dtype
