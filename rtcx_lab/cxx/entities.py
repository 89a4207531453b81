"""Classifies each declaration of a text as device code, host code, or something that either may use."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from tree_sitter import Node

from rtcx_lab.cxx.index import SYNTAX_TREE, view
from rtcx_lab.cxx.lexer import WORD, words_of
from rtcx_lab.cxx.macros import DEVICE_WORDS, Macros
from rtcx_lab.cxx.outline import Item, Outline
from rtcx_lab.cxx.syntax import QUALIFIER, Syntax, declared

Kind = Literal["device", "function", "constexpr", "variable", "constant", "type", "field", "other"]
"""`function` and `variable` are the host's. `other` declares no name that is known."""

_FOREIGN_DEVICE_MACRO = re.compile(r"\b(?:[A-Z_\d]{0,60}_)?(?:HOST_?)?DEVICE(?:_[A-Z_]{0,60})?\s+(?=[\w~])")
_ONLY_ON_DEVICE = re.compile(r"\bthreadIdx\s*\.|\b__syncthreads\b")
_CLASS_NAME = re.compile(
    r"\b(?:struct|class|union|enum)\b(?:\s+(?:class|struct)\b)?(?:\s|\[ *\]|\w+\s*\( *\))*((?:\w|::)*)"
)
_FUNCTION_NAME = re.compile(r"(\boperator\b[^(]*(?:\(\s*\)(?=\s*\())?|~?\b\w+)\s*(?:<[^()]{0,200}>\s*)?\(")
_CLASS_AHEAD = re.compile(
    r"(?:(?:extern )?template )?(?:struct|class|union|enum(?: class| struct)?) (?:alignas ?\( ?\) ?|\[ ?\] ?)?"
    r"(\w+(?:::\w+)*) ?(?:<.*>|: ?[\w: ]+)?"
)
_ALIAS = re.compile(r"\s*(?:using|namespace)\s+(\w+)\s*=")
_ENUMERATOR = re.compile(r"(?:^|,)\s*(\w+)")
_DEFAULTED = re.compile(r"=\s*default\s*$")
_CLASS_KEY = re.compile(r"\s*(?:struct|class|union)\s+\w+\s*$")
_OPERATOR = re.compile(r"\boperator\b")
_CALL_WITH_NO_TYPE = re.compile(r"(?:(?:explicit|inline|constexpr) )*(\w+) ?\( ?\)(?! ?[(\[])")
_LONE_CALL = re.compile(r"\s*\w+\s*\( *\)\s*")
_NO_FUNCTION = re.compile(
    "alignas|decltype|typeof|__typeof__|__declspec|explicit|requires|noexcept|sizeof|const|volatile"
    "|void|bool|char|short|int|long|float|double|signed|unsigned|auto"
)
# Brackets around a declarator, as in `T (*f)(int);`, or an initialiser, as in `T (x) = 1;`.
_AFTER_A_DECLARATOR = re.compile(r" *\)\s*(?:[(\[{:,]|=(?!\s*(?:0|default|delete)\s*$))")
_MAX_PARSED = 4000


@dataclass(frozen=True)
class Entity:
    kind: Kind
    item: Item
    names: tuple[str, ...]
    """Without their qualifiers."""
    head: str
    """After any `template <...>`, with the insides of brackets as spaces."""
    words: frozenset[str]
    """The identifiers in it, apart from those in its members and in a host function's body."""
    is_function: bool = False
    is_qualified: bool = False
    members: tuple[Entity, ...] = ()
    has_variables: bool = False
    """A class or an enum that is followed by host variables of its type."""

    @property
    def first_word(self) -> str:
        """For the call of a macro, the macro's name."""
        return word[0] if (word := WORD.search(self.head)) else ""

    @property
    def is_template(self) -> bool:
        return self.item.after_template > self.item.start

    @property
    def has_bases(self) -> bool:
        return self.item.body is not None and self.item.head_end < self.item.body[0]

    @property
    def is_class(self) -> bool:
        return self.item.form == "class" and "enum" not in WORD.findall(self.head)

    @property
    def is_class_ahead(self) -> bool:
        """Whether it is a forward declaration, as in `struct A;`."""
        return self.kind == "type" and self.item.form == "statement" and _CLASS_KEY.match(self.head) is not None

    @property
    def is_operator(self) -> bool:
        return self.is_function and _OPERATOR.search(self.head) is not None

    @property
    def specialises(self) -> bool:
        """Whether it specialises a class or variable template."""
        is_template = self.is_template or self.head.lstrip().startswith("template")
        return is_template and not self.is_function and "<" in self.head.partition("=")[0]

    def walk(self) -> Iterator[Entity]:
        yield self
        for member in self.members:
            yield from member.walk()


