"""Cuts C++ into words and punctuation. Any text is accepted."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from rtcx_lab.cxx.lexer import LEXEMES

_TOKEN = re.compile(r'"_*"?|\d[\w.]*|\w+|::|->|\.\.\.|\+\+|--|<<<|<<=?|[-+*/%&|^<>=!]=|\S')
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_MAX_GROUP = 4096


class Token(NamedTuple):
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_word(self) -> bool:
        return self.text.isidentifier()


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def emptied(text: str) -> str:
    """Turns comments into spaces and each literal into `"___"`. Offsets and line breaks stay as they are."""

    def blank(match: re.Match[str]) -> str:
        if match["header"]:
            return match[0]
        return (
            re.sub(r"[^\n]", " ", match[0]) if match["comment"] else f'"{"_" * (len(match[0]) - 2)}"'[: len(match[0])]
        )

    return LEXEMES.sub(blank, text)


def tokens_of(code: str) -> list[Token]:
    """`code` comes from `emptied`."""
    return [Token(match[0], match.start()) for match in _TOKEN.finditer(code)]


def closer(tokens: Sequence[Token], opener: int) -> int | None:
    """Returns the index of the bracket that closes the one at `opener`."""
    return _partner(tokens, range(opener, len(tokens)), tokens[opener].text, _CLOSERS[tokens[opener].text])


def opener(tokens: Sequence[Token], closer: int) -> int | None:
    """Returns the index of the bracket that the one at `closer` closes."""
    wanted = next(first for first, last in _CLOSERS.items() if last == tokens[closer].text)
    return _partner(tokens, range(closer, -1, -1), tokens[closer].text, wanted)


def split_at_commas(tokens: Sequence[Token]) -> list[list[Token]]:
    """Splits a list of parameters or declarators. After `=`, a `<` that is never closed is a comparison."""
    parts: list[list[Token]] = [[]]
    index = 0
    while index < len(tokens):
        end = (closer(tokens, index) if tokens[index].text in _CLOSERS else None) or index
        if tokens[index].text == ",":
            parts.append([])
        else:
            parts[-1] += tokens[index : end + 1]
        index = end + 1
    return parts


def _partner(tokens: Sequence[Token], indices: range, own: str, wanted: str) -> int | None:
    depth = 0
    for index in indices[:_MAX_GROUP]:
        text = tokens[index].text
        if text == ";" and own in "<>":
            break
        depth += (text == own) - (text == wanted)
        if depth == 0:
            return index
    return None
