"""Finds which of a table's names a source can mention. It errs on the side of too many."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from rtcx_lab.cxx.index import ANY_SIZE, view
from rtcx_lab.cxx.lexer import without_comments, words_of

_NUMBER = re.compile(r"\b\d{1,3}(?:_\w+)?\b")
_PASTES = re.compile(r"##|%:%:|\?\?=\?\?=")


class Words(NamedTuple):
    whole: frozenset[str]
    pieces: frozenset[str]
    """What `##` can join to another word. Empty if nothing pastes."""

    def among(self, names: frozenset[str]) -> frozenset[str]:
        found = self.whole & names
        if not self.pieces:
            return found
        starts = _by_start(names)
        begun = {name for piece in self.pieces & starts.keys() for name in starts[piece]}
        return found | {name for name in begun if any(name[at:] in self.pieces for at in range(1, len(name)))}


def words_in(texts: Iterable[str]) -> Words:
    """Collects the words of several texts. Comments count too, so that nothing depends on telling them from code."""
    texts = list(texts)
    whole = frozenset().union(*map(words_of, texts))
    if not any(map(_pastes, texts)):
        return Words(whole, frozenset())
    return Words(whole, whole.union(*map(_numbers, texts)))


@view(ANY_SIZE)
def _pastes(text: str) -> bool:
    return _PASTES.search(text) is not None


@view()
def _numbers(text: str) -> frozenset[str]:
    return frozenset(match[0] for match in _NUMBER.finditer(text))


@functools.cache
def _by_start(names: frozenset[str]) -> dict[str, list[str]]:
    starts: dict[str, list[str]] = {}
    for name in names:
        for end in range(1, len(name)):
            starts.setdefault(name[:end], []).append(name)
    return starts


def uses_macro(name: str, texts: Iterable[str]) -> bool:
    return any(name in words_of(text) and name in words_of(without_comments(text)) for text in texts)
