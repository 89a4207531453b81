"""Generates, for one signature, straight-line code for the common launch: CuPy arrays and plain numbers.

It only ever accepts. Whatever it is unsure of goes to the argument checker, which has the last word.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rtcx_lab.analysis._arguments import Signature, Slot
from rtcx_lab.runtime import _faults
from rtcx_lab.runtime._driver import cupy
from rtcx_lab.runtime._launch_block import CONFIG_FORMAT, launch_function

Binder = Callable[..., Callable[..., None]]

_INTEGERS = frozenset({int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])})
_REALS = frozenset({float, int, np.float32, np.float64})
_CODES = {
    "i1": "b",
    "u1": "B",
    "i2": "h",
    "u2": "H",
    "i4": "i",
    "u4": "I",
    "i8": "q",
    "u8": "Q",
    "f2": "e",
    "f4": "f",
    "f8": "d",
}

# `struct` itself refuses a number that overflows its type.
_TEMPLATE = """
def bind(general, functions, blocks, new_block, tag, before, on_stream, stream, gx, gy, gz, bx, by, bz, shared):
    def launch(*args):
        try:
            [{names}] = args
            device = get_device()
            if {tests}:
                function = functions[device]
                owner = stream or current_stream(device)
                handle = owner.ptr
                block = blocks.pop() if blocks else new_block()
                memory, parameters = block
                pack_into(memory, 0, gx, gy, gz, bx, by, bz, shared, handle, {values})
                if before:
                    before()
                status = launch_kernel(memory, function, parameters, None)
                blocks.append(block)
            else:
                status = 1
        except (ValueError, LookupError, OverflowError, RuntimeError, struct_error):
            status = 1
        if status:
            return general(args)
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


def fast_binder(signature: Signature) -> Binder | None:
    """None if some parameter always needs the argument checker."""
    steps = [_step(number, slot) for number, slot in enumerate(signature.slots)]
    known = tuple(step for step in steps if step)
    return _compile(known) if len(known) == len(steps) else None


def _step(number: int, slot: Slot) -> _Step | None:
    a, ctype = f"a{number}", slot.type
    if ctype.kind == "pointer" and ctype.target.kind in ("scalar", "void"):
        tests = [f"type({a}) is ndarray", f"{a}._c_contiguous", f"(m := {a}.data).device_id == device"]
        tests.append(f"not (p{number} := m.ptr) & {(ctype.target.alignment or 1) - 1}")
        tests += [f"{a}.dtype == t{number}"] if ctype.target.kind == "scalar" else []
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
def _compile(steps: tuple[_Step, ...]) -> Binder:
    layout, end = CONFIG_FORMAT, 0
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
        "launch_kernel": launch_function(),
        "launched": _faults.launched,
        **{f"t{number}": step.dtype for number, step in enumerate(steps)},
    }
    source = _TEMPLATE.format(
        names=", ".join(f"a{number}" for number in range(len(steps))),
        tests=" and ".join(step.test for step in steps) or "True",
        values=", ".join(step.value for step in steps),
    )
    exec(compile(source, "<rtcx-lab launch>", "exec"), namespace)
    binder: Binder = namespace["bind"]
    return binder
