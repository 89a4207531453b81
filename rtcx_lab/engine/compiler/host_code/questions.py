"""Finds what code asks the compiler about without running it: in `sizeof`, `decltype`, a trait and the like.

In code that nvcc accepts, a call from device code never picks a host function, so it picks the same one without it.
Only such questions can tell that a host function is gone. The answers here err towards asking for more.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator

from rtcx_lab.cxx.lexer import group_end
from rtcx_lab.cxx.macros import UNEVALUATED

ANYTHING = "?"
"""Something is asked that could fail without an error, as in SFINAE."""
CONSTRUCTION = "?construction?"
EVERY_OPERATOR = "?operators?"
EVERY_NAME = "?names?"

_TRIGGER = re.compile(
    r"\b(?=[^\W\d])(?P<word>\w+\b(?=\s*[(<])|(?:sizeof|requires|concept|ranges|span)\b)"
    r"(?:(?P<call>\s*\()|(?P<template>\s*<))?"
)
_SCOPE_AND_NAME = re.compile(r"(\b\w+|>)\s{0,20}::(?=\s*(?:template\s+)?(\w+))")
_PIECE = re.compile(r"(?P<access>(?:\.|->|::)\s*(?:template\s+)?)?(?P<name>\w+)|(?P<symbol>##|[-+*/%^&|~!=<>,(\[]+)")
_SYMBOL = re.compile(r"<=>|<<=?|>>=?|->\*?|\+\+|--|&&|\|\||[-+*/%^&|!=<>]=?|[~,(\[]")
_TYPE_OR_OBJECT = re.compile(r"\(?\s*\*?[\w\s:]+(?:<[\w\s,:]*>)?[\s*&]*(?:\[\w*\])*\)?")
_CALL_OR_BRACKET = re.compile(r"\b(\w+)\s*\(|[()]")
_END_OF_HEAD = re.compile(r"[;{]")
_UNARY_OPERAND = re.compile(r"[^;,]{0,200}")
_CONDITION = re.compile(r"enable_if\w*|void_t|is_detected\w*")
_TRAIT = re.compile(r"(?:__)?(?:is|has)_\w+")
_MAKES = re.compile(r"constructible|convertible|assignable|common_(?:type|reference)")
_CALLS = re.compile(r"invocable|invoke_result|result_of|callable|comparable|totally_ordered|regular$|swappable")
_LIBRARY_NEEDS = {
    "span": "begin end data size",
    "ranges": "begin end data size empty swap",
    "iterator_traits": "value_type difference_type pointer reference iterator_category",
    **dict.fromkeys(("is_swappable", "is_swappable_v", "is_nothrow_swappable", "is_nothrow_swappable_v"), "swap"),
}


def by_name(name: str) -> str:
    """The question that spelling a name, or an operator's symbol, in an operand asks."""
    return f"?{name}"


def by_mention(name: str) -> str:
    """The same for an operand that is only a type or an object, where a missing name is an error."""
    return f"?={name}"


def by_member(name: str) -> str:
    """The question that `T::name` asks, and `t.name` in an operand."""
    return f"?.{name}"


def questions_in_template(code: str, scopes: Container[str]) -> set[str]:
    """Returns the questions that `T::name` asks. In one of the known `scopes`, a missing name is a hard error."""
    if "::" not in code:
        return set()
    names = {name for scope, name in _SCOPE_AND_NAME.findall(code) if scope not in scopes}
    return {ANYTHING, *map(by_member, names)} if names else set()


def questions(code: str, asking_macros: Container[str]) -> set[str]:
    asked: set[str] = set()
    read_to = 0
    for match in _TRIGGER.finditer(code):
        word = match["word"]
        if match["template"] or word in _LIBRARY_NEEDS or word.startswith(("__is_", "__has_")):
            asked.update(_by_library(word))
        if match.start() >= read_to and (end := _operand_end(code, match, asking_macros)):
            read_to, operand = end, code[match.end("word") : end]
            asked |= questions_in_operand(operand, as_members=word in asking_macros)
            if word not in ("sizeof", "alignof") or not _is_plain(operand):
                asked.add(ANYTHING)
    return asked


def questions_in_operand(operand: str, as_members: bool = False) -> set[str]:
    is_plain = _is_plain(operand)
    asked = set() if is_plain else {ANYTHING, CONSTRUCTION}
    has_operators = not is_plain or operand.lstrip("( ").startswith("*")
    inner = operand.strip().removeprefix("(")
    for piece in _PIECE.finditer(inner):
        if name := piece["name"]:
            asked.update([by_mention(name)] if is_plain and not as_members else [by_mention(name), by_name(name)])
            asked.update([by_member(name)] if piece["access"] or as_members else [])
            asked.update([by_name("->")] if "->" in (piece["access"] or "") else [])
        elif piece["symbol"] == "##":
            asked.add(EVERY_NAME)
        elif has_operators or "[" in piece["symbol"]:
            asked.update(map(by_name, _SYMBOL.findall(piece["symbol"])))
    return asked


def is_in_operand(code_before: str) -> bool:
    """Whether what follows this code is surely not evaluated."""
    callees = []
    for match in _CALL_OR_BRACKET.finditer(code_before):
        if match[0] != ")":
            callees.append(match[1])
        elif callees:
            callees.pop()
    return any(callee in UNEVALUATED for callee in callees) or code_before.rstrip().endswith("sizeof")


def _is_plain(operand: str) -> bool:
    return len(operand) < 200 and _TYPE_OR_OBJECT.fullmatch(" ".join(operand.split())) is not None


def _by_library(word: str) -> Iterator[str]:
    for name in _LIBRARY_NEEDS.get(word, "").split():
        yield from (by_name(name), by_member(name))
    if _TRAIT.fullmatch(word):
        yield ANYTHING
    if _MAKES.search(word):
        yield from (ANYTHING, CONSTRUCTION, by_name("="))
    if _CALLS.search(word):
        yield from (ANYTHING, CONSTRUCTION, EVERY_OPERATOR)


def _operand_end(code: str, match: re.Match[str], asking_macros: Container[str]) -> int | None:
    word = match["word"]
    if word in ("requires", "concept"):
        return len(code)
    if match["template"] and _CONDITION.fullmatch(word):
        return end.start() if (end := _END_OF_HEAD.search(code, match.end())) else len(code)
    if match["call"] and (word in UNEVALUATED or word in asking_macros):
        return group_end(code, match.end(), len(code)) or len(code)
    unary = _UNARY_OPERAND.match(code, match.end()) if word == "sizeof" else None
    return unary.end() if unary else None
