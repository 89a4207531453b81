"""Finds the preprocessor directives in a text. It evaluates none, so it sees every branch."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rtcx_lab.cxx.index import view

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
_DIRECTIVE = re.compile(
    r"^[ \t\f\v]*(?:#|%:)[ \t\f\v]*(?:\\\n[ \t]*)*(\w*(?:\\\n\w*)*)([^\n\\]*(?:\\.[^\n\\]*)*)", re.MULTILINE | re.DOTALL
)
_HEADER_NAME = re.compile(r'"([^"\n]+)"|<([^>\n]+)>')
_HAS_INCLUDE = re.compile(r'\b(?:__has_include(_next)?|_CCCL_HAS_INCLUDE)\s*\(\s*("[^"\n]+"|<[^>\n]{1,1024}>)')
_NOT_NEWLINE = re.compile(r"[^\n]")
INCLUDING = ("include", "include_next", "import", "embed")


@dataclass(frozen=True)
class Directive:
    name: str
    argument: str
    """With comments removed and continued lines joined."""
    start: int
    argument_start: int
    end: int


@dataclass(frozen=True)
class IncludeSite:
    name: str
    """The header's name, or the macro expression that yields it."""
    form: str
    """`"`, `<`, or `macro`."""
    start: int
    end: int
    directive: str
    """`include`, `include_next`, ..., `has_include` or `has_include_next`."""


@view()
def without_comments(text: str) -> str:
    return blank_comments(text)


def blank_comments(text: str) -> str:
    """The same length, with comments and the insides of raw strings as spaces.

    A comment's line breaks go too: to the preprocessor it is one space.
    """

    def blank(match: re.Match[str]) -> str:
        if match.lastgroup == "comment":
            return " " * len(match[0])
        return _NOT_NEWLINE.sub("_", match[0]) if match["raw"] else match[0]

    return LEXEMES.sub(blank, text)


def directives(code: str) -> Iterator[Directive]:
    """`code` has been through `without_comments`."""
    for match in _DIRECTIVE.finditer(code):
        name, argument = (part.replace("\\\n", "") for part in match.groups())
        yield Directive(name, argument.strip(), match.start(), match.start(2), match.end())


def macro_name(definition: str) -> str:
    """Of what follows `#define` or `-D`."""
    return re.split(r"\W", definition, maxsplit=1)[0]


def header_name(spelling: str) -> tuple[str, str] | None:
    """`<a.h>` gives `("a.h", "<")`."""
    match = _HEADER_NAME.match(spelling)
    return (match[1] or match[2], spelling[0]) if match else None


@view()
def include_sites(text: str) -> tuple[IncludeSite, ...]:
    if "#" not in text and "%:" not in text:
        return ()
    code = without_comments(text)
    sites = []
    for directive in directives(code):
        if directive.name in INCLUDING and directive.argument:
            name, form = header_name(directive.argument) or (directive.argument, "macro")
            raw = code[directive.argument_start : directive.end]
            end = directive.argument_start + len(raw.rstrip())
            sites.append(IncludeSite(name, form, end - len(raw.strip()), end, directive.name))
        elif directive.name in ("if", "elif"):
            for match in _HAS_INCLUDE.finditer(code, directive.argument_start, directive.end):
                sites.append(IncludeSite(match[2][1:-1], match[2][0], *match.span(2), f"has_include{match[1] or ''}"))
    return tuple(sites)
