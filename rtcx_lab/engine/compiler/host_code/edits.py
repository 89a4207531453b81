"""Edits host code out of a program's texts. Every line stays where it was.

Code is only blanked, and the macros of host_code.h are all that is ever inserted.
"""

from __future__ import annotations

import bisect
import functools
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from rtcx_lab.cxx.characters import with_universal_names
from rtcx_lab.cxx.directives import INCLUDING, Directive
from rtcx_lab.cxx.editing import blank
from rtcx_lab.cxx.entities import Entity, read_entities
from rtcx_lab.cxx.lexer import WORD, without_comments
from rtcx_lab.cxx.macros import LASTING_PRAGMAS
from rtcx_lab.cxx.outline import Outline
from rtcx_lab.engine.compiler.host_code.program import Located, Program
from rtcx_lab.engine.compiler.host_code.signatures import (
    deduces_result,
    is_constructor,
    is_conversion,
    library_classes,
    parameters,
)

Fate = Literal["kept", "declared", "dropped"]
Hiding = Literal["incomplete", "fatal", "unusable"]
"""What a removed name becomes: an incomplete class, a class that is an error to complete, or no type."""

INSERTED = re.compile(r" __RTCX_[A-Z]+(?:\([\w,\\]+\))? ")
_HOST_WORD = re.compile(r"\b__host__\b")
_HOST_OR_INLINE = re.compile(r"\b(?:__host__|inline|__inline__|__forceinline__)\b")
_SCALAR_CONSTANT = re.compile(r"\s*(?:static\s+)?(?:const\s+\w+|\w+\s+const)\s+\w+\s*=")
_STORAGE = re.compile(r"\s*(?:static|extern)\b")
_VARIABLE_STORAGE = re.compile(r'\b(?:static|inline|thread_local|extern(?:\s*" *")?)(?!\w)')
_SHAPED_BY_VALUE = re.compile(r"\bauto\b|\w\s*\[\]")
_LINKAGE = re.compile(r'\s*(?:extern\s*" *"\s*)?(?:\[ *\]\s*)*')
_PURE = re.compile(r"=\s*0\s*$")
_DELETED = re.compile(r"=\s*delete\s*$")
_HAS_NO_BODY = re.compile(r"=\s*(?:0|delete|default)\s*$")
_CONST_METHOD = re.compile(r"\)\s*const\b")
_EMPTY_BODY = re.compile(r"\{[\s;]*\}")
_POINTER = re.compile(r"\s*(?:const\s*)?[*&]")
_STATIC = re.compile(r"\bstatic\b")
_PASTE = re.compile(r"[ \t]{0,8}##[ \t]{0,8}|#")
_MACRO_STACK = ('"__rtcx_push_macro/', '"__rtcx_pop_macro/')
_DIAGNOSTIC_PRAGMA = re.compile(r"(?:nv_)?diag|once\b")


class Decision(NamedTuple):
    fate: Fate
    is_seen: bool = True
    """Whether device code can name it, or the class that it is in."""
    is_asked_about: bool = False
    hiding: Hiding = "incomplete"


class _Edit(NamedTuple):
    """Puts a macro before a stretch, and blanks the stretch."""

    start: int
    end: int
    macro: str = ""
    ends_statement: bool = False


def edited_texts(program: Program, decision: Callable[[Located], Decision]) -> dict[str, str]:
    editor = _Editor(program, decision)
    edits: dict[str, list[_Edit]] = {name: [] for name in program.outlines}
    for found in program.entities:
        edits[found.file] += editor.edits(found, program.outlines[found.file])
    in_macros = editor.edits_in_macros()
    emptied = _emptied_files(program, edits)
    edits.update({name: [_Edit(0, len(program.texts[name]))] for name in emptied})
    changed = {name: _Writer(program, name, in_macros.get(name, {}), emptied).text(edits[name]) for name in edits}
    return {name: with_universal_names(changed.get(name, text)) for name, text in program.texts.items()}


def host_functions_in_macro(program: Program, call: Entity) -> bool:
    bodies = _macro_bodies(program, [call])
    return any(one.kind in ("function", "constexpr") for body in bodies for top in body.entities for one in top.walk())


