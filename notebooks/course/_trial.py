"""Runs a learner's kernel on the simulator, and turns whatever goes wrong into a `Mistake`."""

from __future__ import annotations

import contextlib
import io
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import rtcx_lab as rtcx
from course._answers import code_of
from course._comparing import Slip, compare
from course._findings import require_no_race, require_set_values
from course._mistake import Mistake

SECONDS = 10.0
_PRINTED_LINES = 8
_FAULT_HINTS = {
    "deadlock": "Some threads wait for others that never come. Every thread must reach each `__syncthreads()`, and "
    "every lane in a shuffle's mask must reach that shuffle. Put the `if` around the work, not around these.",
    "time limit|timeout|timed out": "A loop never ends. Does its variable change on every round, and in the right "
    "direction? A step or a stride can become 0.",
    "misaligned": "A vector such as `float4` must start on a multiple of its size. Use single elements here.",
    "mask": "A lane must be in the mask that it passes. For a whole warp, the mask is `0xffffffff`.",
}
_NEGATIVE_INDEX = (
    "Unlike NumPy, C++ does not count a negative index from the end: `x[-1]` lies before the array. "
    "The last element is `x[n - 1]`."
)
# A barrier that fails unless the whole block is at it.
_COUNTED_BARRIER = "(__syncthreads_count(1) == blockDim.x * blockDim.y * blockDim.z ? void() : __trap())"


@dataclass(frozen=True)
class Hints:
    """What to suggest for each way of failing, where no known slip explains it."""

    start: str
    """Nothing was written."""
    wrong: str
    """Values are wrong."""
    gaps: str = "Which threads write, and where? Every element of the result needs one."
    outside: str = "The last block may have more threads than there are elements. Guard with `if (i < n)`."
    outside_shared: str = "An index into shared memory counts within the block, and must stay below the array's size."
    same_place: str = "Two threads write to one place. Give each its own, or put a barrier between them."
    in_global: str = "Give each element of the result one thread, and let no other thread read or write it."
    """Threads race in global memory, though the result is right."""


