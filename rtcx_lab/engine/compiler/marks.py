"""Compiles a fragment again, with a mark as the first value of each local variable that has none.

The optimiser replaces an unset variable with whatever suits it, or drops the code that uses it. A mark is an
instruction that it knows nothing about, so it removes one only where the value cannot matter. Only the simulator can
run the result.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from rtcx_lab.cxx.editing import edited
from rtcx_lab.cxx.lexer import IDENTIFIER
from rtcx_lab.cxx.syntax import as_bytes
from rtcx_lab.cxx.unset_locals import NOT_AUTOMATIC, UnsetLocal, unset_locals
from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.compiler.fragment import CompiledFragment, compile_fragment
from rtcx_lab.engine.compiler.probes import TOO_OLD
from rtcx_lab.engine.compiler.unit import Unit
from rtcx_lab.engine.record import view
from rtcx_lab.formats.ptx.marks import Mark

if TYPE_CHECKING:
    from rtcx_lab.engine.cache.recipe import Recipe
    from rtcx_lab.engine.compiler.attempts import Form
    from rtcx_lab.engine.toolchain.jobs import Outcome

_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{4}|\\U000[0-9a-fA-F]{5}")
_DEFINE = re.compile(r"#[ \t]*define[ \t]+(\w+)((?:[^\n\\]|\\.)*)", re.DOTALL)


@view
def needs_marks(fragment: CompiledFragment) -> bool:
    """Judges by the text alone."""
    if fragment.builder is None or fragment.options.get("std") in TOO_OLD:
        return False
    unit = fragment.builder.unit
    return any(unset_locals(file.text) for name, file in unit.includes.files.items() if name not in unit.library_files)


@view
def with_marks(fragment: CompiledFragment) -> CompiledFragment:
    assert fragment.builder is not None
    settings = {field.name: getattr(fragment.builder, field.name) for field in fields(FragmentBuilder)}
    builder = _MarkingBuilder(**settings)
    return compile_fragment(builder if fragment.output == "ltoir" else builder.as_ptx(), "views")


@dataclass
class _MarkingBuilder(FragmentBuilder):
    def recipe(self) -> Recipe:
        return {**super().recipe(), "marks": "unset locals"}

    def run(
        self, form: Form, texts: Mapping[str, str], questions: Iterable[str], may_be_minimal: bool = False
    ) -> Outcome:
        unit, hiding = self.unit, _storage_macros(self.unit)
        marked = {
            name: text if name in unit.library_files else _marked(text, name or unit.request.name, hiding)
            for name, text in texts.items()
        }
        return super().run(form, marked, questions, may_be_minimal)


def _storage_macros(unit: Unit) -> set[str]:
    """The macros that may stand for `__shared__` or `static`."""
    given = [macro.partition("=")[::2] for macro in unit.request.options.all("define-macro")]
    written = [pair for file in unit.includes.files.values() for pair in _DEFINE.findall(file.text)]
    macros = [(name, set(IDENTIFIER.findall(body))) for name, body in (*given, *written)]
    found = set(NOT_AUTOMATIC)
    while new := {name for name, words in macros if words & found} - found:
        found |= new
    return found


def _marked(text: str, file: str, hiding: set[str]) -> str:
    """Each mark goes on its declaration's line, so line numbers hold."""
    found = (local for local in unset_locals(text) if not local.specifiers & hiding)
    edits = [(local.end, local.end, as_bytes(_marking(local, file))) for local in found]
    return edited(as_bytes(text), edits).encode("latin-1").decode()


def _marking(local: UnsetLocal, file: str) -> str:
    name = _ESCAPE.sub(lambda escape: chr(int(escape[0][2:], 16)), local.name)
    instruction = Mark(name, file, local.line).instruction("%0")
    word = f'[] {{ unsigned __rtcx_word; asm("{instruction}" : "=r"(__rtcx_word)); return __rtcx_word; }}()'
    if local.is_in_for:
        return f" = ::__rtcx::marked{{{word}}}"
    return f" ::__rtcx::mark({local.name}, {word});"
