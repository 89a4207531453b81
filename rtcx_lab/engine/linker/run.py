"""Runs nvJitLink on a plan, and treats the errors that it only logs as failures."""

from __future__ import annotations

import functools
import os
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rtcx_lab.engine.cache.cache import Built, Kind
from rtcx_lab.engine.cache.entry_file import Artifact
from rtcx_lab.engine.compiler.slow_builds import BuildWatch
from rtcx_lab.engine.linker import messages
from rtcx_lab.engine.linker.inputs.containers import choose_parts
from rtcx_lab.engine.linker.plan import LinkOutput, LinkPlan
from rtcx_lab.engine.toolchain import pool
from rtcx_lab.engine.toolchain.idle_workers import Guess
from rtcx_lab.engine.toolchain.installing import install_command
from rtcx_lab.engine.toolchain.jobs import LinkJob, LinkPart, Outcome
from rtcx_lab.engine.toolchain.worker import WorkerCrash
from rtcx_lab.errors import LinkError
from rtcx_lab.formats.logs import has_error, parse_log, spills, stage_seconds
from rtcx_lab.tracing.ranges import span

_IN_DEVICE_RUNTIME = re.compile(r"_*cuda[A-Z]")


def fetch_linked(plan: LinkPlan, output: LinkOutput, kind: Kind) -> Built:
    """Links, or finds the result in the cache."""
    request = plan.request
    build = functools.partial(_build, plan, output)
    return request.cache.fetch(kind, request.name, plan.recipe(output), build, request.limits.seconds)


def guess_link(plan: LinkPlan, new_code: Mapping[str, bytes]) -> None:
    """Starts the link that this plan will probably become, once the named fragments have this LTO-IR."""
    if not isinstance(parts := choose_parts(plan.inputs, plan.request.arch), bytes) and not plan.renames:
        parts = [replace(part, data=new_code.get(part.name, part.data)) for part in parts]
        pool.linkers.idle.start_guess(Guess(_job(plan, parts, "cubin"), _has_succeeded))


def _build(plan: LinkPlan, output: LinkOutput) -> Artifact:
    request, started = plan.request, time.perf_counter()
    watch = BuildWatch(f"Linking '{request.name}'", [f.builder for f in request.fragments if f.builder])
    with span("link", request.name, "PTX" if output == "ptx" else ""), watch.watching():
        outcome = _link(plan, output)
    seconds, stages = time.perf_counter() - started, stage_seconds(outcome.log)
    if outcome.data is None:
        diagnostics = messages.failure(outcome.log, request.parts, plan.toolchain.linker)
        raise LinkError(f"'{request.name}' did not link.", request.source_map.shown(diagnostics))
    warnings = [diagnostic for diagnostic in parse_log(outcome.log) if diagnostic.severity == "warning"]
    meta = {
        "diagnostics": [diagnostic.as_row() for diagnostic in (*warnings, *watch.warnings())],
        "spills": {**{k: v for f in request.fragments for k, v in f.spills.items()}, **spills(outcome.log)},
        "timings": {**stages, "link": max(0.0, seconds - sum(stages.values())), "total": seconds},
    }
    return Artifact(outcome.data, meta)


def _link(plan: LinkPlan, output: LinkOutput) -> Outcome:
    parts = choose_parts(plan.inputs, plan.request.arch)
    if isinstance(parts, bytes):
        return Outcome(parts, "")
    outcome = _run(plan, parts, output)
    if outcome.data is None and any(map(_IN_DEVICE_RUNTIME.match, messages.UNDEFINED.findall(outcome.log))):
        outcome = _run(replace(plan, variables=None), [*parts, _device_runtime(plan)], output)
    return outcome


def _job(plan: LinkPlan, parts: list[LinkPart], output: LinkOutput) -> LinkJob:
    # With its own cache on, the linker prints no statistics on a hit.
    flags = [f"-arch={plan.request.arch}", *plan.flags, "-no-cache", "-time"]
    if any(part.kind in ("ltoir", "fatbin") for part in parts):
        flags.append("-lto")
    if plan.variables is not None:
        flags += [f"-variables-used={name}" for name in plan.variables] or ["-optimize-unused-variables"]
    flags.append("-ptx" if output == "ptx" else "-Xptxas=--verbose")
    return LinkJob(plan.toolchain.linker.path, tuple(parts), tuple(flags))


def _run(plan: LinkPlan, parts: list[LinkPart], output: LinkOutput) -> Outcome:
    request = plan.request
    try:
        outcome = pool.linkers.run(_job(plan, parts, output), request.limits, f"Linking '{request.name}'")
    except WorkerCrash as crash:
        raise LinkError(
            f"The linker crashed on '{request.name}' ({crash}). "
            "It does so on a damaged input, and on inputs that declare one function in two ways."
        ) from None
    if not _has_succeeded(outcome):
        if outcome.data is not None and not request.limits.draft_cancelled:
            pool.linkers.close()
        return replace(outcome, data=None)
    return outcome


def _has_succeeded(outcome: Outcome) -> bool:
    # It reports success after some errors, and makes up a variable that no input defines.
    return outcome.data is not None and not (messages.UNDEFINED.search(outcome.log) or has_error(outcome.log))


def _device_runtime(plan: LinkPlan) -> LinkPart:
    for folder in plan.toolchain.include_dirs:
        for library_folder in ("lib", "lib64"):
            path = Path(os.path.dirname(folder), library_folder, "libcudadevrt.a")
            if path.is_file():
                return LinkPart(path.name, "library", path.read_bytes())
    major, minor = plan.toolchain.compiler.release
    command = install_command(major, f"cuda-toolkit[cudart]=={major}.{minor}.*")
    raise LinkError(
        f"'{plan.request.name}' calls the CUDA runtime from the GPU, which needs libcudadevrt.a. "
        f"Run this, and restart Python: {command}"
    )
