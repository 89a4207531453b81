"""Finds the names that fit at a cursor, and the declarations of the name or the call that it is in."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rtcx_lab.cxx.editor.declarators import STATEMENT_WORDS, Path, path_before
from rtcx_lab.cxx.editor.names import UNNAMED, Declared, Name
from rtcx_lab.cxx.editor.tokens import Token, emptied, opener, tokens_of
from rtcx_lab.cxx.lexer import LEXEMES

_ACCESS = (".", "->", "::")
_MAX_DEPTH = 8


def word_start(text: str, cursor: int) -> int:
    """Returns where the word that ends at the cursor starts."""
    while cursor and (text[cursor - 1].isalnum() or text[cursor - 1] == "_"):
        cursor -= 1
    return cursor


def is_in_comment_or_literal(text: str, cursor: int) -> bool:
    # With a letter at the cursor, one that is still open there reaches past it.
    return any(not match["header"] and match.end() > cursor for match in LEXEMES.finditer(f"{text[:cursor]}x"))


class Lookup:
    """The names that can be seen from one offset of `text`. `own` is what it declares. `headers` are nearest first."""

    def __init__(self, text: str, cursor: int, own: Declared, headers: Sequence[Declared]) -> None:
        self._text, self._cursor = text, cursor
        self._around = [scope for scope in own.scopes if scope.start <= cursor <= scope.end]
        self._by_owner: dict[str, list[Name]] = defaultdict(list)
        for name in (name for each in (own, *headers) for name in each.names if name.block is None):
            self._by_owner[name.owner].append(name)
        blocks = set(self._around)
        self._locals = [name for name in reversed(own.names) if name.block in blocks and name.start <= cursor]
        self._owners = list(dict.fromkeys(scope.name for scope in reversed(self._around) if scope.name))
        self._used = sorted({namespace for each in (own, *headers) for namespace in each.used_namespaces})
        self._members_of: dict[tuple[Path, str], list[Name]] = {}

    def completions(self) -> list[Name]:
        """Returns one declaration for each name that starts with the word before the cursor, nearest first."""
        start = word_start(self._text, self._cursor)
        typed, found = self._text[start : self._cursor], dict[str, Name]()
        if typed[:1].isdigit() or is_in_comment_or_literal(self._text, self._cursor):
            return []
        tokens = tokens_of(emptied(self._text[:start]))
        if tokens and tokens[-1].text[0].isdigit() and tokens[-1].end == start:  # after `1.`
            return []
        for name in self._candidates(tokens, len(tokens)):
            is_being_typed = name.start == start and not name.file
            if name.text.startswith(typed) and not is_being_typed and not name.text.startswith(UNNAMED):
                found.setdefault(name.text, name)
        return list(found.values())

    def declarations(self) -> list[Name]:
        """Returns those of the function under the cursor, else of the call around it, else of any name under it."""
        tokens = tokens_of(emptied(self._text))
        touched = [at for at, token in enumerate(tokens) if token.is_word and token.start <= self._cursor <= token.end]
        under = self._named(tokens, touched[0]) if touched else []
        if any(name.kind in ("function", "macro") for name in under):
            return under
        callees = _callees([token for token in tokens if token.end <= self._cursor])
        return next(filter(None, (self._named(tokens, callee) for callee in callees)), under)

    def _named(self, tokens: list[Token], index: int) -> list[Name]:
        found = [name for name in self._candidates(tokens, index) if name.text == tokens[index].text]
        if found and found[0].kind != "function":
            return found[:1] if found[0].declaration else []
        return [name for name in found if name.kind == "function"]

    def _candidates(self, tokens: list[Token], index: int) -> Iterable[Name]:
        """Returns the names that may stand at `tokens[index]`."""
        if not index or (access := tokens[index - 1].text) not in _ACCESS:
            return self._visible(self._owners)
        if not (path := path_before(tokens, index - 1)):
            return self._by_owner[""] if access == "::" else []
        members = self._members(path, "", 0)
        return members if access == "::" else [name for name in members if name.kind in ("field", "function")]

    def _visible(self, owners: Sequence[str], depth: int = 0) -> Iterator[Name]:
        yield from self._locals
        for owner in owners:
            yield from self._by_owner[owner]
            if depth == 0:
                yield from self._members((owner,), "", 1)  # those of its base classes
        for owner in ("", *self._used):
            yield from self._by_owner[owner]

    def _members(self, path: Path, inside: str, depth: int) -> list[Name]:
        """Returns the members of what `path` names, when it is written inside the class or namespace `inside`."""
        path = tuple(self._owners[:1]) if path == ("this",) else path
        if not path or depth > _MAX_DEPTH:
            return []
        if (path, inside) not in self._members_of:
            self._members_of[path, inside] = []  # for `using A = B; using B = A;`
            among: Iterable[Name] = self._members(path[:-1], inside, depth + 1)
            if len(path) == 1:
                among = self._visible([*filter(None, [inside]), *self._enclosing(inside), *self._owners], depth)
            named = [name for name in among if name.text == path[-1]]
            self._members_of[path, inside] = self._gather(named, depth)
        return self._members_of[path, inside]

    def _gather(self, named: list[Name], depth: int) -> list[Name]:
        # A variable hides all other names. A type or a function may be declared more than once.
        named = named[:1] if named and named[0].kind in ("variable", "field") else named
        found = [self._by_owner[named[0].text]] if any(name.kind in ("type", "namespace") for name in named) else []
        others = dict.fromkeys((path, name.owner) for name in named for path in name.types)
        found += [self._members(path, owner, depth + 1) for path, owner in others]
        return list({id(name): name for names in found for name in names}.values())

    def _enclosing(self, owner: str) -> list[str]:
        """Returns the namespaces that have a class of this name."""
        items = self._by_owner.items() if owner else ()
        return [outer for outer, names in items if outer and any(name.text == owner for name in names)]


def _callees(tokens: list[Token]) -> Iterator[int]:
    """Yields the index of the function's name for each call that is still open at the end, the innermost first."""
    depth = 0
    for index in range(len(tokens) - 1, 0, -1):
        text = tokens[index].text
        if text == ";":
            return
        depth += (text == ")") - (text == "(")
        if depth < 0:
            depth, callee = 0, index - 1
            if tokens[callee].text == ">":
                launches = [at for at in range(callee) if tokens[at].text == "<<<"]
                is_launch = launches and re.fullmatch(">+", "".join(t.text for t in tokens[callee - 2 : index]))
                callee = (launches[-1] if is_launch else opener(tokens, callee) or index) - 1
            if tokens[callee].is_word and tokens[callee].text not in STATEMENT_WORDS:
                yield callee
