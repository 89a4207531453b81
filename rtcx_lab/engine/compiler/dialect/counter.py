"""Numbers each use of `__COUNTER__`, which NVRTC lacks, as GCC would.

A macro that uses it gets a leading parameter for each use, and each call of that macro passes the numbers.
Where a number depends on a condition, a unique name stands in for it: that serves to paste a unique identifier,
and is an error as a value.
"""

from __future__ import annotations

import graphlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rtcx_lab.cxx.directives import INCLUDING, Directive, directives
from rtcx_lab.cxx.editing import Edit, edited
from rtcx_lab.cxx.lexer import LEXEMES, without_comments
from rtcx_lab.engine.headers.includes import MAIN
from rtcx_lab.util.graphs import reachable

COUNTER = "__COUNTER__"
_MAX_USES_IN_A_MACRO = 64
_WORD = re.compile(r"\w+")
_TOKEN = re.compile(r"\bdefined\b[\s(]{0,20}\w+\s{0,20}\)?|(?P<word>\w+)(?P<call>(?:\s|\\\n)*\()?|[()]")
_EXPANDED_WORD = re.compile(r"#(?:\s|\\\n)*\w+|(\w+)\b(?!(?:\s|\\\n)*##)|\w+")
_TESTED = re.compile(rf"\bdefined\b[\s(]{{0,20}}({COUNTER})\b")
_IS_DEFINED = re.compile(rf"defined[\s(]*{COUNTER}[\s)]*|1")

Included = Callable[[str, str], list[str]]


class _Definition(NamedTuple):
    file: str
    name_end: int
    body: int
    end: int
    params: tuple[str, ...] | None
    is_live: bool


class _Use(NamedTuple):
    name: str
    end: int
    """Of the name, or for a call of its opening bracket."""
    is_call: bool
    is_certain: bool
    """False in an argument of a macro that may drop it, paste it, or expand it out of turn."""


@dataclass
class _Conditional:
    count_at_start: int
    counts_at_ends: set[int] = field(default_factory=set)
    has_else: bool = False


def with_counter_numbered(texts: Mapping[str, str], included: Included, is_whole: bool) -> dict[str, str]:
    """Replaces each `__COUNTER__` with its number. Unless `is_whole`, some use lies outside `texts`."""
    numbering = _Numbering(texts, included, is_whole)
    numbering.run()
    return {file: edited(text, numbering.edits[file]) for file, text in texts.items()}


