"""Finds inline functions, templates and classes that two sources each define, in their own ways, under one name.

The linker takes them for copies of one definition, and keeps whichever it meets first.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rtcx_lab.analysis._definitions import (
    MAX_CHARACTERS,
    TOKEN,
    Definition,
    definitions,
    macro_definition,
    may_define_inline,
    own_names,
)
from rtcx_lab.analysis._entities import WORD, words_of
from rtcx_lab.analysis._shared_definitions import as_option, by_name, dependencies, used_words, words_used_by
from rtcx_lab.engine._directives import without_comments

_WITHOUT_EFFECT = ("inline", "constexpr", "typename", "class", "struct")


class Place(NamedTuple):
    source: int
    """A position in the list that was searched."""
    file: str
    line: int


@dataclass(frozen=True, eq=False)
class Source:
    """A fragment's texts. One is parsed only if it may hold a side of a clash."""

    name: str
    texts: Mapping[str, str]
    defines: Sequence[str]
    kernels: Sequence[str]
    """The names of its template kernels, which are built on demand and so need no mention."""

    @cached_property
    def inline_names(self) -> frozenset[tuple[str, str]]:
        """Each with its file."""
        return frozenset(
            ("operator" if one.used_with is not None else one.name, file)
            for file, text in self._readable.items()
            for one in (definitions(text) if may_define_inline(text) else ())
            if one.signature and one.is_inline
        )

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset().union(*map(words_of, self._readable.values()))

    @cached_property
    def by_signature(self) -> dict[str, tuple[str, list[Definition]]]:
        """What it uses or exports, with its file. There are several where an `#if` chooses."""
        found: dict[str, tuple[str, list[Definition]]] = {}
        for file, text in self._readable.items():
            for one in definitions(text):
                if one.signature:
                    found.setdefault(one.signature, (file, []))[1].append(one)
        return found

    def uses(self, one: Definition) -> bool:
        return not one.is_inline or one.name in self._used

    def aliases_in(self, one: Definition) -> set[str]:
        """What the macros and typedefs in a signature stand for, since `f(T)` is another symbol for another `T`."""
        words = set(WORD.findall(one.signature)).difference(own_names(one.code))
        reached = dependencies(words, self._named, lambda word: not any(d.is_shared for d in self._named[word]))
        return {alias.digest for alias in reached}

    def meaning(self, group: Sequence[Definition]) -> list[str]:
        """The same for two that differ only in spacing and in the names of their parameters and variables."""
        spelled, words = [], words_used_by(group)
        for one in group:
            numbers = {name: f"${number}" for number, name in enumerate(own_names(one.code))}
            tokens = (numbers.get(token, token) for token in TOKEN.findall(one.code) if token not in _WITHOUT_EFFECT)
            spelled.append(" ".join(tokens))
            words -= numbers.keys()
        # What has a signature is compared by itself.
        reached = dependencies(words, self._named, lambda word: not any(one.signature for one in self._named[word]))
        return sorted({*spelled, *(one.digest for one in reached)})

    @cached_property
    def _readable(self) -> Mapping[str, str]:
        return self.texts if self.name in self.texts and sum(map(len, self.texts.values())) <= MAX_CHARACTERS else {}

    @cached_property
    def _named(self) -> dict[str, list[Definition]]:
        found = (as_option(one) for text in self._readable.values() for one in definitions(text))
        return by_name([*found, *map(macro_definition, self.defines)])

    @cached_property
    def _used(self) -> set[str]:
        text = self._readable[self.name]
        mentions = Counter(WORD.findall(without_comments(text)))
        for one in definitions(text):
            if one.signature and one.is_inline:
                mentions.subtract(WORD.findall(one.code))
        return used_words([*+mentions, *self.kernels], self._named)


def inline_clashes(sources: Sequence[Source]) -> Iterator[tuple[str, Place, Place]]:
    """Each name, with the two places. What both take from one header is left to `shared_definitions`."""
    contested = _contested(sources)
    firsts: dict[str, tuple[int, str, list[Definition]]] = {}
    for index, source in enumerate(sources if contested else ()):
        for signature, (file, group) in () if contested.isdisjoint(source.words) else source.by_signature.items():
            if not source.uses(group[0]):
                continue
            first, its_file, its_group = firsts.setdefault(signature, (index, file, group))
            if first == index or its_file == file != source.name or not (group[0].is_inline or its_group[0].is_inline):
                continue
            is_one_symbol = source.aliases_in(group[0]) == sources[first].aliases_in(its_group[0])
            if is_one_symbol and source.meaning(group) != sources[first].meaning(its_group):
                yield group[0].name, Place(first, its_file, its_group[0].line), Place(index, file, group[0].line)


def _contested(sources: Sequence[Source]) -> set[str]:
    """The inline names that some source mentions, though it lacks a text that defines them."""
    homes: dict[str, set[str | Source]] = {}
    for source in sources:
        for name, file in source.inline_names:
            homes.setdefault(name, set()).add(source if file == source.name else file)
    return {
        name
        for source in (sources if homes else ())
        for name in homes.keys() & source.words
        if any(home is not source and home not in source.texts for home in homes[name])
    }