class Trial:
    """`code` has the kernel that `signature` names. `answer` is the learner's fragment, if `code` is a library."""

    def __init__(
        self, code: rtcx.Fragment | rtcx.Library, signature: str, hints: Hints, answer: rtcx.Fragment | None = None
    ) -> None:
        self._signature, self._hints = signature, hints
        self._name = signature.partition("(")[0]
        self._answer = code if isinstance(code, rtcx.Fragment) else answer
        try:
            self.kernel = code[self._name]
        except rtcx.UnknownNameError as error:
            raise Mistake(f"There is no kernel `{self._name}`.", self._signature_hint(), str(error)) from None

    def run(
        self,
        grid: Any,
        block: Any,
        arguments: Mapping[str, Any],
        expected: Mapping[str, Any],
        slips: Sequence[Slip] = (),
        outside: str = "",
    ) -> rtcx.Trace:
        """Launches on copies of `arguments`. Those in `expected` must end up so, and the others must not change."""
        case = _describe(grid, block, arguments)
        after = {name: _copy(value) for name, value in arguments.items()}
        printed = io.StringIO()
        try:
            with contextlib.redirect_stdout(printed):
                trace = self._simulate(grid, block, after, case, outside or self._hints.outside)
            self._require_no_race((race for race in trace.races if race.space != "global"), case)
            require_set_values(trace.unwritten_reads, case, self.quote)
            # A race in global memory usually comes from a wrong index, which the result shows better.
            self._compare(arguments, after, expected, case, slips)
            self._require_no_race(trace.races, case)
        except Mistake as mistake:
            if lines := printed.getvalue().splitlines()[:_PRINTED_LINES]:
                mistake.listing = "\n".join([mistake.listing, "The kernel began by printing:", *lines]).strip()
            raise
        return trace

    def run_strictly(self, grid: Any, block: Any, arguments: Mapping[str, Any]) -> None:
        """Finds two mistakes that the memory model allows: exiting before a barrier, and `volatile` between warps."""
        assert self._answer
        source = re.sub(r"\b__syncthreads\s*\(\s*\)", _COUNTED_BARRIER, code_of(self._answer))
        kernel = self._rebuilt(re.sub(r"(?<!asm )\bvolatile\b", "", source))
        case = _describe(grid, block, arguments)
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                trace = _launch(kernel, grid, block, [_copy(value) for value in arguments.values()])
        except rtcx.KernelFault as fault:
            raise Mistake(
                f"{case}, only some threads of a block reached a barrier.",
                "The result was right by luck. Move `__syncthreads()` out of the `if`, and let no thread `return` "
                "before it.",
                self.quote(fault.file, fault.line),
            ) from None
        self._require_no_race(trace.races, case)

    def count_calls(self, atomic: str, grid: Any, block: Any, arguments: Mapping[str, Any]) -> int:
        """How many times threads call this atomic on `out`."""
        assert self._answer
        source = re.sub(rf"(::)?\b{atomic}\b", "[](int* to, int) { return atomicAdd(to, 1); }", code_of(self._answer))
        counted = {**arguments, "out": np.zeros(1, "int32")}
        with contextlib.redirect_stdout(io.StringIO()):
            _launch(self._rebuilt(source), grid, block, list(counted.values()))
        return int(counted["out"][0])

    def quote(self, file: str | None, line: int | None) -> str:
        """A line of the learner's code. Empty if the place is elsewhere."""
        if not self._answer or file != self._answer.name or not line:
            return ""
        return "".join(self._answer.source.split("\n")[line - 1 : line]).strip()

    def _rebuilt(self, source: str) -> rtcx.Kernel:
        assert self._answer
        try:
            return rtcx.compile(source, name=self._answer.name)[self._name]
        except (rtcx.CompileError, rtcx.LinkError):
            raise Mistake(
                "The checker compiles your source once more, and it does not build alone.",
                "Keep the whole answer in its cell, with no options on the first line and no header cells.",
            ) from None

    def _simulate(self, grid: Any, block: Any, arguments: Mapping[str, Any], case: str, outside: str) -> rtcx.Trace:
        try:
            return _launch(self.kernel, grid, block, list(arguments.values()))
        except rtcx.ArgumentError as error:
            raise Mistake(
                "The kernel's parameters are not the exercise's.", self._signature_hint(), str(error)
            ) from None
        except rtcx.KernelFault as fault:
            line = self.quote(fault.file, fault.line)
            listing = f"{fault}\n    {line}".strip()
            hint = self._fault_hint(str(fault).partition(":")[2], outside)
            if re.search(r"\w\[-\d", str(fault)) and re.search(r"\[\s*[-~]", line):
                hint = _NEGATIVE_INDEX
            raise Mistake(f"{case}, the kernel failed.", hint, listing) from None

    def _fault_hint(self, message: str, outside: str) -> str:
        if "out-of-bounds" in message:
            parameters = re.findall(r"(\w+)[,)]", self._signature)
            array = re.search(r"\((\w+) has ", message)
            in_shared = "shared" in message or (array and array[1] not in parameters)
            if in_shared and self._answer and re.search(r"\bextern\s+__shared__", code_of(self._answer)):
                return "The checker's launch gives no dynamic shared memory. Drop `extern`, and give the array a size."
            return self._hints.outside_shared if in_shared else outside
        known = (hint for words, hint in _FAULT_HINTS.items() if re.search(words, message, re.IGNORECASE))
        return next(known, "Work out by hand what the thread that the message names does on that line.")

    def _compare(
        self,
        before: Mapping[str, Any],
        after: Mapping[str, Any],
        expected: Mapping[str, Any],
        case: str,
        slips: Sequence[Slip],
    ) -> None:
        hints = self._hints
        for name, value in before.items():
            if name in expected:
                compare(name, value, after[name], expected[name], case, slips, hints.start, hints.gaps, hints.wrong)
            elif not np.array_equal(value, after[name]):
                raise Mistake(f"{case}, the kernel changed `{name}`.", f"`{name}` is an input: only read it.")

    def _require_no_race(self, races: Iterable[rtcx.Race], case: str) -> None:
        is_volatile = self._answer is not None and "volatile" in code_of(self._answer)
        remark = " `volatile` orders nothing between threads." if is_volatile else ""
        require_no_race(races, case, self.quote, self._hints.same_place, self._hints.in_global, remark)

    def _signature_hint(self) -> str:
        return f"The checker launches `__global__ void {self._signature}`. Keep that line as it is."


def _launch(kernel: rtcx.Kernel, grid: Any, block: Any, values: Sequence[Any]) -> rtcx.Trace:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rtcx.RtcxWarning)  # the trace has them all
        return kernel.simulate(timeout=SECONDS)[grid, block](*values)


def _copy(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


def _describe(grid: Any, block: Any, arguments: Mapping[str, Any]) -> str:
    sizes = ", ".join(f"{name} = {value}" for name, value in arguments.items() if not isinstance(value, np.ndarray))
    return f"Launched as `[{grid}, {block}]`" + (f" with {sizes}" if sizes else "")
