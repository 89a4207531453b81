"""Generates, for one signature, straight-line code for the common launch: CuPy arrays and plain numbers.

It raises no errors of its own: any other launch goes to the argument checker.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rtcx_lab.backends.cuda import faults
from rtcx_lab.backends.cuda.device_output import device_output
from rtcx_lab.backends.cuda.driver import call, cupy
from rtcx_lab.backends.cuda.launch_block import STREAM_FORMAT, STREAM_OFFSET
from rtcx_lab.launch.arguments import Signature, Slot

Binder = Callable[..., Callable[..., None]]

_INTEGERS = frozenset({int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])})
_REALS = frozenset({float, int, np.float32, np.float64})
# The `struct` module's code for each NumPy type.
_CODES = dict(zip(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"), "bBhHiIqQefd", strict=True))

# `struct` itself refuses a number that overflows its type. Each launch in flight has a block of its own.
TEMPLATE = """
def bind(general, stale, entries, new_block, tag, on_stream, stream):
    blocks = []
    def launch(*args):
        try:
            [{names}] = args
            device = {device}
            if not stale and {tests}:
                launch_kernel, function = entries[device]
                owner = stream or current_stream(device)
                handle = owner.ptr
                memory, config, parameters = block = blocks.pop() if blocks else new_block()
                pack_into(memory, {offset}, handle, {values})
                {before}
                failed = launch_kernel(config, function, parameters, None)
                blocks.append(block)
            else:
                failed = True
        except (ValueError, LookupError, OverflowError, RuntimeError, struct_error):
            failed = True
        if failed:
            return general(*args)
        launched[tag] = device
        if handle:
            on_stream(device, handle, owner)
    return launch
"""


class _Step(NamedTuple):
    offset: int
    code: str
    test: str
    value: str
    dtype: Any = None


def fast_binder(signature: Signature, prints: bool) -> Binder | None:
    """Returns the function that makes launchers, or None if some parameter always needs the argument checker."""
    steps = [_step(number, slot) for number, slot in enumerate(signature.slots)]
    known = tuple(step for step in steps if step)
    return compile_binder(known, prints) if len(known) == len(steps) else None


@functools.cache
def _has_one_gpu() -> bool:
    return bool(call("cuDeviceGetCount") == 1)


def _step(number: int, slot: Slot) -> _Step | None:
    a, ctype = f"a{number}", slot.type
    if ctype.kind == "pointer" and ctype.target.kind in ("scalar", "void"):
        tests = [f"type({a}) is ndarray", f"{a}._c_contiguous"]
        tests += [] if _has_one_gpu() else [f"{a}.data.device_id == device"]
        tests.append(f"not (p{number} := {a}.data.ptr) & {(ctype.target.alignment or 1) - 1}")
        tests += [f"({a}.dtype is t{number} or {a}.dtype == t{number})"] if ctype.target.kind == "scalar" else []
        test = f"({' and '.join(tests)} or {a} is None and not (p{number} := 0))"
        return _Step(slot.offset, "Q", test, f"p{number}", ctype.target.dtype)
    if ctype.kind != "scalar" or ctype.dtype is None:
        return None
    if ctype.dtype.kind == "b":
        return _Step(slot.offset, "?", f"type({a}) is bool", a)
    if (code := _CODES.get(ctype.dtype.str[1:])) is None:
        return None
    return _Step(slot.offset, code, f"type({a}) in {'reals' if ctype.dtype.kind == 'f' else 'integers'}", a)


@functools.lru_cache(maxsize=256)
def compile_binder(steps: tuple[_Step, ...], prints: bool) -> Binder:
    layout, end = STREAM_FORMAT, 0
    for step in steps:
        layout += f"{step.offset - end}x{step.code}"
        end = step.offset + struct.calcsize("<" + step.code)
    namespace: dict[str, Any] = {
        "ndarray": cupy().ndarray,
        "get_device": cupy().cuda.runtime.getDevice,
        "current_stream": cupy().cuda.get_current_stream,
        "integers": _INTEGERS,
        "reals": _REALS,
        "pack_into": struct.Struct(layout).pack_into,
        "struct_error": struct.error,
        "catch_output": device_output.start,
        "launched": faults.launched,
        **{f"t{number}": step.dtype for number, step in enumerate(steps)},
    }
    source = TEMPLATE.format(
        names=", ".join(f"a{number}" for number in range(len(steps))),
        device="0" if _has_one_gpu() else "get_device()",
        offset=STREAM_OFFSET,
        before="catch_output()" if prints else "",
        tests=" and ".join(step.test for step in steps) or "True",
        values=", ".join(step.value for step in steps),
    )
    exec(compile(source, "<rtcx-lab launch>", "exec"), namespace)
    binder: Binder = namespace["bind"]
    return binder
