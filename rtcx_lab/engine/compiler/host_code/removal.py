"""Chooses what to leave out of a program, so that NVRTC takes its kernels and they mean what they do under nvcc.

Device code is never edited. Types, constants and `constexpr` functions stay if device code can name them.
A host function stays declared wherever device code could tell that it is gone. What the compiler refuses is removed
step by step, but never if device code asks about it: its error is then the build's.
"""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from rtcx_lab.cxx.entities import Entity
from rtcx_lab.cxx.index import ANY_SIZE, view
from rtcx_lab.cxx.lexer import WORD, words_of
from rtcx_lab.engine.compiler.host_code.edits import Decision, Fate, Hiding, edited_texts, host_functions_in_macro
from rtcx_lab.engine.compiler.host_code.program import Located, Place, Program
from rtcx_lab.engine.compiler.host_code.questions import (
    ANYTHING,
    CONSTRUCTION,
    EVERY_NAME,
    EVERY_OPERATOR,
    by_member,
    by_mention,
    by_name,
    questions,
    questions_in_operand,
    questions_in_template,
)
from rtcx_lab.engine.compiler.host_code.signatures import (
    deduces_result,
    is_constructor,
    is_conversion,
    library_classes,
    parameters,
)
from rtcx_lab.util.graphs import reachable

_FATES: tuple[Fate, ...] = ("kept", "declared", "dropped")
_SUBSPACE_OF_STD = re.compile(r"\s*using\s+namespace\s+(?:::)?std\s*::")
_DEFINES_FUNCTION = re.compile(r"\)\s*(?:const\s*)?\{")
_DEFINES_MORE = re.compile(r"\b(?:struct|class|constexpr|typedef|using|enum|namespace)\b")
_ASSERTION = re.compile(r"\s*(?:static_assert|_Static_assert)\b")
_HARMLESS_MEMBER = re.compile(r"\s*(?:friend|using)\b")
_LIBRARY_SCOPE = re.compile(r"\b(?:std|thrust|at|c10|torch|cv)::\w+\b(?<!_t)(?<!_type)(?!\s*::)")
_NOT_A_TEMPLATE = re.compile(r"is not a template|is undefined|has no member")
_KEYWORD = re.compile(r"void|bool|char|short|int|long|float|double|unsigned|const|size_t")
# Range-for, structured bindings and library code call these, unasked.
_CALLED_IMPLICITLY = ("begin", "end", "get", "swap", "iter_swap", "iter_move")


