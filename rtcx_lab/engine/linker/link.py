"""Runs nvJitLink on a request, and turns its half-failures into failures."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from rtcx_lab.engine.cache.recipe import REVISION, Recipe
from rtcx_lab.engine.linker.codegen_settings import linker_flags
from rtcx_lab.engine.linker.inputs import LinkInput, choose_parts
from rtcx_lab.engine.toolchain import pool
from rtcx_lab.engine.toolchain.discovery import Toolchain
from rtcx_lab.engine.toolchain.installing import install_command
from rtcx_lab.engine.toolchain.jobs import LinkJob, LinkPart, Outcome
from rtcx_lab.engine.toolchain.options import Options
from rtcx_lab.engine.toolchain.worker import Limits, WorkerCrash
from rtcx_lab.errors import LinkError
from rtcx_lab.formats.arch import Arch
from rtcx_lab.formats.logs import has_error

MAX_INPUTS = 4096
UNDEFINED = re.compile(
    r"(?:Unresolved extern (?:function|variable)|Undefined reference to|Cannot take address of function) '([^']+)'"
)
DUPLICATE = re.compile(r"(?:Linking globals named|Multiple definition of) '([^']+)'")
_IN_DEVICE_RUNTIME = re.compile(r"_*cuda[A-Z]")


@dataclass(frozen=True)
class LinkRequest:
    name: str
    inputs: tuple[LinkInput, ...]
    arch: Arch
    options: Options
    toolchain: Toolchain
    variables: tuple[str, ...] | None = None
    """If known, a part of the mangled name of every variable that the host may use.

    The linker then drops the hundreds that CCCL's headers define, which speeds up linking and loading.
    """

    @cached_property
    def flags(self) -> list[str]:
        fragments = [(item.name, item.options, item.kind) for item in self.inputs if item.options is not None]
        return linker_flags(self.options, fragments)

    def recipe(self, output: Literal["cubin", "ptx"]) -> Recipe:
        inputs: dict[str, str] = {}
        for item in self.inputs:
            inputs[item.name] = inputs.get(item.name, "") + item.digest
        return {
            "inputs": inputs,
            "order": [item.name for item in self.inputs],
            "options": self.flags,
            "output": output,
            "target": str(self.arch),
            "linker": self.toolchain.linker.identity,
            "variables": self.variables and list(self.variables),
            "revision": REVISION,
        }


def run_linker(request: LinkRequest, output: Literal["cubin", "ptx"], limits: Limits) -> Outcome:
    parts = choose_parts(request.inputs, request.arch)
    if isinstance(parts, bytes):
        return Outcome(parts, "")
    outcome = _run(request, parts, output, limits)
    if outcome.data is None and any(map(_IN_DEVICE_RUNTIME.match, UNDEFINED.findall(outcome.log))):
        outcome = _run(replace(request, variables=None), [*parts, _device_runtime(request)], output, limits)
    return outcome


def extract_ptx(
    inputs: Sequence[LinkInput],
    arch: Arch,
    kernels: Sequence[str] | None,
    optimised: bool,
    toolchain: Toolchain,
    limits: Limits,
) -> str | None:
    """The PTX of LTO-IR inputs, cut down to what `kernels` reach, or whole for None. Symbols may be undefined."""
    parts = choose_parts(inputs, arch)
    assert isinstance(parts, list)
    flags = [f"-arch={arch}", "-lto", "-ptx", "-no-cache", "-lineinfo", "-O3" if optimised else "-O0"]
    flags += [f"-kernels-used={name}" for name in kernels or ()]
    job = LinkJob(toolchain.linker.path, tuple(parts), tuple(flags))
    try:
        data = pool.linkers.run(job, limits, f"Reading '{inputs[0].name}'").data
    except WorkerCrash:
        return None
    return None if data is None else data.decode(errors="replace")


def _run(request: LinkRequest, parts: list[LinkPart], output: str, limits: Limits) -> Outcome:
    # With its own cache on, the linker prints no statistics on a hit.
    flags = [f"-arch={request.arch}", *request.flags, "-no-cache", "-time"]
    if any(part.kind in ("ltoir", "fatbin") for part in parts):
        flags.append("-lto")
    if request.variables is not None:
        flags += [f"-variables-used={name}" for name in request.variables] or ["-optimize-unused-variables"]
    flags.append("-ptx" if output == "ptx" else "-Xptxas=--verbose")
    job = LinkJob(request.toolchain.linker.path, tuple(parts), tuple(flags))
    try:
        outcome = pool.linkers.run(job, limits, f"Linking '{request.name}'")
    except WorkerCrash as crash:
        raise LinkError(
            f"The linker crashed on '{request.name}' ({crash}). "
            "It does so on a damaged input, and on inputs that declare one function in two ways."
        ) from None
    # It reports success after some errors, and makes up a variable that no input defines.
    if UNDEFINED.search(outcome.log) or has_error(outcome.log):
        if outcome.data is not None:
            pool.linkers.close()
        return replace(outcome, data=None)
    return outcome


def _device_runtime(request: LinkRequest) -> LinkPart:
    for folder in request.toolchain.include_dirs:
        for library_folder in ("lib", "lib64"):
            path = Path(os.path.dirname(folder), library_folder, "libcudadevrt.a")
            if path.is_file():
                return LinkPart(path.name, "library", path.read_bytes())
    major, minor = request.toolchain.compiler.release
    command = install_command(major, f"cuda-toolkit[cudart]=={major}.{minor}.*")
    raise LinkError(
        f"'{request.name}' calls the CUDA runtime from the GPU, which needs libcudadevrt.a. "
        f"Run this, and restart Python: {command}"
    )
