"""Leaves the host code out of a program, so that NVRTC takes its kernels. Every line stays where it was.

Device code is never edited. Types, constants and `constexpr` functions stay if device code can name them.
Host code goes, except for a declaration wherever its absence could change what device code means:
see host_code.h, whose macros are all that is ever inserted.
"""

from __future__ import annotations

import bisect
import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rtcx_lab.analysis._characters import with_universal_names
from rtcx_lab.analysis._entities import WORD, Entity, find_macros, read_entities, words_of
from rtcx_lab.analysis._launches import Launch, launched_instances
from rtcx_lab.analysis._outline import Outline
from rtcx_lab.analysis._sources import Sources
from rtcx_lab.engine._directives import INCLUDING, Directive
from rtcx_lab.engine._includes import MAIN

Fate = Literal["kept", "declared", "dropped"]
Place = tuple[str, int]
"""An entity's file and offset."""

INSERTED = re.compile(r" __RTCX_(?:HOST|CONSTEXPR|FOLDED|TRAP|VIRTUAL|OPAQUE)(?:\(\w+\))? ")
_FATES: tuple[Fate, ...] = ("kept", "declared", "dropped")
_HOST_WORD = re.compile(r"\b__host__\b")
_HOST_OR_INLINE = re.compile(r"\b(?:__host__|inline|__inline__|__forceinline__)\b")
_SCALAR_CONSTANT = re.compile(r"\s*(?:static\s+)?(?:const\s+\w+|\w+\s+const)\s+\w+\s*=")
_STORAGE = re.compile(r"\s*(?:static|extern)\b")
_LINKAGE = re.compile(r'\s*(?:extern\s*" *")?')
_VIRTUAL = re.compile(r"\b(?:virtual|override|final)\b")
_PURE = re.compile(r"=\s*0\s*$")
_HOST_TYPE = re.compile(r"\b(?:[io]f?stream|string|vector|FILE)\b")
_SUBSPACE_OF_STD = re.compile(r"\s*using\s+namespace\s+(?:::)?std\s*::")
_DEFINES_FUNCTION = re.compile(r"\)\s*(?:const\s*)?\{")
_DEFINES_MORE = re.compile(r"\b(?:struct|class|constexpr|typedef|using|enum|namespace)\b")
_PLAIN_HEAD = re.compile(
    r"(?:\s*(?:static|inline|void|int|float|double|bool|(?:torch|at)::Tensor)\s)+\s*\w+\s*\( *\)\s*"
)
_NEVER_SPELT = ("begin", "end", "get")  # range-for and structured bindings call these


class Found(NamedTuple):
    file: str
    entity: Entity

    @property
    def place(self) -> Place:
        return self.file, self.entity.item.start


class Program:
    """The user's files, read once for all attempts to compile them."""

    def __init__(self, sources: Sources) -> None:
        self.sources, self.texts, self.default_device = sources, sources.texts, sources.default_device
        every = {**sources.texts, **sources.unread}
        self.macros = find_macros(every.values(), sources.defines)
        read = {name: read_entities(text, self.macros, self.default_device) for name, text in self.texts.items()}
        # A file that is included in the middle of a declaration holds no declarations of its own.
        pasted = _pasted_files(sources, {name: outline for name, (outline, _) in read.items()})
        self.outlines = {name: outline for name, (outline, _) in read.items() if name not in pasted}
        self.entities = [Found(name, entity) for name in self.outlines for entity in read[name][1]]
        untouched = [text for name, text in every.items() if name not in self.outlines]
        self.outside_words = frozenset().union(*map(words_of, [*untouched, *sources.instances]))
        self.unread_device_code = any("__device__" in text or "__global__" in text for text in untouched)

        on_device = [one for found in self.entities for one in found.entity.walk() if one.kind == "device"]
        self.has_device_code = bool(on_device) or self.unread_device_code or self.default_device
        self.announced = {name for one in on_device if one.is_function and not one.item.body for name in one.names}
        shared = (one for found in self.entities for one in found.entity.walk() if one.kind == "constexpr")
        self.callable = {name for one in (*on_device, *shared) if one.is_function for name in one.names}
        self.kernel_templates: dict[str, list[tuple[Outline, Entity]]] = {}
        for file, entity in self.entities:
            if entity.kind == "device" and entity.is_function and _is_primary_template(self.outlines[file], entity):
                self.kernel_templates.setdefault(entity.names[0], []).append((self.outlines[file], entity))

    def surely_refused(self) -> bool:
        """Whether the source defines a host function, however its macros and conditions turn out."""
        plain = (entity for file, entity in self.entities if file == MAIN and entity.kind == "function")
        return any(
            entity.item.body
            and _PLAIN_HEAD.fullmatch(entity.head)
            and self.macros.bodies.keys().isdisjoint(WORD.findall(entity.head))
            and entity.names[0] not in self.announced
            and not self.outlines[MAIN].is_conditional(entity.item.start)
            for entity in plain
        )

    @functools.cached_property
    def launches(self) -> list[Launch]:
        hosts = (
            (self.outlines[file], one)
            for file, entity in self.entities
            for one in entity.walk()
            if one.kind == "function" and one.item.body
        )
        return [launch for host in hosts for launch in launched_instances(*host, self.kernel_templates)]

    def around(self, file: str, line: int, column: int) -> list[Found]:
        """The entities that hold a position, outermost first."""
        if file not in self.outlines:
            return []
        starts = _line_starts(self.texts[file])
        offset = starts[min(line, len(starts)) - 1] + column - 1
        chain: list[Found] = []
        entities: Iterable[Entity] = (entity for name, entity in self.entities if name == file)
        while inner := next((one for one in entities if one.item.start <= offset < one.item.end), None):
            chain.append(Found(file, inner))
            entities = inner.members
        return chain

    def line_of(self, found: Found) -> int:
        return bisect.bisect_right(_line_starts(self.texts[found.file]), found.entity.item.after_template)


