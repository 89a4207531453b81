"""Floating-point arithmetic in float64, float32, half and bfloat16, single or packed in pairs.

An approximate instruction gives the exact function's rounded value, which is inside its error bound.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from rtcx_lab.backends.simulator.machine import double
from rtcx_lab.backends.simulator.machine.code import Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes
from rtcx_lab.backends.simulator.machine.rounding import FORMATS, MODES, Format, canonical, fma_single, sum_for_rounding
from rtcx_lab.backends.simulator.machine.types import FLOATS, Array, as_bits

Operation = Callable[..., Array]

_ONE = np.ones(1)
_ARITY = {"add": 2, "sub": 2, "mul": 2, "div": 2, "fma": 3, "mad": 3, "sqrt": 1, "rcp": 1}
_NEAREST: dict[str, Operation] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "sqrt": np.sqrt,
    "rcp": np.reciprocal,
}
_DOUBLE: dict[str, Operation] = {
    "add": double.add,
    "sub": lambda a, b, mode: double.add(a, -b, mode),
    "mul": double.multiply,
    "div": double.divide,
    "fma": double.fma,
    "sqrt": double.square_root,
    "rcp": lambda a, mode: double.divide(_ONE, a, mode),
}
# Products are exact in float64. Quotients and roots are never so near a boundary as to cross it.
_WIDENED: dict[str, Operation] = {
    "add": sum_for_rounding,
    "sub": lambda a, b, mode: sum_for_rounding(a, -b, mode),
    "fma": lambda a, b, c, mode: sum_for_rounding(a * b, c, mode),
}
_APPROXIMATE: dict[str, Operation] = {
    "sqrt": np.sqrt,
    "rcp": np.reciprocal,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "sin": np.sin,
    "cos": np.cos,
    "lg2": np.log2,
    "ex2": np.exp2,
    "tanh": np.tanh,
}


def format_of(type_: str) -> Format:
    return FORMATS[type_.removesuffix("x2")]


def in_pairs(operation: Operation) -> Operation:
    """Applies a 16-bit operation to both halves of 32-bit operands."""

    def packed(*operands: Array) -> Array:
        low = operation(*(operand.astype(np.uint16) for operand in operands))
        high = operation(*((operand >> 16).astype(np.uint16) for operand in operands))
        return np.asarray(high.astype(np.uint32) << 16 | low)

    return packed


def widened(format_: Format, operation: Operation, mode: str = "rn") -> Operation:
    return lambda *operands: format_.narrow(operation(*map(format_.widen, operands)), mode)


def rounded(name: str, format_: Format, mode: str) -> Operation:
    """The correctly rounded operation."""
    if format_.name == "f64":
        return _NEAREST[name] if mode == "rn" and name in _NEAREST else partial(_DOUBLE[name], mode=mode)
    if format_.name == "f32" and mode == "rn":
        return fma_single if name == "fma" else lambda *operands: canonical(_NEAREST[name](*operands))
    return widened(format_, _before_rounding(name, mode), mode)


def _before_rounding(name: str, mode: str) -> Operation:
    return partial(_WIDENED[name], mode=mode) if name in _WIDENED else _NEAREST[name]


def _minding_underflow(name: str, format_: Format, mode: str, operation: Operation) -> Operation:
    """Under `ftz`, a result that only subnormal rounding lifted to the smallest normal number is zero."""

    def checked(*operands: Array) -> Array:
        result = operation(*operands)
        if not (np.abs(format_.widen(result)) == format_.smallest_normal).any():
            return result
        return format_.narrow_flushing(_before_rounding(name, mode)(*map(format_.widen, operands)), mode)

    return checked


def saturate(wide: Array) -> Array:
    """Clamps to [0, 1]. NaN becomes 0."""
    return np.where(wide > 0, np.minimum(wide, 1), 0.0)


def rectify(wide: Array) -> Array:
    return np.where(wide <= 0, 0.0, wide)


def flushing(format_: Format, operation: Operation) -> Operation:
    return lambda *operands: format_.flush(operation(*map(format_.flush, operands)))


def chained(first: Operation, second: Operation) -> Operation:
    return lambda *operands: second(first(*operands))


def _finish(decoder: Decoder, type_: str, operation: Operation, arity: int) -> Step:
    """Adds what the `ftz`, `sat`, `relu` and `x2` forms do."""
    format_ = format_of(type_)
    if decoder.flag("ftz"):
        operation = flushing(format_, operation)
    if clamp := decoder.take("sat", "relu"):
        operation = chained(operation, widened(format_, saturate if clamp == "sat" else rectify))
    return decoder.compute(in_pairs(operation) if type_.endswith("x2") else operation, *[type_] * (arity + 1))


@decodes("sqrt", "rcp", "add", "sub", "mul", "div", "fma", "mad", family="float")
def _arithmetic(decoder: Decoder) -> Step:
    if "approx" in decoder.modifiers and decoder.opcode != "div":
        return _approximate(decoder)
    type_ = decoder.require(*FLOATS)
    name = "fma" if decoder.opcode == "mad" else decoder.opcode
    format_, mode = format_of(type_), decoder.take(*MODES) or "rn"
    operation = rounded(name, format_, mode)
    if "ftz" in decoder.modifiers:
        operation = _minding_underflow(name, format_, mode, operation)
    if name == "div" and type_ == "f32" and decoder.take("approx", "full") == "approx":
        operation = widened(FORMATS["f32"], _divide_approximately)
    return _finish(decoder, type_, operation, _ARITY[name])


def _divide_approximately(a: Array, b: Array) -> Array:
    # It multiplies by a reciprocal, which for such divisors is flushed to zero.
    return np.where(np.abs(b) > 2.0**126, a * np.copysign(0.0, b), a / b)


@decodes("rsqrt", "sin", "cos", "lg2", "ex2", "tanh", family="float")
def _approximate(decoder: Decoder) -> Step:
    decoder.require("approx")
    type_ = decoder.require(*FLOATS)
    function = _APPROXIMATE[decoder.opcode]
    if type_ == "f64" and "ftz" in decoder.modifiers:
        # These forms read and write only the upper word.
        return _finish(decoder, type_, lambda a: _upper_word(function(_upper_word(a))), 1)
    return _finish(decoder, type_, widened(format_of(type_), function), 1)


def _upper_word(value: Array) -> Array:
    bits = np.where(np.isnan(value), np.uint64(0x7FFFFFFF << 32), as_bits(value))
    return np.asarray(bits & np.uint64(0xFFFFFFFF << 32)).view(np.float64)


@decodes("abs", "neg", family="float")
def _sign(decoder: Decoder) -> Step:
    type_ = decoder.require(*FLOATS)
    operation = np.abs if decoder.opcode == "abs" else np.negative
    if type_ == "f32":
        return _finish(decoder, type_, chained(operation, canonical), 1)
    return _finish(decoder, type_, widened(format_of(type_), operation), 1)


@decodes("copysign", family="float")
def _copy_sign(decoder: Decoder) -> Step:
    type_ = decoder.require("f32", "f64")
    return decoder.compute(lambda sign, size: np.copysign(size, sign), type_, type_, type_)


@decodes("min", "max", family="float")
def _extreme(decoder: Decoder) -> Step:
    type_ = decoder.require(*FLOATS)
    return _finish(decoder, type_, extreme(format_of(type_), decoder.opcode == "min", decoder.flag("NaN")), 2)


def extreme(format_: Format, is_minimum: bool, keeps_nan: bool = False) -> Operation:
    def choose(a: Array, b: Array) -> Array:
        # -0 counts as less than +0.
        is_a = (a < b if is_minimum else a > b) | ((a == b) & (np.signbit(a) == is_minimum))
        return np.where(is_a | np.isnan(a if keeps_nan else b), a, b)

    return widened(format_, choose)
