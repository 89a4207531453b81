"""Fingerprints the inline functions and structs that a source takes from its headers.

The linker keeps one copy of an inline function, whichever it meets first, so all fragments must have the same one.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tree_sitter import Node

from rtcx_lab.analysis._entities import WORD
from rtcx_lab.analysis._syntax import Syntax, declared
from rtcx_lab.engine._digest import digest, digest_json
from rtcx_lab.engine._directives import without_comments
from rtcx_lab.engine._includes import MAIN

_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|\w+|\S')
_TYPES = ("struct_specifier", "class_specifier", "union_specifier", "enum_specifier")
_MAX_HEADER_CHARACTERS = 2**20


class _Definition(NamedTuple):
    name: str
    line: int
    digest: str
    words: frozenset[str]
    is_shared: bool
    """False for what each fragment has its own copy of: macros, constants, aliases and `static` functions."""


def shared_definitions(
    texts: Mapping[str, str], defines: Iterable[str]
) -> dict[str, dict[str, tuple[str, int]]] | None:
    """By header and by name: a digest, which covers all that the definition uses, and a line.

    None for headers too large to read for every compile.
    """
    headers = {name: text for name, text in texts.items() if name != MAIN}
    if sum(map(len, headers.values())) > _MAX_HEADER_CHARACTERS:
        return None
    by_word: dict[str, list[tuple[str, _Definition]]] = {}
    for header, text in headers.items():
        for definition in _definitions(text):
            by_word.setdefault(definition.name, []).append((header, definition))

    for define in defines if by_word else ():
        words = WORD.findall(define)
        by_word.setdefault(words[0] if words else "", []).append(
            ("", _Definition("", 0, define, frozenset(words), False))
        )

    def reached(words: frozenset[str]) -> set[str]:
        found, pending = set(), [word for word in words if word in by_word]
        while pending:
            if (word := pending.pop()) not in found:
                found.add(word)
                pending += [used for _, one in by_word[word] for used in one.words if used in by_word]
        return found

    shared: dict[str, dict[str, tuple[str, int]]] = {}
    used = reached(frozenset(WORD.findall(without_comments(texts[MAIN])))) if by_word else set()
    # Another shared definition is compared by itself, so only private ones are followed.
    private = {word for word in used if not any(one.is_shared for _, one in by_word[word])}
    for word in sorted(used - private):
        parts, pending = {word}, [word]
        while pending:
            fresh = {name for _, one in by_word[pending.pop()] for name in one.words & private} - parts
            parts |= fresh
            pending += fresh
        header, first = by_word[word][0]
        digests = sorted(one.digest for part in parts for _, one in by_word[part])
        shared.setdefault(header, {})[word] = (digest_json(digests)[:16], first.line)
    return shared


@functools.lru_cache(maxsize=256)
def _definitions(text: str) -> tuple[_Definition, ...]:
    syntax, found = Syntax(text), []
    for item, _, scope in syntax.items():
        node = item
        while node.type in ("linkage_specification", "template_declaration") and node.named_children:
            node = node.named_children[-1]
        code = syntax.text_of(item)
        for name, is_shared in _names(syntax, node):
            tokens = digest(" ".join(_TOKEN.findall(code)))
            line, words = syntax.line(name.start_byte), frozenset(WORD.findall(code))
            found.append(_Definition(syntax.text_of(name), line, tokens, words, is_shared and "" not in scope))
    return tuple(found)


def _names(syntax: Syntax, node: Node) -> list[tuple[Node, bool]]:
    is_static = any(syntax.text_of(child) == "static" for child in node.children if child.type.startswith("storage"))
    specifier = node if node.type in _TYPES else node.child_by_field_name("type")
    has_type = specifier is not None and specifier.type in _TYPES and specifier.child_by_field_name("body")
    names = [(specifier.child_by_field_name("name"), True)] if specifier and has_type else []
    if node.type in ("preproc_def", "preproc_function_def", "alias_declaration"):
        names.append((node.child_by_field_name("name"), False))
    for declarator in node.children_by_field_name("declarator"):
        name, function = declared(declarator, types_too=True)
        if node.type == "function_definition":
            names.append((name, not is_static))
        elif function is None:
            names.append((name, bool(has_type) and node.type == "type_definition"))
    return [(name, is_shared) for name, is_shared in names if name is not None]