@dataclass
class Removal:
    """One plan for a program. `refusals` count how often the compiler has rejected an entity's planned form."""

    program: Program
    refusals: Counter[Place] = field(default_factory=Counter)
    fates: dict[Place, Fate] = field(default_factory=dict)
    """Of the entities that device code may see."""
    reached: set[str] = field(default_factory=set)
    """The names that stay in the code, and the questions that it asks."""
    used: set[str] = field(default_factory=set)
    """The names that the result depends on: not those that only a host function's declaration has."""

    def __post_init__(self) -> None:
        program = self.program
        self._pending: list[str] = []
        self._waiting: dict[str, list[Located]] = {}
        self._asked_about: set[Place] = set()
        self._macros_with_functions: dict[str, bool] = {}
        self._read: set[tuple[Place, Fate, bool]] = set()
        for library in program.sources.unread.values():
            self._use(words_of(library), "")
        for code in (*program.outside, *(launch.instance for launch in program.launches)):
            self._use(words_of(code), code)
        for found in program.entities:
            if self._is_root(found):
                self._decide(found)
            else:
                self._wait(found, found.entity.names or self._questions_about(found))
        while self._pending:
            if (word := self._pending.pop()) not in self.reached:
                self.reached.add(word)
                self._expand(word)
                for found in self._waiting.pop(word, ()):
                    is_first_question = word.startswith(ANYTHING) and found.place not in self._asked_about
                    if is_first_question or found.place not in self.fates:
                        self._decide(found)

    def fate(self, found: Located) -> Fate:
        return self.fates.get(found.place, "dropped")

    def is_asked_about(self, found: Located) -> bool:
        return not self.reached.isdisjoint(self._questions_about(found))

    def left_out(self) -> Iterator[tuple[str, Located]]:
        """Yields each removed entity with its name. A member is listed with its class, not where it is defined."""
        pending = [("", found) for found in reversed(self.program.entities)]
        while pending:
            owner, found = pending.pop()
            entity = found.entity
            if self.fate(found) == "kept":
                inner = f"{owner}{entity.names[0]}::" if entity.names else owner
                pending += [(inner, member) for member in reversed(found.members)]
            elif not entity.is_qualified and not entity.head.lstrip().startswith(("using", "template")):
                names = entity.names[:1] if entity.item.form == "class" else entity.names
                yield from ((owner + name, found) for name in names)

    def texts(self) -> dict[str, str]:
        return edited_texts(self.program, self._decision)

    def blamed(self, chain: list[Located], message: str, is_host_code: bool) -> Place | None:
        """Returns the entity to remove for an error in `chain`. None if device code is at fault, or needs it."""
        for found in reversed(chain):
            entity, fate = found.entity, self.fate(found)
            if entity.kind == "device" and fate == "kept":
                # Its qualifier was a macro, which turned out to be empty.
                return found.place if is_host_code and self._may_be_host(entity) else None
            if _ASSERTION.match(entity.head):
                return None if message.startswith("static assertion failed") else found.place
            if fate == "dropped" or (entity.kind == "function" and fate == "kept" and not is_host_code):
                return None
            if not self._affects_its_class(found):
                return found.place if self._can_remove(found, message) else None
        return None

    def _affects_its_class(self, found: Located) -> bool:
        """Whether its class could have another layout or other traits without it."""
        entity, owner, fate = found.entity, found.owner, self.fate(found)
        if owner is None:
            return False
        if entity.item.form == "macro":
            return fate == "declared" or not self._has_host_functions(entity)
        if entity.is_function and fate == "declared":
            listed = parameters(self.program.outlines[found.file], entity)
            first = WORD.findall(listed.texts[0]) if listed and listed.texts and listed.fewest <= 1 else []
            may_copy = is_constructor(entity, owner) or entity.names[0] == "operator="
            copies = may_copy and any(name in first for name in owner.names)
            return listed is None or copies or entity.names[0].startswith("~")
        return entity.kind == "field" or (entity.kind == "other" and not _HARMLESS_MEMBER.match(entity.head))

    def _can_remove(self, found: Located, message: str) -> bool:
        entity, fate = found.entity, self.fate(found)
        is_asked = self.is_asked_about(found)
        if entity.item.form == "macro":
            is_editable = fate == "kept" and self._has_host_functions(entity)
            return is_editable or not (is_asked or self._specialises_in_macro(entity))
        if entity.specialises:
            return self._can_remove_specialisation(found, message)
        if entity.is_function and fate == "kept":
            is_constant = not entity.words.isdisjoint({"constexpr", "consteval", *self.program.macros.constexpr})
            return not (is_asked and is_constant and not self._is_structural(found))
        if entity.is_function:
            listed = parameters(self.program.outlines[found.file], entity)
            # A constructor or a conversion has a stand-in that fails wherever it could have been chosen.
            has_stand_in = is_conversion(entity) or (self._is_structural(found) and listed and listed.fewest)
            return not is_asked or bool(has_stand_in)
        if entity.kind == "variable" and fate == "kept" and found.owner is None:
            return True
        # Outside a class, every use of a missing name is an error.
        return fate == "kept" and not (found.owner and is_asked and not self._is_surely_class(found))

    def _can_remove_specialisation(self, found: Located, message: str) -> bool:
        """Whether device code cannot match it. Otherwise the compiler would silently take the primary template."""
        entity = found.entity
        name = entity.names[0] if entity.names else ""
        if name not in self._templates and _NOT_A_TEMPLATE.search(message) and name in WORD.findall(message):
            return True
        if name not in self.used or entity.head.lstrip().startswith(("template", "extern")):
            return True
        if self.fate(found) == "kept" and entity.is_class:
            is_partial = WORD.search(self._code(found, entity.item.start, entity.item.after_template).partition("<")[2])
            return bool(is_partial) or ANYTHING not in self.reached or self._is_for_library_class(found)
        return self._is_for_library_class(found)

    def _is_for_library_class(self, found: Located) -> bool:
        """Whether it specialises for a host library's class, which no type in device code can match."""
        item = found.entity.item
        arguments = self._code(found, item.after_template, item.head_end).partition("=")[0].partition("<")[2]
        classes = library_classes(arguments, 0, len(arguments), self.program.types)
        names_class = any(classes) or bool(_LIBRARY_SCOPE.search(arguments))
        return names_class and not re.search(r">\s*::", arguments) and self.used.isdisjoint(self._library_aliases)

    @functools.cached_property
    def _library_aliases(self) -> set[str]:
        aliases = (found for found in self.program.entities if found.entity.item.form == "statement")
        return {name for found in aliases if self._is_surely_class(found) for name in found.entity.names}

    def _is_surely_class(self, found: Located) -> bool:
        entity = found.entity
        if entity.kind != "type" or entity.item.form == "class":
            return entity.is_class
        return self._names_library_class(found) and not re.search(r"[*&(]|>\s*::", entity.head)

    def _names_library_class(self, found: Located) -> bool:
        code, item = self.program.outlines[found.file].code, found.entity.item
        return any(library_classes(code, item.start, item.head_end, self.program.types))

    def _is_structural(self, found: Located) -> bool:
        return is_constructor(found.entity, found.owner) or is_conversion(found.entity)

    def _may_be_host(self, entity: Entity) -> bool:
        specifiers = set(WORD.findall(entity.head))
        by_macro = specifiers & self.program.macros.device or any("DEVICE" in word for word in specifiers)
        return bool(by_macro) and entity.item.form != "macro" and "__global__" not in entity.words

    def _has_host_functions(self, call: Entity) -> bool:
        name = call.first_word
        if name not in self._macros_with_functions:
            self._macros_with_functions[name] = host_functions_in_macro(self.program, call)
        return self._macros_with_functions[name]

    def _specialises_in_macro(self, call: Entity) -> bool:
        words = reachable(call.words, lambda word: words_of(self.program.macros.bodies.get(word, "")))
        return "template" in words and any(word in self._templates and word in self._used_directly for word in words)

    @functools.cached_property
    def _used_directly(self) -> set[str]:
        kept = (found.entity for found in self.program.entities if self.fate(found) == "kept")
        code = (one for entity in kept if entity.item.form != "macro" for one in entity.walk())
        return {word for one in code if one.kind != "function" for word in one.words.difference(one.names)}

    @functools.cached_property
    def _primaries(self) -> set[str]:
        return {name for found in self.program.entities if not found.entity.specialises for name in found.entity.names}

    @functools.cached_property
    def _templates(self) -> set[str]:
        primaries = (one for _, one, _ in self.program.entities if one.is_template and not one.specialises)
        return {name for one in primaries for name in one.names}

    def _is_root(self, found: Located) -> bool:
        """Whether it may matter even if nothing names it."""
        entity = found.entity
        if entity.kind == "other":
            return not self._is_host_statement(entity)
        if entity.is_function and entity.kind != "device":
            name = entity.names[0]
            return (
                (entity.is_operator and (entity.kind == "constexpr" or not entity.is_qualified))
                or (entity.kind == "constexpr" and name in _CALLED_IMPLICITLY)
                or name in self.program.device_prototypes
                or (self.program.default_device and entity.kind == "constexpr")
            )
        if entity.specialises and self._primaries.isdisjoint(entity.names):
            return True
        kinds = {one.kind for one in entity.walk()}
        return entity.kind == "device" or ("device" in kinds and "function" not in kinds)

    def _is_host_statement(self, entity: Entity) -> bool:
        if entity.item.form == "macro":
            body = self.program.macros.bodies.get(entity.first_word)
            return body is None or bool(_DEFINES_FUNCTION.search(body) and not _DEFINES_MORE.search(body))
        return bool(_SUBSPACE_OF_STD.match(entity.head))

    def _questions_about(self, found: Located) -> list[str]:
        """Returns the questions whose answers could change without this entity."""
        entity = found.entity
        if entity.item.form == "macro":
            body = self.program.macros.bodies.get(entity.first_word)
            names = {*entity.words, *_called_in(body)}.difference(self.program.types) if body else set()
            asked = [by_name(name) for name in names if not _KEYWORD.fullmatch(name)]
            return [*asked, CONSTRUCTION] if body and "operator" in words_of(body) else asked
        if self._is_structural(found):
            return [CONSTRUCTION]
        if entity.is_operator:
            symbol = entity.names[0].removeprefix("operator").rstrip(")]")
            return [by_name(symbol), EVERY_OPERATOR]
        is_pasted = entity.is_function and entity.names[0] in self.program.macros.bodies
        by_any_name = [EVERY_NAME, *[ANYTHING] * is_pasted] if entity.is_function else []
        as_member = [by_member(name) for name in entity.names] if found.owner or entity.is_qualified else []
        spelt = by_name if entity.is_function else by_mention
        as_name = [spelt(name) for name in entity.names] if entity.is_function or not found.owner else []
        return [*by_any_name, *as_member, *as_name]

    def _wait(self, found: Located, words: Iterable[str]) -> None:
        for word in words:
            self._waiting.setdefault(word, []).append(found)

    def _use(self, words: Collection[str], code: str, may_be_template: bool = True) -> None:
        self.used.update(words)
        self._pending += [*words, *questions(code, self.program.macros.asking)]
        self._pending += questions_in_template(code, self.program.scopes) if may_be_template else ()

    def _expand(self, word: str) -> None:
        program = self.program
        if body := program.macros.bodies.get(word):
            self._use(words_of(body), body)
            # A name that a macro pastes together may be any name.
            self._pending += ["##"] if "##" in body else []
        elif word.startswith(by_mention("")) and (body := program.macros.bodies.get(word[2:])):
            self._pending += questions_in_operand(body)
        elif word.startswith(by_name("")) and (body := program.macros.bodies.get(word[1:])):
            self._pending += questions_in_operand(body, as_members=True)
        elif word == "##":
            usable = (one for _, one, _ in program.entities if one.kind in ("type", "constant", "constexpr"))
            self._pending += [name for one in usable for name in one.names]
        elif word == EVERY_NAME:
            self._pending += [name for _, one, _ in program.entities if one.is_function for name in one.names]
        elif word.startswith(by_name("")):
            self._pending.append(word[1:])

    def _decide(self, found: Located) -> None:
        """Decides how much to keep of an entity that device code may see. A later question about it may keep more."""
        entity, is_asked = found.entity, self.is_asked_about(found)
        if is_asked:
            self._asked_about.add(found.place)
        elif found.place not in self.fates:
            mentions = [by_mention(entity.names[0])] if entity.is_function else []
            self._wait(found, [*self._questions_about(found), *mentions])
        fate = self.fates[found.place] = self._after_refusals(found, self._planned(found, is_asked))
        if (state := (found.place, fate, is_asked and fate != "kept")) in self._read:
            return
        self._read.add(state)
        item, names = entity.item, (*entity.names, *(found.owner.names if found.owner else ()))
        may_be_template = entity.is_template or found.owner is not None or item.form == "macro"
        if _ASSERTION.match(entity.head):
            code = self._code(found, item.start, item.end) if fate == "kept" else ""
            self._pending += [*WORD.findall(code), *questions(code, self.program.macros.asking) - {ANYTHING}]
        elif fate == "kept" or (fate == "declared" and item.form == "macro"):
            self._pending += entity.names
            self._use(entity.words.difference(names), self._own_code(found), may_be_template)
            for member in found.members:
                self._decide(member)
        elif fate == "declared" and is_asked and (entity.is_function or entity.kind == "variable"):
            has_body = not entity.is_function or deduces_result(entity)
            code = self._code(found, item.start, item.end if has_body else item.head_end)
            self._use(set(WORD.findall(code)).difference(names), code)
        elif fate == "declared" and entity.is_function:
            self._pending += entity.words

    def _code(self, found: Located, start: int, end: int) -> str:
        return self.program.outlines[found.file].all_branches[start:end]

    def _own_code(self, found: Located) -> str:
        item = found.entity.item
        if found.entity.members and item.body:
            return f"{self._code(found, item.start, item.body[0])};{self._code(found, item.body[1], item.end)}"
        return self._code(found, item.start, item.end)

    def _after_refusals(self, found: Located, planned: Fate) -> Fate:
        entity = found.entity
        fate = _FATES[min(2, _FATES.index(planned) + self.refusals[found.place])]
        if entity.item.form == "macro":
            return fate if fate != "declared" or self._has_host_functions(entity) else "dropped"
        # A definition outside its class cannot be cut down to a declaration, and needs none.
        is_needless = entity.is_qualified and not entity.specialises
        return "dropped" if fate == "declared" and (is_needless or not entity.names) else fate

    def _planned(self, found: Located, is_asked: bool) -> Fate:
        entity, owner = found.entity, found.owner
        if entity.kind == "variable":
            if is_asked and not entity.is_qualified and (owner or not self._names_library_class(found)):
                return "kept"
            return "declared" if owner or entity.item.scope else "dropped"
        if _ASSERTION.match(entity.head) and not entity.words.isdisjoint(self._refused_names):
            return "dropped"
        if entity.kind != "function":
            return "kept"
        name = entity.names[0]
        # A definition may leave out the qualifier that its declaration has. The compiler will tell.
        takes_qualifier = name in self.program.device_prototypes and entity.item.body is not None
        if owner is None and takes_qualifier and "__host__" not in entity.head and name not in self._host_prototypes:
            return "kept"
        if name == "main" and owner is None:
            return "dropped"
        if is_asked:
            return "declared"
        is_special = owner is not None and (name.lstrip("~") in owner.names or entity.is_operator)
        is_overload = name in self.program.callable or (entity.is_operator and not entity.is_template)
        is_called = name in self.program.called_on_both_sides or name in self.program.macros.bodies
        is_named = by_mention(name) in self.reached
        matters = is_named or is_special or is_overload or is_called or self.program.is_virtual(found)
        return "declared" if matters and not self._names_library_class(found) else "dropped"

    @functools.cached_property
    def _refused_names(self) -> set[str]:
        refused = (found.entity for found in self.program.entities if self.refusals[found.place])
        return {name for entity in refused for name in entity.names}

    @functools.cached_property
    def _host_prototypes(self) -> set[str]:
        every = (one for found in self.program.entities for one in found.entity.walk())
        return {
            one.names[0] for one in every if one.kind == "function" and not one.item.body and "template" not in one.head
        }

    def _decision(self, found: Located) -> Decision:
        if found.place not in self.fates:
            return Decision("dropped", is_seen=False)
        fate = self.fates[found.place]
        is_hidden = fate == "declared" and not found.entity.is_function
        return Decision(fate, True, self.is_asked_about(found), self._hiding(found) if is_hidden else "incomplete")

    def _hiding(self, found: Located) -> Hiding:
        entity = found.entity
        if entity.kind != "type" or self.used.isdisjoint(entity.names):
            return "incomplete"
        if not self._is_surely_class(found):
            return "unusable"
        # An incomplete class fails a deduction, and converts to no base, without a word.
        return "fatal" if ANYTHING in self.reached or entity.has_bases else "incomplete"


@view(ANY_SIZE)
def _called_in(code: str) -> frozenset[str]:
    return frozenset(re.findall(r"\b(\w+)\s*\(", code))
