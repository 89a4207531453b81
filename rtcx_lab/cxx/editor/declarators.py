"""Reads one declaration from its tokens, without knowing which words are types."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import NamedTuple

from rtcx_lab.cxx.editor.tokens import Token, closer, opener, split_at_commas, word_set

Path = tuple[str, ...]
"""The names in `a::b`, or in an expression such as `a[i].b()->c`."""

FUNDAMENTAL_TYPES = word_set("auto bool char double float int long short signed unsigned void")
SPECIFIERS = word_set(
    "class const consteval constexpr constinit enum explicit extern friend inline mutable static struct typedef "
    "typename union virtual volatile"
)
STATEMENT_WORDS = word_set(
    "alignof asm break case const_cast continue default delete do else false for goto if namespace new nullptr "
    "operator private protected public reinterpret_cast return sizeof static_assert static_cast switch template "
    "this true using while"
)
KEYWORDS = FUNDAMENTAL_TYPES | SPECIFIERS | STATEMENT_WORDS | {"alignas", "decltype", "noexcept"}
_QUALIFIER = re.compile(r"__\w+__|__restrict|alignas")
_AFTER_NAME = ("", "(", "[", "=", ":", "{")


class Declarator(NamedTuple):
    name: Token
    scope: Path
    """The `A::` of `void A::f()`."""
    type: Path
    """For `auto`, the initialiser's names."""
    parameters: list[Token] | None
    """None unless parentheses follow the name."""
    end: int
    """The offset at which its own text ends, before any initialiser."""


def without_attributes(tokens: Sequence[Token]) -> list[Token]:
    """Drops CUDA's qualifiers, `alignas(8)` and `[[nodiscard]]`."""
    kept, index = [], 0
    while index < len(tokens):
        text, following = tokens[index].text, _text(tokens, index + 1)
        if text == following == "[":
            index = closer(tokens, index) or index
        elif not _QUALIFIER.fullmatch(text):
            kept.append(tokens[index])
        elif following == "(":
            index = closer(tokens, index + 1) or index
        index += 1
    return kept


def declarators(tokens: Sequence[Token]) -> Iterator[Declarator]:
    """Yields `a` and `b` for `int a = 1, *b`, and nothing for a statement that declares nothing."""
    first, *others = split_at_commas(tokens)
    paths, index = _leading_paths(first)
    if len(paths) < 2 or (found := _declarator(first, paths[-1], index, paths[-2])) is None:
        return
    yield found
    for other in others:
        part = list(dropwhile(lambda token: token.text in ("*", "&"), other))
        names, index = _leading_paths(part)
        if names and (found := _declarator(part, names[-1], index, paths[-2])):
            yield found


def type_named(tokens: Sequence[Token]) -> Path:
    """Returns the type in `const a::B<int>*`."""
    paths, _ = _leading_paths(tokens)
    return tuple(token.text for token in paths[-1]) if paths else ()


def path_before(tokens: Sequence[Token], end: int) -> Path:
    """Returns the names of the expression that ends before `tokens[end]`, or none if it is not a chain of names."""
    names: list[str] = []
    index = end - 1
    while index >= 0:
        token = tokens[index]
        if token.text in (")", "]", ">"):
            if (start := opener(tokens, index)) is None:
                break
            before = tokens[start - 1] if start else Token("", 0)
            is_applied = (before.is_word and before.text not in STATEMENT_WORDS) or before.text in (")", "]", ">")
            if before.text == ">" and (angle := opener(tokens, start - 1)) and tokens[angle - 1].text.endswith("_cast"):
                return (*type_named(tokens[angle + 1 : start - 1]), *reversed(names))
            # In `(*p).x`, the chain goes on inside the parentheses.
            index = start - 1 if is_applied else index - 1
        elif token.is_word:
            names.append(token.text)
            if index == 0 or tokens[index - 1].text not in (".", "->", "::"):
                return tuple(reversed(names))
            index -= 2
        else:
            break
    is_global = 0 <= index < end - 1 and tokens[index + 1].text == "::"
    return tuple(reversed(names)) if index < 0 or is_global else ()


def _leading_paths(tokens: Sequence[Token]) -> tuple[list[list[Token]], int]:
    """Returns the qualified names that a declaration starts with, and the index of what follows them."""
    paths: list[list[Token]] = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        if token.text in STATEMENT_WORDS:
            return [], index
        if token.is_word:
            if paths and tokens[index - 1].text == "::":
                paths[-1].append(token)
            elif token.text not in SPECIFIERS:
                paths.append([token])
        elif paths and (token.text == "<" or (token.text == "(" and tokens[index - 1].text == "decltype")):
            if (end := closer(tokens, index)) is None:
                break
            index = end
        elif token.text not in (("::", "*", "&", "...") if paths else ("::", '"_"')):  # as in `extern "C"`
            break
        index += 1
    return paths, index


def _declarator(tokens: Sequence[Token], path: list[Token], after: int, type_path: list[Token]) -> Declarator | None:
    *scope, name = path
    following = _text(tokens, after)
    if name.text in KEYWORDS or following not in _AFTER_NAME or tokens[after - 1].text in ("*", "&", "::"):
        return None
    kind = tuple(token.text for token in type_path)
    if kind == ("auto",) and following in ("=", ":"):
        kind = path_before(tokens[after + 1 :], len(tokens) - after - 1)
    inside, end = None, after - 1
    if following == "(":
        closing = closer(tokens, after)
        inside, end = list(tokens[after + 1 : closing]), closing or len(tokens) - 1
    while _text(tokens, end + 1) == "[":
        end = closer(tokens, end + 1) or len(tokens) - 1
    return Declarator(name, tuple(token.text for token in scope), kind, inside, tokens[end].end)


def _text(tokens: Sequence[Token], index: int) -> str:
    return tokens[index].text if index < len(tokens) else ""