def read_entities(text: str, macros: Macros, default_device: bool) -> tuple[Outline, tuple[Entity, ...]]:
    """Classifies a text's declarations. With `default_device`, a function with no qualifier is a device function."""
    # Only the macros that the text names can matter, so an edit elsewhere keeps its result.
    defined = frozenset(filter(macros.bodies.__contains__, words_of(text)))
    groups = (macros.device, macros.constexpr, macros.declaring, macros.specifiers, macros.typedef, macros.pragmas)
    return _read(text, _MacroNames(defined, *(group & defined for group in groups)), default_device)


class _MacroNames(NamedTuple):
    """The part of `Macros` that one text names."""

    defined: frozenset[str]
    device: frozenset[str]
    constexpr: frozenset[str]
    declaring: frozenset[str]
    specifiers: frozenset[str]
    typedef: frozenset[str]
    pragmas: frozenset[str]


@view(SYNTAX_TREE)
def _read(text: str, macros: _MacroNames, default_device: bool) -> tuple[Outline, tuple[Entity, ...]]:
    outline = Outline(text, macros.declaring, macros.defined, macros.pragmas)
    reader = _Reader(outline, macros, default_device)
    return outline, tuple(reader.entity(item, is_member=False) for item in outline.items)


class _Reader:
    def __init__(self, outline: Outline, macros: _MacroNames, default_device: bool) -> None:
        self.outline, self.default_device = outline, default_device
        self.macros, self.specifier_macros = macros.defined, macros.specifiers
        self.device_words = macros.device | DEVICE_WORDS
        self.constexpr_words = macros.constexpr | {"constexpr", "consteval"}
        self.type_words = macros.typedef | {"typedef", "using", "namespace", "concept"}

    def entity(self, item: Item, is_member: bool, known: _Declaration | None = None) -> Entity:
        head = self.outline.flat(item.after_template, item.head_end)
        if item.form == "class":
            return self._class(item, head, is_member)
        words = self._words(item.start, item.end)
        if item.form in ("macro", "broken"):
            on_device = item.form == "broken" or not words.isdisjoint(self.device_words)
            return Entity("device" if on_device else "other", item, (), head, words)

        if len(head) < _MAX_PARSED and (ahead := _CLASS_AHEAD.fullmatch(" ".join(QUALIFIER.sub(" ", head).split()))):
            return Entity("type", item, (ahead[1].rpartition("::")[2],), head, words, is_qualified="::" in ahead[1])
        names, is_function, is_constant, is_qualified = known or self._declares(item, head, is_member)
        specifiers = set(WORD.findall(head.partition("=")[0] if not is_function else head))
        # In a branch that the outline passed over, the head may have other qualifiers.
        if self.outline.code[item.start : item.head_end] != self.outline.all_branches[item.start : item.head_end]:
            specifiers |= self._words(item.start, item.head_end)
        kind: Kind
        if self._is_device(item, head, specifiers, words):
            kind = "device"
        elif not names or (is_function and _DEFAULTED.search(head) and "__host__" not in specifiers):
            kind = "other"
        elif not specifiers.isdisjoint(self.type_words):
            kind = "type"
        elif is_function and len(names) > 1 and is_member:
            kind, is_function = "field", False  # as in `int n, size();`
        elif is_function:
            by_default = self.default_device and "__host__" not in specifiers and names != ("main",)
            kind = "constexpr" if by_default or not specifiers.isdisjoint(self.constexpr_words) else "function"
        elif is_member and "static" not in specifiers:
            kind = "field"
        elif is_constant or self.default_device or not specifiers.isdisjoint(self.constexpr_words):
            kind = "constant"
        else:
            kind = "variable"
        if kind == "function":
            words = self._words(item.start, item.head_end)
        return Entity(kind, item, names, head, words, is_function, is_qualified)

    def _member(self, item: Item, class_names: list[str]) -> Entity:
        head = self.outline.flat(item.after_template, item.head_end)[:_MAX_PARSED] if item.form == "statement" else ""
        call = _CALL_WITH_NO_TYPE.match(" ".join(QUALIFIER.sub(" ", head).split()))
        if call and call[1] in class_names:
            # Outside its class, `A(B);` would declare a variable B.
            return self.entity(item, is_member=True, known=_Declaration((call[1],), is_function=True))
        # With no type before it, any other name is a macro, and may be a field.
        return self.entity(replace(item, form="macro") if _LONE_CALL.fullmatch(head) else item, is_member=True)

    def _words(self, start: int, end: int) -> frozenset[str]:
        return frozenset(WORD.findall(self.outline.all_branches, start, end))

    def _is_device(self, item: Item, head: str, specifiers: set[str], words: frozenset[str]) -> bool:
        if not specifiers.isdisjoint(self.device_words) or ("DEVICE" in head and _FOREIGN_DEVICE_MACRO.search(head)):
            return True
        # What was plainly meant for the device is kept, so that the compiler says what is wrong with it.
        if "__global__" in words or any(map(_is_misspelt_qualifier, specifiers)):
            return True
        has_lambda = not words.isdisjoint(self.device_words - {"__shared__"})
        return not has_lambda and _ONLY_ON_DEVICE.search(self.outline.code, item.head_end, item.end) is not None

    def _class(self, item: Item, head: str, is_member: bool) -> Entity:
        assert item.body is not None
        named = _CLASS_NAME.search(QUALIFIER.sub(" ", head))
        tail = self.outline.flat(item.body[1], item.end - 1)
        outside = set(WORD.findall(head + " " + tail.partition("=")[0]))
        own = [named[1].rpartition("::")[2]] if named and named[1] else []
        plain_head = set(WORD.findall(head[named.end() :])) if named and "<" not in head else set()
        objects = _declaration(f"int {tail};").names if tail.strip() else ()
        names = [*own, *sorted(plain_head - {"final"}), *objects]
        members: tuple[Entity, ...] = ()
        if "enum" in outside:
            names += _ENUMERATOR.findall(self.outline.flat(item.body[0] + 1, item.body[1] - 1))
            words = self._words(item.start, item.end)
        else:
            members = tuple(self._member(member, names) for member in item.members)
            words = self._words(item.start, item.body[0]) | self._words(item.body[1], item.end)
        kind: Kind = "type"
        if not outside.isdisjoint(self.device_words):
            kind = "device"
        elif is_member and "typedef" not in outside and (objects or not (own or "enum" in outside)):
            kind = "field"
        has_variables = kind == "type" and bool(objects) and outside.isdisjoint(("typedef", "const", "constexpr"))
        is_qualified = bool(named and "::" in named[1])
        return Entity(kind, item, tuple(names), head, words, False, is_qualified, members, has_variables)

    def _declares(self, item: Item, head: str, is_member: bool) -> _Declaration:
        if alias := _ALIAS.match(head):
            return _Declaration((alias[1],))
        first = WORD.findall(head[:200])[:2]
        if first[:1] == ["static_assert"] or first == ["using", "namespace"]:
            return _Declaration(())
        if first[:1] in (["using"], ["friend"]) and "(" not in head:
            return _Declaration((WORD.findall(head)[-1],) if first[0] == "using" else ())
        # A long initialiser says nothing about names.
        brace = min(len(head.partition("{")[0]), _MAX_PARSED)
        text = self.outline.code[item.after_template : item.after_template + brace] + head[brace:]
        for pattern in self.specifier_macros.intersection(WORD.findall(head[:_MAX_PARSED])):
            text = re.sub(rf"\b{pattern}\b(?:\([^()]*\))?", " ", text)
        # Neither a value nor `template` before an instance is any part of a name.
        text = re.sub(r"^\s*(?:extern\s+)?template\b", "", " ".join(text.split()))[:_MAX_PARSED]
        found = _declaration(text + (" {}" if item.form == "function" else ";"), may_have_arguments=not is_member)
        is_macro = found.is_function and (found.names[0] in self.macros or bool(_NO_FUNCTION.fullmatch(found.names[0])))
        if found.names and not is_macro and (found.is_function or item.form != "function"):
            return found
        # What only a macro makes look like a function, as in `ALIGNED(16) int x;`, may be a field.
        calls = list(_FUNCTION_NAME.finditer(QUALIFIER.sub(" ", head[:_MAX_PARSED])))
        plain = (call for call in calls if call[1] not in self.macros and not _NO_FUNCTION.fullmatch(call[1]))
        call = next(plain, calls[0] if calls and item.form == "function" else None)
        is_plain_head = call is not None and ("=" not in call.string[: call.start()] or call[1].startswith("operator"))
        if call and item.form != "function" and _AFTER_A_DECLARATOR.match(call.string, call.end()):
            return _Declaration(())
        if call and (item.form == "function" or is_plain_head) and "typedef" not in first:
            return _Declaration(("".join(call[1].split()),), True, False, call.string[: call.start()].endswith("::"))
        return _Declaration(())


