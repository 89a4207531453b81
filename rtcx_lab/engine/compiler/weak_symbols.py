"""Lists a fragment's weak symbols: its inline functions, methods, template instances, inline variables and vtables.

LTO-IR cannot be read, and optimised PTX has lost those that were inlined. A debug compile has them all.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rtcx_lab.cxx.interface import Interface
from rtcx_lab.cxx.layouts import argument_classes, is_from_library, sample_of_class, weak_variable_types
from rtcx_lab.engine.cache.entry_file import Artifact
from rtcx_lab.engine.compiler.attempts import Form
from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.compiler.debug_layouts import without_inlining
from rtcx_lab.engine.toolchain.jobs import Outcome
from rtcx_lab.errors import CompileError
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.ptx.symbols import unused_variables, weak_symbols_in
from rtcx_lab.tracing.ranges import span


class WeakSymbols(NamedTuple):
    directives: Mapping[str, str]
    """By mangled name: `func`, `entry`, `global`, `const` or `shared`."""
    unused: Sequence[str]
    """The variables that no code refers to."""


def list_weak_symbols(builder: FragmentBuilder) -> WeakSymbols | None:
    """None for a source that compiles only when inlined, as inline assembly may."""
    debug, name = without_inlining(builder), builder.unit.request.name

    def run(form: Form, probed: bool) -> Outcome:
        return debug.run(form, form.probes.originals, (), may_be_minimal=probed)

    def build() -> Artifact:
        with span("compile", name, "weak symbols"):
            try:
                ptx = debug.compile(run)[1].decode()
            except CompileError:
                return Artifact(b"", {"symbols": None})
        return Artifact(b"", {"symbols": [weak_symbols_in(ptx), sorted(unused_variables(ptx))]})

    symbols = debug.cached("views", build, output="weak symbols").artifact.meta["symbols"]
    return WeakSymbols(*symbols) if symbols else None


def users_variables(symbols: Mapping[str, str]) -> list[str]:
    variables = (name for name, directive in symbols.items() if directive in ("global", "const"))
    return [name for name in variables if not name.startswith("_ZT") and not is_from_library(demangle(name))]


def read_weak_variables(builder: FragmentBuilder, names: Sequence[str]) -> Interface:
    """See `weak_variable_types`."""
    if not names:
        return Interface()
    debug, name = without_inlining(builder), builder.unit.request.name
    classes = sorted({one for symbol in names for one in argument_classes(demangle(symbol))})

    def run(form: Form, probed: bool) -> Outcome:
        questions = map(sample_of_class, classes) if probed and form.probes.possible else ()
        return debug.run(form, form.probes.originals, questions)

    def build() -> Artifact:
        with span("compile", name, "layouts"):
            result, ptx = debug.compile(run)
        answers = result.outcome.lowered[len(result.form.unit.request.instantiate) :]
        found = weak_variable_types(ptx.decode(), names, dict(zip(classes, answers, strict=False)))
        return Artifact(b"", found.to_json())

    return Interface.from_json(debug.cached("views", build, output="weak variables").artifact.meta)
