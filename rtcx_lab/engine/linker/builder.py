"""Links a library, and makes the views of it that are made on demand."""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import wait
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from rtcx_lab.api.fragment import Fragment
from rtcx_lab.engine.cache.cache import BuildCache, Built
from rtcx_lab.engine.cache.store import Artifact
from rtcx_lab.engine.compiler.slow_builds import BuildWatch
from rtcx_lab.engine.linker import messages
from rtcx_lab.engine.linker.abi.check import check_abi, start_reading_layouts
from rtcx_lab.engine.linker.abi.long_adapters import Adapters, long_adapters
from rtcx_lab.engine.linker.abi.merged_definitions import Separation, may_merge_definitions, separate_definitions
from rtcx_lab.engine.linker.abi.unit_definitions import UnitDefinitions
from rtcx_lab.engine.linker.codegen_settings import unreached
from rtcx_lab.engine.linker.inputs import LinkInput
from rtcx_lab.engine.linker.link import LinkRequest, run_linker
from rtcx_lab.engine.linker.parts import (
    Part,
    Renames,
    TranslationUnit,
    compile_generated,
    translation_units,
    with_renames,
)
from rtcx_lab.engine.parallel import started_over_cores
from rtcx_lab.engine.source_map import Places
from rtcx_lab.engine.toolchain.discovery import toolchain
from rtcx_lab.engine.toolchain.listings import disassemble
from rtcx_lab.engine.toolchain.options import Options
from rtcx_lab.engine.toolchain.tools import find_tool
from rtcx_lab.engine.toolchain.worker import Limits
from rtcx_lab.errors import Diagnostic, LinkError
from rtcx_lab.formats.arch import Arch
from rtcx_lab.formats.logs import spills, stage_seconds
from rtcx_lab.tracing.ranges import span
from rtcx_lab.util.stamps import stamp