@dataclass
class Removal:
    """One plan for a program. `refusals` count how often the compiler has rejected an entity's planned form."""

    program: Program
    refusals: Counter[Place] = field(default_factory=Counter)
    fates: dict[Place, Fate] = field(default_factory=dict)
    reached: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        program = self.program
        self._pending = [*program.outside_words, *(w for one in program.launches for w in WORD.findall(one.instance))]
        self._waiting: dict[str, list[Found]] = {}
        primaries = {name for _, one in program.entities if not _specialises(one) for name in one.names}
        for found in program.entities:
            self._decide(found, self._is_root(found, primaries))
        pastes = False
        while self._pending:
            if (word := self._pending.pop()) not in self.reached:
                self.reached.add(word)
                self._pending += WORD.findall(body := program.macros.bodies.get(word, ""))
                # A name that a macro pastes together may be any name.
                if "##" in body and not pastes:
                    pastes = True
                    usable = (one for _, one in program.entities if one.kind in ("type", "constant", "constexpr"))
                    self._pending += [name for one in usable for name in one.names]
                for found in self._waiting.pop(word, ()):
                    self._settle(found)

    def fate(self, found: Found) -> Fate:
        return self.fates.get(found.place, "dropped")

    def left_out(self) -> Iterator[tuple[str, Found]]:
        """Each with its name. What belongs to a class is listed with the class, not where it is defined."""
        pending = [("", found) for found in reversed(self.program.entities)]
        while pending:
            owner, found = pending.pop()
            entity = found.entity
            if self.fate(found) == "kept":
                inner = f"{owner}{entity.names[0]}::" if entity.names else owner
                pending += [(inner, Found(found.file, member)) for member in reversed(entity.members)]
            elif (
                entity.names and not entity.is_qualified and not entity.head.lstrip().startswith(("using", "template"))
            ):
                names = entity.names[:1] if entity.item.form == "class" else entity.names
                yield from ((owner + name, found) for name in names)

    def texts(self) -> dict[str, str]:
        edits: dict[str, list[_Edit]] = {name: [] for name in self.program.outlines}
        for found in self.program.entities:
            edits[found.file] += self._edits(found)
        changed = {name: _applied(self.program.texts[name], self.program.outlines[name], edits[name]) for name in edits}
        return {name: with_universal_names(changed.get(name, text)) for name, text in self.program.texts.items()}

    def blamed(self, chain: list[Found], is_host_code: bool) -> Place | None:
        """The entity to give up for an error inside `chain`. None if device code is at fault."""
        for found in reversed(chain):
            entity, fate = found.entity, self.fate(found)
            if entity.kind == "device":
                # Its qualifier was a macro, which turned out to be empty.
                return found.place if is_host_code and self._may_be_host(entity) else None
            if entity.kind != "field" and not (entity.kind == "other" and entity.item.form == "macro" and chain[1:]):
                if entity.head.lstrip().startswith("static_assert") or fate == "dropped":
                    return None
                if entity.kind == "function" and fate == "kept" and not is_host_code:
                    return None
                last = fate == "declared" and not (entity.is_function or _specialises(entity))
                return None if last or self.refusals[found.place] > 1 else found.place
        return None

    def _may_be_host(self, entity: Entity) -> bool:
        specifiers = set(WORD.findall(entity.head))
        by_macro = specifiers & self.program.macros.device or any("DEVICE" in word for word in specifiers)
        return bool(by_macro) and entity.item.form != "macro" and "__global__" not in entity.words

    def _is_root(self, found: Found, primaries: set[str]) -> bool:
        """Whether it may matter even if nothing names it."""
        entity = found.entity
        if entity.kind == "other":
            return not self._is_host_statement(entity)
        if entity.is_function and entity.kind != "device":
            name = entity.names[0]
            return (
                (name.startswith("operator") and not entity.is_qualified)
                or (entity.kind == "constexpr" and name in _NEVER_SPELT)
                or name in self.program.announced
                or (self.program.default_device and entity.kind == "constexpr")
            )
        if _specialises(entity) and primaries.isdisjoint(entity.names):
            return True
        kinds = {one.kind for one in entity.walk()}
        return entity.kind == "device" or ("device" in kinds and "function" not in kinds)

    def _is_host_statement(self, entity: Entity) -> bool:
        if entity.item.form == "macro":
            body = self.program.macros.bodies.get(WORD.findall(entity.head)[0])
            return body is None or bool(_DEFINES_FUNCTION.search(body) and not _DEFINES_MORE.search(body))
        return bool(_SUBSPACE_OF_STD.match(entity.head))

    def _decide(self, found: Found, is_root: bool) -> None:
        if is_root or not self.reached.isdisjoint(found.entity.names):
            self._settle(found)
        else:
            for name in found.entity.names:
                self._waiting.setdefault(name, []).append(found)

    def _settle(self, found: Found, owner: Entity | None = None) -> None:
        """Gives a fate to an entity that device code may see."""
        if found.place in self.fates:
            return
        entity = found.entity
        planned = _FATES.index(self._planned(found, owner))
        fate = _FATES[min(2, planned + self.refusals[found.place])]
        # A definition outside its class cannot be cut down to a declaration, and needs none.
        needless = entity.is_qualified and not _specialises(entity)
        if fate == "declared" and (needless or not entity.names):
            fate = "dropped"
        self.fates[found.place] = fate
        if fate == "kept" or (fate == "declared" and entity.is_function):
            self._pending += entity.words
        for member in entity.members if fate == "kept" else ():
            self._settle(Found(found.file, member), entity)

    def _planned(self, found: Found, owner: Entity | None) -> Fate:
        entity = found.entity
        if entity.kind == "variable":
            return "declared" if owner or entity.item.scope else "dropped"
        if entity.kind != "function":
            return "kept"
        name = entity.names[0]
        # A definition may leave out the qualifier that its declaration has. The compiler will tell.
        takes_qualifier = name in self.program.announced and entity.item.body is not None
        if owner is None and takes_qualifier and "__host__" not in entity.head and not self._has_host_twin(entity):
            return "kept"
        is_special = owner is not None and (name.lstrip("~") in owner.names or name.startswith("operator"))
        if owner and _VIRTUAL.search(entity.head):
            return "declared"
        signature = self.program.outlines[found.file].code[entity.item.start : entity.item.head_end]
        matters = (is_special or name in self.program.callable) and "template" not in entity.head
        return "declared" if matters and not _HOST_TYPE.search(signature) else "dropped"

    def _has_host_twin(self, entity: Entity) -> bool:
        return entity.names[0] in self._host_prototypes

    @functools.cached_property
    def _host_prototypes(self) -> set[str]:
        every = (one for found in self.program.entities for one in found.entity.walk())
        return {
            one.names[0] for one in every if one.kind == "function" and not one.item.body and "template" not in one.head
        }

    @functools.cached_property
    def _inputs_of_constants(self) -> set[str]:
        constants = (one for _, one in self.program.entities if one.kind == "constant")
        return {word for one in constants for word in one.words.difference(one.names)}

    def _edits_inside(self, found: Found) -> Iterator[_Edit]:
        entity, item = found.entity, found.entity.item
        is_input = entity.kind == "constant" and not self._inputs_of_constants.isdisjoint(entity.names)
        if is_input and "constexpr" not in entity.words and _SCALAR_CONSTANT.match(entity.head):
            yield _Edit(item.after_template, item.after_template, "FOLDED")
        if entity.has_variables and (storage := _STORAGE.match(entity.head)):
            yield _Edit(item.after_template, item.after_template + storage.end())
        for member in entity.members:
            yield from self._edits(Found(found.file, member))
        if entity.has_variables and item.body:
            yield _Edit(item.body[1], item.end, ends_statement=True)

    def _edits(self, found: Found) -> Iterator[_Edit]:
        entity, item, fate = found.entity, found.entity.item, self.fate(found)
        code = self.program.outlines[found.file].code
        is_virtual = entity.is_function and _VIRTUAL.search(entity.head) is not None
        if fate == "dropped":
            yield _Edit(
                item.start, item.end, f"VIRTUAL({item.start})" if is_virtual and found.place in self.fates else ""
            )
        elif fate == "kept" and entity.kind != "constexpr":
            yield from self._edits_inside(found)
        elif entity.is_function:
            linkage = _LINKAGE.match(code, item.after_template)
            at = linkage.end() if linkage else item.after_template
            yield _Edit(at, at, "CONSTEXPR" if fate == "kept" else "HOST")
            unwanted = _HOST_WORD if fate == "kept" else _HOST_OR_INLINE
            yield from (_Edit(*word.span()) for word in unwanted.finditer(code, at, item.head_end))
            if fate == "declared" and is_virtual and not _PURE.search(entity.head):
                yield _Edit(item.head_end, item.end, "TRAP", ends_statement=True)
            elif fate == "declared":
                yield _Edit(item.head_end, item.end, ends_statement=True)
        elif item.form == "class" and item.after_template > item.start:
            yield _Edit(item.head_end, item.end, ends_statement=True)
        else:
            yield from (_Edit(item.start, item.start, f"OPAQUE({name})") for name in dict.fromkeys(entity.names))
            yield _Edit(item.start, item.end)


