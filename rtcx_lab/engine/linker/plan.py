"""What a link was asked for, and what nvJitLink is given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from rtcx_lab.engine import defaults
from rtcx_lab.engine.cache.cache import BuildCache, default_cache
from rtcx_lab.engine.cache.recipe import Recipe
from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.engine.linker.abi.long_adapters import Adapters
from rtcx_lab.engine.linker.codegen_settings import linker_flags
from rtcx_lab.engine.linker.inputs.containers import LinkInput
from rtcx_lab.engine.linker.inputs.units import Part, Renames, compile_generated, link_input, with_renames
from rtcx_lab.engine.source_map import SourceMap
from rtcx_lab.engine.toolchain.discovery import Toolchain, toolchain
from rtcx_lab.engine.toolchain.options import Options
from rtcx_lab.engine.toolchain.worker import Limits
from rtcx_lab.formats.arch import Arch

LinkOutput = Literal["cubin", "ptx"]


@dataclass(frozen=True)
class LinkRequest:
    name: str
    parts: tuple[Part, ...]
    arch: Arch
    options: Options
    check_abi: bool
    cache: BuildCache
    limits: Limits

    @staticmethod
    def alone(fragment: CompiledFragment) -> LinkRequest:
        """Links one fragment, with the cache and limits of its compile."""
        builder = fragment.builder
        cache, limits = (builder.cache, builder.limits) if builder else (default_cache(), defaults.limits(None))
        return LinkRequest(fragment.name, (fragment,), fragment.arch, Options(), True, cache, limits)

    @cached_property
    def fragments(self) -> tuple[CompiledFragment, ...]:
        return tuple(part for part in self.parts if isinstance(part, CompiledFragment))

    @cached_property
    def source_map(self) -> SourceMap:
        return SourceMap.of_all(fragment.source_map for fragment in self.fragments)


@dataclass(frozen=True)
class LinkPlan:
    request: LinkRequest
    adapters: Adapters
    renames: Renames
    inputs: tuple[LinkInput, ...]
    flags: list[str]
    toolchain: Toolchain
    variables: tuple[str, ...] | None
    """If known, a part of the mangled name of every variable that the host may use.

    The linker then drops the hundreds that CCCL's headers define, which speeds up linking and loading.
    """

    def recipe(self, output: LinkOutput) -> Recipe:
        inputs: dict[str, str] = {}
        for item in self.inputs:
            inputs[item.name] = inputs.get(item.name, "") + item.digest
        return {
            "inputs": inputs,
            "order": [item.name for item in self.inputs],
            "options": self.flags,
            "output": output,
            "target": str(self.request.arch),
            "linker": self.toolchain.linker.identity,
            "variables": self.variables and list(self.variables),
        }


def plan_link(request: LinkRequest, adapters: Adapters, separated: Renames) -> LinkPlan:
    """Applies the renames, compiles the adapters and chooses the flags. `separated` keeps weak symbols apart."""
    adapted = adapters.renames
    renames = {key: {**adapted.get(key, {}), **separated.get(key, {})} for key in (*adapted, *separated)}
    inputs = [with_renames(part, request.arch, renames) for part in request.parts]
    # Sorted, so that the order in which they were listed changes nothing.
    inputs.sort(key=lambda item: (item.name, item.digest))
    inputs += adapter_inputs(request, adapters, "ltoir" if any(item.kind == "ltoir" for item in inputs) else "ptx")
    compiled = [(item.name, item.options, item.kind) for item in inputs if item.options is not None]
    flags, variables = linker_flags(request.options, compiled), None if renames else _variables(request)
    return LinkPlan(request, adapters, renames, tuple(inputs), flags, toolchain(request.cache), variables)


def adapter_inputs(request: LinkRequest, adapters: Adapters, output: Literal["ltoir", "ptx"]) -> list[LinkInput]:
    if not adapters.source:
        return []
    return [compile_generated("adapters", adapters.source, output, request.arch, request.cache, request.limits)]


def default_target(parts: Sequence[Part], gpu: Arch | None, fallback: Arch) -> Arch:
    """Returns the GPU's architecture if every input links for it, or else the highest that they all link for."""
    inputs = [link_input(part) for part in parts]
    modules = [module for item in inputs for module in item.modules]

    def served(target: Arch) -> bool:
        return all(any(module.best(kind, target) for kind in ("ltoir", "cubin", "ptx")) for module in modules)

    archs = sorted({arch for item in inputs for arch in item.archs}, reverse=True)
    # Code for sm_90a links only as sm_90a.
    special = [arch for arch in archs if gpu and arch.suffix and arch.runs_on(gpu)]
    return next(filter(served, [*special, *([gpu] if gpu else []), *archs]), archs[0] if archs else fallback)


def _variables(request: LinkRequest) -> tuple[str, ...] | None:
    if not all(isinstance(p, CompiledFragment) and p.output == "ltoir" and p.interface.complete for p in request.parts):
        return None
    variables = (d for f in request.fragments for d in f.interface.declarations if d.kind == "variable")
    # The linker keeps every variable whose name contains one of these.
    return tuple(sorted({d.mangled if d.exported else d.name.rpartition("::")[2] for d in variables}))
