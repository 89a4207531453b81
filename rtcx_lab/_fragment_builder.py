"""Builds a fragment, and the views of it that are made on demand, from one snapshot of its sources."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from rtcx_lab._attempts import Attempts, Form, Result
from rtcx_lab._places import Places
from rtcx_lab._slow_builds import BuildWatch
from rtcx_lab._tracing import span
from rtcx_lab.analysis._interface import Interface
from rtcx_lab.analysis._layouts import (
    class_expressions,
    sample_expression_for,
    sample_expressions,
    with_layouts,
    with_samples,
)
from rtcx_lab.analysis._probes import prelude
from rtcx_lab.engine._cache import Built, Cache, Kind
from rtcx_lab.engine._compile import Unit, run_compiler
from rtcx_lab.engine._diagnostics import spills, stage_seconds
from rtcx_lab.engine._digest import digest
from rtcx_lab.engine._includes import MAIN
from rtcx_lab.engine._jobs import Outcome
from rtcx_lab.engine._options import without_forced_inlining
from rtcx_lab.engine._store import Artifact
from rtcx_lab.engine._worker import Limits
from rtcx_lab.errors import CompileError, Diagnostic

_MAX_POINTER_DEPTH = 8
_DEBUG_MACRO = "__CUDACC_DEBUG__"


@dataclass(frozen=True)
class FragmentBuilder:
    unit: Unit
    cache: Cache
    limits: Limits
    lines_above: dict[str, int]

    def fetch(self, kind: Kind = "fragments") -> Built:
        name = self.unit.request.name

        def build() -> Artifact:
            with span("compile", name, "PTX" if kind == "views" else ""):
                return self._build()

        built = self.cache._fetch(kind, name, self.unit.recipe(), build, self.limits.seconds)
        if built.state == "disk":
            _ = self._file  # its source may have been evicted before it
        return built

    def places(self, file: str) -> Places:
        names = {name: name for name in self.unit.request.headers}
        names.update({path: name for name, path in self._header_paths.items()})
        return Places({**names, file: self.unit.request.name}, self.lines_above)

    def with_instance(self, name: str) -> FragmentBuilder:
        request = self.unit.request
        return replace(
            self, unit=replace(self.unit, request=replace(request, instantiate=(*request.instantiate, name)))
        )

    def relocatable_ptx(self) -> Artifact:
        return self._as_ptx().fetch("views").artifact

    def debug_interface(self, interface: Interface) -> Interface:
        """With struct layouts and the symbols that macros hide, at the price of a debug compile."""
        debug = self._as_ptx(debug=True)
        recipe = {**debug.unit.recipe(), "output": "layouts"}

        def build() -> Artifact:
            with span("compile", self.unit.request.name, "layouts"):
                return debug._read_layouts(interface)

        built = self.cache._fetch("views", self.unit.request.name, recipe, build)
        return Interface.from_json(built.artifact.meta)

    def _as_ptx(self, debug: bool = False) -> FragmentBuilder:
        request = self.unit.request
        options = request.options.without("relocatable-device-code", "ptxas-options")
        if debug:
            # A struct may have other members in a debug build, and the layout must be that of this one.
            is_optimised = options.has("dopt") or not options.has("device-debug")
            if is_optimised and any(_DEBUG_MACRO in file.text for file in self.unit.includes.files.values()):
                # The macro may be all that keeps a debug build from inlining for minutes.
                options = without_forced_inlining(options.plus("undefine-macro", _DEBUG_MACRO))
            options = options.without("dopt", "device-debug").plus("device-debug")
        return replace(self, unit=replace(self.unit, request=replace(request, output="ptx", options=options)))

    @cached_property
    def _file(self) -> str:
        request = self.unit.request
        file_name = _safe_name(request.name.removesuffix(".cu")) + ".cu"
        return request.path or self.cache._source_path(file_name, request.source) or file_name

    @cached_property
    def _header_paths(self) -> dict[str, str]:
        """In-memory headers are put on disk too, so that profilers and sanitizers can show their lines."""
        used = {name: text for name, text in self.unit.request.headers.items() if name in self.unit.includes.files}
        # Each name has a file of its own, even if two differ only in what a file's name cannot hold.
        names = {name: name if name == _safe_name(name) else f"{digest(name)[:6]}_{_safe_name(name)}" for name in used}
        return {name: path for name, text in used.items() if (path := self.cache._source_path(names[name], text))}

    def _build(self) -> Artifact:
        started = time.perf_counter()

        def asks(form: Form) -> bool:
            # In a whole-program compile, the probes' variables would end up in the output.
            return form.probes.possible and self.unit.request.relocatable

        def run(form: Form, probed: bool) -> Outcome:
            if probed and asks(form):
                return self._run(form, form.probes.texts(), form.probes.expressions(), may_be_minimal=True)
            return self._run(form, form.probes.originals, (), may_be_minimal=probed)

        watch = BuildWatch(f"Compiling '{self.unit.request.name}'", [self])
        with watch.watching():
            result, data = self._compile(run)
        outcome, count = result.outcome, len(result.form.unit.request.instantiate)
        answers = outcome.lowered[count:] if result.probed and asks(result.form) else None
        meta = {
            "file": self._file,
            "diagnostics": [diagnostic._row() for diagnostic in (*result.diagnostics, *watch.warnings())],
            "interface": result.form.probes.interface(answers, outcome.lowered[:count]).to_json(),
            "spills": spills(outcome.log),
            "precompiled": outcome.precompiled,
            "timings": {**stage_seconds(outcome.log), "total": time.perf_counter() - started},
        }
        return Artifact(data, meta)

    def _read_layouts(self, interface: Interface) -> Artifact:
        def run(form: Form, probed: bool) -> Outcome:
            probes, asked = form.probes, len(form.probes.sites)
            if not (probed and probes.possible):
                return self._run(form, probes.originals, ())
            # Function bodies cost the most, and matter only if they may use symbols that the scan missed.
            questions = [*probes.expressions()[:asked], *sample_expressions(asked)]
            return self._run(form, probes.texts(without_bodies=interface.complete), questions, may_be_minimal=True)

        result, data = self._compile(run)
        probes, samples = result.form.probes, []
        if result.probed and probes.possible:
            lowered, asked = result.outcome.lowered[len(result.form.unit.request.instantiate) :], len(probes.sites)
            samples = list(zip(probes.declarations(lowered[:asked]), lowered[asked:], strict=True))
        places = self.places(self._file)

        def user_file(path: str) -> str | None:
            name = places.file_name(path)
            return (
                name if name == self.unit.request.name or (name != MAIN and name in self.unit.includes.files) else None
            )

        found = with_layouts(interface, data.decode(), samples, user_file)
        if not (result.probed and probes.possible):
            return Artifact(b"", found.to_json())
        # Now that their names are known, it can ask for what macros declare and for structs that members point to.
        hidden = [item for item in found.declarations if not item.is_typed]
        asked_again = [*(declaration for declaration, _ in samples), *hidden]
        questions = [*sample_expressions(len(samples)), *map(sample_expression_for, hidden)]
        classes: list[str] = []
        tried: set[str] = set()
        for depth in range(_MAX_POINTER_DEPTH):  # each answer may show members that point further
            choices = [fresh for way in class_expressions(found) if (fresh := [c for c in way if c not in tried])]
            tried.update(*choices)
            for more in [*choices, []] if hidden and not depth else choices:
                outcome = self._run(result.form, probes.texts(), [*classes, *more, *questions])
                if outcome.data is not None:
                    classes += more
                    samples = list(zip(asked_again, outcome.lowered[-len(questions) :], strict=False))
                    found = with_samples(found, outcome.data.decode(), samples)
                    break
            else:
                break
        return Artifact(b"", found.to_json())

    def _compile(self, run: Callable[[Form, bool], Outcome]) -> tuple[Result, bytes]:
        names = {**{path: name for name, path in self._header_paths.items()}, self._file: self.unit.request.name}
        result = Attempts(self.unit, run, names).result()
        if result.outcome.data is None:
            raise self._error(result.diagnostics, result.outcome.log)
        return result, result.outcome.data

    def _run(
        self, form: Form, texts: Mapping[str, str], questions: Iterable[str], may_be_minimal: bool = False
    ) -> Outcome:
        return run_compiler(
            form.unit,
            self._file,
            texts,
            self.limits,
            prelude=prelude() if form.probes.possible else "",
            expressions=[*(f"&{name}" for name in form.unit.request.instantiate), *questions],
            may_be_minimal=may_be_minimal,
            as_program=form.removal is not None,
            header_paths=self._header_paths,
        )

    def _error(self, diagnostics: list[Diagnostic], log: str) -> CompileError:
        if not any(diagnostic.severity == "error" for diagnostic in diagnostics):
            diagnostics = [*diagnostics, Diagnostic("error", log.strip() or "the compiler gave no reason")]
        return CompileError(f"'{self.unit.request.name}' did not compile.", self.places(self._file).shown(diagnostics))


def _safe_name(name: str) -> str:
    return re.sub(r"[^\w.-]|^\.", "_", name, flags=re.ASCII)[-100:]
