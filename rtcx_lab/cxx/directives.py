"""Finds the preprocessor directives in a text. It evaluates none, so it sees every branch."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rtcx_lab.cxx.index import view
from rtcx_lab.cxx.lexer import without_comments

_DIRECTIVE = re.compile(
    r"^[ \t\f\v]*(?:#|%:)[ \t\f\v]*(?:\\\n[ \t]*)*(\w*(?:\\\n\w*)*)([^\n\\]*(?:\\.[^\n\\]*)*)", re.MULTILINE | re.DOTALL
)
_MACRO_HEAD = re.compile(r"(?:\s|\\\n)*(\w+(?:\\\n\w*)*)(?:\(([^)]*)\))?")
_HEADER_NAME = re.compile(r'"([^"\n]+)"|<([^>\n]+)>')
_HAS_INCLUDE = re.compile(r'\b(?:__has_include(_next)?|_CCCL_HAS_INCLUDE)\s*\(\s*("[^"\n]+"|<[^>\n]{1,1024}>)')
INCLUDING = ("include", "include_next", "import", "embed")


class Macro(NamedTuple):
    name: str
    params: str | None
    """The text between its parentheses. None if it is not function-like."""
    body: str


class Directive(NamedTuple):
    name: str
    argument: str
    """With comments removed and continued lines joined."""
    start: int
    argument_start: int
    end: int
    macro: Macro | None = None
    """Set for a `#define`, as the next two offsets are."""
    name_end: int = 0
    body_start: int = 0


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
def directives(text: str) -> tuple[Directive, ...]:
    return tuple(find_directives(without_comments(text))) if "#" in text or "%:" in text else ()


def find_directives(code: str) -> Iterator[Directive]:
    """Reads code that has no comments, and keeps nothing in an index."""
    for match in _DIRECTIVE.finditer(code):
        name, argument = map(_joined, match.groups())
        found = Directive(name, argument.strip(), match.start(), match.start(2), match.end())
        if name == "define" and (head := _MACRO_HEAD.match(code, *match.span(2))):
            macro = Macro(_joined(head[1]), head[2] and _joined(head[2]), _joined(code[head.end() : found.end]).strip())
            found = found._replace(macro=macro, name_end=head.end(1), body_start=head.end())
        yield found


def _joined(lines: str) -> str:
    return lines.replace("\\\n", "")


def macro_name(definition: str) -> str:
    """Returns the name in what follows `#define` or `-D`."""
    return re.split(r"\W", definition, maxsplit=1)[0]


def header_name(spelling: str) -> tuple[str, str] | None:
    """`<a.h>` gives `("a.h", "<")`."""
    match = _HEADER_NAME.match(spelling)
    return (match[1] or match[2], spelling[0]) if match else None


@view()
def include_sites(text: str) -> tuple[IncludeSite, ...]:
    code = without_comments(text)
    sites = []
    for directive in directives(text):
        if directive.name in INCLUDING and directive.argument:
            name, form = header_name(directive.argument) or (directive.argument, "macro")
            raw = code[directive.argument_start : directive.end]
            end = directive.argument_start + len(raw.rstrip())
            sites.append(IncludeSite(name, form, end - len(raw.strip()), end, directive.name))
        elif directive.name in ("if", "elif"):
            for match in _HAS_INCLUDE.finditer(code, directive.argument_start, directive.end):
                sites.append(IncludeSite(match[2][1:-1], match[2][0], *match.span(2), f"has_include{match[1] or ''}"))
    return tuple(sites)