class _Editor:
    def __init__(self, program: Program, decision: Callable[[Located], Decision]) -> None:
        self._program, self._decision = program, decision
        self._calls: list[Entity] = []
        self._virtuals: Counter[tuple[str, int, int]] = Counter()

    def edits(self, found: Located, outline: Outline) -> Iterator[_Edit]:
        entity, item, decision = found.entity, found.entity.item, self._decision(found)
        if decision.fate == "dropped":
            is_missed = decision.is_seen and entity.is_function and not entity.is_qualified
            stand_in = self._stand_in(found, outline, decision.is_asked_about) if is_missed else ""
            yield _Edit(item.start, item.end, stand_in)
        elif item.form == "macro":
            self._calls += [entity] if decision.fate == "declared" else []
        elif entity.is_function and decision.fate == "declared":
            yield from self._declaration(found, outline, decision.is_asked_about)
        elif entity.kind == "constexpr":
            yield from _qualified(entity, outline, "CONSTEXPR", _HOST_WORD)
        elif decision.fate == "declared":
            yield from _hidden(entity, decision.hiding)
        elif entity.kind == "variable" and found.owner is None:
            yield from _variable(entity, outline)
        else:
            yield from self._edits_inside(found, outline)

    def edits_in_macros(self) -> dict[str, dict[int, list[_Edit]]]:
        """Returns the edits inside macro bodies, by file and by the offset of the `#define`."""
        edits: dict[str, dict[int, list[_Edit]]] = {}
        for body in _macro_bodies(self._program, self._calls):
            pending = [Located(body.file, entity) for entity in reversed(body.entities)]
            inside = edits.setdefault(body.file, {}).setdefault(body.directive.start, [])
            offset = body.directive.body_start
            while pending:
                found = pending.pop()
                pending += reversed(found.members)
                made: Iterable[_Edit] = ()
                if found.entity.kind == "function":
                    made = self._declaration(found, body.outline, keeps_deduction=True)
                elif found.entity.kind == "constexpr":
                    made = _qualified(found.entity, body.outline, "CONSTEXPR", _HOST_WORD)
                inside += [one._replace(start=one.start + offset, end=one.end + offset) for one in made]
        return edits

    def _edits_inside(self, found: Located, outline: Outline) -> Iterator[_Edit]:
        entity, item = found.entity, found.entity.item
        if entity.is_class_ahead and not found.owner and (item.scope, entity.names[0]) in self._fatal_classes:
            yield _Edit(item.start, item.end, f"AHEAD({entity.names[0]})")
            return
        if entity.kind == "field" and item.form == "statement":
            classes = library_classes(outline.code, item.start, item.end, self._program.types)
            pointed_to = (one for one in classes if _POINTER.match(outline.code, one.end))
            yield from (_Edit(one.start, one.end, f"UNREADABLE({one.number})") for one in pointed_to)
        is_input = entity.kind == "constant" and not self._inputs_of_constants.isdisjoint(entity.names)
        if is_input and "constexpr" not in entity.words and _SCALAR_CONSTANT.match(entity.head):
            yield _Edit(item.after_template, item.after_template, "FOLDED")
        if entity.has_variables and (storage := _STORAGE.match(entity.head)):
            yield _Edit(item.after_template, item.after_template + storage.end())
        for member in found.members:
            yield from self.edits(member, outline)
        if entity.has_variables and item.body:
            yield _Edit(item.body[1], item.end, ends_statement=True)

    @functools.cached_property
    def _fatal_classes(self) -> set[tuple[tuple[str, ...], str]]:
        fatal = (found.entity for found in self._program.entities if self._decision(found).hiding == "fatal")
        return {(one.item.scope, name) for one in fatal if not one.is_template for name in one.names}

    @functools.cached_property
    def _inputs_of_constants(self) -> set[str]:
        constants = (one for _, one, _ in self._program.entities if one.kind == "constant")
        return {word for one in constants for word in one.words.difference(one.names)}

    def _declaration(self, found: Located, outline: Outline, keeps_deduction: bool) -> Iterator[_Edit]:
        entity, item = found.entity, found.entity.item
        listed = parameters(outline, entity)
        is_special = is_constructor(entity, found.owner) or entity.names[0].startswith("~")
        # nvcc lets a __device__ or __shared__ variable have an empty constructor and destructor of the host's.
        if is_special and listed and not listed.texts and _EMPTY_BODY.fullmatch(outline.code, item.head_end, item.end):
            yield from _qualified(entity, outline, "CONSTEXPR", _HOST_WORD)
            return
        keeps_body = keeps_deduction and item.body is not None and deduces_result(entity)
        edits = list(_qualified(entity, outline, "DEDUCED" if keeps_body else "HOST", _HOST_OR_INLINE))
        # Like nvcc, this lets a __host__ __device__ function call the host's, as long as no kernel calls it.
        if found.owner is None and entity.names[0] in self._program.called_on_both_sides:
            statics = _STATIC.finditer(outline.code, item.after_template, item.head_end)
            edits += [_Edit(*word.span()) for word in statics]
        for one in library_classes(outline.code, item.after_template, item.head_end, self._program.types):
            is_argument = is_conversion(entity) or (listed is not None and listed.start < one.start < listed.end)
            kind = ("TEXT" if one.is_text else "CLASS") if is_argument else "UNREADABLE"
            edits.append(_Edit(one.start, one.end, f"{kind}({one.number})"))
        yield from sorted(edits, key=lambda edit: (edit.start, edit.end))
        if not keeps_body:
            needs_body = self._program.is_virtual(found) and not _HAS_NO_BODY.search(entity.head)
            yield _Edit(item.head_end, item.end, "TRAP" if needs_body else "", ends_statement=True)

    def _stand_in(self, found: Located, outline: Outline, is_asked_about: bool) -> str:
        """Returns the macro that replaces a function. It keeps its class's layout and traits, and hides outer names."""
        entity, number = found.entity, found.entity.item.start
        name, listed = entity.names[0], parameters(outline, entity)
        if self._program.is_virtual(found):
            return self._virtual(found, outline)
        if is_constructor(entity, found.owner) and listed and is_asked_about:
            kind = "EXPLICIT" if "explicit" in entity.words else "IMPLICIT"
            return f"{kind}({name},{number},{listed.fewest},{listed.most})"
        if is_constructor(entity, found.owner) and listed:
            kind = "DELETED" if _DELETED.search(entity.head) else "CONSTRUCTOR" if listed.fewest else "DEFAULT"
            return f"{kind}({name},{number})"
        if is_conversion(entity) and is_asked_about:
            return f"CONVERSION({number})"
        is_overload = name in self._program.callable and name.isidentifier() and not entity.is_operator
        hides = found.owner is not None or bool(entity.item.scope)
        return f"OVERLOAD({name},{number})" if is_overload and hides and "friend" not in entity.words else ""

    def _virtual(self, found: Located, outline: Outline) -> str:
        """Returns the macro for a virtual function. An override gets its base's name, so the two share a slot."""
        entity = found.entity
        listed = parameters(outline, entity)
        classes = library_classes(outline.code, listed.start, listed.end, self._program.types) if listed else ()
        is_const = _CONST_METHOD.search(entity.head) is not None
        signature = entity.names[0], listed and listed.most, is_const, [one.number for one in classes]
        key = (found.file, found.owner.item.start if found.owner else 0, zlib.crc32(repr(signature).encode()))
        self._virtuals[key] += 1
        is_declared_virtual = self._program.says_virtual(entity)
        kind = "PURE" if _PURE.search(entity.head) else "VIRTUAL" if is_declared_virtual else "OVERRIDE"
        return f"{kind}({key[2]}_{self._virtuals[key]})"


