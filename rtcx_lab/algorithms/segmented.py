"""`segmented_reduce`, and its build-once form."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

import rtcx_lab as rtcx
from rtcx_lab.algorithms import dtypes
from rtcx_lab.algorithms.call import Call
from rtcx_lab.algorithms.functions import needs_state
from rtcx_lab.algorithms.host_values import own_dtype
from rtcx_lab.algorithms.iterators import without_data
from rtcx_lab.algorithms.reducer import Reducer

default_reducer = Reducer()


def segmented_reduce(
    values: Any,
    offsets: Any = None,
    op: Any = "sum",
    init: Any = None,
    out: Any = None,
    stream: Any = None,
    *,
    begin: Any = None,
    end: Any = None,
    state: Any = None,
    num_segments: int | None = None,
    validate: bool = False,
) -> Any:
    """Reduces each segment of `values`, from left to right, starting with `init`. It does not wait for the GPU.

    Args:
        values: An array or an iterator.
        offsets: n + 1 integers. Segment i is `values[offsets[i]:offsets[i + 1]]`.
        op: `"sum"`, `"prod"`, `"min"`, `"max"`, or a fragment that provides an associative `T op(T, T)`.
        init: By default the identity of a built-in `op`. A NumPy scalar or record also sets the type to reduce in.
        out: An array or an iterator for the n results. By default a new array.
        stream: By default CuPy's current one.
        begin, end: n integers each, in place of `offsets`. Segments may then overlap or come in any order.
        state: The first argument of `T op(State, T, T)`, given as for a kernel launch.
        num_segments: n, where neither the offsets nor `out` have a length.
        validate: Waits for the GPU, and raises `ArgumentError` for the first offset or index that is out of range.
            Without it, a segment is cut to the part that lies inside `values`.

    Returns:
        `out`.
    """
    sources = values, offsets, begin, end, out, None
    return default_reducer.run(Call, sources, op, state, init, num_segments, stream, validate)


class SegmentedReduce:
    """`segmented_reduce`, built once for one operator and one set of types, and then called with arrays of any size.

    It takes the arguments of `segmented_reduce`, with a dtype allowed in the place of any array, and keeps none of
    the arrays but `state`. Without `offsets`, `begin` and `end`, it builds for int64 offsets. `state` may be left
    to the calls.

    Args:
        arch: The target, such as `"sm_90"`. Building needs no GPU.
        options: For the link, as in `rtcx.link`.
    """

    def __init__(
        self,
        values: Any,
        offsets: Any = None,
        op: Any = "sum",
        init: Any = None,
        out: Any = None,
        *,
        begin: Any = None,
        end: Any = None,
        state: Any = None,
        arch: str | int | None = None,
        options: str | Iterable[str] = (),
    ) -> None:
        if offsets is None and begin is None and end is None:
            offsets = np.int64
        self._op, self._init, self._state = op, init, state
        self._reducer: Reducer | None = Reducer(arch, options if isinstance(options, str) else tuple(options or ()))
        call = Call(values, offsets, begin, end, op, self._state_to_build(), init, out)
        plan = self._reducer.plan(call)
        if init is not None:
            plan.init_words(init)
        self._sources = tuple(map(without_data, (values, offsets, begin, end, out)))
        self._values_dtype, self._dtype = call.signature.values.dtype, plan.dtype

    @property
    def library(self) -> rtcx.Library:
        """The linked kernels. It follows edits to a live fragment."""
        reducer, (values, offsets, begin, end, out) = self._open(), self._sources
        call = Call(values, offsets, begin, end, self._op, self._state_to_build(), self._init, out)
        return reducer.plan(call).library

    def __call__(
        self,
        values: Any,
        offsets: Any = None,
        *,
        begin: Any = None,
        end: Any = None,
        init: Any = None,
        out: Any = None,
        state: Any = None,
        temp: Any = None,
        stream: Any = None,
        num_segments: int | None = None,
        validate: bool = False,
    ) -> Any:
        """As `segmented_reduce`. `init` and `state` default to those it was built with.

        Args:
            temp: An array of at least `temp_bytes(...)` bytes. By default they come from CuPy's pool.
        """
        sources = values, offsets, begin, end, out, temp
        state, init = self._state if state is None else state, self._init if init is None else init
        return self._open().run(self._read, sources, self._op, state, init, num_segments, stream, validate)

    def temp_bytes(
        self,
        values: Any,
        offsets: Any = None,
        *,
        begin: Any = None,
        end: Any = None,
        out: Any = None,
        num_segments: int | None = None,
    ) -> int:
        """Returns the bytes of temporary memory for a call, which depend only on the arrays' lengths."""
        reducer = self._open()
        call = self._read(values, offsets, begin, end, self._op, self._state_to_build(), self._init, out)
        return reducer.plan(call).schedule(call.segments(num_segments), call.size).temp_bytes

    def close(self) -> None:
        """Frees the kernels, and the memory that was taken from the pool for captured graphs."""
        self._reducer = self._op = self._state = None
        self._sources = (None,) * len(self._sources)

    def __enter__(self) -> SegmentedReduce:
        self._open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        closed = "" if self._reducer else ", closed"
        return f"<SegmentedReduce of {self._values_dtype} in {self._dtype}{closed}>"

    def _open(self) -> Reducer:
        if self._reducer is None:
            raise rtcx.RtcxError("This SegmentedReduce is closed. Make a new one.")
        return self._reducer

    def _state_to_build(self) -> Any:
        """Returns the state, or a placeholder if it is left to the calls: a build needs only the signature."""
        return np.uint8 if self._state is None and needs_state(self._op) else self._state

    def _read(self, values: Any, offsets: Any, begin: Any, end: Any, op: Any, state: Any, init: Any, out: Any) -> Call:
        """Reads a call's arguments, and checks them against the types that this was built for."""
        call = Call(values, offsets, begin, end, op, state, self._init, out)
        if call.signature.values.dtype != self._values_dtype:
            raise rtcx.ArgumentError(
                f"This SegmentedReduce was built for values of {self._values_dtype}, got {call.signature.values.dtype}."
            )
        dtype = own_dtype(init)
        if dtype is not None and dtype != self._dtype and not dtypes.same_layout(dtype, self._dtype):
            raise rtcx.ArgumentError(
                f"This SegmentedReduce was built to reduce in {self._dtype}, but init is {dtype}. "
                "Build one with that init, or pass a Python value."
            )
        call.init = init
        return call
