"""Builds a fragment, and the views of it that are made on demand, from one snapshot of its sources."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from functools import cached_property

from rtcx_lab._places import Places
from rtcx_lab.analysis._interface import Interface
from rtcx_lab.analysis._layouts import sample_expressions, with_layouts
from rtcx_lab.analysis._messages import compile_diagnostics
from rtcx_lab.analysis._probes import Probes, plan_probes, prelude
from rtcx_lab.engine._cache import Built, Cache, Kind
from rtcx_lab.engine._compile import Unit, run_compiler
from rtcx_lab.engine._diagnostics import spills, stage_seconds
from rtcx_lab.engine._includes import MAIN
from rtcx_lab.engine._jobs import Outcome
from rtcx_lab.engine._store import Artifact
from rtcx_lab.engine._worker import Limits
from rtcx_lab.errors import CompileError, Diagnostic


@dataclass(frozen=True)
class FragmentBuilder:
    unit: Unit
    cache: Cache
    limits: Limits
    lines_above: dict[str, int]

    def fetch(self, kind: Kind = "fragments") -> Built:
        return self.cache._fetch(kind, self.unit.request.name, self.unit.recipe(), self._build)

    def places(self, file: str) -> Places:
        names = {name: name for name in self.unit.request.headers}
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
        built = self.cache._fetch("views", self.unit.request.name, recipe, lambda: debug._read_layouts(interface))
        return Interface.from_json(built.artifact.meta)

    def _as_ptx(self, debug: bool = False) -> FragmentBuilder:
        request = self.unit.request
        options = request.options.without("relocatable-device-code", "ptxas-options")
        if debug:
            options = options.without("dopt", "device-debug").plus("device-debug")
        return replace(self, unit=replace(self.unit, request=replace(request, output="ptx", options=options)))

    @cached_property
    def _file(self) -> str:
        request = self.unit.request
        file_name = re.sub(r"[^\w.-]", "_", request.name.removesuffix(".cu"), flags=re.ASCII)[:100] + ".cu"
        return request.path or self.cache._source_path(file_name, request.source) or file_name

    @cached_property
    def _probes(self) -> Probes:
        default_device = self.unit.request.options.has("device-as-default-execution-space")
        return plan_probes(self.unit, self.unit.includes.texts(), default_device)

    def _build(self) -> Artifact:
        started = time.perf_counter()
        request, probes = self.unit.request, self._probes
        count = len(request.instantiate)
        # In a whole-program compile, the probes' variables would end up in the output.
        asks = probes.possible and request.relocatable
        texts = probes.texts() if asks else dict(probes.originals)
        outcome = self._run(texts, probes.expressions() if asks else (), may_be_minimal=True)
        if outcome.data is None:
            # The fault may be the probes', or `--minimal`'s. Only the source as it stands can tell.
            asks, outcome = False, self._run(dict(probes.originals), ())
        diagnostics = compile_diagnostics(outcome.log, self.unit, self._file)
        if outcome.data is None:
            raise self._error(diagnostics, outcome.log)
        meta = {
            "file": self._file,
            "diagnostics": [astuple(diagnostic) for diagnostic in diagnostics],
            "interface": probes.interface(outcome.lowered[count:] if asks else None, outcome.lowered[:count]).to_json(),
            "spills": spills(outcome.log),
            "precompiled": outcome.precompiled,
            "timings": {**stage_seconds(outcome.log), "total": time.perf_counter() - started},
        }
        return Artifact(outcome.data, meta)

    def _read_layouts(self, interface: Interface) -> Artifact:
        probes = self._probes
        count, asked = len(self.unit.request.instantiate), len(probes.sites)
        samples, outcome = [], Outcome(None, "")
        if probes.possible:
            # Function bodies cost the most, and matter only if they may use symbols that the scan missed.
            questions = [*probes.expressions()[:asked], *sample_expressions(asked)]
            outcome = self._run(probes.texts(without_bodies=interface.complete), questions)
        if outcome.data is not None:
            lowered = outcome.lowered[count:]
            samples = list(zip(probes.declarations(lowered[:asked]), lowered[asked:], strict=True))
        else:
            outcome = self._run(dict(probes.originals), ())
        if outcome.data is None:
            raise self._error(compile_diagnostics(outcome.log, self.unit, self._file), outcome.log)
        places = self.places(self._file)

        def user_file(path: str) -> str | None:
            name = places.file_name(path)
            return (
                name if name == self.unit.request.name or (name != MAIN and name in self.unit.includes.files) else None
            )

        return Artifact(b"", with_layouts(interface, outcome.data.decode(), samples, user_file).to_json())

    def _run(self, texts: dict[str, str], questions: Iterable[str], may_be_minimal: bool = False) -> Outcome:
        return run_compiler(
            self.unit,
            self._file,
            texts,
            self.limits,
            prelude=prelude() if self._probes.possible else "",
            expressions=[*(f"&{name}" for name in self.unit.request.instantiate), *questions],
            may_be_minimal=may_be_minimal,
        )

    def _error(self, diagnostics: list[Diagnostic], log: str) -> CompileError:
        if not any(diagnostic.severity == "error" for diagnostic in diagnostics):
            diagnostics = [*diagnostics, Diagnostic("error", log.strip() or "the compiler gave no reason")]
        return CompileError(f"'{self.unit.request.name}' did not compile.", self.places(self._file).shown(diagnostics))
