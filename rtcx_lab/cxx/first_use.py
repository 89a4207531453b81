"""Tells from the text whether a local variable is plainly assigned before it is read. In doubt, it may be read."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from tree_sitter import Node

from rtcx_lab.cxx.syntax import Syntax

_SEQUENCES = ("compound_statement", "else_clause", "expression_statement", "comma_expression")
_LOOPS = ("for_statement", "while_statement", "do_statement", "for_range_loop")
_DEEPEST = 64
_COUNTING = re.compile(r"for\((?:int|unsigned|unsignedint|size_t|auto)?(\w+)=0u?;\1<([^;]+);(?:\+\+\1|\1\+\+)\)")
_SIZEOF = re.compile(r"\bsizeof\s*\(\s*\w+\s*\)")
_JUMP = re.compile(r"\b(?:break|continue)\b")
# CUDA's and CUB's functions that fill an argument, and which of their arguments those are.
_FILLING = {
    re.compile(r"\b(?:fill_fragment|load_matrix_sync|memcpy|memset)$"): slice(0, 1),
    re.compile(r"(?:\.Load|\.(?:In|Ex)clusive(?:Sum|Scan))$"): slice(1, 2),
    re.compile(r"\bLoadDirect\w+(?:<.*>)?$"): slice(2, 3),
    re.compile(r"^(?:__)?sincos(?:pi)?f?$"): slice(1, 3),
}


class _First(Enum):
    """What a statement does first with the variable."""

    NOTHING = auto()
    """On some path. On the others it assigns."""
    ASSIGNS = auto()
    MAY_READ = auto()


class _Target(NamedTuple):
    """The variable, or inside loops over all its indices its element, such as `sums[i]`."""

    text: str
    extents: tuple[str, ...]
    """Of the array dimensions that are left."""
    depth: int = 0


def may_be_read_first(syntax: Syntax, declaration: Node, declarator: Node, name: Node) -> bool:
    scope = declaration.parent
    assert scope is not None
    flow = _Flow(syntax, name)
    # A later declarator, a jump or another branch of the text may come first.
    is_plain = scope.type == "compound_statement" and not flow.mentions(name.end_byte, declaration.end_byte)
    if not is_plain or "goto" in syntax.code[declaration.end_byte : scope.end_byte]:
        return True
    extents = re.findall(r"\[([^\]]*)\]", flow.text(name.end_byte, declarator.end_byte))
    target = _Target(flow.text(name.start_byte, name.end_byte), tuple(extents))
    following = (node for node in scope.named_children if node.start_byte >= declaration.end_byte)
    return flow.of_sequence(following, target) is _First.MAY_READ


class _Flow:
    def __init__(self, syntax: Syntax, name: Node) -> None:
        self._code = syntax.code
        self._pattern = re.compile(rf"(?<![\w.]){re.escape(self.text(name.start_byte, name.end_byte))}(?!\w)")

    def text(self, start: int, end: int) -> str:
        return "".join(self._code[start:end].split())

    def mentions(self, start: int, end: int) -> bool:
        return self._pattern.search(self._code, start, end) is not None

    def of_sequence(self, nodes: Iterable[Node], target: _Target) -> _First:
        firsts = (self._of(node, target) for node in nodes)
        return next((first for first in firsts if first is not _First.NOTHING), _First.NOTHING)

    def _of(self, node: Node | None, target: _Target) -> _First:
        if node is None or not self.mentions(node.start_byte, node.end_byte):
            return _First.NOTHING
        part, target = node.child_by_field_name, target._replace(depth=target.depth + 1)
        if target.depth > _DEEPEST or node.has_error:
            return _First.MAY_READ
        if node.type in _SEQUENCES:
            return self.of_sequence(node.named_children, target)
        if node.type == "assignment_expression":
            return self._of_assignment(node, target)
        if node.type == "call_expression":
            return self._of_call(node, target)
        if node.type == "gnu_asm_expression":
            is_output = re.search(rf'"=&?\w"\({re.escape(target.text)}\)', self.text(node.start_byte, node.end_byte))
            return _First.ASSIGNS if is_output and self._mentions_once(node) else _First.MAY_READ
        if node.type in _LOOPS:
            return self._of_loop(node, target)
        if node.type != "if_statement" or self._of(part("condition"), target) is not _First.NOTHING:
            return _First.MAY_READ
        branches = {self._of(part(branch), target) for branch in ("consequence", "alternative")}
        if _First.MAY_READ in branches:
            return _First.MAY_READ
        return _First.ASSIGNS if branches == {_First.ASSIGNS} else _First.NOTHING

    def _of_loop(self, node: Node, target: _Target) -> _First:
        if (first := self._of(node.child_by_field_name("initializer"), target)) is not _First.NOTHING:
            return first
        body = node.child_by_field_name("body")
        if node.type == "do_statement" and not _JUMP.search(self._code, node.start_byte, node.end_byte):
            return self.of_sequence(node.named_children, target)
        head = body and _COUNTING.fullmatch(self.text(node.start_byte, body.start_byte))
        if head and (head[2],) == target.extents[:1] and not _JUMP.search(self._code, node.start_byte, node.end_byte):
            return self._of(body, _Target(f"{target.text}[{head[1]}]", target.extents[1:], target.depth))
        rest = {self._of(child, target) for child in node.named_children}
        return _First.MAY_READ if _First.MAY_READ in rest else _First.NOTHING

    def _of_assignment(self, node: Node, target: _Target) -> _First:
        left, operator, right = map(node.child_by_field_name, ("left", "operator", "right"))
        assert left is not None and operator is not None
        if (first := self._of(right, target)) is not _First.NOTHING:
            return _First.MAY_READ if self.mentions(left.start_byte, left.end_byte) else first
        is_plain = operator.type == "=" and self.text(left.start_byte, left.end_byte) == target.text
        return _First.ASSIGNS if is_plain else _First.MAY_READ

    def _of_call(self, node: Node, target: _Target) -> _First:
        function, arguments = map(node.child_by_field_name, ("function", "arguments"))
        assert function is not None and arguments is not None
        callee = self.text(function.start_byte, function.end_byte)
        filled = next((arguments.named_children[which] for name, which in _FILLING.items() if name.search(callee)), [])
        is_filled = any(self.text(each.start_byte, each.end_byte).lstrip("&") == target.text for each in filled)
        return _First.ASSIGNS if is_filled and self._mentions_once(node) else _First.MAY_READ

    def _mentions_once(self, node: Node) -> bool:
        return len(self._pattern.findall(_SIZEOF.sub("", self._code[node.start_byte : node.end_byte]))) == 1
