"""Works out which headers `#include MACRO` and `__has_include(MACRO)` can name.

No condition is evaluated. A line is expanded once for each choice among the definitions of the macros in it,
being undefined included, so one of the expansions is the compiler's.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rtcx_lab.engine._directives import directives, header_name, without_comments
from rtcx_lab.engine._toolkit_headers import ToolkitHeaders

_TOKEN = re.compile(r'(\s*)("(?:[^"\\]|\\.)*"|\.?\d(?:[eEpP][+-]|[\w.])*|\w+|##|\.\.\.|\S)')
_DEFINITION = re.compile(r"(\w+)(?:\(([^)]*)\))?(.*)", re.DOTALL)
_DEFINED = re.compile(rb"#[ \t]*define[ \t]+(\w+)")
_ASKS = ("__has_include", "__has_include_next")
_ASKS_INDIRECTLY = re.compile(r'\b__has_include(?:_next)?\b(?!\s*\(\s*["<])')
# The compiler defines these itself, and only it knows as what.
_BUILT_IN = re.compile(
    r"_\w+|(CU|NV_|cuda[A-Z]|va_)\w*|NULL|NOMINMAX|STD|THROWBADALLOC|alloca|assert|offsetof|warpSize|linux|unix"
)
_MAX_STEPS = 10_000
_MAX_DEPTH = 100


class Unknowable(Exception):
    """The header's name cannot be worked out."""


class _Token(NamedTuple):
    text: str
    spaced: bool = False
    expanded_from: frozenset[str] = frozenset()
    assumed: frozenset[str] = frozenset()
    """The words that went into it and were taken not to be macros."""


class _Macro(NamedTuple):
    params: tuple[str, ...] | None
    body: str


class _Undecided(Exception):
    """The expansion met a macro for which no definition has been chosen yet."""


