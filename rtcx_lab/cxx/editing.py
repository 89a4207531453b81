"""Replaces or blanks stretches of a text."""

from __future__ import annotations

from collections.abc import Callable, Iterable

Edit = tuple[int, int, str]
"""Two offsets in the old text, and what to put between them."""


def edited(text: str, edits: Iterable[Edit]) -> str:
    pieces, position = [], 0
    for start, end, new in sorted(edits):
        pieces += [text[position:start], new]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def spaces(text: str) -> str:
    return " " * len(text)


def blank(text: str) -> str:
    """Returns a space for each character, apart from line breaks."""
    return "\n".join(map(spaces, text.split("\n")))


def blanked(text: str, spans: Iterable[tuple[int, int]], fill: Callable[[str], str] = blank) -> str:
    """Blanks the spans, which are sorted and may overlap. Offsets stay as they are."""
    edits, position = [], 0
    for start, end in spans:
        if end > (start := max(start, position)):
            edits.append((start, end, fill(text[start:end])))
            position = end
    return edited(text, edits)