class _Declaration(NamedTuple):
    names: tuple[str, ...]
    is_function: bool = False
    is_constant: bool = False
    is_qualified: bool = False


@functools.lru_cache(maxsize=16384)
def _declaration(text: str, may_have_arguments: bool = True) -> _Declaration:
    syntax = Syntax(text)
    nodes = syntax.root.named_children
    if len(nodes) != 1:
        return _Declaration(())
    node = nodes[0].child_by_field_name("body") if nodes[0].type == "linkage_specification" else nodes[0]
    if node is None or node.type not in ("declaration", "function_definition", "type_definition"):
        return _Declaration(())
    declarators = node.children_by_field_name("declarator")
    if any(child.type == "ERROR" for child in node.children):
        return _Declaration(())
    is_const = any(syntax.text_of(child) in ("const", "constexpr") for child in node.children)
    names, is_function, is_constant, is_qualified = [], False, False, False
    for declarator in declarators:
        name, function = declared(declarator, types_too=node.type == "type_definition")
        if name is None or name.is_missing:
            return _Declaration(())
        spelling = "".join(syntax.text_of(name).split())
        is_operator = re.search(r"(?:^|::)(operator\b.*)", spelling)
        plain = is_operator[1] if is_operator else _without_arguments(spelling)
        names.append(plain.rpartition("::")[2] if not is_operator else plain)
        is_qualified = is_qualified or "::" in (spelling[: is_operator.start(1)] if is_operator else plain)
        if not names[-1]:
            return _Declaration(())
        before = syntax.text(declarator.start_byte, name.start_byte)
        is_object = is_const and not before and node.type == "declaration" and may_have_arguments and not is_operator
        is_object = is_object and _has_only_names(syntax, function, node.child_by_field_name("type"))
        is_function = is_function or (function is not None and node.type != "type_definition" and not is_object)
        is_constant = is_constant or ("const" in before.rpartition("*")[2] if "*" in before else is_const)
    return _Declaration(tuple(names), is_function, is_constant, is_qualified)


def _has_only_names(syntax: Syntax, function: Node | None, result: Node | None) -> bool:
    """Whether it is an object that parses as a function, as `const dim3 block(N, M);` does."""
    parameters = function.child_by_field_name("parameters") if function else None
    listed = parameters.named_children if parameters else []
    if result is not None and syntax.text_of(result) in map(syntax.text_of, listed):
        return False
    return bool(listed) and all([child.type for child in one.children] == ["type_identifier"] for one in listed)


def _without_arguments(name: str) -> str:
    kept, depth = [], 0
    for character in name:
        depth += character == "<"
        kept.append("" if depth else character)
        depth -= character == ">" and depth > 0
    return "".join(kept)


@functools.lru_cache(maxsize=4096)
def _is_misspelt_qualifier(word: str) -> bool:
    if not (word.startswith("_") and word.endswith("_")) or len(word) > 16:
        return False
    return bool(difflib.get_close_matches(word.strip("_").lower(), ("global", "device", "constant"), 1, 0.8))
