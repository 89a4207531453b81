"""Reads a fragment's struct layouts, and the symbols that macros hide, from a second, debug compile."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rtcx_lab.cxx.interface import Declaration, Interface
from rtcx_lab.cxx.layouts import Samples, sample_expressions, with_layouts, with_samples
from rtcx_lab.cxx.types import CType
from rtcx_lab.engine.compiler.attempts import Form
from rtcx_lab.engine.compiler.builder import DEBUG_MACRO, FragmentBuilder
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
from rtcx_lab.errors import CompileError

_MAX_POINTER_DEPTH = 32
_MAX_QUESTIONS = 400
_ASKS_THE_STANDARD = re.compile("__cplusplus|__cpp_")


def read_debug_interface(builder: FragmentBuilder, interface: Interface) -> Interface:
    options, files = builder.unit.request.options, builder.unit.includes.files.values()
    is_optimised = options.has("dopt") or not options.has("device-debug")
    # A struct may have other members under the macro, which may also be all that stops minutes of inlining.
    tests_macro = is_optimised and any(DEBUG_MACRO in file.text for file in files)
    debug = builder.as_debug_ptx(inline=not tests_macro, hide_macro=tests_macro)
    options = debug.unit.request.options
    # The probes need C++17, in which an older source has the same layouts unless it asks which standard this is.
    if options.get("std") in TOO_OLD and not any(map(_ASKS_THE_STANDARD.search, debug.unit.originals)):
        with contextlib.suppress(CompileError):
            return _cached_layouts(debug.with_request(options=options.without("std").plus("std", "c++17")), interface)
    return _cached_layouts(debug, interface)


def _cached_layouts(debug: FragmentBuilder, interface: Interface) -> Interface:
    found = debug.fetch_facts("layouts", lambda: _read_layouts(debug, interface), complete=str(interface.complete))
    return Interface.from_json(found)


def _read_layouts(builder: FragmentBuilder, interface: Interface) -> dict[str, Any]:
    def run(form: Form, probed: bool) -> Outcome:
        probes, asked = form.probes, len(form.probes.sites)
        if not (probed and probes.possible):
            return builder.run_plain(form, may_be_minimal=False)
        # Function bodies cost the most, and matter only if they may use symbols that the scan missed.
        questions = [*probes.expressions()[:asked], *sample_expressions(asked)]
        return builder.run(form, probes.texts(without_bodies=interface.complete), questions, may_be_minimal=True)

    result = builder.compile(run)
    probes, samples = result.form.probes, []
    if result.probed and probes.possible:
        lowered, asked = result.answers, len(probes.sites)
        samples = list(zip(probes.declarations(lowered[:asked]), lowered[asked:], strict=True))
    source_map = builder.source_map(builder.file)

    def user_file(path: str) -> str | None:
        name = source_map.file_name(path)
        is_header = name != MAIN and name in builder.unit.includes.files
        return name if is_header or name == builder.unit.request.name else None

    found = with_layouts(interface, result.code.decode(), samples, user_file)
    if result.probed and probes.possible:
        follow_up = _FollowUp(builder, result.form, probes.texts(without_bodies=interface.complete), samples)
        found = follow_up.completed(found)
    return found.to_json()


class _FollowUp:
    """Compiles again to ask for the types that debug information left out, until none is missing."""

    def __init__(self, builder: FragmentBuilder, form: Form, texts: Mapping[str, str], probed: Samples) -> None:
        self._builder = builder
        self._form = form
        self._texts = texts
        self._probed = [declaration for declaration, _ in probed]
        self._ways: dict[Question, list[str]] = {}
        """For each question so far, the spellings that the compiler has not refused."""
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
        """Restores the return type of a function declared in a block, whose answer gives only the parameters."""
        before = next(one for one in self._subjects.values() if one.identity == item.identity)
        return before if before.is_typed else replace(item, type=replace(item.type, element=before.type.element))
