"""Cuts a text into its declarations, by their brackets alone.

A parser that does not expand macros loses its way in real programs, and then misreads all that follows.
So each declaration is cut out first, and only its head is parsed: a misreading stays inside it.
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from rtcx_lab.cxx.directives import Directive, directives
from rtcx_lab.cxx.editing import blanked, spaces
from rtcx_lab.cxx.lexer import LEXEMES, group_end, without_comments
from rtcx_lab.cxx.syntax import QUALIFIER

Form = Literal["function", "class", "macro", "statement", "broken"]

_BRACKET = re.compile(r"[(){}\[\]]")
_OPENER = {")": "(", "}": "{", "]": "["}
_STOP = re.compile(r"[(\[{};]")
_START = re.compile(r"[^\s;]")
_ACCESS = re.compile(r"(?:public|private|protected)\s*:(?!:)")
_ATTRIBUTE = r"(?:\s*(?:\[\[[^\]]{0,200}\]\]|\w{1,100}\s*\([^{};=]{0,200}\)))?"
_SCOPE = re.compile(
    rf'(?:inline\s+)?namespace\b{_ATTRIBUTE}([\w\s:]{{0,500}}?)\b{_ATTRIBUTE}\s*\{{|extern\s*" *"\s*\{{'
)
_WORD_AND_CALL = re.compile(r"(\w+)[ \t]*(\()?")
_NEXT_LINE_STARTS_WORD = re.compile(r"[ \t]*\n\s*[A-Za-z_]")
_SEMICOLON = re.compile(r"\s*;")
_CATCH = re.compile(r"\s*catch\s*\(")
_TEMPLATE = re.compile(r"\s*template\s*<")
_ANGLE = re.compile(r"<<|<=|>=|->|[<>]")
_ANGLE_BUT_NO_COMPARISON = re.compile(r"<<|<=|>=|->|\s<\s|[<>]")
_ARGUMENT_END = re.compile(r"\s*[,>.]")
_OPERATOR = re.compile(r"\boperator\s*(?:\(\s*\)|[^\w\s(]+)")
_ASSIGNMENT = re.compile(r"(?<![=!<>])=(?!=)")
_CLASS_KEY = re.compile(r"\b(?:struct|class|union|enum)\b")
_ENDS_LIKE_FUNCTION = re.compile(r"\)(?:\s|&|\b(?:const|noexcept|override|final|try)\b)*(?:->[^()]*)?$")
_SINGLE_COLON = re.compile(r"(?<!:):(?!:)")
_MAX_HEAD = 20_000
_MAX_TEMPLATE_HEAD = 1000
_MAX_NESTING = 32


@dataclass(frozen=True)
class Item:
    form: Form
    """A `statement` ends in a semicolon, a `function` has a body, and a `macro` is one that declares things."""
    start: int
    after_template: int
    head_end: int
    """Where its body, its member initialisers, its base classes or its semicolon begins."""
    end: int
    scope: tuple[str, ...]
    body: tuple[int, int] | None = None
    members: tuple[Item, ...] = ()


class Outline:
    """A text's declarations. `code` is the text with comments, directives and the insides of literals as spaces.

    All branches of a conditional are read, unless their brackets do not balance: then only the first is.
    A `_Pragma` operator, or a call of a macro that holds nothing else, counts as a directive named `_Pragma`.
    """

    def __init__(self, text: str, declaring_macros: Set[str], macros: Set[str], pragma_macros: Set[str]) -> None:
        self._declaring, self._macros = declaring_macros, macros
        self._text = text
        plain = without_comments(text)
        self.directives = list(directives(text))
        self._conditionals: list[tuple[int, int]] = []
        code = blanked(plain, [(one.start, one.end) for one in self.directives], spaces)
        self.all_branches = LEXEMES.sub(_emptied, code)
        if pragma_macros or "_Pragma" in code:
            operators = list(_pragma_operators(plain, self.all_branches, pragma_macros | {"_Pragma"}))
            self.all_branches = blanked(self.all_branches, [(one.start, one.end) for one in operators], spaces)
            self.directives = sorted([*self.directives, *operators], key=lambda directive: directive.start)
        skipped = self._skipped_branches()
        self._unread = sorted([*skipped, *((directive.start, directive.end) for directive in self.directives)])
        self.code = blanked(self.all_branches, skipped, spaces)
        self._closers = _matching_brackets(self.code)
        self.items = tuple(self._items(0, len(self.code), (), depth=0))

    def is_conditional(self, offset: int) -> bool:
        index = bisect.bisect_right(self._conditionals, (offset, len(self.code)))
        return index > 0 and offset < self._conditionals[index - 1][1]

    def spelling(self, start: int, end: int) -> str:
        """The text between two offsets, with its directives and the branches that were passed over as spaces."""
        first, last = (bisect.bisect_left(self._unread, (offset, 0)) for offset in (start, end))
        return blanked(self._text[start:end], [(a - start, min(b, end) - start) for a, b in self._unread[first:last]])

    def template_parameters(self, item: Item) -> str:
        """Returns what stands between the angle brackets of an item's `template <...>`."""
        return self.code[item.start : item.after_template].partition("<")[2].rpartition(">")[0]

    def closer(self, opener: int) -> int | None:
        return self._closers.get(opener)

    def flat(self, start: int, end: int) -> str:
        """The code between two offsets, with the insides of its brackets as spaces."""
        pieces, position = [], start
        while (bracket := _BRACKET.search(self.code, position, end)) is not None:
            closer = min(self._closers.get(bracket.start(), bracket.end()), end)
            pieces += [self.code[position : bracket.end()], " " * (closer - bracket.end())]
            position = closer
        return "".join([*pieces, self.code[position:end]])

    def _skipped_branches(self) -> list[tuple[int, int]]:
        skipped: list[tuple[int, int]] = []
        brackets = _BRACKET.finditer(self.all_branches)
        bracket, depth = next(brackets, None), 0
        # For each open conditional: the depth at its start, then each branch's directive and the depth at its end.
        groups: list[tuple[int, list[Directive], list[int]]] = []
        for directive in self.directives:
            while bracket and bracket.start() < directive.start:
                depth += -1 if bracket[0] in _OPENER else 1
                bracket = next(brackets, None)
            if directive.name.startswith("if"):
                groups.append((depth, [directive], []))
            elif groups and directive.name.startswith(("el", "endif")):
                first_depth, marks, depths = groups[-1]
                marks.append(directive)
                depths.append(depth)
                depth = first_depth
                if directive.name == "endif":
                    groups.pop()
                    spans = [(mark.end, after.start) for mark, after in pairwise(marks)]
                    if marks[0].argument == "0":
                        skipped.append(spans.pop(0))
                        depths.pop(0)
                    if any(end != first_depth for end in depths):
                        skipped += spans[1:]
                        depth = depths[0]
                    if not groups:
                        self._conditionals.append((marks[0].start, directive.end))
        return sorted(skipped)

    def _items(self, position: int, end: int, scope: tuple[str, ...], depth: int) -> Iterator[Item]:
        code = self.code
        outer: list[tuple[str, ...]] = []
        while (first := _START.search(code, position, end)) is not None:
            position = first.start()
            if access := _ACCESS.match(code, position):
                position = access.end()
            elif (opened := _SCOPE.match(code, position)) and len(outer) < _MAX_NESTING:
                outer.append(scope)
                scope = scope if opened[1] is None else (*scope, "".join(opened[1].split()))
                position = opened.end()
            elif first[0] == "}" and outer:
                scope, position = outer.pop(), first.end()
            else:
                item = self._macro_item(position, scope) or self._item(position, end, scope, depth)
                position = item.end
                yield item

    def _macro_item(self, start: int, scope: tuple[str, ...]) -> Item | None:
        if (call := _WORD_AND_CALL.match(self.code, start)) is None:
            return None
        end = self._closers.get(call.end() - 1, -1) + 1 if call[2] else call.end(1)
        # A macro from a header that was not read may lack a semicolon too.
        unknown = bool(call[2]) and call[1].isupper() and len(call[1]) > 3 and call[1] not in self._macros
        is_statement = call[1] in self._macros and _SEMICOLON.match(self.code, end) is not None
        is_whole = call[1] in self._declaring or is_statement
        if end and (is_whole or (unknown and _NEXT_LINE_STARTS_WORD.match(self.code, end))):
            return Item("macro", start, start, end, end, scope)
        return None

    def _item(self, start: int, limit: int, scope: tuple[str, ...], depth: int) -> Item:
        code, position = self.code, start
        form: Form | None = None
        after_template = head_end = start
        body = None
        while (stop := _STOP.search(code, position, limit)) is not None and stop[0] != "}":
            at, closer = stop.start(), self._closers.get(stop.start())
            if form is None and stop[0] in "{;" and not (stop[0] == "{" and self._is_in_template_head(start, at)):
                form, after_template, head_end = self._read_head(start, at, has_braces=stop[0] == "{")
                body = (at, closer + 1) if form == "class" and closer else None
            if stop[0] == ";":
                inner = self._items(body[0] + 1, body[1] - 1, scope, depth + 1) if body and depth < _MAX_NESTING else ()
                form, head_end = ("class", head_end) if form == "class" else ("statement", at)
                return Item(form, start, after_template, head_end, at + 1, scope, body, tuple(inner))
            if closer is None:
                return Item("broken", start, start, at, limit, scope)
            position = closer + 1
            if form == "function" and stop[0] == "{" and not self._is_initialiser(head_end, at):
                body = body or (at, position)
                if not _CATCH.match(code, position):
                    return Item("function", start, after_template, head_end, position, scope, body)
        end = stop.end() if stop else limit
        return Item("broken", start, start, end, end, scope)

    def _read_head(self, start: int, end: int, has_braces: bool) -> tuple[Form, int, int]:
        if end - start > _MAX_HEAD:
            return "statement", start, end
        head = QUALIFIER.sub(lambda match: spaces(match[0]), self.flat(start, end))
        offset = _template_end(head)
        rest = _OPERATOR.sub(lambda match: "_" * len(match[0]), head[offset:])
        colon = _SINGLE_COLON.search(rest)
        before = rest[: colon.start()] if colon else rest
        if not has_braces or _ASSIGNMENT.search(before):
            return "statement", start + offset, end
        is_function = "(" in before and not before.lstrip().startswith("typedef")
        if _CLASS_KEY.search(before) and not (is_function and _ENDS_LIKE_FUNCTION.search(before[-200:])):
            return "class", start + offset, start + offset + len(before)
        if is_function:
            return "function", start + offset, start + offset + len(before)
        return "statement", start + offset, end

    def _is_in_template_head(self, start: int, brace: int) -> bool:
        """Whether a brace is part of a template's head, as in `template <int N = A{}>`."""
        if brace - start > _MAX_TEMPLATE_HEAD or not _TEMPLATE.match(self.code, start):
            return False
        ends_argument = _ARGUMENT_END.match(self.code, self._closers.get(brace, brace) + 1)
        return ends_argument is not None and _template_end(self.flat(start, brace)) == 0

    def _is_initialiser(self, head_end: int, brace: int) -> bool:
        """Whether a brace opens a member initialiser, as in `Point() : x{1} {}`."""
        before = self.code[max(head_end, brace - 200) : brace].rstrip()
        return self.code[head_end] == ":" and bool(before) and before[-1] not in ")}."


