"""Comparisons and selection."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rtcx_lab.backends.simulator.instructions.float import Operation, format_of
from rtcx_lab.backends.simulator.machine.code import Reader, Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder, apply, decodes, items
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.machine.types import (
    BITS,
    DTYPES,
    FLOATS,
    HALVES,
    INTEGERS,
    Array,
    uniform,
)

_VALUES = (*BITS, *INTEGERS, "f32", "f64")
_ORDERED: dict[str, Operation] = {
    "eq": np.equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_INTEGER_TESTS: dict[str, Operation] = {
    **_ORDERED,
    "ne": np.not_equal,
    "lo": np.less,
    "ls": np.less_equal,
    "hi": np.greater,
    "hs": np.greater_equal,
}
_FLOAT_TESTS: dict[str, Operation] = {
    **_ORDERED,
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}
_COMBINE: dict[str, Operation] = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}
_CLASSES: dict[str, Operation] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda a: ~np.isnan(a),
    "notanumber": np.isnan,
    "normal": lambda a: np.isfinite(a) & ((np.abs(a) >= np.finfo(a.dtype).tiny) | (a == 0)),
    "subnormal": lambda a: (np.abs(a) < np.finfo(a.dtype).tiny) & (a != 0),
}
_TRUE_BITS = {"f32": 0x3F800000, "f16": 0x3C00, "bf16": 0x3F80}


def _test(decoder: Decoder, type_: str) -> Operation:
    if type_ not in FLOATS:
        return _INTEGER_TESTS[decoder.require(*_INTEGER_TESTS)]
    test, format_ = _FLOAT_TESTS[decoder.require(*_FLOAT_TESTS)], format_of(type_)
    if decoder.flag("ftz") and type_ != "f64":
        return lambda a, b: test(format_.widen(format_.flush(a)), format_.widen(format_.flush(b)))
    return (lambda a, b: test(format_.widen(a), format_.widen(b))) if type_ in HALVES else test


def _comparison(decoder: Decoder, type_: str, count: int) -> tuple[Callable[..., list[Array]], list[Reader]]:
    """Gives `count` results. The second is the upper half's for a packed type, else the opposite."""
    test, combine = _test(decoder, type_), decoder.take(*_COMBINE)
    decoder.expect(4 if combine else 3)
    sources = [decoder.source(*pair) for pair in zip(decoder.operands[1:], (type_, type_, "pred"), strict=False)]

    def compare(a: Array, b: Array, *other: Array) -> list[Array]:
        if type_.endswith("x2"):
            results = [test((a >> shift).astype(np.uint16), (b >> shift).astype(np.uint16)) for shift in (0, 16)]
        else:
            results = [test(a, b)]
            if count == 2:
                results.append(~results[0])
        return [_COMBINE[combine](result, *other) for result in results] if combine else results

    return compare, sources


@decodes("setp")
def _set_predicate(decoder: Decoder) -> Step:
    type_ = decoder.require(*_VALUES, *HALVES)
    targets = items(decoder.operands[0])
    compare, sources = _comparison(decoder, type_, len(targets))
    writers = [decoder.destination(target, "pred") for target in targets]

    def step(group: Group) -> None:
        for write, result in zip(writers, compare(*[source(group) for source in sources]), strict=False):
            write(group, result)

    return step


@decodes("set")
def _set(decoder: Decoder) -> Step:
    result_type = decoder.require("u16", "s16", "u32", "s32", "f32", *HALVES)
    type_ = decoder.require(*_VALUES, *HALVES)
    compare, sources = _comparison(decoder, type_, 1)
    is_packed = type_.endswith("x2")
    bits = f"b{8 * DTYPES[result_type].itemsize}"
    true = uniform(_TRUE_BITS.get(result_type.removesuffix("x2"), 0xFFFF if is_packed else -1), bits)

    def encode(*operands: Array) -> Array:
        results = compare(*operands)
        return np.asarray(results[0] * true | results[1] * true << 16 if is_packed else results[0] * true)

    return apply(encode, decoder.destination(decoder.operands[0], bits), sources)


def _choose(a: Array, b: Array, condition: Array) -> Array:
    return (a if condition[0] else b) if len(condition) == 1 else np.where(condition, a, b)


@decodes("selp")
def _select(decoder: Decoder) -> Step:
    type_ = decoder.require(*_VALUES)
    return decoder.compute(_choose, type_, type_, type_, "pred")


@decodes("slct")
def _select_by_sign(decoder: Decoder) -> Step:
    type_, sign_type = decoder.require(*_VALUES), decoder.require("s32", "f32")
    flush: Operation = format_of("f32").flush if sign_type == "f32" and decoder.flag("ftz") else np.asarray
    return decoder.compute(lambda a, b, c: _choose(a, b, flush(c) >= 0), type_, type_, type_, sign_type)


@decodes("testp")
def _classify(decoder: Decoder) -> Step:
    return decoder.compute(_CLASSES[decoder.require(*_CLASSES)], "pred", decoder.require("f32", "f64"))
