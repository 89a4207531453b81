"""Opens link inputs, and picks from each the code that suits the target.

Containers are unpacked here, because nvJitLink silently skips whatever it cannot link.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from rtcx_lab.engine.toolchain.jobs import LinkPart
from rtcx_lab.engine.toolchain.options import Options
from rtcx_lab.errors import LinkError
from rtcx_lab.formats import elf as _elf
from rtcx_lab.formats import fatbin as _fatbin
from rtcx_lab.formats.arch import Arch
from rtcx_lab.formats.elf import Elf, MalformedInput
from rtcx_lab.util.text import decode, normalize

_LTOIR_MAGIC = b"\xedCN\x7f"
_LTOIR_ARCH = struct.Struct("<26xH")  # in hundredths: 900 for sm_90
ARCHIVE_MAGIC = b"!<arch>\n"
_PTX_TARGET = re.compile(r"^[ \t]*\.target\s+(sm_\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Code:
    """One form of a module's code."""

    kind: str
    arch: Arch | None
    load: Callable[[], bytes]
    in_fatbin: bool = False

    def runs_on(self, target: Arch) -> bool:
        return self.kind == "cubin" and (self.arch is None or self.arch.runs_on(target))

    def links_for(self, target: Arch) -> bool:
        if self.arch is None:
            return True
        # The linker takes PTX and machine code for sm_90a only as sm_90a, though an sm_90 device runs the result.
        if self.kind != "ltoir" and self.arch.suffix == "a":
            return self.arch == target
        return self.runs_on(target) if self.kind == "cubin" else self.arch.compiles_for(target)


@dataclass(frozen=True)
class Module:
    """One translation unit, in every form that the input has."""

    name: str
    forms: tuple[Code, ...]

    def best(self, kind: str, target: Arch) -> Code | None:
        fitting = [code for code in self.forms if code.kind == kind and code.links_for(target)]
        return max(fitting, key=lambda code: code.arch or Arch(0), default=None)


@dataclass(frozen=True)
class LinkInput:
    name: str
    data: bytes
    digest: str
    options: Options | None = None
    """What a fragment was compiled with. None for a file."""
    arch: Arch | None = None
    changed: tuple[Module, ...] = ()
    """Modules to link in place of those in `data`."""

    @cached_property
    def modules(self) -> tuple[Module, ...]:
        try:
            modules = self.changed or tuple(modules_in(self.name, self.data, self.arch))
        except MalformedInput as error:
            raise LinkError(f"Cannot link {self.name}: {error}.") from None
        if not modules:
            raise LinkError(f"Cannot link {self.name}: it holds no GPU code.")
        return modules

    @property
    def kind(self) -> str:
        """The form that the linker prefers: `ltoir`, else `cubin`, else `ptx`."""
        kinds = [{code.kind for code in module.forms} for module in self.modules]
        return next((kind for kind in ("ltoir", "cubin") if all(kind in has for has in kinds)), "ptx")

    @property
    def archs(self) -> list[Arch]:
        return [code.arch for module in self.modules for code in module.forms if code.arch]


def choose_parts(inputs: Sequence[LinkInput], target: Arch) -> list[LinkPart] | bytes:
    """Picks the code to give the linker. A lone cubin that is linked already is returned as it is."""
    modules = [module for item in inputs for module in item.modules]
    parts = []
    for module in modules:
        try:
            chosen = _choose(module, target, alone=len(modules) == 1)
        except MalformedInput as error:
            raise LinkError(f"Cannot link {module.name}: {error}.") from None
        if isinstance(chosen, bytes):
            return chosen
        parts.append(chosen)
    return parts