def _qualified(function: Entity, outline: Outline, macro: str, unwanted: re.Pattern[str]) -> Iterator[_Edit]:
    item = function.item
    linkage = _LINKAGE.match(function.head)
    at = item.after_template + (linkage.end() if linkage and linkage[0].strip() else 0)
    yield _Edit(at, at, macro)
    yield from (_Edit(*word.span()) for word in unwanted.finditer(outline.code, at, item.head_end))


def _hidden(entity: Entity, hiding: Hiding) -> Iterator[_Edit]:
    item = entity.item
    if entity.is_class and entity.is_template:
        is_fatal = hiding == "fatal" and bool(entity.names)
        yield _Edit(item.head_end, item.end, f"BODY({entity.names[0]})" if is_fatal else "", ends_statement=True)
        return
    macro = {"incomplete": "OPAQUE", "fatal": "FATAL", "unusable": "UNUSABLE"}[hiding]
    names = (name for name in dict.fromkeys(entity.names) if name.isidentifier())
    yield from (_Edit(item.start, item.start, f"{macro}({name})") for name in names)
    yield _Edit(item.start, item.end)


def _variable(entity: Entity, outline: Outline) -> Iterator[_Edit]:
    """Declares a host variable's type, and gives it no value."""
    item, head = entity.item, entity.head
    declarator = head.partition("=")[0]
    names = [word for word in WORD.finditer(declarator) if word[0] in entity.names]
    if len(entity.names) > 1 or not names or entity.is_template:
        return
    start, name = item.after_template, names[-1]
    yield _Edit(start, start, "SAMPLE")
    yield from (_Edit(start + word.start(), start + word.end()) for word in _VARIABLE_STORAGE.finditer(declarator))
    yield _Edit(start + name.start(), start + name.end(), f"RENAMED({name[0]},{item.start})")
    if "=" in head and not _SHAPED_BY_VALUE.search(outline.code, start, start + len(declarator)):
        yield _Edit(start + len(declarator), item.end - 1)
    yield _Edit(item.end, item.end, f"VARIABLE({name[0]},{item.start})")


class _MacroBody(NamedTuple):
    file: str
    directive: Directive
    outline: Outline
    entities: tuple[Entity, ...]


