"""Fragment layouts: which element of a matrix each lane of a warp holds, and in which register.

Nearly all are made of one tile of 8 rows. Four neighbouring lanes share a row, and each holds a few neighbouring
elements of it: a register's worth in A and B, and two in C and D.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from rtcx_lab.backends.simulator.machine.types import WARP, Array, unsigned

_LANES = np.arange(WARP)[:, None]


class Layout:
    """`rows[lane, i]` and `columns[lane, i]` place a lane's element i. Elements fill registers from the low bits up."""

    def __init__(self, rows: Array, columns: Array, bits: int) -> None:
        self.rows, self.columns = np.broadcast_arrays(rows, columns)
        self.bits = bits
        self.shape = int(rows.max()) + 1, int(columns.max()) + 1
        self.register_bits = max(bits, 32)
        self.register_count = self.rows.shape[1] * bits // self.register_bits

    def transposed(self) -> Layout:
        return Layout(self.columns, self.rows, self.bits)

    def with_bits(self, bits: int) -> Layout:
        return Layout(self.rows, self.columns, bits)

    @cached_property
    def _cells(self) -> Array:
        """Each element's place in the flattened matrix, by register, lane and place in the register."""
        cells = (self.rows * self.shape[1] + self.columns).reshape(WARP, self.register_count, -1)
        return np.ascontiguousarray(cells.transpose(1, 0, 2))

    @cached_property
    def _holders(self) -> Array:
        return np.argsort(self._cells, axis=None)

    def gather(self, registers: Sequence[Array]) -> Array:
        """From registers with a value for each lane of whole warps, to each warp's matrix of unsigned elements."""
        words = np.concatenate([register.reshape(-1, WARP) for register in registers], axis=1)
        return _unpack(words, self.bits).take(self._holders, axis=1).reshape(-1, *self.shape)

    def scatter(self, matrices: Array) -> list[Array]:
        """The inverse of `gather`, for elements of a byte or more."""
        elements = matrices.reshape(len(matrices), -1)
        word = unsigned(self.register_bits // 8)
        return [elements.take(cells.ravel(), axis=1).view(word).ravel() for cells in self._cells]


def _unpack(words: Array, bits: int) -> Array:
    if bits >= 8:
        return words.view(unsigned(bits // 8))
    parts = words.view(np.uint8)[:, :, None] >> np.arange(0, 8, bits, dtype=np.uint8)
    return (parts & np.uint8((1 << bits) - 1)).reshape(len(words), -1)


@cache
def _tiled(rows: int, columns: int, bits: int, run: int, band: int) -> Layout:
    """Tiles go down a band of rows, then across, then on to the next band. A lane holds `run` elements of each."""
    band = min(band, rows)
    tops, lefts = np.array(
        [
            (top, left + step)
            for start in range(0, rows, band)
            for left in range(0, columns, 4 * run)
            for top in range(start, start + band, 8)
            for step in range(run)
        ]
    ).T
    return Layout(tops + _LANES // 4, lefts + _LANES % 4 * run, bits)


def operand(rows: int, k: int, bits: int, band: int = 16) -> Layout:
    """The layout of A. With a `band` of 8, it is that of B's transpose."""
    return _tiled(rows, k, bits, max(1, 32 // bits), band)


def accumulator(rows: int, columns: int, bits: int) -> Layout:
    """The layout of C and D."""
    return _tiled(rows, columns, bits, 2, 16)


def warp_layouts(m: int, n: int, k: int, operand_bits: int, accumulator_bits: int) -> tuple[Layout, Layout, Layout]:
    """The layouts of A, B and C in `mma` and `wmma`. PTX leaves wmma's open: these are ptxas's from sm_80 on."""
    a = operand(m, k, operand_bits)
    if m < n:  # It runs as the transposed product, with B as the first operand.
        return a, operand(n, k, operand_bits).transposed(), accumulator(n, m, accumulator_bits).transposed()
    return a, operand(n, k, operand_bits, band=8).transposed(), accumulator(m, n, accumulator_bits)


# `mma.m8n8k4` for half is four products, each in two quads of lanes. Their matrices are stacked: rows 0 to 7 are
# those of lanes 0 to 3 and 16 to 19.
_FIRST_ROW = _LANES // 4 % 4 * 8 + _LANES // 16 * 4


def quad_pair_operand(runs_along_k: bool) -> Layout:
    """The layout of A, or of B's transpose."""
    steps = np.arange(4)
    if runs_along_k:
        return Layout(_FIRST_ROW + _LANES % 4, steps[None], 16)
    return Layout(_FIRST_ROW + steps, _LANES % 4, 16)


def quad_pair_accumulator(bits: int) -> Layout:
    steps = np.arange(8)
    if bits == 16:
        return Layout(_FIRST_ROW + _LANES % 4, steps[None], bits)
    return Layout(_FIRST_ROW + (_LANES & 1) + (steps & 2), (steps & 5) + (_LANES & 2), bits)
