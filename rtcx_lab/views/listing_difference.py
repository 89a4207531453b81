"""Lines up two listings."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import zip_longest

Pair = tuple[int | None, int | None]
"""A line's index before and after. One side is None where a line was added or removed."""

_NUMBERED = re.compile(r"(?<![\w.$%])(U?[RP]|B|%(?:rd|rs|rq|fd|hh|[rfph]))\d+\b")
_LABEL = re.compile(r"(\.L_x_|\$L__[A-Za-z]+|\$__internal_)\d+(?:_\d+)?")
_PARAMETER = re.compile(r"[\w$]+_(param_\d+)\b")


def normalised(text: str) -> str:
    """Replace the register and label numbers in a line of PTX or SASS with `#`. A small edit shifts them all."""
    text = _LABEL.sub(r"\1#", _NUMBERED.sub(r"\1#", text)).replace(".reuse", "")
    return _PARAMETER.sub(r"\1", text) if "_param_" in text else text


def aligned(before: Sequence[str], after: Sequence[str]) -> list[Pair]:
    """Pair the lines so that the fewest differ."""
    # difflib takes minutes on long listings, whose lines repeat.
    from rapidfuzz.distance import Levenshtein

    numbers: dict[str, int] = {}
    old, new = ([numbers.setdefault(line, len(numbers)) for line in side] for side in (before, after))
    steps = Levenshtein.opcodes(old, new, score_hint=64)
    return [
        pair
        for step in steps
        for pair in zip_longest(range(step.src_start, step.src_end), range(step.dest_start, step.dest_end))
    ]
