"""Finds the public symbols of built files that have Thrust or CUB types in them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rtcx_lab.api.bundle import all_fragments, is_bundle
from rtcx_lab.api.handles import record_of
from rtcx_lab.cxx.type_text import parse_function
from rtcx_lab.cxx.unstable_types import belongs_to_the_libraries, replacement, unstable_names, without_tags
from rtcx_lab.engine.linker.abi.check import unstable_exports
from rtcx_lab.engine.linker.inputs.containers import ARCHIVE_MAGIC, archive_members, modules_in
from rtcx_lab.engine.linker.inputs.file_symbols import file_symbols
from rtcx_lab.formats import elf as _elf
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.elf import Elf, MalformedInput


@dataclass(frozen=True)
class Find:
    file: str
    symbol: str
    mangled: str
    type: str
    suggestion: str


def audit(file: str) -> Iterator[Find]:
    data = Path(file).read_bytes()
    if is_bundle(file):
        for fragment in all_fragments(file):
            for declaration, name in unstable_exports(record_of(fragment)):
                yield Find(
                    f"{file}:{fragment.name}", declaration.signature, declaration.mangled, name, replacement(name)
                )
        return
    for mangled in (*_host_symbols(data), *_device_symbols(file, data)):
        identity = demangle(mangled)
        if not belongs_to_the_libraries(parse_function(identity).name):
            for name in unstable_names(identity):
                yield Find(file, without_tags(identity), mangled, name, replacement(name))


def _host_symbols(data: bytes) -> Iterator[str]:
    members = [member for _, member in archive_members(data)] if data.startswith(ARCHIVE_MAGIC) else [data]
    for elf in (Elf(member) for member in members if member.startswith(_elf.MAGIC)):
        if not elf.is_cubin:
            yield from (s.name for s in elf.symbols if s.section is not None and s.binding != "local" and s.visible)


def _device_symbols(file: str, data: bytes) -> Iterator[str]:
    for module in modules_in(file, data, None):
        if (symbols := file_symbols(module)) is None:
            raise MalformedInput(
                "its symbols cannot be read. For LTO-IR, audit the fragment as Fragment.save writes it"
            )
        yield from (symbol.mangled for symbol in symbols)
