"""Parses CUDA C++ with tree-sitter, keeping every byte at its offset."""

from __future__ import annotations

import bisect
import functools
import re
from collections.abc import Callable, Iterator

import tree_sitter
import tree_sitter_cuda
from tree_sitter import Node

from rtcx_lab.cxx.lexer import blank_comments, line_starts, without_comments

# The grammar knows only some of the places where these may stand, so they are hidden from it.
QUALIFIER = re.compile(
    r"\b__(global|device|host|constant|managed|shared|forceinline|inline|noinline|inline_hint|restrict"
    r"|grid_constant|nv_pure)(?:__)?\b"
    r"|\b__(launch_bounds|cluster_dims|block_size|align|builtin_align|maxnreg|attribute)__\s*"
    r"\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)){0,512}\)"
    r"|\b__(RTCX)_[A-Z]+\b(?:\([\w,\\]+\))?"
)
# After a macro whose body is only spaces, the grammar takes the next line for its body.
_EMPTY_DEFINE = re.compile(r"(#[ \t]*define[ \t]+\w+(?:\([^)\n]{0,500}\))?)[ \t](?=(?:[ \t]|\\\n)*\n)")
_LOGICAL_LINE = re.compile(r"[^\n\\]*(?:\\.[^\n\\]*)*", re.DOTALL)
CLASSES = ("struct_specifier", "class_specifier", "union_specifier")
DEFINES = ("preproc_def", "preproc_function_def")
_CONDITIONALS = ("preproc_if", "preproc_ifdef", "preproc_else", "preproc_elif", "preproc_elifdef")
_WRAPPERS = ("pointer_declarator", "reference_declarator", "init_declarator", "array_declarator")
_WITHOUT_FIELD = ("parenthesized_declarator", "reference_declarator", "variadic_declarator", "attributed_declarator")
NAMES = ("identifier", "field_identifier", "operator_name", "qualified_identifier", "template_function")


class Syntax:
    """A syntax tree. Offsets count the bytes of the text in UTF-8, and `code` has one character for each byte."""

    def __init__(self, text: str, is_file: bool = False) -> None:
        self._bytes = as_bytes(text)
        self.code = (without_comments if is_file else blank_comments)(self._bytes)
        self._qualifiers: list[tuple[int, str]] = []
        masked = QUALIFIER.sub(self._hide, self.code)
        self._masked = (_EMPTY_DEFINE.sub("\\1\n", masked) if "define" in masked else masked).encode("latin-1")
        self.root = tree_sitter.Parser(_language()).parse(self._masked).root_node

    def qualifiers(self, start: int, end: int) -> set[str]:
        """CUDA's qualifiers between two offsets, without their underscores."""
        first, last = (bisect.bisect_left(self._qualifiers, (offset, "")) for offset in (start, end))
        return {name for _, name in self._qualifiers[first:last]}

    def text(self, start: int, end: int) -> str:
        """Returns a stretch on one line, without comments or CUDA's qualifiers."""
        return " ".join(self._masked[start:end].replace(b"\\\n", b"").decode(errors="replace").split())

    def text_of(self, node: Node) -> str:
        return self.text(node.start_byte, node.end_byte)

    def line(self, offset: int) -> int:
        return bisect.bisect_right(line_starts(self._bytes), offset)

    def items(self) -> Iterator[tuple[Node, int, tuple[str, ...]]]:
        """Each item at namespace scope, in every conditional branch.

        With it come the offset from which qualifiers belong to it, and the namespaces around it.
        """
        pending: list[tuple[Iterator[Node], tuple[str, ...]]] = [(iter(self.root.children), ())]
        start = 0
        while pending:
            children, scope = pending[-1]
            if (node := next(children, None)) is None:
                pending.pop()
                continue
            body = node.child_by_field_name("body")
            if node.type in _CONDITIONALS:
                heads = {node.child_by_field_name(part) for part in ("name", "condition")}
                pending.append((iter([child for child in node.children if child not in heads]), scope))
            elif body is not None and body.type == "declaration_list":
                name = node.child_by_field_name("name")
                inner = (*scope, self.text_of(name) if name else "") if node.type == "namespace_definition" else scope
                pending.append((iter(body.children), inner))
            else:
                if node.is_named or node.is_missing:
                    yield node, start, scope
                line = _LOGICAL_LINE.match(self.code, node.start_byte) if node.type in DEFINES else None
                start = line.end() if line else node.end_byte

    def _hide(self, match: re.Match[str]) -> str:
        self._qualifiers.append((match.start(), match[1] or match[2] or match[3]))
        return " " * len(match[0])


def as_bytes(text: str) -> str:
    """Returns a text with one character for each byte of this one in UTF-8."""
    return text if text.isascii() else text.encode().decode("latin-1")


def descendants(root: Node, is_entered: Callable[[Node], bool] = lambda _: True) -> Iterator[Node]:
    """Yields a node and the named nodes under it, in the order of the text."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.named_children) if is_entered(node) else ()


def unwrapped(node: Node) -> tuple[Node, set[str]]:
    """Returns the declaration inside any `template <...>` and `extern "C"`, and the types of those wrappers."""
    wrappers = set()
    while node.type in ("linkage_specification", "template_declaration") and node.named_children:
        wrappers.add(node.type)
        node = node.named_children[-1]
    return node, wrappers


def declares_function(declarator: Node | None) -> bool:
    return declarator is not None and (declarator.type == "operator_cast" or declared(declarator)[1] is not None)


def end_before_default(parameter: Node) -> int:
    return next((child.start_byte for child in parameter.children if child.type == "="), parameter.end_byte)


def declared(declarator: Node | None, types_too: bool = False) -> tuple[Node | None, Node | None]:
    """The name that a declarator declares, and its function declarator if it declares a function."""
    function = None
    names = (*NAMES, "type_identifier", "primitive_type") if types_too else NAMES
    while declarator is not None and declarator.type not in names:
        if declarator.type == "function_declarator":
            function = declarator
        elif declarator.type in _WRAPPERS:
            function = None  # a pointer to a function is a variable
        inner = declarator.child_by_field_name("declarator")
        if inner is None and declarator.type in _WITHOUT_FIELD:
            inner = next(iter(declarator.named_children), None)
        declarator = inner
    return declarator, function


@functools.cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_cuda.language())
