"""Lists what a text defines at namespace scope, in every conditional branch, and what each definition mentions."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from rtcx_lab.analysis._entities import WORD
from rtcx_lab.analysis._syntax import Syntax, declared, end_before_default
from rtcx_lab.engine._digest import digest

MAX_CHARACTERS = 2**20
"""More text than this is too much to read for every build."""
TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|\w+|\S')
_TYPES = ("struct_specifier", "class_specifier", "union_specifier", "enum_specifier")
_MACROS = ("preproc_def", "preproc_function_def")
_INLINE = re.compile(r"\b(?:inline|constexpr|template|struct|class|__forceinline__|__inline__)\b")
_CLASS_CODE = re.compile(r"\)[^;){]*\{|\bvirtual\b")
_INVOCATION = re.compile(r"^(\w+) *\(((?:[^()]|\([^()]{0,200}\)){0,500})\)", re.MULTILINE)
_MACRO_NAME = re.compile(r"\b[A-Z][A-Z_\d]+\b")


class Definition(NamedTuple):
    name: str
    """The word by which code refers to it, or for what is used without one, a description."""
    line: int
    code: str
    digest: str
    words: frozenset[str]
    is_shared: bool
    """False for what each fragment has its own copy of: macros, constants, aliases and `static` functions."""
    conditions: frozenset[str] = frozenset()
    """The words of each `#if` around it."""
    used_with: frozenset[str] | None = None
    """Set for what is used without its name, as an operator is: the words that suggest a use. Empty means any."""
    signature: str = ""
    """Set if it puts code or data on the device that other fragments can see. Two that link as one have the same."""
    is_inline: bool = False


def may_define_inline(text: str) -> bool:
    return _INLINE.search(text) is not None


def macro_definition(define: str, line: int = 0) -> Definition:
    """`define` is spelled as after `-D`."""
    words = WORD.findall(define)
    return Definition(words[0] if words else "", line, define, define, frozenset(words), False)


@functools.lru_cache(maxsize=256)
def definitions(text: str) -> tuple[Definition, ...]:
    syntax = Syntax(text)
    items = list(syntax.items())
    macros = [node for node, _, _ in items if node.type == "preproc_function_def"]
    return (*(one for item in items for one in _of_item(syntax, *item)), *_invocations(syntax, macros))


def own_names(code: str) -> list[str]:
    """The parameters, template parameters and local variables that a definition declares."""
    syntax, names = Syntax(code), []
    for node in _descendants(syntax.root):
        if node.type.endswith("type_parameter_declaration"):
            names += [syntax.text_of(child) for child in node.named_children[:1]]
        elif node.type.endswith("parameter_declaration") or (node.type == "declaration" and _is_in_block(node)):
            found = (declared(child)[0] for child in node.children_by_field_name("declarator"))
            names += [syntax.text_of(name) for name in found if name]
    return list(dict.fromkeys(names))


def _of_item(syntax: Syntax, item: Node, start: int, scope: tuple[str, ...]) -> Iterator[Definition]:
    node = item
    while node.type in ("linkage_specification", "template_declaration") and node.named_children:
        node = node.named_children[-1]
    code, is_visible = syntax.text_of(item), "" not in scope
    tokens, words = digest(" ".join(TOKEN.findall(code))), frozenset(WORD.findall(code))
    whole = Definition("", 0, code, tokens, words, False, _conditions(syntax, item))
    qualifiers = syntax.qualifiers(start, item.end_byte)

    def named(name: Node, is_shared: bool = False, signature: str | None = None) -> Definition:
        return whole._replace(
            name=_word(syntax.text_of(name)),
            line=syntax.line(name.start_byte),
            is_shared=is_shared and is_visible,
            signature="::".join([*scope, syntax.text_of(name)]) + signature if is_visible and signature else "",
        )

    specifier = node if node.type in _TYPES else node.child_by_field_name("type")
    body = specifier.child_by_field_name("body") if specifier and specifier.type in _TYPES else None
    if specifier and body:
        if specifier.type == "enum_specifier":
            yield from _enumerators(syntax, body, whole)
        if name := specifier.child_by_field_name("name"):
            has_code = ("device" in qualifiers or "constexpr" in words) and _CLASS_CODE.search(syntax.text_of(body))
            yield named(name, True, " {}" if has_code else None)._replace(is_inline=True)
    if node.type in (*_MACROS, "alias_declaration") and (name := node.child_by_field_name("name")):
        yield named(name)

    is_static = any(syntax.text_of(child) == "static" for child in node.children if child.type.startswith("storage"))
    for declarator in node.children_by_field_name("declarator"):
        name, function = declared(declarator, types_too=True)
        if name is None or (function is not None and node.type != "function_definition"):
            continue
        head = syntax.code[start : name.start_byte]
        is_inline = may_define_inline(head)
        on_device = bool(qualifiers & {"device", "global", "constant", "managed"})
        if function is None:
            has_symbol = on_device and not is_static and "inline" in WORD.findall(head)
            one = named(name, bool(body) and node.type == "type_definition", " " if has_symbol else None)
            yield one._replace(is_inline=True)
            continue
        has_symbol = not is_static and bool(on_device or "constexpr" in head or _MACRO_NAME.search(head))
        types = [_parameter_type(syntax, parameter) for parameter in _parameters(function)]
        # Templates can differ in no more than their constraints and return types.
        before = syntax.text(item.start_byte, name.start_byte) if item.type == "template_declaration" else ""
        constraint = " ".join(word for word in TOKEN.findall(before) if word not in ("inline", "constexpr"))
        signature = f"({', '.join(types)}) {constraint.replace('typename', 'class')}"
        one = named(name, not is_static, signature if has_symbol else None)._replace(is_inline=is_inline)
        if name.type == "operator_name":
            classes = (n for n in _descendants(function) if n.type == "type_identifier")
            used_with = frozenset(map(syntax.text_of, classes)) - set(WORD.findall(before))
            one = one._replace(name=f"{syntax.text_of(name)}({', '.join(types)})", used_with=used_with)
        yield one


def _word(name: str) -> str:
    """`g` for `V<T>::g<int>`, and `V` for its operators and its destructor."""
    name = re.sub(r"::\s*operator\b.*", "", name)
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    return next(reversed(WORD.findall(name)), name)


def _enumerators(syntax: Syntax, body: Node, whole: Definition) -> Iterator[Definition]:
    previous = ""
    for node in (node for node in _descendants(body) if node.type == "enumerator"):
        own = " ".join(TOKEN.findall(syntax.text_of(node)))
        code = own if node.child_by_field_name("value") else f"{own} = {previous} + 1"
        previous = own.partition(" ")[0]
        line, words = syntax.line(node.start_byte), frozenset(WORD.findall(code))
        yield whole._replace(name=previous, line=line, code=code, digest=digest(code), words=words)


def _invocations(syntax: Syntax, macros: list[Node]) -> Iterator[Definition]:
    """The uses of macros that define inline functions or classes, which the grammar cannot read."""
    bodies = {}
    for macro in macros:
        body, name = syntax.code[macro.start_byte : macro.end_byte], macro.child_by_field_name("name")
        if name and "{" in body and may_define_inline(body) and "static" not in WORD.findall(body):
            bodies[syntax.text_of(name)] = body
    for use in (use for use in _INVOCATION.finditer(syntax.code) if use[1] in bodies) if bodies else ():
        code, arguments = " ".join(TOKEN.findall(use[0])), WORD.findall(use[2])
        shown, words = f"{use[1]}({''.join(arguments[:1])}, ...)", frozenset([use[1], *arguments])
        used_with = frozenset(() if "##" in bodies[use[1]] else arguments)
        yield Definition(shown, syntax.line(use.start()), code, digest(code), words, True, used_with=used_with)


def _conditions(syntax: Syntax, item: Node) -> frozenset[str]:
    words: set[str] = set()
    node = item.parent
    while node is not None:
        if node.type.startswith(("preproc_if", "preproc_elif")) and node.named_children:
            condition, *rest = node.named_children[:2]
            defined = rest[0].child_by_field_name("name") if rest and rest[0].type in _MACROS else None
            tested = WORD.findall(syntax.text_of(condition))
            if defined is None or tested != [syntax.text_of(defined)]:  # an include guard decides nothing
                words.update(tested)
        node = node.parent
    return frozenset(words)


def _parameters(function: Node) -> list[Node]:
    parameters = function.child_by_field_name("parameters")
    return parameters.named_children if parameters else []


def _parameter_type(syntax: Syntax, parameter: Node) -> str:
    name, _ = declared(parameter.child_by_field_name("declarator"))
    end = end_before_default(parameter)
    cut = (name.start_byte, name.end_byte) if name else (end, end)
    tokens = TOKEN.findall(f"{syntax.text(parameter.start_byte, cut[0])} {syntax.text(cut[1], end)}")
    is_value = not {"*", "&", "["}.intersection(tokens)
    return re.sub(r" ?([^\w ]) ?", r"\1", " ".join(t for t in tokens if not (is_value and t == "const")))


def _is_in_block(node: Node) -> bool:
    return node.parent is not None and node.parent.type in ("compound_statement", "for_statement")


def _descendants(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.named_children)
