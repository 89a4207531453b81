"""Finds the local variables that are declared with no value, and are not plainly assigned before they are read."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from tree_sitter import Node

from rtcx_lab.cxx.index import SYNTAX_TREE, view
from rtcx_lab.cxx.lexer import IDENTIFIER, without_comments
from rtcx_lab.cxx.syntax import Syntax, declared, descendants

# A name after a type or a comma, with no `=`. Most sources have none, and need no syntax tree.
_MAY_DECLARE = re.compile(r"(?:\w\s|[*>,])\s*[^\W\d]\w*\s*(?:\[[^;]{0,200}\]\s*)?[;,]")
NOT_AUTOMATIC = frozenset({"__shared__", "__device__", "__constant__", "static", "extern", "thread_local", "typedef"})
_SEQUENCES = ("compound_statement", "else_clause")
_HOLDERS = ("compound_statement", "case_statement", "preproc_if", "preproc_ifdef", "preproc_else", "preproc_elif")
_LOOPS = ("for_statement", "while_statement", "do_statement", "for_range_loop")
_DEEPEST = 64


class UnsetLocal(NamedTuple):
    name: str
    line: int
    end: int
    """The offset in bytes after its declaration, or in the head of a `for` after its declarator."""
    is_in_for: bool
    specifiers: frozenset[str]
    """The words of its declaration, any of which may be a macro."""


class _First(Enum):
    """What a statement does first with a variable."""

    NOTHING = auto()
    """On some path. On the others it assigns."""
    ASSIGNS = auto()
    MAY_READ = auto()


@view(SYNTAX_TREE)
def unset_locals(text: str) -> tuple[UnsetLocal, ...]:
    """Reads every branch and expands no macro. A class's constructor may still set what it lists."""
    if not _MAY_DECLARE.search(without_comments(text)):
        return ()
    syntax = Syntax(text, is_file=True)
    # Only statements hold local declarations, and a function that is constexpr can hold no assembly.
    nodes = descendants(syntax.root, lambda node: not _is_constexpr(syntax, node))
    return tuple(local for node in nodes if node.type == "declaration" for local in _declared_by(syntax, node))


def _is_constexpr(syntax: Syntax, node: Node) -> bool:
    body = node.child_by_field_name("body") if node.type == "function_definition" else None
    return body is not None and bool(re.search(r"\bconste(xpr|val)\b", syntax.code[node.start_byte : body.start_byte]))


def _declared_by(syntax: Syntax, declaration: Node) -> Iterator[UnsetLocal]:
    parent, before = declaration.parent, declaration.prev_sibling
    if parent is None or before is None or declaration.has_error or not _is_in_function(declaration):
        return
    is_in_for = parent.type == "for_statement" and parent.child_by_field_name("initializer") == declaration
    declarators = declaration.children_by_field_name("declarator")
    if not declarators or not (is_in_for or parent.type in _HOLDERS):
        return
    # CUDA's qualifiers are hidden from the grammar, so they may lie before the node.
    specifiers = frozenset(IDENTIFIER.findall(syntax.code[before.end_byte : declarators[0].start_byte]))
    if specifiers & NOT_AUTOMATIC or before.has_error:
        return
    for declarator in declarators:
        name, function = declared(declarator)
        if name is None or function is not None or name.type != "identifier" or declarator.type == "init_declarator":
            continue
        spelling = syntax.text_of(name)
        if is_in_for:
            if declarator == name:
                yield UnsetLocal(spelling, syntax.line(name.start_byte), name.end_byte, True, specifiers)
        elif _may_be_read(syntax, declaration, name):
            yield UnsetLocal(spelling, syntax.line(name.start_byte), declaration.end_byte, False, specifiers)


def _is_in_function(node: Node | None) -> bool:
    while node is not None and node.type != "compound_statement":
        node = node.parent
    return node is not None


def _may_be_read(syntax: Syntax, declaration: Node, name: Node) -> bool:
    scope = declaration.parent
    assert scope is not None
    flow = _Flow(syntax, name)
    # A later declarator, a jump or another branch of the text may come first.
    is_plain = scope.type == "compound_statement" and not flow.mentions(name.end_byte, declaration.end_byte)
    if not is_plain or "goto" in syntax.code[declaration.end_byte : scope.end_byte]:
        return True
    following = (node for node in scope.named_children if node.start_byte >= declaration.end_byte)
    return flow.of_sequence(following, 0) is _First.MAY_READ


class _Flow:
    def __init__(self, syntax: Syntax, name: Node) -> None:
        self._code = syntax.code
        self._name = syntax.code[name.start_byte : name.end_byte]
        self._pattern = re.compile(rf"(?<![\w.]){re.escape(self._name)}(?!\w)")

    def mentions(self, start: int, end: int) -> bool:
        return self._pattern.search(self._code, start, end) is not None

    def of_sequence(self, nodes: Iterable[Node | None], depth: int) -> _First:
        firsts = (self._of(node, depth + 1) for node in nodes)
        return next((first for first in firsts if first is not _First.NOTHING), _First.NOTHING)

    def _of(self, node: Node | None, depth: int) -> _First:
        if node is None or not self.mentions(node.start_byte, node.end_byte):
            return _First.NOTHING
        part = node.child_by_field_name
        if depth > _DEEPEST or node.has_error:
            return _First.MAY_READ
        if node.type in (*_SEQUENCES, "expression_statement", "comma_expression"):
            return self.of_sequence(node.named_children, depth)
        if node.type == "assignment_expression":
            return self._of_assignment(node, depth)
        if node.type == "if_statement" and self._of(part("condition"), depth + 1) is _First.NOTHING:
            branches = {self._of(part(branch), depth + 1) for branch in ("consequence", "alternative")}
            if _First.MAY_READ in branches:
                return _First.MAY_READ
            return _First.ASSIGNS if branches == {_First.ASSIGNS} else _First.NOTHING
        if node.type in _LOOPS:
            if (first := self._of(part("initializer"), depth + 1)) is not _First.NOTHING:
                return first
            rest = {self._of(child, depth + 1) for child in node.named_children}
            return _First.MAY_READ if _First.MAY_READ in rest else _First.NOTHING
        return _First.MAY_READ

    def _of_assignment(self, node: Node, depth: int) -> _First:
        left, operator, right = map(node.child_by_field_name, ("left", "operator", "right"))
        assert left is not None and operator is not None
        if (first := self._of(right, depth + 1)) is not _First.NOTHING:
            return _First.MAY_READ if self.mentions(left.start_byte, left.end_byte) else first
        is_plain = operator.type == "=" and self._code[left.start_byte : left.end_byte] == self._name
        return _First.ASSIGNS if is_plain else _First.MAY_READ
