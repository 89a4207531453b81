"""The texture unit's arithmetic, from the programming guide and the reference images of NVIDIA's samples."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rtcx_lab.backends.simulator.machine.types import Array
from rtcx_lab.launch.texture_layout import TextureLayout

_ONE = 256
"""Positions and weights have 8 fractional bits."""
_FARTHEST = 2.0**50
GATHER_ORDER = (2, 3, 1, 0)
"""Of the four taps of a bilinear filter, those that a gather returns as x, y, z and w."""


class Taps(NamedTuple):
    """The texels that a read blends. Each array has a row for each tap, and a column for each thread."""

    texels: Array
    """Their numbers, counting through the array."""
    inside: Array
    """False for a tap on the border, which reads as 0."""
    weights: Array


def taps_of(layout: TextureLayout, layer: Array | None, coordinates: Sequence[Array], blends: bool) -> Taps:
    """`coordinates` are x, then y and z."""
    axes, fractions, stride = [], [], 1
    for coordinate, size, mode in zip(coordinates, layout.sizes, layout.address_modes, strict=True):
        position = np.nan_to_num(coordinate.astype(np.float64), posinf=_FARTHEST, neginf=-_FARTHEST)
        position = np.clip(position * size if layout.normalized else position, -_FARTHEST, _FARTHEST)
        fixed = np.floor((position - 0.5) * _ONE + 0.5 if blends else position).astype(np.int64)
        fractions.append(fixed % _ONE)
        neighbours = []
        for index in (fixed // _ONE, fixed // _ONE + 1) if blends else (fixed,):
            inside = (index >= 0) & (index < size) | (mode != "border")
            neighbours.append((_addressed(index, size, mode) * stride, inside))
        axes.append(neighbours)
        stride *= size
    start = 0 if layer is None else np.minimum(layer, layout.layers - 1).astype(np.int64) * stride
    # The last axis changes fastest, so x goes last.
    corners = [list(zip(*corner, strict=True)) for corner in itertools.product(*axes[::-1])]
    return Taps(
        np.array([sum(offsets) + start for offsets, _ in corners]),
        np.array([np.logical_and.reduce(inside) for _, inside in corners]),
        _weights(*fractions) / _ONE if blends else np.ones((1, 1)),
    )


def _weights(x: Array, y: Array | None = None, z: Array | None = None) -> Array:
    """Divides 1 among the taps, by z, x and y in turn. Every share is rounded, so that they still add up."""
    if y is None:
        return np.array([_ONE - x, x])
    weights = []
    for whole in (_ONE,) if z is None else (_ONE - z, z):
        right = (whole * x + _ONE // 2) // _ONE
        left = whole - right
        far_left, far_right = (left * y + _ONE // 2 - 1) // _ONE, (right * y + _ONE // 2) // _ONE
        weights += [left - far_left, right - far_right, far_left, far_right]
    return np.array(weights)


def _addressed(index: Array, size: int, mode: str) -> Array:
    if mode == "wrap":
        return index % size
    if mode == "mirror":
        index = index % (2 * size)
        return np.asarray(np.minimum(index, 2 * size - 1 - index))
    return np.clip(index, 0, size - 1)


def promoted(layout: TextureLayout, stored: Array) -> Array:
    """Returns one channel's values as a read gives them: as floats, or as 32-bit integers."""
    if layout.reads_as_float:
        return np.asarray(np.maximum(stored / np.iinfo(stored.dtype).max, -1))
    return stored.astype({"f": np.float32, "i": np.int32, "u": np.uint32}[stored.dtype.kind])


def blended(layout: TextureLayout, values: Array, weights: Array) -> Array:
    """Returns the weighted sum of the taps. One with no weight has no effect, even if it is not finite."""
    total: Array = np.where(weights > 0, values * weights, -0.0).sum(axis=0, initial=-0.0)
    if layout.reads_as_float:  # integers are blended with 16 bits
        one = 65535 if layout.dtype.startswith("u") else 32767
        total = np.floor(np.round(total * one, 9) + 0.5) / one
    return total