def _macro_bodies(program: Program, calls: Iterable[Entity]) -> Iterator[_MacroBody]:
    """The definitions of macros that are called where declarations stand, read as declarations."""
    pending, seen = list(calls), set()
    while pending:
        name = pending.pop().first_word
        for file, directive in program.definitions.get(name, ()) if name not in seen else ():
            body = without_comments(program.texts[file])[directive.body_start : directive.end]
            text = _PASTE.sub(lambda paste: "_" * len(paste[0]), body.replace("\\\n", " \n"))
            # A last declaration may leave its semicolon to the caller.
            outline, entities = read_entities(f"{text};", program.macros, default_device=False)
            yield _MacroBody(file, directive, outline, entities)
            pending += [one for entity in entities for one in entity.walk() if one.item.form == "macro"]
        seen.add(name)


def _emptied_files(program: Program, edits: dict[str, list[_Edit]]) -> set[str]:
    """The files that only removed code includes. Their macros and pragmas still count."""
    removed: set[str] = set()
    kept = set(program.sources.unlinked)
    for name, outline in program.outlines.items() if program.pasted else ():
        stretches = [edit for edit in edits[name] if edit.end > edit.start]
        starts = [edit.start for edit in stretches]
        for directive in (one for one in outline.directives if one.name in INCLUDING):
            index = bisect.bisect_right(starts, directive.start) - 1
            is_removed = index >= 0 and directive.start < stretches[index].end
            (removed if is_removed else kept).update(program.sources.included(name, directive.argument))
    return (program.sources.with_included(removed) - program.sources.with_included(kept)) & program.pasted.keys()


class _Writer:
    def __init__(self, program: Program, file: str, in_macros: dict[int, list[_Edit]], emptied: set[str]) -> None:
        self._program, self._file, self._in_macros, self._emptied = program, file, in_macros, emptied
        self._text = program.texts[file]
        self._directives = (program.outlines.get(file) or program.pasted[file]).directives

    def text(self, edits: list[_Edit]) -> str:
        text, directives = self._text, self._directives
        pieces, position, index = [], 0, 0
        for edit in [*edits, _Edit(len(text), len(text))]:
            start = max(edit.start, position)
            while index < len(directives) and directives[index].start < start:
                pieces += [text[position : directives[index].start], self._spelling(directives[index])]
                position, index = directives[index].end, index + 1
            start = max(start, position)
            pieces += [text[position:start], _inserted(edit)]
            position = start + edit.ends_statement
            while index < len(directives) and directives[index].start < edit.end:
                pieces += [blank(text[position : directives[index].start]), self._in_removed_code(directives[index])]
                position, index = directives[index].end, index + 1
            pieces.append(blank(text[position : edit.end]))
            position = max(position, edit.end)
        return "".join(pieces)

    def _spelling(self, directive: Directive) -> str:
        text, pieces, position = self._text, [], directive.start
        for edit in self._in_macros.get(directive.start, ()):
            if position <= edit.start < directive.end:
                end = max(min(edit.end, directive.end), edit.start + edit.ends_statement)
                gap = blank(text[edit.start + edit.ends_statement : end])
                pieces += [text[position : edit.start], _inserted(edit), gap.replace("\n", "\\\n")]
                position = end
        return "".join([*pieces, text[position : directive.end]])

    def _in_removed_code(self, directive: Directive) -> str:
        """Returns what stays of a directive in removed code: conditions, macros and lasting pragmas are kept."""
        spelling = self._spelling(directive)
        if directive.name == "_Pragma":
            return spelling if self._lasts(directive) else blank(spelling)
        if directive.name in INCLUDING:
            targets = self._program.sources.included(self._file, directive.argument)
            is_emptied = bool(targets) and self._emptied.issuperset(targets)
            is_kept = is_emptied or directive.argument.startswith(_MACRO_STACK)
        else:
            is_kept = directive.name != "pragma" or self._lasts(directive)
        return spelling if is_kept else "#" + blank(spelling[1:])

    def _lasts(self, pragma: Directive) -> bool:
        words = WORD.findall(pragma.argument)
        if not any(word in LASTING_PRAGMAS or word in self._program.macros.packing for word in words):
            return pragma.name == "pragma" and _DIAGNOSTIC_PRAGMA.match(pragma.argument) is not None
        # The compiler reads function templates and methods out of turn, and restores the packing after each.
        chain = self._program.at(self._file, pragma.start)
        is_deferred = any(one.entity.is_function and (one.entity.is_template or one.owner) for one in chain)
        return not is_deferred or "_macro" in pragma.argument


def _inserted(edit: _Edit) -> str:
    return (f" __RTCX_{edit.macro} " if edit.macro else "") + (";" if edit.ends_statement else "")
