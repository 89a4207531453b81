"""Links fragments and files into an image, and checks that they agree."""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace

from rtcx_lab.cxx.type_text import template_parts
from rtcx_lab.engine.cache.cache import Kind
from rtcx_lab.engine.linker.abi.check import check_abi, start_reading_layouts
from rtcx_lab.engine.linker.abi.long_adapters import long_adapters
from rtcx_lab.engine.linker.abi.merged_definitions import may_merge_definitions, separate_definitions
from rtcx_lab.engine.linker.abi.unit_definitions import ReadableUnit
from rtcx_lab.engine.linker.codegen_settings import options_too_late
from rtcx_lab.engine.linker.image import LinkedImage, link_ptx, ptx_modules
from rtcx_lab.engine.linker.inputs.units import translation_units
from rtcx_lab.engine.linker.messages import check_compilers
from rtcx_lab.engine.linker.plan import LinkPlan, LinkRequest, default_target, plan_link
from rtcx_lab.engine.linker.run import fetch_linked
from rtcx_lab.engine.parallel import started_over_cores
from rtcx_lab.engine.toolchain.discovery import toolchain
from rtcx_lab.errors import Diagnostic, LinkError, RtcxError
from rtcx_lab.formats.arch import Arch
from rtcx_lab.formats.cubin import read_cubin
from rtcx_lab.formats.elf import MalformedInput
from rtcx_lab.util.build_ban import check_may_build
from rtcx_lab.util.waiting import pass_time

MAX_INPUTS = 4096

_kernels_needing_ptx: set[str] = set()


def link_image(request: LinkRequest, kind: Kind = "libraries", started: float | None = None) -> LinkedImage:
    """Links, or finds the result in the cache. The ABI check runs either way."""
    check_may_build()  # here too, because the check compiles on other threads
    started = started or time.perf_counter()
    check_compilers(request.fragments, toolchain(request.cache).linker)
    units = [
        ReadableUnit(unit.part, unit.index, unit.target, request.cache, request.limits)
        for unit in translation_units(request.parts, request.arch)
    ]
    if request.check_abi and (start_reading_layouts(request.fragments) or may_merge_definitions(units)):
        image, findings = _link_during_check(request, units, kind)
    else:
        adapters = long_adapters(units)
        findings = check_abi(request.name, units, request.source_map, adapters) if request.check_abi else []
        image = _link(plan_link(request, adapters, {}), kind)
    findings += options_too_late(request.options, image.plan.inputs)
    diagnostics = request.source_map.shown([*findings, *image.diagnostics])
    return replace(image, diagnostics=diagnostics, seconds=time.perf_counter() - started)


def relink_for(image: LinkedImage, gpu: Arch) -> LinkedImage:
    """Links the same inputs for a GPU that cannot run this image."""
    target = default_target(image.parts, gpu, gpu)
    return link_image(replace(image.request, arch=target if target.runs_on(gpu) else gpu))


def link_ptx_early_for(kernel_name: str) -> None:
    """Makes later links of this kernel produce the PTX alongside the cubin.

    A launch on PyTorch's or JAX's arrays reads the PTX for stores. Linking it afterwards would slow every edit.
    """
    _kernels_needing_ptx.add(template_parts(kernel_name)[0])


def _link_during_check(
    request: LinkRequest, units: Sequence[ReadableUnit], kind: Kind
) -> tuple[LinkedImage, list[Diagnostic]]:
    """Links while the check makes its own compiles, and links again if the check renames a symbol."""
    with started_over_cores(separate_definitions, [units]) as (job,):
        adapters = long_adapters(units)
        try:
            first: LinkedImage | LinkError = _link(plan_link(request, adapters, {}), kind)
        except LinkError as error:  # the check may explain it better
            first = error
        while not wait([job], timeout=0.1).done:  # short waits, so that Ctrl-C is seen
            pass_time()
        renames, merged = job.result()
    findings = check_abi(request.name, units, request.source_map, adapters, merged)
    if renames:
        return _link(plan_link(request, adapters, renames), kind), findings
    if isinstance(first, LinkError):
        raise first
    return first, findings


def _link(plan: LinkPlan, kind: Kind) -> LinkedImage:
    kernels = (name for fragment in plan.request.fragments for name in fragment.interface.kernel_params)
    if _kernels_needing_ptx.isdisjoint(kernels):
        return _link_cubin(plan, kind)
    with started_over_cores(link_ptx, [plan]) as (ptx,):
        image = _link_cubin(plan, kind)
        with suppress(RtcxError):  # whatever needs the PTX meets the error again
            image.views[ptx_modules] = ptx.result()
    return image


def _link_cubin(plan: LinkPlan, kind: Kind) -> LinkedImage:
    request, built = plan.request, fetch_linked(plan, "cubin", kind)
    try:
        code = read_cubin(built.artifact.data)
    except MalformedInput as error:
        raise LinkError(f"Cannot load '{request.name}': {error}.") from None
    return LinkedImage(
        name=request.name,
        plan=plan,
        built=built,
        code=code,
        diagnostics=tuple(Diagnostic(*row) for row in built.artifact.meta["diagnostics"]),
        source_map=request.source_map,
        seconds=0.0,
    )