def _pragma_operators(text: str, code: str, names: Set[str]) -> Iterator[Directive]:
    closers, end = _matching_brackets(code), 0
    for call in _WORD_AND_CALL.finditer(code):
        if call[1] in names and call.start() >= end:
            end = closers.get(call.end() - 1, call.end(1) - 1) + 1 if call[2] else call.end(1)
            yield Directive("_Pragma", text[call.start() : end], call.start(), call.start(), end)


def _template_end(head: str) -> int:
    position = 0
    while opening := _TEMPLATE.match(head, position):
        # A `<` that is never closed was a comparison, as in `bool Small = N < 4`.
        rest = head, opening.end(), len(head)
        end = group_end(*rest, _ANGLE) or group_end(*rest, _ANGLE_BUT_NO_COMPARISON)
        if end is None:
            break
        position = end
    return position


def _matching_brackets(code: str) -> dict[int, int]:
    closers: dict[int, int] = {}
    opened: dict[str, list[int]] = {"(": [], "{": [], "[": []}
    for bracket in _BRACKET.finditer(code):
        if bracket[0] in opened:
            opened[bracket[0]].append(bracket.start())
        elif stack := opened[_OPENER[bracket[0]]]:
            closers[stack.pop()] = bracket.start()
    return closers


def _emptied(literal: re.Match[str]) -> str:
    return literal[0] if literal["header"] or len(literal[0]) < 2 else '"' + " " * (len(literal[0]) - 2) + '"'
