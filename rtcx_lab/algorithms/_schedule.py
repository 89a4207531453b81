"""Decides, from a call's sizes alone, what to launch and how to lay out the temporary memory."""

from __future__ import annotations

import functools
from typing import NamedTuple

LANES = 32
OWN_STEPS, SHARES, BOTH_IN_BLOCK = range(3)  # `Pass` in segmented_reduce.cuh
_WORD_BYTES = 8


class Tuning(NamedTuple):
    """The defaults were found by sweeps on an H100."""

    pack: int
    """Items that a lane reduces in a round."""
    tiny: int
    """The longest segment that one lane may reduce alone."""
    piece_words: int
    """Room for a `Piece` of pieces.cuh."""
    resident_blocks: int
    warps: int = 8
    rows: int = 4
    tiny_batch: int = 4
    small: int = 1 << 17
    """Up to this many items and segments, there is one launch and no temporary memory."""
    most_shares: int = 1 << 14
    most_rounds: int = 40
    """A step with more is deferred."""
    most_blocks: int = 1 << 15
    load: str = "__ldcs"
    solid: int = 1
    small_rounds: int = 2
    small_blocks: int = 128
    step_items: int = 0


class Schedule(NamedTuple):
    blocks: int
    own_steps: tuple[int, ...]
    """The last arguments of the first launch."""
    sums: tuple[tuple[int, int, int], ...] = ()
    """The blocks, level and count of each launch of `sum_deferred`."""
    share_blocks: int = 0
    shares: tuple[int, ...] = ()
    temp_bytes: int = 0


def tuning_for(loaded_bytes: int, item_bytes: int) -> Tuning:
    """A pack loads up to 64 bytes. Wide accumulators get fewer items to a pack, and more registers."""
    widest = max(loaded_bytes, item_bytes // 2, 2)
    pack = 1 << max(64 // widest, 1).bit_length() - 1
    piece_words = 2 + 2 * _ceil(item_bytes, _WORD_BYTES)
    resident_blocks = 6 if item_bytes <= 4 else 4 if item_bytes <= 8 else 3 if item_bytes <= 16 else 1
    return Tuning(pack, max(min(32 // widest, 8), 1), piece_words, resident_blocks)


@functools.lru_cache(maxsize=1024)
def schedule_for(tuning: Tuning, segments: int, size: int, may_overlap: bool) -> Schedule:
    if max(segments, size) <= tuning.small:
        return _in_one_launch(tuning, segments)

    step_segments = tuning.rows * LANES
    if tuning.step_items:
        step_segments = min(max(tuning.step_items * segments // size, 1), step_segments)
    steps = _ceil(segments, step_segments)
    block_steps = min(_ceil(steps, tuning.warps * tuning.most_blocks) * tuning.warps, LANES)
    blocks = _ceil(steps, block_steps)
    # The slowest warp sets the time, so the fewer steps there are, the less each may take.
    most_packs = LANES * min(max(steps // 256, step_segments // LANES), tuning.most_rounds)

    leaves = blocks * LANES
    level, count, shift, sums = leaves, blocks, 5, []
    while count > LANES:
        sums.append((_ceil(count, LANES * LANES), level, count))
        for _ in range(2):
            if count > LANES:
                level, count, shift = level + count, _ceil(count, LANES), shift + 5

    most_items = size * segments if may_overlap else size
    wanted = _ceil(most_items, tuning.pack * LANES * 2)
    shares = max(min(1 << (wanted - 1).bit_length(), tuning.most_shares), tuning.warps)
    nodes = shares // (LANES - 1) + 4
    words = level + 2 * LANES + nodes + (shares + nodes) * tuning.piece_words

    common = (step_segments, block_steps, most_packs, leaves, level, shift, nodes)
    return Schedule(
        blocks, (OWN_STEPS, *common), tuple(sums), shares // tuning.warps, (SHARES, *common), words * _WORD_BYTES
    )


def _in_one_launch(tuning: Tuning, segments: int) -> Schedule:
    block_segments = max(_ceil(segments, tuning.small_blocks), 1)
    step_segments = min(_ceil(block_segments, tuning.warps), tuning.rows * LANES)
    block_steps = min(_ceil(block_segments, step_segments), tuning.warps)
    blocks = _ceil(segments, step_segments * block_steps)
    return Schedule(blocks, (BOTH_IN_BLOCK, step_segments, block_steps, tuning.small_rounds * LANES, 0, 0, 0, 0))


def _ceil(number: int, divisor: int) -> int:
    return -(-number // divisor)
