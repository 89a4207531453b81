"""Packs into one integer where an unset value came from. 0 is no origin.

From the low bits up: whether arithmetic has used the value, the lane that read it, the byte that it read, its weight,
and the number of its source. A weight is a pseudo-random stand-in for the unset part of a value. Integer sums add up
their operands' weights, which shows when a difference cancels that part.
"""

from __future__ import annotations

import numpy as np

from rtcx_lab.backends.simulator.machine.types import Array

COMPUTED = 1
_LANE_SHIFT, _BYTE_SHIFT, _WEIGHT_SHIFT, _SOURCE_SHIFT = 1, 18, 36, 52
_LANE_MASK, _BYTE_MASK, _WEIGHT_MASK = (1 << 17) - 1, (1 << 18) - 1, (1 << 16) - 1
MOST_SOURCES = 1 << 11
_SCRAMBLE = 0x2545F4914F6CDD1D


def new_origins(source: int, lanes: Array, offsets: Array | int) -> Array:
    place = (offsets & _BYTE_MASK) << _BYTE_SHIFT | lanes.astype(np.int64) << _LANE_SHIFT
    return _reweighted(source << _SOURCE_SHIFT | place)


def computed(origins: Array) -> Array:
    """The origins of an arbitrary function of these values."""
    return _reweighted(origins | COMPUTED)


def source_of(origins: Array) -> Array:
    return origins >> _SOURCE_SHIFT


def lane_and_byte(origin: int) -> tuple[int, int]:
    return origin >> _LANE_SHIFT & _LANE_MASK, origin >> _BYTE_SHIFT & _BYTE_MASK


def weight_of(origins: Array) -> Array:
    return origins >> _WEIGHT_SHIFT & _WEIGHT_MASK


def with_weights(origins: Array, weights: Array) -> Array:
    return np.asarray(origins & ~(_WEIGHT_MASK << _WEIGHT_SHIFT) | (weights & _WEIGHT_MASK) << _WEIGHT_SHIFT)


def _reweighted(origins: Array) -> Array:
    # Odd, so that doubling takes as long as it can to reach 0.
    return with_weights(origins, (origins ^ origins >> 29) * _SCRAMBLE >> 48 | 1)
