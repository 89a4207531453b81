"""Where the copy engine and `wgmma` find a tile's bytes. Both move pieces of 16 bytes."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rtcx_lab.backends.simulator.machine.types import Array
from rtcx_lab.launch.tensor_layout import TensorLayout

PIECE = 16
_SWIZZLE_MODES = (0, 128, 64, 32)
_FIELD = (1 << 14) - 1


def swizzled(addresses: Array, width: int, phase: int = 0) -> Array:
    """Permutes the pieces within each `width` bytes, by the number of the 128-byte row that the address is in."""
    return addresses ^ (((addresses >> 7) - phase) & (width // PIECE - 1)) << 4 if width else addresses


class Box(NamedTuple):
    """The pieces of a tensor map's box."""

    steps: Array
    """For each axis and piece, the items from the box's corner."""
    offsets: Array
    """Their places in shared memory, before the swizzle."""


@lru_cache(maxsize=64)
def box_of(layout: TensorLayout) -> Box:
    items = PIECE // layout.item_size
    across = layout.tile[0] // items
    indices = np.indices((*layout.tile[:0:-1], across)).reshape(len(layout.tile), -1)[::-1]
    rows = np.arange(indices.shape[1]) // across
    # A row that is narrower than the swizzle still takes its whole width.
    offsets = rows * max(layout.swizzle, across * PIECE) + indices[0] * PIECE
    return Box(indices * np.array([items, *layout.element_strides[1:]])[:, None], offsets)


def locate_box(layout: TensorLayout, corners: Array) -> tuple[Array, Array]:
    """For each corner and piece, its offset in the array, and how many of its bytes lie inside that.

    `corners` has a row for each axis.
    """
    coordinates = corners[:, :, None] + box_of(layout).steps[:, None]
    shape, strides = (np.array(each)[:, None, None] for each in (layout.shape, layout.strides))
    is_inside = ((coordinates >= 0) & (coordinates < shape)).all(axis=0)
    sizes = np.minimum((layout.shape[0] - coordinates[0]) * layout.item_size, PIECE) * is_inside
    return (coordinates * strides).sum(axis=0), sizes


def descriptor_start(descriptors: Array) -> Array:
    return (descriptors & _FIELD) * PIECE


def locate_matrix(descriptors: Array, rows: int, is_transposed: bool) -> Array:
    """The offsets in shared memory of the pieces of each `wgmma` operand, which has 32 bytes along K.

    They come row by row, two to a row. If the operand is transposed (MN-major), a piece has 8 rows at one K, and they
    come in 16s along K.
    """
    offsets = np.empty((len(descriptors), 2 * rows), np.int64)
    formats = descriptors & ~_FIELD
    for each in np.unique(formats).tolist():
        chosen, width = formats == each, _SWIZZLE_MODES[each >> 62 & 3]
        pattern = _pattern(rows, is_transposed, width, (each >> 16 & _FIELD) * PIECE, (each >> 32 & _FIELD) * PIECE)
        offsets[chosen] = swizzled(descriptor_start(descriptors[chosen])[:, None] + pattern, width, each >> 49 & 7)
    return offsets


@lru_cache(maxsize=64)
def _pattern(rows: int, is_transposed: bool, width: int, leading: int, stride: int) -> Array:
    pieces = np.arange(2 * rows)
    if not is_transposed:
        row, half = divmod(pieces, 2)
        return row // 8 * stride + (row % 8 * width + half * PIECE if width else row % 8 * PIECE + half * leading)
    band, k = divmod(pieces, 16)
    if not width:
        return band * stride + k % 8 * PIECE + k // 8 * leading
    atom, within = divmod(band, width // PIECE)
    return np.asarray(atom * leading + within * PIECE + k % 8 * width + k // 8 * stride)
