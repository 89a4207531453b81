"""Builds a fragment, and the views of it that are made on demand, from one snapshot of its sources."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from rtcx_lab.engine.cache.cache import BuildCache, Built, Kind
from rtcx_lab.engine.cache.entry_file import Artifact
from rtcx_lab.engine.compiler.attempts import Attempts, Form, Result
from rtcx_lab.engine.compiler.dialect.prelude import Changes
from rtcx_lab.engine.compiler.probes import prelude
from rtcx_lab.engine.compiler.request import CompileRequest
from rtcx_lab.engine.compiler.run import run_compiler
from rtcx_lab.engine.compiler.slow_builds import BuildWatch
from rtcx_lab.engine.compiler.unit import HeadersNamed, Unit, completed, resolve
from rtcx_lab.engine.source_map import SourceMap
from rtcx_lab.engine.toolchain.include_report import Named
from rtcx_lab.engine.toolchain.jobs import Outcome
from rtcx_lab.engine.toolchain.parsing import parsing_within
from rtcx_lab.engine.toolchain.worker import Limits
from rtcx_lab.errors import CompileError, Diagnostic
from rtcx_lab.formats.logs import spills, stage_seconds
from rtcx_lab.tracing.ranges import span
from rtcx_lab.util.digest import digest

Value = TypeVar("Value")

_MAX_ROUNDS = 256


@dataclass
class FragmentBuilder:
    unit: Unit
    """It gains the headers that the compiler names."""
    cache: BuildCache
    limits: Limits
    lines_above: dict[str, int]
    dialect: Changes = frozenset()
    """The build's changes to the dialect, which each view of it must share."""

    @staticmethod
    def of(
        request: CompileRequest, cache: BuildCache, limits: Limits, lines_above: Mapping[str, int] | None = None
    ) -> FragmentBuilder:
        """Finds the request's headers, and compiles nothing yet."""
        return FragmentBuilder(resolve(request, cache, limits=limits), cache, limits, dict(lines_above or {}))

    def fetch(self, kind: Kind = "fragments") -> Built:
        name = self.unit.request.name

        def build() -> Artifact:
            with span("compile", name, "PTX" if kind == "views" else ""):
                return self._build()

        built = self.cached(kind, build)
        self.dialect = frozenset(built.artifact.meta["dialect"])
        if built.state == "disk":
            _ = self.file  # its source may have been evicted before it
        return built

    def cached(self, kind: Kind, build: Callable[[], Artifact], **recipe: str) -> Built:
        """A build that lacks a header is not stored. It starts again, under a key that covers that header."""
        name, seconds = self.unit.request.name, self.limits.seconds
        return self.completing(lambda: self.cache.fetch(kind, name, self.unit.recipe() | recipe, build, seconds))

    def completing(self, action: Callable[[], Value]) -> Value:
        tried: list[Named] = []
        while True:
            try:
                with parsing_within(self.limits, self.unit.request.name):
                    return action()
            except HeadersNamed as lacking:
                named = lacking.named
            if named in tried or len(tried) == _MAX_ROUNDS:
                raise CompileError(
                    f"'{self.unit.request.name}' has includes that cannot be followed: macros name more than "
                    f"{_MAX_ROUNDS} headers, or other ones in each compile."
                )
            tried.append(named)
            self.unit = completed(self.unit, named, self.cache)
            self.__dict__.pop("_header_paths", None)

    def source_map(self, file: str) -> SourceMap:
        names = {name: name for name in (*self.unit.request.headers, *self.unit.includes.digests())}
        names.update({path: name for name, path in self._header_paths.items()})
        return SourceMap({**names, file: self.unit.request.name}, self.lines_above)

    def relocatable_ptx(self) -> Artifact:
        return self.as_ptx().fetch("views").artifact

    def as_ptx(self) -> FragmentBuilder:
        options = self.unit.request.options.without("relocatable-device-code", "ptxas-options")
        return self.with_request(output="ptx", options=options)

    def with_request(self, **changes: Any) -> FragmentBuilder:
        return replace(self, unit=replace(self.unit, request=replace(self.unit.request, **changes)))

    @cached_property
    def file(self) -> str:
        request = self.unit.request
        file_name = _safe_name(request.name.removesuffix(".cu")) + ".cu"
        return request.path or self.cache.source_path(file_name, request.source) or file_name

    @cached_property
    def _header_paths(self) -> dict[str, str]:
        """In-memory headers are put on disk too, so that profilers and sanitizers can show their lines."""
        used = {name: text for name, text in self.unit.request.headers.items() if name in self.unit.includes.files}
        # Each name has a file of its own, even if two differ only in what a file's name cannot hold.
        names = {name: name if name == _safe_name(name) else f"{digest(name)[:6]}_{_safe_name(name)}" for name in used}
        return {name: path for name, text in used.items() if (path := self.cache.source_path(names[name], text))}

    def _build(self) -> Artifact:
        started = time.perf_counter()

        def asks(form: Form) -> bool:
            # In a whole-program compile, the probes' variables would end up in the output.
            return form.probes.possible and self.unit.request.relocatable

        def run(form: Form, probed: bool) -> Outcome:
            if probed and asks(form):
                return self.run(form, form.probes.texts(), form.probes.expressions(), may_be_minimal=True)
            return self.run(form, form.probes.originals, (), may_be_minimal=probed)

        watch = BuildWatch(f"Compiling '{self.unit.request.name}'", [self])
        with watch.watching():
            result, data = self.compile(run)
        outcome, count = result.outcome, len(result.form.unit.request.instantiate)
        answers = outcome.lowered[count:] if result.probed and asks(result.form) else None
        meta = {
            "file": self.file,
            "diagnostics": [diagnostic._row() for diagnostic in (*result.diagnostics, *watch.warnings())],
            "interface": result.form.probes.interface(answers, outcome.lowered[:count]).to_json(),
            "dialect": sorted(outcome.dialect),
            "spills": spills(outcome.log),
            "precompiled": outcome.precompiled,
            "timings": {**stage_seconds(outcome.log), "total": time.perf_counter() - started},
        }
        return Artifact(data, meta)

    def compile(self, run: Callable[[Form, bool], Outcome]) -> tuple[Result, bytes]:
        names = {**{path: name for name, path in self._header_paths.items()}, self.file: self.unit.request.name}
        result = Attempts(self.unit, run, names).result()
        if result.outcome.data is None:
            raise self._error(result.diagnostics, result.outcome.log)
        return result, result.outcome.data

    def run(
        self, form: Form, texts: Mapping[str, str], questions: Iterable[str], may_be_minimal: bool = False
    ) -> Outcome:
        return run_compiler(
            form.unit,
            self.file,
            texts,
            self.limits,
            prelude=prelude() if form.probes.possible else "",
            expressions=[*(f"&{name}" for name in form.unit.request.instantiate), *questions],
            may_be_minimal=may_be_minimal,
            as_program=form.removal is not None,
            header_paths=self._header_paths,
            changes=self.dialect,
            default_device=form.default_device,
        )

    def _error(self, diagnostics: list[Diagnostic], log: str) -> CompileError:
        if not any(diagnostic.severity == "error" for diagnostic in diagnostics):
            diagnostics = [*diagnostics, Diagnostic("error", log.strip() or "the compiler gave no reason")]
        return CompileError(
            f"'{self.unit.request.name}' did not compile.", self.source_map(self.file).shown(diagnostics)
        )


def _safe_name(name: str) -> str:
    return re.sub(r"[^\w.-]|^\.", "_", name, flags=re.ASCII)[-100:]
