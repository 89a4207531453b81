"""Colours lines with Pygments, in a form that is small to send.

A coloured line is its runs with tabs between them. Each run starts with one character that names its colour.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from pygments.lexers.c_cpp import CppLexer
from pygments.lexers.c_like import CudaLexer
from pygments.token import Comment, Keyword, Name, Number, String

from rtcx_lab.formats.opcodes import Language
from rtcx_lab.views.lexers import PtxListingLexer, SassLexer

PLAIN = " "
# The first that fits counts.
_COLOURS = (
    (Comment.Preproc, "p"),
    (Comment.PreprocFile, "s"),
    (Comment, "c"),
    (Keyword.Type, "t"),
    (Keyword.Pseudo, "t"),
    (Keyword, "k"),
    (Name.Variable, "r"),
    (Name.Builtin, "b"),
    (Name.Decorator, "p"),
    (Name.Label, "l"),
    (Number, "n"),
    (String, "s"),
)
_DIGITS = str.maketrans("23456789", "11111111")
# Pygments reads C++ slowly, and some long lines in quadratic time.
_MAX_SOURCE_CHARACTERS, _MAX_LINE_CHARACTERS = 200_000, 2000


class _CudaCppLexer(CudaLexer, CppLexer):
    """Pygments' CUDA is built on C, and lacks `template` and `class`."""


def coloured_source(lines: Sequence[str]) -> list[str]:
    lines = [line.expandtabs(4) for line in lines]
    if sum(map(len, lines)) > _MAX_SOURCE_CHARACTERS or max(map(len, lines), default=0) > _MAX_LINE_CHARACTERS:
        return [PLAIN + line for line in lines]
    rows: list[list[tuple[Any, str]]] = [[]]
    lexer: Any = _CudaCppLexer()  # type: ignore[no-untyped-call]
    for _, token, text in lexer.get_tokens_unprocessed("\n".join(lines) + "\n"):
        first, *others = text.split("\n")
        rows[-1].append((token, first))
        rows += [[(token, other)] for other in others]
    return [_runs(row) for row in rows[: len(lines)]]


def coloured_listing(language: Language, lines: Iterable[str]) -> list[str]:
    lexer = PtxListingLexer() if language == "ptx" else SassLexer()

    # Lines that differ only in their digits are coloured alike, so a long listing has few to lex.
    @functools.cache
    def cuts(shape: str) -> list[tuple[str, slice]]:
        runs = _runs((token, text) for _, token, text in lexer.get_tokens_unprocessed(shape)).split("\t")
        ends = list(itertools.accumulate(len(run) - 1 for run in runs))
        return [(run[:1], slice(end - len(run) + 1, end)) for run, end in zip(runs, ends, strict=True)]

    return ["\t".join([colour + line[cut] for colour, cut in cuts(line.translate(_DIGITS))]) for line in lines]


def plain_text(coloured: str) -> str:
    return "".join(run[1:] for run in coloured.split("\t"))


def _runs(tokens: Iterable[tuple[Any, str]]) -> str:
    parts, last = [], None
    for token, text in tokens:
        if text and (colour := _colour(token)) != last:
            parts.append(f"\t{colour}")
            last = colour
        parts.append(text)
    return "".join(parts)[1:]


@functools.cache
def _colour(token: Any) -> str:
    return next((colour for kind, colour in _COLOURS if token in kind), PLAIN)
