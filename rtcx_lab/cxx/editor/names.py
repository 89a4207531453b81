"""Lists the names that a text declares, with their scopes.

The text is cut at `;`, `{` and `}`, and each piece is read alone, so a half-written line costs only its own names.
A syntax tree would lose the whole function around it. Macros are not expanded, and every branch is read.
"""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple

from rtcx_lab.cxx.directives import find_directives, header_name
from rtcx_lab.cxx.editing import blanked
from rtcx_lab.cxx.editor.declarators import (
    KEYWORDS,
    Declarator,
    Path,
    declarators,
    type_named,
    without_attributes,
)
from rtcx_lab.cxx.editor.tokens import Token, closer, emptied, split_at_commas, tokens_of
from rtcx_lab.cxx.lexer import LEXEMES, blank_comments

Kind = Literal["function", "variable", "field", "constant", "type", "namespace", "macro", "keyword"]

UNNAMED = "__unnamed_"
"""How the name that is made up for an unnamed class starts."""
_REST_OF_LINE = re.compile(r"(?:[^\n/]|/(?![/*])){0,200}")
_CLASS_KEYS = ("struct", "class", "union", "enum")
_CONTROL = ("for", "if", "while", "switch")
_MAX_NESTING = 64


@dataclass(frozen=True)
class Name:
    text: str
    kind: Kind
    declaration: str = ""
    comment: str = ""
    """With its `//` or `/*`."""
    owner: str = ""
    """The class or namespace that it is a member of."""
    types: tuple[Path, ...] = ()
    """What else gives it members: its type, the type that it returns or stands for, or its base classes."""
    start: int = 0
    block: Scope | None = None
    """For a local name, the block that it lives in."""
    file: str = ""


@dataclass(eq=False)
class Scope:
    kind: Literal["namespace", "class", "enum", "block"]
    name: str
    """For the body of `A::f`, it is `A`."""
    start: int
    end: int
    head: list[Token] = field(default_factory=list)


class Declared(NamedTuple):
    names: tuple[Name, ...]
    scopes: tuple[Scope, ...]
    used_namespaces: tuple[str, ...]
    includes: tuple[str, ...]


@functools.lru_cache(maxsize=32)  # headers are read again for each Tab
def declared_names(text: str, file: str = "") -> Declared:
    return _Reader(text, file).read()