def _choose(module: Module, target: Arch, alone: bool) -> LinkPart | bytes:
    if code := module.best("ltoir", target):
        return LinkPart(module.name, "fatbin" if code.in_fatbin else "ltoir", code.load())
    finished = False
    running = [code for code in module.forms if code.runs_on(target)]
    for cubin in sorted(running, key=lambda code: (code.links_for(target), code.arch or Arch(0)), reverse=True):
        data = cubin.load()
        if not Elf(data).relocatable:
            if alone:
                return data
            finished = True
        elif cubin.links_for(target):
            return LinkPart(module.name, "cubin", data)
    if code := module.best("ptx", target):
        return LinkPart(module.name, "ptx", code.load())
    if finished:
        raise LinkError(
            f"{module.name} is a finished cubin, and cannot be linked with other inputs. "
            "Compile it with -rdc=true, or load it alone."
        )
    has = ", ".join(dict.fromkeys(f"{code.arch} ({code.kind})" for code in module.forms))
    raise LinkError(
        f"{module.name} cannot be linked for {target}: it was built for {has}. "
        f"Compile it with -arch={target}, or link for its target."
    )


def modules_in(name: str, data: bytes, arch: Arch | None) -> Iterator[Module]:
    if data.startswith(_LTOIR_MAGIC) and len(data) >= _LTOIR_ARCH.size:
        number = _LTOIR_ARCH.unpack_from(data)[0] // 10
        yield Module(name, (Code("ltoir", arch or (Arch(number) if 50 <= number < 200 else None), lambda: data),))
    elif data.startswith(_fatbin.MAGIC):
        yield from _fatbin_modules(name, data)
    elif data.startswith(_elf.MAGIC):
        elf = Elf(data)
        if elf.is_cubin:
            yield Module(name, (Code("cubin", arch or elf.arch, lambda: data),))
        elif section := elf.section("__nv_relfatbin") or elf.section(".nv_fatbin"):
            yield from _fatbin_modules(name, section.data)
    elif data.startswith(ARCHIVE_MAGIC):
        for member_name, member in archive_members(data):
            if member.startswith((_elf.MAGIC, _fatbin.MAGIC, _LTOIR_MAGIC)):
                yield from modules_in(f"{name}({member_name})", member, None)
    elif data.startswith(b"!<thin>\n"):
        raise MalformedInput("it is a thin archive, which only names its objects. Link those instead")
    elif target := _PTX_TARGET.search(text := normalize(decode(data)).rstrip("\0")):
        yield Module(name, (Code("ptx", Arch.parse(target[1]), text.encode),))
    elif name.endswith((".cu", ".cuh", ".cpp", ".h")):
        raise MalformedInput("it is source code. Compile it into a fragment first")
    else:
        raise MalformedInput("it is not LTO-IR, PTX, a cubin, a fatbin, an object or an archive")


def _fatbin_modules(name: str, data: bytes) -> Iterator[Module]:
    def form(image: _fatbin.Image, fatbin: bytes) -> Code:
        if image.kind == "ltoir":
            return Code("ltoir", image.arch, lambda: fatbin, in_fatbin=True)
        return Code(
            image.kind, image.arch, (lambda: image.unpack().rstrip(b"\0")) if image.kind == "ptx" else image.unpack
        )

    for fatbin in _fatbin.split_fatbins(data):
        if forms := tuple(form(image, fatbin) for image in _fatbin.images(fatbin)):
            yield Module(name, forms)


def archive_members(data: bytes) -> Iterator[tuple[str, bytes]]:
    offset, long_names = len(ARCHIVE_MAGIC), b""
    while offset + 1 < len(data):
        name, size_field = data[offset : offset + 16].rstrip(), data[offset + 48 : offset + 58].strip()
        if not size_field.isdigit() or offset + 60 + int(size_field) > len(data):
            raise MalformedInput("the archive is damaged or cut short")
        size = int(size_field)
        content = data[offset + 60 : offset + 60 + size]
        offset += 60 + size + size % 2
        if name == b"//":
            long_names = content
        elif name[1:].isdigit() and name.startswith(b"/"):
            yield long_names[int(name[1:]) :].partition(b"/\n")[0].decode(errors="replace"), content
        elif not name.startswith(b"/"):
            yield name.rstrip(b"/").decode(errors="replace"), content
