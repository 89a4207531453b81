"""Logic, shifts and bit fields.

NumPy's shifts saturate as PTX's do: a count of the type's width or more shifts everything out.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rtcx_lab.backends.simulator.machine.code import Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes
from rtcx_lab.backends.simulator.machine.types import BITS, DTYPES, INTEGERS, Array, Unsupported, as_bits, width
from rtcx_lab.formats.ptx.syntax import Integer

_LOGIC: dict[str, np.ufunc] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_LOGIC |= {"not": np.invert, "cnot": np.logical_not}
_BYTE_POPULATION = np.array([byte.bit_count() for byte in range(256)], np.uint8)
_BYTE_REVERSED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)
_ONE = np.ones(1, np.uint64)


def _low_bits(count: Array) -> Array:
    return np.asarray((_ONE << count.astype(np.uint64)) - _ONE)


def _population(value: Array) -> Array:
    counts = _BYTE_POPULATION.take(np.ascontiguousarray(value).view(np.uint8))
    return np.asarray(counts.reshape(len(value), -1).sum(axis=1, dtype=np.uint32))


def _bit_length(value: Array) -> Array:
    wide = value.astype(np.uint64)
    high = wide >> np.uint64(32)
    high_length, length = (np.frexp(part.astype(float))[1] for part in (high, wide))
    return np.asarray(np.where(high != 0, 32 + high_length, length))


@decodes(*_LOGIC)
def _logic(decoder: Decoder) -> Step:
    type_, operation = decoder.require("pred", *BITS), _LOGIC[decoder.opcode]
    return decoder.compute(operation, *[type_] * operation.nargs)


@decodes("lop3")
def _lookup_logic(decoder: Decoder) -> Step:
    decoder.require("b32")
    table = decoder.operands[-1]
    if not isinstance(table, Integer):
        raise Unsupported
    rows = [row for row in range(8) if table.value >> row & 1]

    def lookup(a: Array, b: Array, c: Array, _: Array) -> Array:
        result: Array = np.zeros(1, np.uint32)
        for row in rows:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    return decoder.compute(lookup, *["b32"] * 5)


@decodes("shl", "shr")
def _shift(decoder: Decoder) -> Step:
    type_ = decoder.require(*BITS, *INTEGERS)
    shift = np.left_shift if decoder.opcode == "shl" else np.right_shift
    dtype, most = DTYPES[type_], np.uint32(width(type_))
    return decoder.compute(lambda a, count: shift(a, np.minimum(count, most).astype(dtype)), type_, type_, "u32")


def _limit(decoder: Decoder) -> Callable[[Array], Array]:
    """How a bit count is brought into range."""
    if decoder.require("clamp", "wrap") == "clamp":
        return lambda count: np.minimum(count, 32).astype(np.uint64)
    return lambda count: (count & 31).astype(np.uint64)


def _join(low: Array, high: Array) -> Array:
    return np.asarray(high.astype(np.uint64) << np.uint64(32) | low)


@decodes("shf")
def _funnel_shift(decoder: Decoder) -> Step:
    decoder.require("b32")
    is_left, limit = decoder.require("l", "r") == "l", _limit(decoder)

    def shift(low: Array, high: Array, count: Array) -> Array:
        return np.asarray(_join(low, high) >> (np.uint64(32) - limit(count) if is_left else limit(count)))

    return decoder.compute(shift, *["b32"] * 4)


@decodes("popc", "clz")
def _count(decoder: Decoder) -> Step:
    type_ = decoder.require("b32", "b64")
    if decoder.opcode == "popc":
        return decoder.compute(_population, "u32", type_)
    return decoder.compute(lambda a: width(type_) - _bit_length(a), "u32", type_)


@decodes("bfind")
def _find_top_bit(decoder: Decoder) -> Step:
    type_ = decoder.require("u32", "s32", "u64", "s64")
    as_shift = decoder.flag("shiftamt")

    def find(a: Array) -> Array:
        length = _bit_length(as_bits(np.where(a < 0, ~a, a)))
        return np.where(length == 0, -1, width(type_) - length) if as_shift else length - 1

    return decoder.compute(find, "u32", type_)


@decodes("fns")
def _find_nth_bit(decoder: Decoder) -> Step:
    decoder.require("b32")

    def find(mask: Array, base: Array, offset: Array) -> Array:
        mask, base, offset = (x.astype(np.int64) for x in np.broadcast_arrays(mask, base, offset))
        found: Array = np.full(len(mask), -1)
        remaining = np.maximum(np.abs(offset), 1)
        for distance in range(32):
            position = base + distance * np.sign(offset)
            is_set = (position >= 0) & (position < 32) & (mask >> (position & 31) & 1 == 1)
            remaining = remaining - is_set
            found = np.where(is_set & (remaining == 0), position, found)
        return found

    return decoder.compute(find, "b32", "b32", "u32", "s32")


@decodes("brev")
def _reverse(decoder: Decoder) -> Step:
    type_ = decoder.require("b32", "b64")
    return decoder.compute(lambda a: _BYTE_REVERSED.take(a.byteswap().view(np.uint8)).view(a.dtype), type_, type_)


@decodes("bfe")
def _extract(decoder: Decoder) -> Step:
    type_ = decoder.require("u32", "s32", "u64", "s64")
    bits = width(type_)

    def extract(a: Array, start: Array, length: Array) -> Array:
        start, length = start & 0xFF, length & 0xFF
        kept = _low_bits(length).astype(a.dtype)
        field = (a >> start.astype(a.dtype)) & kept
        if a.dtype.kind == "u":
            return np.asarray(field)
        top = np.minimum(start + length - 1, bits - 1).astype(a.dtype)
        return np.asarray(np.where((length != 0) & ((a >> top) & 1 == 1), field | ~kept, field))

    return decoder.compute(extract, type_, type_, "u32", "u32")


@decodes("bfi")
def _insert(decoder: Decoder) -> Step:
    type_ = decoder.require("b32", "b64")

    def insert(field: Array, into: Array, start: Array, length: Array) -> Array:
        start = (start & 0xFF).astype(into.dtype)
        mask = _low_bits(length & 0xFF).astype(into.dtype) << start
        return np.asarray(into & ~mask | (field << start) & mask)

    return decoder.compute(insert, type_, type_, type_, "u32", "u32")


@decodes("bmsk")
def _mask(decoder: Decoder) -> Step:
    decoder.require("b32")
    limit = _limit(decoder)
    return decoder.compute(lambda start, length: _low_bits(limit(length)) << limit(start), *["b32"] * 3)


@decodes("szext")
def _extend(decoder: Decoder) -> Step:
    type_, limit = decoder.require("u32", "s32"), _limit(decoder)

    def extend(a: Array, count: Array) -> Array:
        dropped = (32 - limit(count)).astype(a.dtype)
        return np.asarray((a << dropped) >> dropped)

    return decoder.compute(extend, type_, type_, "u32")


@decodes("prmt")
def _permute(decoder: Decoder) -> Step:
    decoder.require("b32")

    def permute(low: Array, high: Array, selectors: Array) -> Array:
        source = _join(low, high)
        result: Array = np.zeros(1, np.uint32)
        for position in range(4):
            selector = selectors >> 4 * position
            byte = (source >> (selector & 7) * 8).astype(np.uint32) & 0xFF
            result = result | np.where(selector & 8, (byte >> 7) * 0xFF, byte) << 8 * position
        return result

    return decoder.compute(permute, *["b32"] * 4)
