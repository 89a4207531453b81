"""Reads a fragment's struct layouts, and the symbols that macros hide, from a second, debug compile."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from dataclasses import replace

from rtcx_lab.cxx.interface import Declaration, Interface
from rtcx_lab.cxx.layouts import Samples, sample_expressions, with_layouts, with_samples
from rtcx_lab.cxx.types import CType
from rtcx_lab.engine.cache.entry_file import Artifact
from rtcx_lab.engine.compiler.attempts import Form
from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.compiler.probes import TOO_OLD
from rtcx_lab.engine.compiler.type_questions import (
    Question,
    declaration_question,
    has_classes,
    lacks_result,
    questions_text,
    refused_questions,
    type_questions,
    with_answers,
)
from rtcx_lab.engine.headers.includes import MAIN
from rtcx_lab.engine.toolchain.jobs import Outcome
from rtcx_lab.engine.toolchain.options import without_forced_inlining
from rtcx_lab.errors import CompileError
from rtcx_lab.tracing.ranges import span

_MAX_POINTER_DEPTH = 32
_MAX_QUESTIONS = 400
_ASKS_THE_STANDARD = re.compile("__cplusplus|__cpp_")
_DEBUG_MACRO = "__CUDACC_DEBUG__"


def read_debug_interface(builder: FragmentBuilder, interface: Interface) -> Interface:
    debug = as_debug_ptx(builder)
    options = debug.unit.request.options
    # The probes need C++17, in which an older source has the same layouts unless it asks which standard this is.
    if options.get("std") in TOO_OLD and not any(map(_ASKS_THE_STANDARD.search, debug.unit.originals)):
        with contextlib.suppress(CompileError):
            return _cached_layouts(debug.with_request(options=options.without("std").plus("std", "c++17")), interface)
    return _cached_layouts(debug, interface)


def _cached_layouts(debug: FragmentBuilder, interface: Interface) -> Interface:
    name = debug.unit.request.name

    def build() -> Artifact:
        with span("compile", name, "layouts"):
            return _read_layouts(debug, interface)

    return Interface.from_json(
        debug.cached("views", build, output="layouts", complete=str(interface.complete)).artifact.meta
    )


def as_debug_ptx(builder: FragmentBuilder) -> FragmentBuilder:
    builder = builder.as_ptx()
    options = builder.unit.request.options
    # A struct may have other members in a debug build, and the layout must be that of this one.
    is_optimised = options.has("dopt") or not options.has("device-debug")
    if is_optimised and any(_DEBUG_MACRO in file.text for file in builder.unit.includes.files.values()):
        # The macro may be all that keeps a debug build from inlining for minutes.
        options = without_forced_inlining(options.plus("undefine-macro", _DEBUG_MACRO))
    return builder.with_request(options=options.without("dopt", "device-debug").plus("device-debug"))


def without_inlining(builder: FragmentBuilder) -> FragmentBuilder:
    """A compile to PTX that has the same definitions as the fragment, each still a function of its own."""
    options = builder.unit.request.options
    if options.has("dopt") or not options.has("device-debug"):
        options = options.plus("undefine-macro", _DEBUG_MACRO)
    options = without_forced_inlining(options.without("dopt", "device-debug").plus("device-debug"))
    return builder.with_request(options=options).as_ptx()


def _read_layouts(builder: FragmentBuilder, interface: Interface) -> Artifact:
    def run(form: Form, probed: bool) -> Outcome:
        probes, asked = form.probes, len(form.probes.sites)
        if not (probed and probes.possible):
            return builder.run(form, probes.originals, ())
        # Function bodies cost the most, and matter only if they may use symbols that the scan missed.
        questions = [*probes.expressions()[:asked], *sample_expressions(asked)]
        return builder.run(form, probes.texts(without_bodies=interface.complete), questions, may_be_minimal=True)

    result, data = builder.compile(run)
    probes, samples = result.form.probes, []
    if result.probed and probes.possible:
        lowered, asked = result.outcome.lowered[len(result.form.unit.request.instantiate) :], len(probes.sites)
        samples = list(zip(probes.declarations(lowered[:asked]), lowered[asked:], strict=True))
    source_map = builder.source_map(builder.file)

    def user_file(path: str) -> str | None:
        name = source_map.file_name(path)
        is_header = name != MAIN and name in builder.unit.includes.files
        return name if is_header or name == builder.unit.request.name else None

    found = with_layouts(interface, data.decode(), samples, user_file)
    if result.probed and probes.possible:
        inquiry = _Inquiry(builder, result.form, probes.texts(without_bodies=interface.complete), samples)
        found = inquiry.completed(found)
    return Artifact(b"", found.to_json())


class _Inquiry:
    """Compiles again with more questions, for as long as the answers raise new ones."""

    def __init__(self, builder: FragmentBuilder, form: Form, texts: Mapping[str, str], probed: Samples) -> None:
        self._builder = builder
        self._form = form
        self._texts = texts
        self._probed = [declaration for declaration, _ in probed]
        self._ways: dict[Question, list[str]] = {}
        """For each question so far, the ways to ask it that the compiler has not refused."""
        self._subjects: dict[Question, Declaration] = {}

    def completed(self, interface: Interface) -> Interface:
        numbers = {item.identity: number for number, item in enumerate(self._probed) if item}
        for item in interface.declarations:
            is_inexact = item.exported and item.kind != "kernel" and item.identity not in numbers and has_classes(item)
            if (is_inexact or not item.is_typed) and self._add(question := declaration_question(item)):
                self._subjects[question] = item
                numbers[item.identity] = len(self._probed) + len(self._ways) - 1
        answers: dict[Question, CType] = {}
        for depth in range(_MAX_POINTER_DEPTH + 1):
            added = [self._add(question) for question in type_questions(interface, numbers).values()]
            if not (any(added) or (self._subjects and not depth)) or (asked := self._ask(interface)) is None:
                break
            interface, answers = asked
        questions = type_questions(interface, numbers).items()
        return with_answers(interface, {ctype: answers[one] for ctype, one in questions if one in answers})

    def _add(self, question: Question) -> bool:
        is_new = bool(question) and question not in self._ways and len(self._ways) < _MAX_QUESTIONS
        if is_new:
            self._ways[question] = list(question)
        return is_new

    def _ask(self, interface: Interface) -> tuple[Interface, dict[Question, CType]] | None:
        first, ways = len(self._probed), list(self._ways.values())
        while True:
            text = questions_text([left[0] if left else "0" for left in ways], first)
            texts = {**self._texts, MAIN: self._texts[MAIN] + text}
            outcome = self._builder.run(self._form, texts, sample_expressions(first + len(ways)), may_be_minimal=True)
            if outcome.data is not None:
                break
            refused = [index for index in sorted(refused_questions(outcome.log)) if index < len(ways) and ways[index]]
            if not refused:
                return None
            # Paths start at declarations, which come first, and fail along with them.
            for index in [index for index in refused if index < len(self._subjects)] or refused:
                del ways[index][0]
        lowered = outcome.lowered[-(first + len(ways)) :]
        symbols = {one: symbol for one, symbol in zip(self._ways, lowered[first:], strict=True) if self._ways[one]}
        samples = [*zip(self._probed, lowered, strict=False), *((self._subjects.get(q), s) for q, s in symbols.items())]
        interface, types = with_samples(interface, outcome.data.decode(), samples)
        partial = {item.identity for one, item in self._subjects.items() if any(map(lacks_result, self._ways[one][:1]))}
        declarations = tuple(self._with_result(d) if d.identity in partial else d for d in interface.declarations)
        answers = {question: types[symbol] for question, symbol in symbols.items() if symbol in types}
        return replace(interface, declarations=declarations), answers

    def _with_result(self, item: Declaration) -> Declaration:
        """A function that is declared in a block has its parameters from the answer, and its result from before."""
        before = next(one for one in self._subjects.values() if one.identity == item.identity)
        return before if before.is_typed else replace(item, type=replace(item.type, element=before.type.element))
