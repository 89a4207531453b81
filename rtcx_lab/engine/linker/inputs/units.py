"""The translation units of a link, and the two ways to change one: rename symbols in its PTX, or add generated code."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from rtcx_lab.engine.cache.cache import BuildCache
from rtcx_lab.engine.cache.entry_file import Artifact
from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.engine.compiler.request import CompileRequest
from rtcx_lab.engine.compiler.run import CompilerCall
from rtcx_lab.engine.compiler.unit import resolve
from rtcx_lab.engine.compiler.views import relocatable_ptx
from rtcx_lab.engine.headers.includes import MAIN
from rtcx_lab.engine.linker.inputs.containers import Code, LinkInput, Module
from rtcx_lab.engine.record import view
from rtcx_lab.engine.toolchain.options import Options
from rtcx_lab.engine.toolchain.worker import Limits
from rtcx_lab.errors import LinkError
from rtcx_lab.formats.arch import Arch
from rtcx_lab.formats.elf import MalformedInput
from rtcx_lab.formats.logs import parse_log
from rtcx_lab.util.digest import digest, digest_json

Part = CompiledFragment | LinkInput
Renames = Mapping[str, Mapping[str, str]]
"""By `TranslationUnit.key`, the new name of each symbol. A listed unit is linked as PTX, even with no new names."""

_FILE = "generated.cu"
_PTX_WORD = re.compile(r'"(?:[^"\\\n]|\\.)*"|[\w$]+')


def link_input(part: Part) -> LinkInput:
    return _as_input(part) if isinstance(part, CompiledFragment) else part


@view
def _as_input(fragment: CompiledFragment) -> LinkInput:
    return LinkInput(fragment.name, fragment.code, fragment.digest, fragment.options, fragment.arch)


@dataclass(frozen=True, eq=False)
class TranslationUnit:
    """A fragment, or one module of a file."""

    part: Part
    index: int
    target: Arch

    @property
    def fragment(self) -> CompiledFragment | None:
        return self.part if isinstance(self.part, CompiledFragment) else None

    @property
    def key(self) -> str:
        return f"{link_input(self.part).digest}.{self.index}"

    @property
    def module(self) -> Module:
        return link_input(self.part).modules[self.index]

    @property
    def name(self) -> str:
        """Its name in messages."""
        return f"'{self.part.name}'" if self.fragment else self.module.name

    @property
    def is_ltoir(self) -> bool:
        return self.module.best("ltoir", self.target) is not None

    @cached_property
    def ptx(self) -> str | None:
        """Its relocatable PTX, if it has any. For a fragment this costs a second compile."""
        if self.fragment:
            return relocatable_ptx(self.fragment)
        try:
            code = self.module.best("ptx", self.target)
            return code.load().decode(errors="replace") if code else None
        except MalformedInput:  # the linker will say so, if it uses this form
            return None


def translation_units(parts: Sequence[Part], target: Arch) -> list[TranslationUnit]:
    return [TranslationUnit(part, index, target) for part in parts for index in range(len(link_input(part).modules))]


def with_renames(part: Part, target: Arch, renames: Renames) -> LinkInput:
    """Applies the renames. A renamed unit is linked as PTX, since LTO-IR and cubins cannot be edited."""
    item, units = link_input(part), translation_units([part], target) if renames else []
    if not any(unit.key in renames for unit in units):
        return item

    def module(unit: TranslationUnit) -> Module:
        if unit.key not in renames or unit.ptx is None:
            return unit.module
        names = renames[unit.key]
        text = _PTX_WORD.sub(lambda word: names.get(word[0], word[0]), unit.ptx)
        return replace(unit.module, forms=(Code("ptx", item.arch, text.encode),))

    key = digest_json([item.digest, [renames.get(unit.key) for unit in units]])
    return replace(item, digest=key, changed=tuple(map(module, units)))


def compile_generated(
    name: str,
    source: str,
    output: Literal["ltoir", "ptx"],
    target: Arch,
    cache: BuildCache,
    limits: Limits,
    *,
    may_drop_lines: bool = False,
) -> LinkInput:
    """Compiles code that the link generated. Like a file, it does not affect the link's options.

    `may_drop_lines` is for a source of independent lines, of which one may clash with what the compiler declares.
    """
    unit = resolve(CompileRequest(name, source, "/", target, output, Options()), cache)

    def build() -> Artifact:
        outcome = CompilerCall(unit, _FILE, unit.texts, limits, may_be_minimal=True).run()
        lines = source.split("\n")
        while outcome.data is None and may_drop_lines:
            refused = {one.line for one in parse_log(outcome.log) if one.severity == "error" and one.file == _FILE}
            if (kept := ["" if number in refused else line for number, line in enumerate(lines, 1)]) == lines:
                break
            lines = kept
            outcome = CompilerCall(unit, _FILE, {MAIN: "\n".join(lines)}, limits).run()
        if outcome.data is None:
            raise LinkError(f"The generated code for '{name}' did not compile:\n{outcome.log}")
        return Artifact(outcome.data, {})

    data = cache.fetch("views", name, unit.recipe(), build, limits.seconds).artifact.data
    return LinkInput(name, data, digest(data), None, target)
