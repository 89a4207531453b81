"""`rtcx-lab audit`: finds the public symbols of built files that have Thrust or CUB types in them."""

from __future__ import annotations

import json
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from rtcx_lab.cxx.type_text import parse_function
from rtcx_lab.cxx.unstable_types import belongs_to_the_libraries, replacement, unstable_names, without_tags
from rtcx_lab.engine.bundles.archive import is_bundle
from rtcx_lab.engine.bundles.reading import BundleReader
from rtcx_lab.engine.linker.abi.check import unstable_exports
from rtcx_lab.engine.linker.inputs.containers import ARCHIVE_MAGIC, archive_members, modules_in
from rtcx_lab.engine.linker.inputs.file_symbols import file_symbols
from rtcx_lab.errors import RtcxError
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


def run(parser: ArgumentParser, words: list[str]) -> int:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a saved fragment, bundle, cubin, object or library")
    parser.add_argument("--json", action="store_true", help="print JSON")
    arguments = parser.parse_args(words)
    finds: list[Find] = []
    failures = []
    for file in arguments.files:
        try:
            finds += dict.fromkeys(_audit(file))
        except (OSError, ValueError, RtcxError) as error:
            failures.append({"file": file, "error": str(getattr(error, "strerror", None) or error)})
    if arguments.json:
        print(json.dumps({"version": 1, "finds": list(map(asdict, finds)), "errors": failures}, indent=2))
    else:
        for find in finds:
            print(f"{find.file}: {find.symbol}\n  has {find.type}; use {find.suggestion}")
        for failure in failures:
            print(f"{failure['file']}: cannot be audited: {failure['error']}")
        if not finds and not failures:
            print("No public symbol has a Thrust or CUB type.")
    return 2 if failures else int(bool(finds))


def _audit(file: str) -> Iterator[Find]:
    data = Path(file).read_bytes()
    if is_bundle(file):
        for fragment in BundleReader(file).fragments():
            for declaration, name in unstable_exports(fragment):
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
