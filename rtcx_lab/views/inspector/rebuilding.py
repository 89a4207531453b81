"""Rebuilds code for viewing only. These builds are cached as "views", apart from the user's own."""

from __future__ import annotations

from dataclasses import replace

from rtcx_lab.api.library import Library
from rtcx_lab.engine.compiler.fragment import CompiledFragment, compile_fragment
from rtcx_lab.engine.linker.inputs.units import link_input
from rtcx_lab.engine.linker.link import link_image
from rtcx_lab.engine.linker.plan import LinkRequest
from rtcx_lab.errors import RtcxError
from rtcx_lab.formats.arch import Arch


def fragment_for(fragment: CompiledFragment, target: Arch) -> CompiledFragment:
    """Compile again for a target, since `__CUDA_ARCH__` may choose other code. A bundle's fragment stays as it is."""
    return compile_fragment(fragment.builder.with_request(arch=target), "views") if fragment.builder else fragment


def library_for(request: LinkRequest, target: Arch) -> Library:
    parts = tuple(fragment_for(part, target) if isinstance(part, CompiledFragment) else part for part in request.parts)
    return Library(link_image(replace(request, parts=parts, arch=target), "views"))


def relocatable_cubin(fragment: CompiledFragment) -> bytes:
    """Return the fragment's machine code before any link, in which calls to other fragments are still calls."""
    code = link_input(fragment).modules[0].best("cubin", fragment.arch)
    # A finished cubin has lost the functions that none of its kernels calls.
    if code and (fragment.request.relocatable or fragment.builder is None):
        return code.load()
    if fragment.builder is None:
        raise RtcxError(f"'{fragment.name}' was built ahead of time, so its SASS comes only with a link.")
    options = fragment.options.without("relocatable-device-code").plus("relocatable-device-code", "true")
    return fragment.builder.with_request(output="cubin", options=options).fetch("views").artifact.data