class _Edit(NamedTuple):
    """Puts a macro before a stretch, and blanks the stretch."""

    start: int
    end: int
    macro: str = ""
    ends_statement: bool = False


def _applied(text: str, outline: Outline, edits: list[_Edit]) -> str:
    starts = [directive.start for directive in outline.directives]
    pieces, position = [], 0
    for edit in edits:
        pieces += [text[position : edit.start], f" __RTCX_{edit.macro} " * bool(edit.macro), ";" * edit.ends_statement]
        position = edit.start + edit.ends_statement
        for directive in outline.directives[
            bisect.bisect_left(starts, edit.start) : bisect.bisect_left(starts, edit.end)
        ]:
            pieces += [_blank(text[position : directive.start]), _directive_left(text, directive)]
            position = directive.end
        pieces.append(_blank(text[position : edit.end]))
        position = max(position, edit.end)
    return "".join([*pieces, text[position:]])


def _blank(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


def _directive_left(text: str, directive: Directive) -> str:
    """Conditions and macros reach beyond the code around them. Other directives become the empty one."""
    spelling = text[directive.start : directive.end]
    if directive.name == "_Pragma":
        return _blank(spelling)
    is_local = directive.name in INCLUDING or (directive.name == "pragma" and "_macro" not in directive.argument)
    return "#" + _blank(spelling[1:]) if is_local else spelling


def _specialises(entity: Entity) -> bool:
    is_template = entity.item.after_template > entity.item.start or entity.head.lstrip().startswith("template")
    return is_template and not entity.is_function and "<" in entity.head.partition("=")[0]


def _is_primary_template(outline: Outline, entity: Entity) -> bool:
    return WORD.search(outline.code[entity.item.start : entity.item.after_template].partition("<")[2]) is not None


def _pasted_files(sources: Sources, outlines: Mapping[str, Outline]) -> set[str]:
    pending: list[str] = []
    for name, outline in outlines.items():
        starts = [item.start for item in outline.items]
        for directive in outline.directives:
            before = bisect.bisect_right(starts, directive.start) - 1
            if directive.name in INCLUDING and before >= 0 and directive.start < outline.items[before].end:
                pending += sources.included(name, directive.argument)
    pasted: set[str] = set()
    while pending:
        if (name := pending.pop()) not in pasted:
            pasted.add(name)
            pending += sources.links.get(name, {}).values()
    return pasted


@functools.lru_cache(maxsize=16)
def _line_starts(text: str) -> list[int]:
    return [0, *(match.end() for match in re.finditer("\n", text))]