@dataclass(frozen=True)
class LibraryBuilder:
    name: str
    parts: tuple[Part, ...]
    arch: Arch
    options: Options
    check_abi: bool
    cache: BuildCache
    limits: Limits

    @staticmethod
    def for_fragment(fragment: Fragment) -> LibraryBuilder:
        cache, limits = fragment._link_settings
        return LibraryBuilder(fragment.name, (fragment,), fragment._request.arch, Options(), True, cache, limits)

    @cached_property
    def fragments(self) -> tuple[Fragment, ...]:
        return tuple(part for part in self.parts if isinstance(part, Fragment))

    @cached_property
    def places(self) -> Places:
        return Places.of_all(fragment._places for fragment in self.fragments)

    def build(self) -> tuple[Built, list[Diagnostic]]:
        """The cubin, and the warnings and notes that no cache holds."""
        built, findings = self._checked()
        inputs = [(item.name, item.options, item.kind) for item in self._request.inputs] if self.options.items else []
        return built, [*findings, *(Diagnostic("warning", text) for text in unreached(self.options, inputs))]

    def _checked(self) -> tuple[Built, list[Diagnostic]]:
        """The ABI check runs on a cache hit too."""
        messages.check_compilers(self.fragments, toolchain(self.cache).linker)
        if not self.check_abi:
            return self._fetch(), []
        if not start_reading_layouts(self.parts) and not self._may_merge_definitions:
            findings = self._check()
            return self._fetch(), findings
        # The link goes on while the check reads its inputs. If it fails, a mismatch may be why.
        with started_over_cores(lambda builder: builder._separation, [self]) as (separation,):
            try:
                built, failure = replace(self, check_abi=False)._fetch(), None
            except LinkError as error:
                built, failure = None, error
            while not wait([separation], timeout=0.1).done:  # short waits, so that Ctrl-C is seen
                pass
            separation.result()
        findings = self._check()
        if failure and not self._separation.renames:
            raise failure
        return self._fetch() if built is None or self._separation.renames else built, findings

    def _check(self) -> list[Diagnostic]:
        units = [UnitDefinitions(unit, self.cache, self.limits) for unit in self._units]
        return check_abi(self.name, units, self.places, self._adapters.definitions, self._separation.diagnostics)

    def _fetch(self) -> Built:
        recipe = self._request.recipe("cubin")
        return self.cache.fetch("libraries", self.name, recipe, lambda: self._link("cubin"), self.limits.seconds)

    def replacing(self, old: Fragment, new: Fragment) -> LibraryBuilder:
        return replace(self, parts=tuple(new if part is old else part for part in self.parts))

    def ptx_modules(self) -> list[str]:
        """The linked PTX if every input is LTO-IR, and else each input's own."""
        if all(item.kind == "ltoir" for item in self._request.inputs):
            built = self.cache.fetch("views", self.name, self._request.recipe("ptx"), lambda: self._link("ptx"))
            return [built.artifact.data.decode()]
        modules = []
        for part in self.parts:
            item = with_renames(part, self.arch, self._renames)
            if isinstance(part, Fragment) and item is part._link_input:
                modules.append(part.ptx)
                continue
            for module in item.modules:
                if (code := module.best("ptx", self.arch)) is None:
                    raise LinkError(f"'{self.name}' has no PTX, because its input {module.name} has none.")
                modules.append(code.load().decode())
        return [*modules, *(item.data.decode() for item in self._adapter_inputs("ptx"))]

    def sass(self, built: Built) -> str:
        tool = find_tool("nvdisasm")
        recipe = {"library": built.key, "output": "sass", "tool": tool and stamp(tool)}

        def build() -> Artifact:
            with span("link", self.name, "SASS"):
                return Artifact(disassemble(built.artifact.data).encode(), {})

        return self.cache.fetch("views", self.name, recipe, build).artifact.data.decode()

    @cached_property
    def _request(self) -> LinkRequest:
        inputs = [with_renames(part, self.arch, self._renames) for part in self.parts]
        # Sorted, so that the order in which they were listed changes nothing.
        inputs.sort(key=lambda item: (item.name, item.digest))
        inputs += self._adapter_inputs("ltoir" if any(item.kind == "ltoir" for item in inputs) else "ptx")
        variables = None if self._renames else self._variables()
        return LinkRequest(self.name, tuple(inputs), self.arch, self.options, toolchain(self.cache), variables)

    @cached_property
    def _units(self) -> list[TranslationUnit]:
        return translation_units(self.parts, self.arch)

    @cached_property
    def _adapters(self) -> Adapters:
        return long_adapters(self._units) if len(self._units) > 1 else Adapters()

    @cached_property
    def _may_merge_definitions(self) -> bool:
        return self.check_abi and may_merge_definitions(self._units)

    @property
    def _separation(self) -> Separation:
        # Not a cached_property: before Python 3.12, its lock would let one link at a time do this.
        if "_separated" not in vars(self):
            is_needed = self._may_merge_definitions
            vars(self)["_separated"] = (
                separate_definitions(self._units, self.cache, self.limits) if is_needed else Separation()
            )
        separation: Separation = vars(self)["_separated"]
        return separation

    @cached_property
    def _renames(self) -> Renames:
        adapted, separated = self._adapters.renames, self._separation.renames
        return {key: {**adapted.get(key, {}), **separated.get(key, {})} for key in (*adapted, *separated)}

    def _adapter_inputs(self, output: Literal["ltoir", "ptx"]) -> list[LinkInput]:
        source = self._adapters.source
        return [compile_generated("adapters", source, output, self.arch, self.cache, self.limits)] if source else []

    def _variables(self) -> tuple[str, ...] | None:
        if not all(
            isinstance(p, Fragment) and p._request.output == "ltoir" and p._interface.complete for p in self.parts
        ):
            return None
        variables = (d for f in self.fragments for d in f._interface.declarations if d.kind == "variable")
        # The linker keeps every variable whose name contains one of these.
        return tuple(sorted({d.mangled if d.exported else d.name.rpartition("::")[2] for d in variables}))

    def _link(self, output: Literal["cubin", "ptx"]) -> Artifact:
        with span("link", self.name, "PTX" if output == "ptx" else ""):
            return self._run_linker(output)

    def _run_linker(self, output: Literal["cubin", "ptx"]) -> Artifact:
        started = time.perf_counter()
        sources = [fragment._builder for fragment in self.fragments if "_builder" in vars(fragment)]
        watch = BuildWatch(f"Linking '{self.name}'", sources)
        with watch.watching():
            outcome = run_linker(self._request, output, self.limits)
        seconds, stages = time.perf_counter() - started, stage_seconds(outcome.log)
        if outcome.data is None:
            diagnostics = messages.failure(outcome.log, self.parts, self._request.toolchain.linker)
            raise LinkError(f"'{self.name}' did not link.", self.places.shown(diagnostics))
        meta = {
            "diagnostics": [diagnostic._row() for diagnostic in (*messages.warnings(outcome.log), *watch.warnings())],
            "spills": {**{k: v for f in self.fragments for k, v in f._meta["spills"].items()}, **spills(outcome.log)},
            "timings": {**stages, "link": max(0.0, seconds - sum(stages.values())), "total": seconds},
        }
        return Artifact(outcome.data, meta)


def default_target(inputs: Sequence[LinkInput], gpu: Arch | None, fallback: Arch) -> Arch:
    """The GPU's architecture if the inputs can serve it, and else the highest that they all can."""
    modules = [module for item in inputs for module in item.modules]

    def served(target: Arch) -> bool:
        return all(any(module.best(kind, target) for kind in ("ltoir", "cubin", "ptx")) for module in modules)

    archs = sorted({arch for item in inputs for arch in item.archs}, reverse=True)
    # Code for sm_90a links only as sm_90a.
    special = [arch for arch in archs if gpu and arch.suffix and arch.runs_on(gpu)]
    return next(filter(served, [*special, *([gpu] if gpu else []), *archs]), archs[0] if archs else fallback)
