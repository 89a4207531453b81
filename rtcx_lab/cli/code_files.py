"""Writes what `rtcx-lab build` compiled as a cubin, a fatbin, PTX or LTO-IR, for programs other than rtcx-lab."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from rtcx_lab.api import functions
from rtcx_lab.api.fragment import Fragment
from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.engine.compiler.views import full_interface, relocatable_ptx
from rtcx_lab.engine.toolchain import nvfatbin
from rtcx_lab.errors import RtcxError
from rtcx_lab.formats import fatbin
from rtcx_lab.util.saving import FileKind, save

KINDS = {
    "cubin": FileKind("a cubin", rb"\x7fELF.{14}\xbe\0", ".cubin"),
    "fatbin": FileKind("a fatbin", re.escape(fatbin.MAGIC), ".fatbin"),
    "ptx": FileKind("PTX", rb"(\s|//[^\n]*\n)*\.version\s", ".ptx"),
    "ltoir": FileKind("LTO-IR", rb"\xedCN\x7f", ".ltoir"),
}


def plan(builders: Sequence[FragmentBuilder], form: str, combinations: int) -> list[FragmentBuilder]:
    """Check that one file can hold the builds. Relocatable code is compiled to `form` directly, and not linked."""
    requests = [builder.unit.request for builder in builders]
    targets = list(dict.fromkeys(str(request.arch) for request in requests))
    if not builders:
        raise RtcxError(f"A .{form} file holds code, and the inputs are all headers. Write a bundle to ship them.")
    if combinations > 1:
        raise RtcxError(
            f"A .{form} file holds one build of a source, and --matrix gives {combinations}. Write a bundle."
        )
    if len(targets) > 1 and form != "fatbin":
        raise RtcxError(f"A .{form} file is for one target, not for {', '.join(targets)}. Write a .fatbin or a bundle.")
    if len(builders) != len(targets) * len({request.name for request in requests}):
        raise RtcxError("The cells name different targets. Give them all the same with --arch.")
    if not _is_relocatable(builders, form):
        return list(builders)
    if len(builders) > len(targets):
        raise RtcxError(f"A relocatable .{form} file holds one source. Build each by itself, or write a bundle.")
    options = requests[0].options.without("relocatable-device-code").plus("relocatable-device-code", "true")
    return [builder.with_request(output="cubin" if form == "fatbin" else form, options=options) for builder in builders]


def write(
    path: Path, form: str, builders: Sequence[FragmentBuilder], fragments: Sequence[CompiledFragment]
) -> tuple[int, list[str]]:
    """Write the file. Return how many kernels it has, and the linker's warnings."""
    relocatable = _is_relocatable(builders, form)
    images: list[tuple[str, bytes, str]] = []
    kernels, warnings = 0, []
    for arch in dict.fromkeys(str(fragment.arch) for fragment in fragments):
        parts = [fragment for fragment in fragments if str(fragment.arch) == arch]
        if relocatable:
            kernels = sum(declaration.kind == "kernel" for declaration in full_interface(parts[0]).declarations)
            images.append((arch, parts[0].code, relocatable_ptx(parts[0]) if form in ("ptx", "fatbin") else ""))
            continue
        inputs = [Fragment(part) for part in parts]
        library = functions.link(inputs, name=path.stem or None, arch=arch, timeout=builders[0].limits.seconds)
        if not (kernels := len(library.kernels)):
            raise RtcxError(
                f"The inputs have no kernel, so {path} would hold no code. "
                "To keep device functions for a later link, add -rdc=true."
            )
        warnings += [str(message) for message in library.diagnostics if message.severity == "warning"]
        images.append((arch, library.cubin, library.ptx if form in ("ptx", "fatbin") else ""))
    _, code, ptx = images[0]
    content = nvfatbin.create(images, relocatable) if form == "fatbin" else ptx.encode() if form == "ptx" else code
    save(path, KINDS[form], [content])
    return kernels, list(dict.fromkeys(warnings))


def _is_relocatable(builders: Sequence[FragmentBuilder], form: str) -> bool:
    options = (builder.unit.request.options for builder in builders)
    return form == "ltoir" or any(each.get("relocatable-device-code") == "true" for each in options)
