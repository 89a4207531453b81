"""Lists a fragment's weak symbols: its inline functions, methods, template instances, inline variables and vtables.

LTO-IR cannot be read, and optimised PTX has lost those that were inlined. A debug compile has them all.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rtcx_lab.cxx.interface import Interface
from rtcx_lab.cxx.layouts import argument_classes, is_from_library, sample_of_class, weak_variable_types
from rtcx_lab.engine.compiler.attempts import Form
from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.toolchain.jobs import Outcome
from rtcx_lab.errors import CompileError
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.ptx.symbols import unused_variables, weak_symbols_in


class WeakSymbols(NamedTuple):
    directives: Mapping[str, str]
    """By mangled name: `func`, `entry`, `global`, `const` or `shared`."""
    unused: Sequence[str]
    """The variables that no code refers to."""


def list_weak_symbols(builder: FragmentBuilder) -> WeakSymbols | None:
    """Returns None for a source that compiles only when inlined, as some inline assembly does."""
    debug = builder.as_debug_ptx(inline=False, hide_macro=True)

    def find() -> dict[str, Any]:
        try:
            ptx = debug.compile(debug.run_plain).code.decode()
        except CompileError:
            return {"symbols": None}
        return {"symbols": [weak_symbols_in(ptx), sorted(unused_variables(ptx))]}

    symbols = debug.fetch_facts("weak symbols", find)["symbols"]
    return WeakSymbols(*symbols) if symbols else None


def users_variables(symbols: Mapping[str, str]) -> list[str]:
    variables = (name for name, directive in symbols.items() if directive in ("global", "const"))
    return [name for name in variables if not name.startswith("_ZT") and not is_from_library(demangle(name))]


def read_weak_variables(builder: FragmentBuilder, names: Sequence[str]) -> Interface:
    """Reads the types of these variables, and of the classes in their template arguments."""
    if not names:
        return Interface()
    debug = builder.as_debug_ptx(inline=False, hide_macro=True)
    classes = sorted({one for symbol in names for one in argument_classes(demangle(symbol))})

    def run(form: Form, probed: bool) -> Outcome:
        questions = map(sample_of_class, classes) if probed and form.probes.possible else ()
        return debug.run(form, form.probes.originals, questions)

    def find() -> dict[str, Any]:
        result = debug.compile(run)
        samples = dict(zip(classes, result.answers, strict=False))
        return weak_variable_types(result.code.decode(), names, samples).to_json()

    return Interface.from_json(debug.fetch_facts("weak variables", find))