class _Reader:
    def __init__(self, text: str, file: str) -> None:
        self._text, self._file, self._code = text, file, emptied(text)
        self._plain = blank_comments(text)
        self._comments = {match.end(): match.start() for match in LEXEMES.finditer(text) if match["comment"]}
        self._comment_ends = {start: end for end, start in self._comments.items()}
        self._names: list[Name] = []
        self._scopes: list[Scope] = []
        self._open: list[Scope] = []
        self._used: list[str] = []

    def read(self) -> Declared:
        found = list(find_directives(self._code))
        for directive in found:
            if macro := directive.macro:
                spelling = _one_line(self._plain[directive.start : directive.end])
                comment = self._comment(directive.start, directive.body_start)
                self._names.append(Name(macro.name, "macro", spelling, comment, file=self._file))
        includes = (
            header_name(self._plain[one.argument_start : one.end].strip()) for one in found if one.name == "include"
        )
        headers = tuple(header[0] for header in includes if header)
        spans = [(one.start, one.end) for one in found]
        self._code, self._plain = blanked(self._code, spans), blanked(self._plain, spans)
        self._read_statements(tokens_of(self._code))
        return Declared(tuple(self._names), tuple(self._scopes), tuple(self._used), headers)

    def _read_statements(self, tokens: list[Token]) -> None:
        head: list[Token] = []
        index = 0
        while index < len(tokens):
            token = tokens[index]
            if token.text in _CONTROL and (end := self._control(tokens, index)):
                self._statement(head)
                head, index = [], end
            elif token.text == "{" and (end := self._initialiser_end(head, tokens, index)):
                head += token, tokens[end]
                index = end
            elif token.text == "{":
                self._enter(head, token)
                head = []
            elif token.text in (";", "}"):
                self._statement(head)
                head = self._leave(token) if token.text == "}" else []
                self._end_unbraced(token)
            elif token.text == ":" and head and head[-1].text in ("public", "private", "protected", "default"):
                head = []
            elif head and self._lacks_semicolon(head, token):
                self._statement(head)
                head = [token]
            elif token.text not in ("else", "do"):
                head.append(token)
            index += 1
        self._statement(head)

    def _lacks_semicolon(self, head: list[Token], token: Token) -> bool:
        """Whether a new line starts a statement: after a half-written line in a function, or after a macro's call."""
        first, last = head[0].text, head[-1]
        may_end = self._is_local() or (first.isupper() and first[0] != "_" and _texts(head[1:2]) == ["("])
        ends_value = last.text in (")", "]", "}") or last.text[0].isdigit()
        return ends_value and token.is_word and may_end and "\n" in self._code[last.end : token.start]

    def _control(self, tokens: list[Token], index: int) -> int | None:
        """Opens the scope of `for (int i = 0; ...)`, and returns the index of its `)`."""
        first = index + 1 + (_texts(tokens[index + 1 : index + 2]) == ["constexpr"])
        if _texts(tokens[first : first + 1]) != ["("]:
            return None
        end = closer(tokens, first)
        # While it is being typed, it ends where its body or the block around it does.
        brace = next((at for at in range(first, min(end or len(tokens), first + 200)) if tokens[at].text in "{}"), None)
        end = end or (brace - 1 if brace else min(len(tokens) - 1, first + 200))
        self._push(Scope("block", "", tokens[index].start, len(self._text), [tokens[index]]))
        inside = [token for token in tokens[first + 1 : end + 1] if token is not tokens[end] or token.text != ")"]
        texts = _texts(inside)
        if tokens[index].text == "for" or "=" in texts:
            self._statement(inside[: len(_before(texts, ";"))])
        return end

    def _end_unbraced(self, last: Token) -> None:
        """Ends the scopes of the `for` and `if` statements whose body has just ended."""
        while self._open and _is_control(self._open[-1]):
            self._open.pop().end = last.end - 1

    def _initialiser_end(self, head: list[Token], tokens: list[Token], brace: int) -> int | None:
        if not head or not (head[-1].text in ("=", ",", "(", ">", "]") or head[-1].is_word):
            return None
        texts = _texts(head)
        is_member_initialiser = ":" in texts and ")" in _before(texts, ":") and head[-1].is_word
        has_body = (")" in texts and "=" not in texts) or not {"namespace", *_CLASS_KEYS}.isdisjoint(texts)
        if has_body and head[-1].text not in ("=", ",", "(") and not is_member_initialiser:
            return None
        end = closer(tokens, brace)
        return end if end and ";" not in _texts(tokens[brace:end]) else None

    def _enter(self, whole: list[Token], brace: Token) -> None:
        template, head = _split_template(without_attributes(whole))
        texts = _texts(head)
        scope = Scope("block", "", whole[0].start if whole else brace.start, len(self._text))
        inside: list[Token] = []
        if "namespace" in texts or texts == ["extern", '"_"']:
            self._namespace(scope, whole, head, brace)
        elif set(_CLASS_KEYS) & set(texts[:2]) and "(" not in _before(texts, ":"):
            self._class(scope, whole, head, brace)
        elif not self._is_local() and "=" not in _before(_before(texts, "("), "operator"):
            function = next(iter(self._statement(whole)), None)
            scope.name = function.scope[-1] if function and function.scope else ""
            inside = (function.parameters or []) if function else _first_parentheses(head)
        elif "]" in texts:
            inside = _lambda_parameters(head)
            for found in islice(declarators(head), 1):
                self._add(found.name, "function", whole, brace.start)
        self._push(scope)
        for part in split_at_commas(template):
            named = [token for token in part[: len(_before(_texts(part), "="))] if token.is_word]
            if len(named) > 1:
                kind: Kind = "type" if named[0].text in ("typename", "class") else "constant"
                self._add(named[-1], kind, part, part[-1].end, block=scope)
        for part in split_at_commas(inside):
            for found in declarators(part):
                self._add(found.name, "variable", part, found.end, (found.type,))

    def _namespace(self, scope: Scope, whole: list[Token], head: list[Token], brace: Token) -> None:
        """An inline or unnamed namespace, and `extern "C"`, add their names to the scope around them."""
        scope.kind, scope.name = "namespace", self._owner()
        for token in head[1:] if head[0].text == "namespace" else ():
            if token.is_word:
                self._add(token, "namespace", whole, brace.start, owner=scope.name)
                scope.name = token.text

    def _class(self, scope: Scope, whole: list[Token], head: list[Token], brace: Token) -> None:
        texts = _texts(head)
        colon = len(_before(texts, ":"))
        words = head[: len(_before(texts[:colon], "<"))]
        named = [token for token in words if token.is_word and token.text not in (*KEYWORDS, "final")]
        name = named[-1] if named else Token(f"{UNNAMED}{abs(hash((self._file, brace.start)))}", brace.start)
        parts = split_at_commas([token for token in head[colon + 1 :] if token.text not in KEYWORDS])
        self._add(name, "type", whole, brace.start, tuple(map(type_named, parts)))
        scope.kind, scope.name = "enum" if "enum" in texts else "class", name.text
        scope.head = [*(token for token in head[:colon] if token.text in KEYWORDS), name]

    def _push(self, scope: Scope) -> None:
        if len(self._open) >= _MAX_NESTING:
            self._open.pop()
        self._open.append(scope)
        self._scopes.append(scope)

    def _leave(self, brace: Token) -> list[Token]:
        """Returns the type that declarators may follow, as in `struct {...} point;`."""
        self._end_unbraced(brace)
        if not self._open:
            return []
        scope = self._open.pop()
        scope.end = brace.start
        return [Token(token.text, brace.end) for token in scope.head] if scope.kind in ("class", "enum") else []

    def _statement(self, whole: list[Token]) -> list[Declarator]:
        if not whole:
            return []
        _, head = _split_template(without_attributes(whole))
        texts, scope = _texts(head), self._open[-1] if self._open else None
        if scope and scope.kind == "enum":
            for part in filter(None, split_at_commas(head)):
                self._add(part[0], "constant", part, part[-1].end)
                if not {"class", "struct"} & set(_texts(scope.head)):
                    self._open.pop()
                    self._add(part[0], "constant", part, part[-1].end)
                    self._open.append(scope)
        elif texts[:2] == ["using", "namespace"]:
            self._used.append(texts[-1])
        elif texts[:1] in (["using"], ["namespace"]) and len(texts) > 2:
            is_alias = texts[2] == "="
            target = type_named(head[3:] if is_alias else head[1:])
            kind: Kind = "type" if texts[0] == "using" else "namespace"
            self._add(head[1] if is_alias else head[-1], kind, whole, whole[-1].end, (target,))
        elif len(head) == 2 and texts[0] in _CLASS_KEYS and head[0].start < head[1].start:  # not after a `}`
            self._add(head[1], "type", whole, whole[-1].end)
        elif "friend" not in texts:
            found = list(declarators(head))
            for each in found:
                self._declare(each, whole, texts, is_alone=len(found) == 1)
            return found
        return []

    def _declare(self, found: Declarator, whole: list[Token], texts: list[str], is_alone: bool) -> None:
        kind: Kind = "field" if self._open and self._open[-1].kind == "class" else "variable"
        end = found.end
        if "typedef" in texts:
            kind = "type"
        elif found.parameters is not None and not self._is_local():
            kind = "function"
        elif "constexpr" in texts and is_alone:
            kind, end = "constant", whole[-1].end
        self._add(found.name, kind, whole, end, (found.type,), owner=found.scope[-1] if found.scope else None)

    def _add(
        self,
        name: Token,
        kind: Kind,
        statement: list[Token],
        end: int,
        types: tuple[Path, ...] = (),
        owner: str | None = None,
        block: Scope | None = None,
    ) -> None:
        if not name.is_word:
            return
        start = statement[0].start
        block = block or (self._open[-1] if self._is_local() else None)
        owner = "" if block else self._owner() if owner is None else owner
        comment = self._comment(start, end)
        spelling = _one_line(self._plain[start:end])
        self._names.append(Name(name.text, kind, spelling, comment, owner, types, name.start, block, self._file))

    def _comment(self, start: int, end: int) -> str:
        """Returns the comments on the lines just above a declaration, or else the one at the end of its line."""
        text, first = self._text, start
        while (last := _skip_blanks_back(text, first)) in self._comments:
            opening = self._comments[last]
            if text[text.rfind("\n", 0, opening) + 1 : opening].strip():
                break  # it belongs to the code on its own line
            first = opening
        if first < start:
            return text[first:start].strip()
        rest = _REST_OF_LINE.match(text, end)
        return text[rest.end() : self._comment_ends[rest.end()]] if rest and rest.end() in self._comment_ends else ""

    def _is_local(self) -> bool:
        return bool(self._open) and self._open[-1].kind == "block"

    def _owner(self) -> str:
        return self._open[-1].name if self._open else ""


