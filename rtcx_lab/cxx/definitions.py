"""Lists what a text defines at namespace scope, in every conditional branch, and what each definition mentions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from rtcx_lab.cxx.index import SYNTAX_TREE, view
from rtcx_lab.cxx.lexer import WORD
from rtcx_lab.cxx.syntax import CLASSES, DEFINES, Syntax, declared, declares_function, descendants, unwrapped
from rtcx_lab.util.digest import digest

MAX_CHARACTERS = 2**20
"""More text than this is too much to read for every build."""
TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|\w+|\S')
_TYPES = (*CLASSES, "enum_specifier")


class Definition(NamedTuple):
    name: str
    """The word by which code refers to it."""
    line: int
    code: str
    digest: str
    words: frozenset[str]
    is_shared: bool
    """False for what each fragment has its own copy of: macros, constants, aliases and `static` functions."""
    conditions: frozenset[str] = frozenset()
    """The words of each `#if` around it."""
    layout: Definition | None = None
    """Set for a class or an enum: itself, without the methods that take no room in it."""


def macro_definition(define: str) -> Definition:
    """Returns the definition for a `-D` value."""
    words = WORD.findall(define)
    return Definition(words[0] if words else "", 0, define, define, frozenset(words), False)


@view(SYNTAX_TREE)
def definitions(text: str) -> tuple[Definition, ...]:
    syntax = Syntax(text, is_file=True)
    return tuple(one for item, _, scope in syntax.items() for one in _of_item(syntax, item, scope))


def _of_item(syntax: Syntax, item: Node, scope: tuple[str, ...]) -> Iterator[Definition]:
    node, _ = unwrapped(item)
    whole, is_visible = _of_code(syntax.text_of(item), _conditions(syntax, item)), "" not in scope

    def named(name: Node, is_shared: bool = False, is_type: bool = False) -> Definition:
        layout = _of_code(_without_methods(syntax, item), whole.conditions) if is_type and is_visible else None
        word, line = _word(syntax.text_of(name)), syntax.line(name.start_byte)
        return whole._replace(name=word, line=line, is_shared=is_shared and is_visible, layout=layout)

    specifier = node if node.type in _TYPES else node.child_by_field_name("type")
    body = specifier.child_by_field_name("body") if specifier and specifier.type in _TYPES else None
    if specifier and body:
        if specifier.type == "enum_specifier":
            yield from _enumerators(syntax, body, whole)
        if name := specifier.child_by_field_name("name"):
            yield named(name, True, True)
    if node.type in (*DEFINES, "alias_declaration") and (name := node.child_by_field_name("name")):
        yield named(name)

    is_static = any(syntax.text_of(child) == "static" for child in node.children if child.type.startswith("storage"))
    for declarator in node.children_by_field_name("declarator"):
        name, function = declared(declarator, types_too=True)
        if name is not None and function is None:
            is_type = bool(body) and node.type == "type_definition"
            yield named(name, is_type, is_type)
        elif name is not None and node.type == "function_definition":
            yield named(name, not is_static)


def _of_code(code: str, conditions: frozenset[str]) -> Definition:
    tokens, words = digest(" ".join(TOKEN.findall(code))), frozenset(WORD.findall(code))
    return Definition("", 0, code, tokens, words, False, conditions)


def _without_methods(syntax: Syntax, item: Node) -> str:
    """Returns a class's code without its methods. A virtual one keeps its head, since it has a slot in the vtable."""
    pieces, position = [], item.start_byte
    for method in filter(_is_method, descendants(item, lambda node: not _is_method(node))):
        body = method.child_by_field_name("body")
        head = syntax.text(method.start_byte, body.start_byte if body else method.end_byte)
        pieces += [syntax.text(position, method.start_byte), head if "virtual" in WORD.findall(head) else ""]
        position = method.end_byte
    return " ".join([*pieces, syntax.text(position, item.end_byte)])


def _is_method(node: Node) -> bool:
    declarators = node.children_by_field_name("declarator")
    is_function = node.type in ("function_definition", "template_declaration", "friend_declaration") or (
        len(declarators) == 1 and declares_function(declarators[0])
    )
    return is_function and node.parent is not None and node.parent.type == "field_declaration_list"


def _word(name: str) -> str:
    """`g` for `V<T>::g<int>`, and `V` for its operators and its destructor."""
    name = re.sub(r"::\s*operator\b.*", "", name)
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    return next(reversed(WORD.findall(name)), name)


def _enumerators(syntax: Syntax, body: Node, whole: Definition) -> Iterator[Definition]:
    previous = ""
    for node in (node for node in descendants(body) if node.type == "enumerator"):
        own = " ".join(TOKEN.findall(syntax.text_of(node)))
        code = own if node.child_by_field_name("value") else f"{own} = {previous} + 1"
        previous = own.partition(" ")[0]
        line, words = syntax.line(node.start_byte), frozenset(WORD.findall(code))
        yield whole._replace(name=previous, line=line, code=code, digest=digest(code), words=words)


def _conditions(syntax: Syntax, item: Node) -> frozenset[str]:
    words: set[str] = set()
    node = item.parent
    while node is not None:
        if node.type.startswith(("preproc_if", "preproc_elif")) and node.named_children:
            condition, *rest = node.named_children[:2]
            defined = rest[0].child_by_field_name("name") if rest and rest[0].type in DEFINES else None
            tested = WORD.findall(syntax.text_of(condition))
            if defined is None or tested != [syntax.text_of(defined)]:  # an include guard decides nothing
                words.update(tested)
        node = node.parent
    return frozenset(words)
