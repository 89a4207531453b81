"""`rtcx-lab inspect`: prints a file's symbols, resources, PTX or SASS."""

from __future__ import annotations

import json
import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rtcx_lab.api import functions
from rtcx_lab.api.fragment import Fragment
from rtcx_lab.api.handles import kernels_of, record_of
from rtcx_lab.api.library import Library
from rtcx_lab.cli.arguments import parse_with_nvcc_options
from rtcx_lab.engine.bundles.archive import SUFFIX, is_bundle
from rtcx_lab.engine.bundles.reading import BundleReader, split_reference
from rtcx_lab.engine.parallel import map_over_cores
from rtcx_lab.errors import LinkError, RtcxError
from rtcx_lab.formats.arch import Arch
from rtcx_lab.util.amounts import size_text
from rtcx_lab.util.tables import Table

_REPORT_VERSION = 1
_SOURCES = (".cu", ".cuh", ".cpp")
_RESOURCES = ("registers", "shared_bytes", "stack_bytes", "spill_bytes")


def run(parser: ArgumentParser, words: list[str]) -> int:
    add = parser.add_argument
    add("file", metavar="FILE", help="a bundle, BUNDLE.rtcx:NAME, a .cu file, or any file that can be linked")
    add("--ptx", action="store_true", help="print PTX")
    add("--sass", action="store_true", help="print SASS")
    add("--json", action="store_true", help="print JSON, with the PTX and SASS if they are asked for")
    add("--arch", "-arch", metavar="sm_90", help="for this target; by default a bundle shows all its own")
    add("--link", action="append", default=[], metavar="FILE", help="link it with this, which defines what it needs")
    parser.epilog = "Other options are the compiler's, for .cu files."
    arguments = parse_with_nvcc_options(parser, words, ("--ptx", "--sass", "--json", "--arch", "-arch", "--link"))
    listings = [kind for kind in ("ptx", "sass") if getattr(arguments, kind)]
    report = _describe(arguments.file, arguments.arch, arguments.link, arguments.compiler_options, listings)
    if arguments.json or not listings:
        print(json.dumps(report, indent=2) if arguments.json else _as_text(report))
        return 0
    for item in report["fragments"]:
        for kind in filter(item.get, listings):
            print(f"// {item['name']}, {item['target']}\n{item[kind]}")
    missing = [item for item in report["fragments"] if any(item[kind] is None for kind in listings)]
    for item in missing:
        print(f"{item['name']}, {item['target']}: {item['unlinked']}", file=sys.stderr)
    if len(missing) == len(report["fragments"]):
        raise LinkError(f"{arguments.file} has no {' and '.join(listings).upper()} to show.")
    return 0


def _describe(
    word: str, arch: str | None, others: Sequence[str], options: Sequence[str], listings: Sequence[str]
) -> dict[str, Any]:
    """Return the report as JSON data. `others` are linked with each fragment; `listings` can hold ptx and sass."""
    if arch is not None and Arch.parse(arch) is None:
        raise RtcxError(f"--arch takes one target, such as sm_90, not {arch!r}.")
    if options and not any(file.lower().endswith(_SOURCES) for file in (word, *others)):
        raise RtcxError(f"Unexpected {options[0]}: compiler options are for .cu files, and {word} is compiled already.")

    def compiled(file: str, target: str | None) -> Fragment | str:
        return functions.compile(Path(file), arch=target, options=options) if file.lower().endswith(_SOURCES) else file

    def described(part: Fragment | str) -> dict[str, Any]:
        target = arch or (part.arch if isinstance(part, Fragment) else None)
        inputs = [part, *(compiled(file, target) for file in others)]
        try:
            return _facts(part, functions.link(inputs, arch=target), listings, linked_alone=not others)
        except LinkError:
            if isinstance(part, str) or others or not part.needs:
                raise
            return _facts(part, None, listings, linked_alone=True)

    path, name = split_reference(word)
    bundle = BundleReader(path) if path.endswith(SUFFIX) or is_bundle(path) else None
    parts: Sequence[Fragment | str] = _chosen(bundle, name, arch) if bundle else [compiled(path, arch)]
    headers = list(bundle.headers) if bundle else []
    return {"version": _REPORT_VERSION, "file": path, "fragments": map_over_cores(described, parts), "headers": headers}


def _as_text(report: dict[str, Any]) -> str:
    blocks = []
    for item in report["fragments"]:
        compiler = item["compiler"] and f"NVRTC {item['compiler']}"
        heading = " · ".join(filter(None, [item["name"], item["target"], item["output"], compiler]))
        rows = [f"{role:8}  {symbol}" for role in ("provides", "needs") for symbol in item[role]]
        if item["kernels"]:
            kernels = [
                (kernel["name"], *("?" if kernel[part] is None else str(kernel[part]) for part in _RESOURCES))
                for kernel in item["kernels"]
            ]
            columns = ("kernel", *(part.replace("_", " ") for part in _RESOURCES))
            rows += Table(columns, kernels, [0]).text().split("\n")
        rows += filter(None, [item["unlinked"]])
        blocks.append("\n  ".join([f"{heading} · {size_text(item['size'])}", *rows]))
    if report["headers"]:
        blocks.append("\n  ".join(["headers", *report["headers"]]))
    return "\n\n".join(blocks) or f"{report['file']} is an empty bundle."


def _chosen(bundle: BundleReader, name: str | None, arch: str | None) -> list[Fragment]:
    if (target := Arch.parse(arch)) is not None:
        return [Fragment(bundle.best(each, target, target)) for each in ([name] if name else bundle.rows)]
    return [Fragment(record) for record in bundle.fragments(name)]


def _facts(
    part: Fragment | str, library: Library | None, listings: Sequence[str], linked_alone: bool
) -> dict[str, Any]:
    fragment = part if isinstance(part, Fragment) else None
    facts: dict[str, Any] = {
        "name": fragment.name if fragment else part,
        "target": str(record_of(library).code.arch) if library else fragment and fragment.arch,
        "output": fragment and record_of(fragment).output,
        "compiler": fragment and record_of(fragment).compiler_version,
        "size": len(part.data) if isinstance(part, Fragment) else os.path.getsize(os.path.expanduser(part)),
        "provides": [str(symbol) for symbol in fragment.provides] if fragment else [],
        "needs": [str(symbol) for symbol in fragment.needs] if fragment else [],
        "kernels": [
            {
                "name": kernel.name,
                "params": [{**vars(param), "type": str(param.type)} for param in kernel.params],
                **{part: getattr(kernel, part) for part in _RESOURCES},
            }
            for kernel in (kernels_of(library) if library else ())
        ],
        "unlinked": None
        if library
        else "Its resources and SASS come with a link: give what it needs with --link FILE.",
    }
    if "ptx" in listings:
        # A link drops the functions that no kernel calls.
        linked = library and (not fragment or not linked_alone or kernels_of(library))
        facts["ptx"] = library.ptx if library and linked else fragment and fragment.ptx
    if "sass" in listings:
        facts["sass"] = library and library.sass
    return facts
