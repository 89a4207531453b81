"""A listing as records: what each line says, and where in the source it came from."""

from __future__ import annotations

from typing import Literal, NamedTuple

Dim3 = tuple[int, int, int]


class Frame(NamedTuple):
    """A source position, with the path that the compiler recorded."""

    path: str
    line: int


Chain = tuple[Frame, ...]
"""A line, then each call that it was inlined at."""


class Row(NamedTuple):
    text: str
    kind: Literal["function", "label", "instruction", "directive"]
    """`function` is a heading. `directive` is all that a reader can skip: comments, padding and unused labels too."""
    position: int | None = None
    """In PTX the line of its module, and in SASS the byte offset in its section."""
    mnemonic: str = ""
    frames: tuple[Frame, ...] = ()
    """An instruction's own line, then each call that it was inlined at. Recursion adds no line twice."""
    symbol: str = ""
    """The function, or in SASS the section, that holds it."""
    candidates: tuple[Chain, ...] = ()
    """Where `frames` cannot be trusted or has no line of the user's: each chain of such lines that it may belong to."""
    is_called: bool = False
    """It is in a routine with no line of the user's, which each of `candidates` calls."""
