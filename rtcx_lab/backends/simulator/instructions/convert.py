"""Conversions between integer and floating-point types."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from rtcx_lab.backends.simulator.instructions.float import Operation, chained, format_of, rectify, saturate
from rtcx_lab.backends.simulator.machine.code import Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes
from rtcx_lab.backends.simulator.machine.double import direct
from rtcx_lab.backends.simulator.machine.matrix import SMALL_FLOATS, to_float
from rtcx_lab.backends.simulator.machine.rounding import FORMATS, MODES, TO_INTEGER, Format, round_to_odd, two_sum
from rtcx_lab.backends.simulator.machine.types import DTYPES, FLOATS, INTEGERS, Array, as_bits, uniform, width
from rtcx_lab.cxx.types import dtype_of

_WHOLE = ("u8", "s8", *INTEGERS)
_INTEGER_MODES = tuple(f"{mode}i" for mode in MODES)
_LARGEST_FP8 = {"e4m3x2": 448.0, "e5m2x2": 57344.0}
_FP8_PAIRS = tuple(_LARGEST_FP8)


@decodes("cvt")
def _convert(decoder: Decoder) -> Step:
    if any(modifier in _FP8_PAIRS for modifier in decoder.modifiers):
        return _convert_fp8(decoder)
    if decoder.flag("pack"):
        return _pack(decoder)
    target = decoder.require(*_WHOLE, *FLOATS, "tf32")
    source = decoder.require(*_WHOLE, "f16", "bf16", "f32", "f64")
    if target in _WHOLE:
        build = _integer_to_integer if source in _WHOLE else _float_to_integer
        return decoder.compute(build(decoder, target, source), target, source)
    if (target, source) == ("f32", "bf16") and not decoder.modifiers:
        return decoder.compute(lambda a: a.astype(np.uint32) << 16, "b32", source)
    if target == "tf32" and decoder.flag("rna"):
        return decoder.compute(partial(_to_tf32, is_finite=decoder.flag("satfinite")), target, "b32")
    convert = _to_float(decoder, target, source)
    if target.endswith("x2"):
        return decoder.compute(lambda a, b: convert(a).astype(np.uint32) << 16 | convert(b), target, source, source)
    return decoder.compute(convert, target, source)


def _convert_fp8(decoder: Decoder) -> Step:
    decoder.require("rn")
    target, source = decoder.require(*_FP8_PAIRS, "f16x2"), decoder.require(*_FP8_PAIRS, "f16x2", "f32")
    clamp: Operation = rectify if decoder.flag("relu") else np.asarray
    if target == "f16x2":

        def widen(bits: Array) -> Array:
            return FORMATS["f16"].narrow(clamp(to_float(bits, source[:-2]))).astype(np.uint32)

        return decoder.compute(lambda a: widen(a >> 8) << 16 | widen(a & 0xFF), target, "b16")
    decoder.require("satfinite")
    dtype = dtype_of(SMALL_FLOATS[target[:-2]])
    largest = _LARGEST_FP8[target]

    def narrow(value: Array) -> Array:
        bits = np.clip(clamp(value), -largest, largest).astype(dtype).view(np.uint8)
        return np.where(np.isnan(value), 0x7F, bits).astype(np.uint16)

    def pack(high: Array, low: Array) -> Array:
        return np.asarray(narrow(high) << 8 | narrow(low))

    if source == "f32":
        return decoder.compute(pack, "b16", source, source)
    return decoder.compute(lambda a: pack(to_float(a >> 16, "f16"), to_float(a & 0xFFFF, "f16")), "b16", source)


def _pack(decoder: Decoder) -> Step:
    """Clamps two integers into the low bits. Those of a third operand move up, to fill the rest."""
    decoder.require("sat")
    target = decoder.require(*(f"{kind}{bits}" for kind in "us" for bits in (2, 4, 8, 16)))
    sources = [decoder.require("s32")] * 2 + (["b32"] if decoder.flag("b32") else [])
    bits = int(target[1:])
    mask, least = (1 << bits) - 1, -(1 << (bits - 1)) if target[0] == "s" else 0

    def pack(a: Array, b: Array, *rest: Array) -> Array:
        high, low = (np.clip(each, least, least + mask).view(np.uint32) & mask for each in (a, b))
        return np.asarray(high << bits | low | (rest[0] << 2 * bits if rest else 0))

    return decoder.compute(pack, "b32", *sources)


def _to_tf32(bits: Array, is_finite: bool) -> Array:
    """Rounds ties away from zero. ptxas does it with these integer steps, which also decide what a NaN gives."""
    last_place = np.uint32(0x2000)
    rounded = (bits + np.isfinite(bits.view(np.float32)) * (last_place >> 1)) & ~(last_place - np.uint32(1))
    return np.asarray(rounded - ~np.isfinite(rounded.view(np.float32)) * last_place if is_finite else rounded)


def _integer_to_integer(decoder: Decoder, target: str, source: str) -> Operation:
    dtype = DTYPES[target]
    if not decoder.flag("sat"):
        return lambda a: a.astype(dtype)
    to, start = np.iinfo(dtype), np.iinfo(DTYPES[source])
    low, high = uniform(max(to.min, start.min), source), uniform(min(to.max, start.max), source)
    return lambda a: np.clip(a, low, high).astype(dtype)


def _widen(source: str, flushes: bool) -> Operation:
    format_ = format_of(source)
    return (lambda a: format_.widen(format_.flush(a))) if flushes and source == "f32" else format_.widen


def _float_to_integer(decoder: Decoder, target: str, source: str) -> Operation:
    to_whole = TO_INTEGER[decoder.require(*_INTEGER_MODES)[:-1]]
    widen = _widen(source, decoder.flag("ftz"))
    decoder.flag("sat")  # These conversions always saturate.
    dtype = DTYPES[target]
    limits = np.iinfo(dtype)
    largest = uniform(limits.max, target)
    for_nan = uniform(1 << (width(target) - 1) if source == "f64" or width(target) == 64 else 0, target)

    def convert(a: Array) -> Array:
        whole = np.maximum(to_whole(widen(a)), float(limits.min))
        fits = whole < float(limits.max + 1)
        result: Array = whole.astype(dtype)
        return result if fits.all() else np.where(fits, result, np.where(np.isnan(whole), for_nan, largest))

    return convert


def _to_float(decoder: Decoder, target: str, source: str) -> Operation:
    format_ = format_of(target)
    flushes = decoder.flag("ftz")
    mode = decoder.take(*MODES) or "rn"
    stages = [_from_integer(target, mode) if source in _WHOLE else _widen(source, flushes)]
    if integer_mode := decoder.take(*_INTEGER_MODES):
        stages.append(TO_INTEGER[integer_mode[:-1]])
    if clamp := decoder.take("sat", "relu"):
        stages.append(saturate if clamp == "sat" else rectify)
    if decoder.flag("satfinite"):
        stages.append(lambda wide: np.clip(wide, -format_.largest, format_.largest))
    narrow = format_.narrow_flushing if flushes and target == "f32" else format_.narrow
    if source == "f64" and target != "f64":
        stages.append(lambda wide: _keep_nans(wide, narrow(wide, mode), format_))
    else:
        stages.append(lambda wide: narrow(wide, mode))

    return reduce(chained, stages)


def _keep_nans(wide: Array, narrowed: Array, format_: Format) -> Array:
    """A NaN from float64 keeps its sign and the top of its payload, and turns quiet."""
    is_nan = np.isnan(wide)
    if not is_nan.any():
        return narrowed
    bits = as_bits(narrowed)
    sign, payload = 8 * bits.itemsize - 1, (1 << (format_.precision - 2)) - 1
    source = wide.view(np.int64)
    nans = np.signbit(wide).astype(np.int64) << sign | ((1 << sign) - 1 - payload)
    nans |= source >> (53 - format_.precision) & payload
    return np.where(is_nan, nans.astype(bits.dtype), bits).view(narrowed.dtype)


def _from_integer(target: str, mode: str) -> Operation:
    def widen(a: Array) -> Array:
        if a.itemsize < 8:
            return a.astype(np.float64)
        low = a & a.dtype.type(0xFFFFFFFF)
        nearest, error = two_sum((a - low).astype(np.float64), low.astype(np.float64))
        return direct(nearest, error, mode) if target == "f64" else round_to_odd(nearest, error)

    return widen