class _Numbering:
    def __init__(self, texts: Mapping[str, str], included: Included, is_whole: bool) -> None:
        self._included = included
        self._directives = {file: list(_with_liveness(directives(text))) for file, text in texts.items()}
        self._code = {
            file: LEXEMES.sub(lambda match: "'" * len(match[0]), without_comments(text)) for file, text in texts.items()
        }
        self._macros: dict[str, list[_Definition]] = {}
        self.edits: dict[str, list[Edit]] = {file: [] for file in texts}
        for file, found in self._directives.items():
            for directive, is_live in found:
                self._read_directive(file, directive, is_live)
        self._in_turn = {name for name, found in self._macros.items() if all(map(self._expands_in_turn, found))}
        self._widths = {COUNTER: 1}
        self._uncertain: set[str] = set()
        self._is_exact = is_whole
        self._count = self._unique = 0

    def run(self) -> None:
        counting = self._counting_macros()
        every = (use for file in self._code for span in self._spans(file) for use in self._uses(file, *span, counting))
        # Passed by name, a macro is called where its numbers cannot be added.
        by_name = {use.name for use in every if not use.is_call and self._is_function(use.name)}
        needs = {name: self._words(name) & counting for name in counting - {COUNTER}}
        try:
            order = [name for name in graphlib.TopologicalSorter(needs).static_order() if name != COUNTER]
        except graphlib.CycleError:
            order = []
        for name in order:
            if name not in by_name:
                self._add_parameters(name)
        self._is_exact = self._is_exact and counting <= self._widths.keys()
        self._number_files()

    def _read_directive(self, file: str, directive: Directive, is_live: bool) -> None:
        code, start, end = self._code[file], directive.argument_start, directive.end
        if macro := directive.macro:
            listed = _WORD.findall(re.sub(r"(?<!\w)\.\.\.", "__VA_ARGS__", macro.params or ""))
            params = None if macro.params is None else tuple(listed)
            definition = _Definition(file, directive.name_end, directive.body_start, end, params, is_live)
            self._macros.setdefault(macro.name, []).append(definition)
        elif directive.name in ("ifdef", "ifndef") and (at := code.find(COUNTER, start, end)) >= 0:
            self.edits[file].append((at, at + len(COUNTER), "__LINE__"))
        elif directive.name in ("if", "elif"):
            self.edits[file] += [(*match.span(1), "__LINE__") for match in _TESTED.finditer(code, start, end)]

    def _words(self, macro: str) -> set[str]:
        found = self._macros[macro]
        return {word for one in found for word in _WORD.findall(self._code[one.file], one.body, one.end)} - {macro}

    def _is_function(self, name: str) -> bool:
        return name in self._macros and self._macros[name][0].params is not None

    def _expands_in_turn(self, definition: _Definition) -> bool:
        words = _EXPANDED_WORD.findall(self._code[definition.file], definition.body, definition.end)
        params = dict.fromkeys(definition.params or ())
        return [word for word in dict.fromkeys(words) if word in params] == list(params)

    def _counting_macros(self) -> set[str]:
        users: dict[str, set[str]] = {}
        for name in self._macros:
            for word in self._words(name):
                users.setdefault(word, set()).add(name)
        return reachable([COUNTER], lambda word: users.get(word, ()))

    def _spans(self, file: str) -> Iterator[tuple[int, int]]:
        """Where macros may be expanded."""
        code, position = self._code[file], 0
        for directive, _ in self._directives[file]:
            yield position, directive.start
            if directive.macro:
                yield directive.body_start, directive.end
            position = directive.end
        yield position, len(code)

    def _uses(self, file: str, start: int, end: int, names: Mapping[str, int] | set[str]) -> Iterator[_Use]:
        """Yields the uses of `names` in the order of expansion: a macro's arguments come before its body."""
        open_calls: list[tuple[_Use | None, bool]] = []
        is_certain = True
        for token in _TOKEN.finditer(self._code[file], start, end):
            word, call = token["word"], None
            if word in names and token["call"] and self._is_function(word):
                call = _Use(word, token.end(), True, is_certain)
            elif word in names:
                yield _Use(word, token.end("word"), False, is_certain)
            if token["call"] or token[0] == "(":
                open_calls.append((call, is_certain))
                is_certain = is_certain and (word in self._in_turn or word not in self._macros)
            elif token[0] == ")" and open_calls:
                call, is_certain = open_calls.pop()
                yield from filter(None, [call])
        yield from (call._replace(is_certain=False) for call, _ in reversed(open_calls) if call)

    def _add_parameters(self, name: str) -> None:
        found = self._macros[name]
        uses = [list(self._uses(one.file, one.body, one.end, self._widths)) for one in found]
        counts = [sum(self._widths[use.name] for use in body) for body in uses]
        live = {count for count, one in zip(counts, found, strict=True) if one.is_live}
        width = max(live, default=0)
        forms = {None if one.params is None else bool(one.params) for one in found}
        if not 0 < width <= _MAX_USES_IN_A_MACRO or len(forms) > 1:
            return
        if len(live) > 1 or not all(self._is_certain(use) for body in uses for use in body):
            self._uncertain.add(name)
        self._widths[name] = width
        params = [f"__rtcx_count{index}" for index in range(width)]
        for one, body in zip(found, uses, strict=True):
            is_call = one.params is not None
            self._pass(one.file, _Use(name, one.name_end + is_call, is_call, True), params)
            first = 0
            for use in body if one.is_live else ():
                self._pass(one.file, use, params[first : (first := first + self._widths[use.name])])

    def _is_certain(self, use: _Use) -> bool:
        return use.is_certain and use.name not in self._uncertain

    def _pass(self, file: str, use: _Use, numbers: list[str]) -> None:
        listed = ", ".join(numbers)
        if use.name == COUNTER:
            self.edits[file].append((use.end - len(COUNTER), use.end, listed))
        elif not use.is_call:
            self.edits[file].append((use.end, use.end, f"({listed})"))
        else:
            self.edits[file].append((use.end, use.end, f"{listed}, " if self._macros[use.name][0].params else listed))

    def _number_files(self) -> None:
        conditionals: list[_Conditional] = []
        # Of each file that was read: whether including it again surely counts nothing.
        is_spent: dict[str, bool] = {}
        for first in sorted(self._code, key=lambda file: file != MAIN):
            if first in is_spent:
                continue
            is_spent[first] = False
            stack = [(first, self._number_file(first, conditionals), self._unique)]
            while stack:
                file, includes, unique_before = stack[-1]
                if (target := next(includes, None)) is None:
                    stack.pop()
                    is_once = not conditionals and self._guard(file) is not None
                    is_spent[file] = is_once or self._unique == unique_before
                elif target in is_spent:
                    self._is_exact = self._is_exact and is_spent[target]
                elif target in self._code:
                    is_spent[target] = False
                    stack.append((target, self._number_file(target, conditionals), self._unique))
            self._is_exact = False

    def _number_file(self, file: str, conditionals: list[_Conditional]) -> Iterator[str]:
        """Numbers one file, and yields each file that it includes when it gets there."""
        position, was_live, guard, depth = 0, True, self._guard(file) or (), len(conditionals)
        # Whether each open conditional's outcome is unknown.
        undecided: list[bool] = []
        for directive, is_live in self._directives[file]:
            if was_live:
                self._number(file, position, directive.start)
            name = directive.name
            if name.startswith("if"):
                if name == "if" and was_live:
                    self._number(file, directive.argument_start, directive.end, is_condition=True)
                undecided.append(directive not in guard and _outcome(directive) is None)
                conditionals += [_Conditional(self._count)] if undecided[-1] else []
            elif name.startswith(("el", "endif")) and undecided:
                if name == "elif":
                    self._number(file, directive.argument_start, directive.end, is_condition=True, may_be_skipped=True)
                    self._is_exact = self._is_exact and (undecided[-1] or not is_live)
                if undecided[-1]:
                    self._end_branch(conditionals, name)
                if name == "endif":
                    undecided.pop()
            elif name in INCLUDING and is_live:
                yield from self._included(file, directive.argument)
            position, was_live = directive.end, is_live
        self._number(file, position, len(self._code[file]))
        del conditionals[depth:]

    def _end_branch(self, conditionals: list[_Conditional], directive: str) -> None:
        group = conditionals[-1]
        group.counts_at_ends.add(self._count)
        group.has_else = group.has_else or directive == "else"
        if directive != "endif":
            self._count = group.count_at_start
            return
        conditionals.pop()
        outcomes = group.counts_at_ends if group.has_else else {*group.counts_at_ends, group.count_at_start}
        self._is_exact = self._is_exact and len(outcomes) == 1

    def _number(
        self, file: str, start: int, end: int, is_condition: bool = False, may_be_skipped: bool = False
    ) -> None:
        for use in self._uses(file, start, end, self._widths):
            width = self._widths[use.name]
            self._is_exact = self._is_exact and self._is_certain(use) and not may_be_skipped
            if self._is_exact:
                numbers = [str(self._count + index) for index in range(width)]
            else:
                # In a condition, a name alone would quietly count as 0.
                numbers = [f"{'0' if is_condition else ''}{COUNTER}{self._unique + index}" for index in range(width)]
            self._pass(file, use, numbers)
            self._count += width
            self._unique += width

    def _guard(self, file: str) -> tuple[Directive, ...] | None:
        """The opening directive of a header's include guard, or nothing for `#pragma once`. None if it has neither."""
        found = [directive for directive, _ in self._directives[file]]
        if len(found) > 2 and (found[0].name, found[1].name, found[-1].name) == ("ifndef", "define", "endif"):
            depth = 0
            for directive in found[:-1]:
                depth += directive.name.startswith("if") - (directive.name == "endif")
                if depth == 0 or (depth == 1 and directive.name.startswith("el")):
                    break
            else:
                if file != MAIN and found[1].argument == found[0].argument:
                    return (found[0],)
        return () if any((one.name, one.argument) == ("pragma", "once") for one in found) else None


def _outcome(directive: Directive) -> bool | None:
    """Evaluates a conditional's opening directive. Returns None if a macro can change the result."""
    if directive.name != "if":
        return directive.name == "ifdef" if directive.argument == COUNTER else None
    if directive.argument == "0":
        return False
    return True if _IS_DEFINED.fullmatch(directive.argument) else None


def _with_liveness(found: Iterable[Directive]) -> Iterator[tuple[Directive, bool]]:
    """Pairs each directive with whether the text after it may be compiled."""
    groups: list[tuple[bool, bool | None]] = []
    is_live = True
    for directive in found:
        if directive.name.startswith("if"):
            groups.append((is_live, _outcome(directive)))
            is_live = is_live and groups[-1][1] is not False
        elif directive.name.startswith("el") and groups:
            is_live = groups[-1][0] and groups[-1][1] is not True
        elif directive.name == "endif" and groups:
            is_live = groups.pop()[0]
        yield directive, is_live