def _skip_blanks_back(text: str, offset: int) -> int:
    """Goes back over spaces and one line break, and over an `#if` line."""
    before = text[max(0, offset - 200) : offset]
    rest = before.rstrip(" \t").removesuffix("\n")
    return offset - len(before) + len(re.sub(r"\n#if[^\n/]*\Z", "", rest).rstrip(" \t"))


def _is_control(scope: Scope) -> bool:
    return scope.kind == "block" and bool(scope.head)


def _split_template(tokens: list[Token]) -> tuple[list[Token], list[Token]]:
    """Returns the parameters of any `template <...>`, and what follows them."""
    found: list[Token] = []
    while _texts(tokens[:2]) == ["template", "<"] and (end := closer(tokens, 1)):
        found, tokens = [*found, Token(",", 0), *tokens[2:end]], tokens[end + 1 :]
    return found, tokens


def _first_parentheses(tokens: list[Token]) -> list[Token]:
    """Returns the parameters of a constructor or an operator."""
    texts = _texts(tokens)
    starts = [at for at, text in enumerate(texts) if text == "(" and texts[at - 1 : at + 2] != ["operator", "(", ")"]]
    return tokens[starts[0] + 1 : closer(tokens, starts[0])] if starts else []


def _lambda_parameters(tokens: list[Token]) -> list[Token]:
    starts = [at for at in range(1, len(tokens)) if _texts(tokens[at - 1 : at + 1]) == ["]", "("]]
    return tokens[starts[-1] + 1 : closer(tokens, starts[-1])] if starts else []


def _before(texts: list[str], stop: str) -> list[str]:
    return texts[: texts.index(stop)] if stop in texts else texts


def _texts(tokens: list[Token]) -> list[str]:
    return [token.text for token in tokens]


def _one_line(code: str) -> str:
    return " ".join(code.replace("\\\n", " ").split())