@dataclass
class Macros:
    definitions: dict[str, set[_Macro]] = field(default_factory=dict)
    assumed: set[str] = field(default_factory=set)
    """The answers so far hold only if the toolkit's headers define none of these."""
    _steps: int = 0

    @staticmethod
    def defined_in(texts: Iterable[str], options: Iterable[str]) -> Macros:
        lines = [" ".join(option.split("=", 1)) if "=" in option else f"{option} 1" for option in options]
        lines += [d.argument for text in texts for d in directives(without_comments(text)) if d.name == "define"]
        macros = Macros()
        for match in filter(None, map(_DEFINITION.match, lines)):
            name, params, body = match.groups()
            names = None if params is None else tuple(filter(None, map(str.strip, params.split(","))))
            if name not in _ASKS:
                macros.definitions.setdefault(name, set()).add(_Macro(names, body.strip()))
        return macros

    def included_by(self, expression: str) -> list[tuple[str, str]]:
        """Each header that `#include expression` can name, with its `"` or `<`."""
        return sorted({header for tokens in self._expansions(expression) for header in self._headers(tokens)})

    def asked_about_in(self, text: str) -> list[tuple[str, str]]:
        """Each header that a condition in `text` can test for through a macro."""
        askers = self._askers()
        found: set[tuple[str, str]] = set()
        for directive in directives(without_comments(text)):
            line = directive.argument
            if directive.name in ("if", "elif") and (_ASKS_INDIRECTLY.search(line) or askers & _words(line)):
                for tokens in self._expansions(re.sub(r"\bdefined\s*(\(\s*\w+\s*\)|\w+)", "0", line)):
                    for index in (i for i, token in enumerate(tokens) if token.text in _ASKS):
                        found.update(self._headers(tokens[index + 2 :]))
        return sorted(found)

    def _askers(self) -> set[str]:
        bodies = {name: " ".join(macro.body for macro in macros) for name, macros in self.definitions.items()}
        askers = {name for name, body in bodies.items() if _ASKS_INDIRECTLY.search(body)}
        while askers and (more := {name for name, body in bodies.items() if askers & _words(body)} - askers):
            askers |= more
        return askers

    def _headers(self, tokens: list[_Token]) -> Iterator[tuple[str, str]]:
        """What is no header's name is a compile error, unless a macro of the toolkit makes it one."""
        opens = bool(tokens) and tokens[0].text == "<"
        used = tokens[: next((i for i, token in enumerate(tokens) if token.text == ">"), 0) + 1 if opens else 1]
        assumed = {word for token in used for word in token.assumed}
        self.assumed |= assumed
        if header := header_name(_joined(used)):
            if any(map(_BUILT_IN.fullmatch, assumed - self.definitions.keys())):
                raise Unknowable
            # Compilers differ in the spaces they keep between tokens.
            yield from (header, (header[0].replace(" ", ""), header[1]))

    def _expansions(self, line: str) -> Iterator[list[_Token]]:
        pending: list[dict[str, _Macro | None]] = [{}]
        self._steps = 0
        while pending:
            chosen = pending.pop()
            try:
                yield self._expand(_tokens(line), chosen, 0)
            except _Undecided as undecided:
                name = undecided.args[0]
                pending += [{**chosen, name: macro} for macro in (None, *self.definitions[name])]

    def _expand(self, tokens: list[_Token], chosen: dict[str, _Macro | None], depth: int) -> list[_Token]:
        done, rest = [], tokens[::-1]
        while rest:
            self._steps += 1
            if self._steps + len(rest) > _MAX_STEPS or depth > _MAX_DEPTH:
                raise Unknowable
            token = rest.pop()
            name = token.text
            if name in self.definitions and name not in chosen:
                raise _Undecided(name)
            macro = None if name in token.expanded_from else chosen.get(name)
            arguments = _take_arguments(rest) if macro and macro.params is not None else []
            if macro is None or arguments is None:
                done.append(token._replace(assumed=token.assumed | {name}) if name.isidentifier() else token)
                continue
            body = self._substituted(macro, arguments, chosen, depth)
            body[:1] = [first._replace(spaced=token.spaced) for first in body[:1]]
            hidden = token.expanded_from | {name}
            rest += [
                part._replace(expanded_from=part.expanded_from | hidden, assumed=part.assumed | token.assumed)
                for part in reversed(body)
            ]
        return done

    def _substituted(
        self, macro: _Macro, arguments: list[list[_Token]], chosen: dict[str, _Macro | None], depth: int
    ) -> list[_Token]:
        params = list(macro.params or ())
        if "__VA_OPT__" in macro.body or "%:" in macro.body:
            raise Unknowable
        if params and params[-1].endswith("..."):
            params[-1] = params[-1].removesuffix("...").strip() or "__VA_ARGS__"
            extra = [token for argument in arguments[len(params) - 1 :] for token in (_Token(","), *argument)]
            arguments = [*arguments[: len(params) - 1], extra[1:]]
        values = dict(zip(params, arguments, strict=False))
        body, result, pastes = _tokens(macro.body), list[_Token](), False
        for index, token in enumerate(body):
            before, after = (body[i].text if 0 <= i < len(body) else "" for i in (index - 1, index + 1))
            if token.text == "##" or (token.text == "#" and after in values):
                pastes = pastes or token.text == "##"
                continue
            value = values.get(token.text, [token])
            if token.text in values and before == "#":
                value = [_merged(value, '"' + re.sub(r'["\\]', r"\\\g<0>", _joined(value)) + '"')]
            elif token.text in values and "##" not in (before, after):
                value = self._expand(value, chosen, depth + 1)
            # An empty argument still takes part in a paste.
            first, *others = value or [_Token("")]
            first = first._replace(spaced=token.spaced)
            if pastes and result:
                left = result.pop()
                first = _merged([left, first], left.text + first.text)._replace(spaced=left.spaced)
            result += [first, *others]
            pastes = False
        return [token for token in result if token.text]


def may_ask_indirectly(text: str) -> bool:
    if "__has_include" not in text:
        return False
    return bool(_ASKS_INDIRECTLY.search(re.sub(r"def(ined?)?[\s(]+__has_include", "", without_comments(text))))


@functools.lru_cache(maxsize=4)
def macros_of(toolkit: ToolkitHeaders) -> frozenset[str]:
    names: set[bytes] = set()
    for path in toolkit.watched:
        with contextlib.suppress(OSError):
            names.update(_DEFINED.findall(Path(path).read_bytes()))
    return frozenset(name.decode() for name in names)


def _take_arguments(rest: list[_Token]) -> list[list[_Token]] | None:
    """Takes them off the end of `rest`, which is in reverse. None if no call follows."""
    if not rest or rest[-1].text != "(":
        return None
    arguments: list[list[_Token]] = [[]]
    depth = 0
    for index in range(len(rest) - 2, -1, -1):
        text = rest[index].text
        if depth == 0 and text == ")":
            del rest[index:]
            return arguments
        depth += (text == "(") - (text == ")")
        if depth == 0 and text == ",":
            arguments.append([])
        else:
            arguments[-1].append(rest[index])
    return None


def _tokens(text: str) -> list[_Token]:
    return [_Token(word, bool(space)) for space, word in _TOKEN.findall(text)]


def _joined(tokens: list[_Token]) -> str:
    return "".join(" " * token.spaced + token.text for token in tokens).strip()


def _merged(tokens: list[_Token], text: str) -> _Token:
    return _Token(text, assumed=frozenset(word for token in tokens for word in token.assumed))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
