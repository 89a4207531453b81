"""Tells which of the user's macros stand for GCC's attributes."""

from __future__ import annotations

import functools
import re
from collections.abc import Container, Iterable
from typing import NamedTuple

from rtcx_lab.cxx.directives import Macro
from rtcx_lab.cxx.index import ANY_SIZE, view
from rtcx_lab.cxx.lexer import group_end
from rtcx_lab.cxx.macros import macro_definitions

_SPELLINGS = ("__attribute__", "__attribute", "__align__", "__builtin_align__")
_MAY_HAVE_ONE = re.compile(r"__attribute|_align__|gnu_{0,2}\s*::")
_OF_LAYOUT = re.compile(r"packed|align")
NEXT_WORD = re.compile(r"[\s\\]*(\w+)")
_OPENS = re.compile(r"[\s\\]*\(")
_ALIGNED = re.compile(r"\s*__attribute(?:__)?\s*\(\s*\(\s*(?:aligned|__aligned__)\b[^,]*")
_MAX_ARGUMENTS = 2000


class AttributeMacros(NamedTuple):
    """The user's macros that may stand for attributes, in any of their definitions."""

    plain: frozenset[str]
    of_layout: frozenset[str]
    """Those that may start with an attribute that packs or aligns."""
    aligning: frozenset[str]
    """Those of `plain` that can only align."""
    appending: frozenset[str]
    """Those that put an attribute of layout after their argument, as `PACK(struct S {...})` does."""
    only_appending: frozenset[str]
    """Those of `appending` that do nothing else."""


def attribute_macros(texts: Iterable[str], defines: Iterable[str]) -> AttributeMacros | None:
    """Finds the macros that stand for attributes. Returns None if no text has an attribute."""
    texts, defines = list(texts), list(defines)
    if not any(map(has_attribute, (*texts, *defines))):
        return None
    return _attribute_macros(tuple(macro_definitions(texts, defines)))


@view(ANY_SIZE)
def has_attribute(text: str) -> bool:
    return _MAY_HAVE_ONE.search(text) is not None


@functools.lru_cache(maxsize=16)
def _attribute_macros(definitions: tuple[Macro, ...]) -> AttributeMacros:
    users: dict[str, list[tuple[str, str]]] = {}
    for name, _, body in definitions:
        for word in set(re.findall(r"\w+", body)):
            users.setdefault(word, []).append((name, body))
    plain, of_layout, pending = set(_SPELLINGS), set[str](), list(_SPELLINGS)
    while pending:
        for name, body in users.get(pending.pop(), ()):
            end = past_attributes(body, 0, plain)
            for names, belongs in ((plain, not body[end:].strip()), (of_layout, is_of_layout(body[:end], of_layout))):
                if belongs and name not in names:
                    names.add(name)
                    pending.append(name)
    aligning = (plain & of_layout) | {"__align__", "__builtin_align__"}
    while impure := {name for name, _, body in definitions if name in aligning and not only_aligns(body, aligning)}:
        aligning -= impure
    appending, doing_more = set(), set()
    for name, params, body in definitions:
        param = (params or "").strip().replace("...", "__VA_ARGS__")
        at = body.find(param) + len(param) if param.isidentifier() and param in body else len(body)
        end = past_attributes(body, at, plain)
        if is_of_layout(body[at:end], of_layout):
            appending.add(name)
        # A definition for Microsoft's compiler is never the one in force.
        if (body[:at].strip() != param or body[end:].strip()) and not re.search("__pragma|__declspec", body):
            doing_more.add(name)
    return AttributeMacros(*map(frozenset, (plain, of_layout, aligning, appending, appending - doing_more)))


def past_attributes(code: str, position: int, names: Container[str]) -> int:
    while (word := NEXT_WORD.match(code, position)) and word[1] in names:
        opened = _OPENS.match(code, word.end())
        position = (opened and group_end(code, opened.end(), word.end() + _MAX_ARGUMENTS)) or word.end()
    return position


def is_of_layout(attributes: str, macros: Container[str]) -> bool:
    return bool(_OF_LAYOUT.search(attributes)) or any(word in macros for word in re.findall(r"\w+", attributes))


def only_aligns(code: str, aligning: Container[str]) -> bool:
    word = NEXT_WORD.match(code)
    if word is None or word[1] == "__declspec":
        return True
    is_single = not code[past_attributes(code, 0, {word[1]}) :].strip()
    return is_single and (word[1] in aligning or _ALIGNED.fullmatch(code) is not None)
