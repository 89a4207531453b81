"""The texture unit's arithmetic, as the CUDA programming guide's appendix on texture fetching gives it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rtcx_lab.backends.simulator.machine.types import Array
from rtcx_lab.launch.texture_layout import TextureLayout

_WEIGHT_BITS = 8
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
    axes, stride = [], 1
    for coordinate, size, mode in zip(coordinates, layout.sizes, layout.address_modes, strict=True):
        position = np.nan_to_num(coordinate.astype(np.float64), posinf=_FARTHEST, neginf=-_FARTHEST)
        position = np.clip(position * size if layout.normalized else position, -_FARTHEST, _FARTHEST)
        neighbours = []
        for index, weight in _neighbours(position, blends):
            inside = (index >= 0) & (index < size) | (mode != "border")
            neighbours.append((_addressed(index, size, mode) * stride, inside, weight))
        axes.append(neighbours)
        stride *= size
    start = 0 if layer is None else np.minimum(layer, layout.layers - 1).astype(np.int64) * stride
    # The last axis changes fastest, so x goes last.
    corners = [list(zip(*corner, strict=True)) for corner in itertools.product(*axes[::-1])]
    return Taps(
        np.array([sum(offsets) + start for offsets, _, _ in corners]),
        np.array([np.logical_and.reduce(inside) for _, inside, _ in corners]),
        np.array([np.multiply.reduce(weights) for _, _, weights in corners]),
    )


def _neighbours(position: Array, blends: bool) -> list[tuple[Array, Array]]:
    if not blends:
        return [(np.floor(position).astype(np.int64), np.ones(len(position)))]
    one = 1 << _WEIGHT_BITS
    fixed = np.floor((position - 0.5) * one + 0.5).astype(np.int64)
    index, weight = fixed >> _WEIGHT_BITS, (fixed & (one - 1)) / one
    return [(index, 1 - weight), (index + 1, weight)]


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
