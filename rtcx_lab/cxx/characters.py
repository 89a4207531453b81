"""Names the characters that a PDF, a slide or a word processor puts into code, and that look like the right ones."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

from rtcx_lab.cxx.editing import blank
from rtcx_lab.cxx.lexer import LEXEMES

_NOT_ASCII = re.compile(r"[^\t-\r -~]")
_LEXEME_OR_LETTER = re.compile(LEXEMES.pattern + r"| (?P<letter>[^\W\x00-\x7f])", LEXEMES.flags)
_MEANT = {
    **dict.fromkeys("\u201c\u201d\u201e\u2033\xab\xbb", '"'),
    **dict.fromkeys("\u2018\u2019\u201a\u2032", "'"),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
    **dict.fromkeys("\xd7\u2217", "*"),
    "\u02c6": "^",
    "\u223c": "~",
    "\u2264": "<=",
    "\u2265": ">=",
    "\u2260": "!=",
    "\u226a": "<<",
    "\u226b": ">>",
}


class Stray(NamedTuple):
    """A character that is not C++, with the lines that have it outside comments and literals."""

    character: str
    lines: list[int]
    first_column: int

    @property
    def message(self) -> str:
        name = unicodedata.name(self.character, "control character").lower()
        meant = _meant(self.character)
        fix = "delete it" if not meant else f"type {'a plain space' if meant == ' ' else meant} in its place"
        others = len(self.lines) - 1
        more = f" It is on {others} more line{'s' * (others > 1)}." if others else ""
        return f"U+{ord(self.character):04X} ({name}) is not C++: {fix}.{more}"


def stray_characters(text: str) -> list[Stray]:
    if not _NOT_ASCII.search(text):
        return []
    code = LEXEMES.sub(lambda match: blank(match[0]), text)
    found: dict[str, Stray] = {}
    for number, line in enumerate(code.split("\n"), 1):
        for character in dict.fromkeys(_NOT_ASCII.findall(line)):
            if character in found:
                found[character].lines.append(number)
            elif _meant(character) or (not character.isalnum() and not unicodedata.category(character).startswith("M")):
                found[character] = Stray(character, [number], line.index(character) + 1)
    return list(found.values())


def with_universal_names(text: str) -> str:
    """Spells the non-ASCII letters in names as `\\u00e9`, the only form that NVRTC takes."""
    if text.isascii():
        return text
    return _LEXEME_OR_LETTER.sub(lambda match: match[0] if match["letter"] is None else _universal(match[0]), text)


def _universal(letter: str) -> str:
    return letter if _meant(letter) else f"\\U{ord(letter):08x}" if ord(letter) > 0xFFFF else f"\\u{ord(letter):04x}"


def _meant(character: str) -> str:
    plain = unicodedata.normalize("NFKC", character)
    return _MEANT.get(character) or (plain if plain.isascii() and plain.isprintable() else "")
