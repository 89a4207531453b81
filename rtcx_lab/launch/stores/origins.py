"""The values of the store analysis: which parameters and variables a register was computed from, and how.

An origin is one 8-byte word of a parameter or a variable, at some level: its address (0), its value (1), what was
loaded through that value (2), and so on. Each origin is one bit, and a set of them is an integer.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

LEVELS = 6
"""The last stands for all deeper ones too."""


class Value(NamedTuple):
    """A sum of origins. Each field is the set of those that may have that factor, so that `p - begin` has none."""

    plus: int
    minus: int
    zero: int
    mixed: int
    """Those that went through anything but a sum."""

    @property
    def origins(self) -> int:
        return self.plus | self.minus | self.mixed

    def negated(self) -> Value:
        return Value(self.minus, self.plus, self.zero, self.mixed)

    def added(self, other: Value) -> Value:
        return Value(
            self.plus & other.zero | self.zero & other.plus,
            self.minus & other.zero | self.zero & other.minus,
            self.zero & other.zero | self.plus & other.minus | self.minus & other.plus,
            self.mixed | other.mixed | self.plus & other.plus | self.minus & other.minus,
        )

    def either(self, other: Value) -> Value:
        return Value(self.plus | other.plus, self.minus | other.minus, self.zero | other.zero, self.mixed | other.mixed)


UNSET = Value(0, 0, 0, 0)
UNRELATED = Value(0, 0, -1, 0)


def exactly(origin: int) -> Value:
    return Value(origin, 0, ~origin, 0)


def mix_of(origins: int) -> Value:
    return Value(0, 0, -1, origins)


class Origins:
    """Gives each origin its bit. A root is a parameter or a variable, and the word None is any of its words."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[Hashable, int | None], int] = {}
        self._words: list[tuple[Hashable, int | None]] = []
        self._by_root: dict[Hashable, int] = {}
        self._last_levels = 0

    def bit(self, root: Hashable, word: int | None, level: int) -> int:
        if (number := self._numbers.get((root, word))) is None:
            number = self._numbers[root, word] = len(self._words)
            self._words.append((root, word))
            self._by_root[root] = self._by_root.get(root, 0) | 1 << number * LEVELS
            self._last_levels |= 1 << (number + 1) * LEVELS - 1
        return 1 << number * LEVELS + min(level, LEVELS - 1)

    def addresses_in(self, root: Hashable) -> int:
        """Level 0 of each of its words."""
        return self._by_root.get(root, 0)

    def each(self, origins: int) -> Iterator[tuple[int, Hashable, int | None, int]]:
        """The bit, root, word and level of each."""
        while origins:
            bit = origins & -origins
            number, level = divmod(bit.bit_length() - 1, LEVELS)
            yield bit, *self._words[number], level
            origins ^= bit

    def loaded(self, origins: int, times: int = 1) -> int:
        """The origins of what is loaded through an address with these origins."""
        for _ in range(times):
            last = origins & self._last_levels
            origins = (origins ^ last) << 1 | last
        return origins

    def reachable(self, origins: int) -> int:
        """These, and all that any number of loads through them can give."""
        while (more := origins | self.loaded(origins)) != origins:
            origins = more
        return origins
