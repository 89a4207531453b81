"""Reads and checks the arguments of one reduction."""

from __future__ import annotations

import operator
from typing import Any

import rtcx_lab as rtcx
from rtcx_lab.algorithms.arrays import Span, overlap
from rtcx_lab.algorithms.functions import find_function
from rtcx_lab.algorithms.host_values import own_dtype
from rtcx_lab.algorithms.iterators import UNBOUNDED, Arguments, Counting
from rtcx_lab.algorithms.plan import BUILT_IN, Signature


class Call:
    """The arguments of one reduction, as a `Signature` for the build and `Arguments` for the launch."""

    def __init__(
        self, values: Any, offsets: Any, begin: Any, end: Any, op: Any, state: Any, init: Any, out: Any
    ) -> None:
        self.values, self.init, self.out = values, init, out
        self.arguments = arguments = Arguments()
        values_form, self.size = arguments.add(values, "values")

        if offsets is not None and begin is None and end is None:
            self.bounds = {"offsets": offsets}
            form, count = arguments.add(offsets, "offsets")
            if form.kind in ("array", "strided") and count not in (0, UNBOUNDED):
                _check_one_row(offsets, count)
            bounds: tuple[Any, ...] = (form,)
            self.max_segments = count if count in (0, UNBOUNDED) else count - 1
        elif offsets is None and begin is not None and end is not None:
            self.bounds = {"begin": begin, "end": end}
            (begin_form, begins), (end_form, ends) = arguments.add(begin, "begin"), arguments.add(end, "end")
            bounds = begin_form, end_form
            if begins != ends and UNBOUNDED not in (begins, ends):
                raise rtcx.ArgumentError(f"begin has {begins:,} items and end has {ends:,}: they must match.")
            self.max_segments = min(begins, ends)
        else:
            raise rtcx.ArgumentError("Give either offsets, or both begin and end.")

        init_dtype = None if init is None else own_dtype(init)
        if type(op) is not str:
            op = find_function(op, 2, state, "op", values_form.dtype if init_dtype is None else init_dtype)
            if state is not None:
                arguments.values.append(state)
        elif op not in BUILT_IN:
            listed = ", ".join(map(repr, BUILT_IN))
            raise rtcx.ArgumentError(f"op must be {listed} or a fragment from rtcx.compile, got {op[:60]!r}.")
        elif state is not None:
            raise rtcx.ArgumentError(f"op={op!r} takes no state.")

        self.inputs = len(arguments.spans)
        out_form, self.out_size = (None, UNBOUNDED) if out is None else arguments.add(out, "out")
        self.signature = Signature(values_form, bounds, op, init_dtype, out_form)

    def segments(self, given: Any) -> int:
        """Returns the number of segments. `given` is the caller's `num_segments`."""
        if self.arguments.missing_array:
            raise rtcx.ArgumentError(
                f"{self.arguments.missing_array} needs an array here. A dtype is enough only to build."
            )
        count = self.max_segments if given is None else self._checked_count(given)
        if count == UNBOUNDED:
            count = self._rows() if self.out_size == UNBOUNDED else self.out_size
        if self.out_size not in (count, UNBOUNDED):
            raise rtcx.ArgumentError(f"out has {self.out_size:,} items, but there are {count:,} segments.")
        for role, bound in self.bounds.items():
            if type(bound) is Counting:
                bound.check_wrapping(count + (role == "offsets"), role)
        return count

    def has_only_dense_arrays(self) -> bool:
        forms = self.signature.values, *self.signature.bounds, self.signature.out
        return all(form is None or form.kind == "array" for form in forms)

    def check_overlap(self, temp: Span | None) -> None:
        """Refuses outputs that share memory with another array, which other warps may still be reading."""
        spans = self.arguments.spans if temp is None else [*self.arguments.spans, temp]
        for number in range(self.inputs, len(spans)):
            _, size, stride, width = span = spans[number]
            if size > 1 and abs(stride) < width:
                raise rtcx.ArgumentError("out has items that share memory, as a broadcast array does. Pass a copy.")
            for other in spans[:number]:
                if overlap(span, other):
                    raise rtcx.ArgumentError("out and temp must not share memory with each other or with an input.")

    def _checked_count(self, given: Any) -> int:
        count = operator.index(given) if hasattr(given, "__index__") else -1
        if not 0 <= count < UNBOUNDED:
            raise rtcx.ArgumentError(f"num_segments needs a whole number from 0 up, got {given!r}.")
        if count > self.max_segments:
            raise rtcx.ArgumentError(f"num_segments is {count:,}, but the offsets give {self.max_segments:,}.")
        return count

    def _rows(self) -> int:
        offsets = self.bounds.get("offsets")
        if isinstance(offsets, Counting) and self.size != UNBOUNDED and offsets.step > 0:
            rows, rest = divmod(self.size - offsets.start, offsets.step)
            if rows >= 0 and not rest:
                return int(rows)
            raise rtcx.ArgumentError(
                f"{self.size:,} values do not make whole rows of {offsets.step:,} from {offsets.start:,} on. "
                "Pass num_segments or out."
            )
        raise rtcx.ArgumentError(
            "The offsets have no end, so the number of segments is unknown. Pass num_segments or out."
        )


def _check_one_row(offsets: Any, count: int) -> None:
    """Refuses a table of (begin, end) pairs, which would be misread as one row of offsets."""
    shape = getattr(offsets, "shape", ())
    if len(shape) > 1 and count not in shape:
        raise rtcx.ArgumentError(
            f"offsets needs one row of n + 1 integers, got shape {tuple(shape)}. "
            "For pairs, pass begin=offsets[:, 0] and end=offsets[:, 1]."
        )
