"""Finds the comments, literals, words and lines of a C++ text."""

from __future__ import annotations

import re

from rtcx_lab.cxx.index import ANY_SIZE, view

# Literals are matched so that a comment opener inside one is not taken for a comment. One that is left open, as by
# the apostrophe in `#warning don't`, runs to the end of its line. Between two digits, an apostrophe opens none.
LEXEMES = re.compile(
    r"""(?P<comment>//[^\n\\]*(?:\\.[^\n\\]*)*|/\*.*?(?:\*(?:\\\n)*/|\Z))
      | (?P<header>(?<=include)[ \t]*<[^>\n]{0,1024}>)
      | (?P<raw>R(?:(?<!\wR)|(?<=\b[LuU]R)|(?<=\bu8R))"(?P<tag>[^\s()\\]{0,16})\(.*?(?:\)(?P=tag)"|\Z))
      | (?P<string>"[^"\\\n]*(?:\\.[^"\\\n]*)*"?)
      | (?P<char>'(?:(?<![0-9A-Fa-f]')|(?![0-9A-Fa-f])|(?<=u8')|(?<=case'))[^'\\\n]*(?:\\.[^'\\\n]*)*'?)""",
    re.VERBOSE | re.DOTALL,
)
WORD = re.compile(r"[^\W\d]\w*")
IDENTIFIER = re.compile(rf"(?<!\w){WORD.pattern}")
"""Unlike `WORD`, it never matches the letters in a number."""
PARENTHESES, ANGLES = re.compile(r"[()]"), re.compile(r"[<>]")
_SPLICE = re.compile(r"(?:\\|\?\?/)[ \t]*\n")
_NOT_NEWLINE = re.compile(r"[^\n]")


def blank_comments(text: str) -> str:
    """Turns comments into spaces and raw strings into underscores. Offsets stay as they are.

    A comment's line breaks go too: to the preprocessor it is one space.
    """

    def blank(match: re.Match[str]) -> str:
        if match.lastgroup == "comment":
            return " " * len(match[0])
        return _NOT_NEWLINE.sub("_", match[0]) if match["raw"] else match[0]

    return LEXEMES.sub(blank, text)


@view()
def without_comments(text: str) -> str:
    """`blank_comments` for a whole file, whose index keeps the result."""
    return blank_comments(text)


@view()
def words_of(text: str) -> frozenset[str]:
    """Returns the identifiers in a text, and the words in its comments and literals."""
    return frozenset(IDENTIFIER.findall(_SPLICE.sub("", text)))


@view(ANY_SIZE)
def line_starts(text: str) -> list[int]:
    return [0, *(match.end() for match in re.finditer("\n", text))]


def group_end(code: str, start: int, limit: int, brackets: re.Pattern[str] = PARENTHESES) -> int | None:
    """Returns the offset after the `)` or `>` that closes the group which is open at `start`."""
    depth = 1
    for bracket in brackets.finditer(code, start, limit):
        if (depth := depth + (bracket[0] in ("(", "<")) - (bracket[0] in (")", ">"))) == 0:
            return bracket.end()
    return None
