"""Converts a compiled fragment to the parts that a bundle stores, and back."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from rtcx_lab.cxx.interface import Interface
from rtcx_lab.engine.bundles.archive import json_bytes
from rtcx_lab.engine.cache.cache import Built
from rtcx_lab.engine.cache.entry_file import Artifact
from rtcx_lab.engine.compiler import views
from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.engine.compiler.request import CompileRequest
from rtcx_lab.engine.compiler.views import WeakSymbols
from rtcx_lab.engine.source_map import SourceMap
from rtcx_lab.engine.toolchain.options import Options
from rtcx_lab.errors import Diagnostic
from rtcx_lab.formats.arch import Arch
from rtcx_lab.util.digest import digest

PARTS = ("code", "ptx", "record", "interface", "layouts")
"""What every stored fragment has. `texts` is the one part that it may lack."""
# Not stored: they have been applied to the code already, and their values may be private.
_PREPROCESSOR_OPTIONS = ("define-macro", "undefine-macro", "include-path", "pre-include", "compiler-options")


def index_row(fragment: CompiledFragment) -> dict[str, Any]:
    target, compiler = str(fragment.arch), fragment.compiler_version
    return {"name": fragment.name, "target": target, "output": fragment.output, "compiler": compiler}


def stored_parts(fragment: CompiledFragment, with_texts: bool) -> dict[str, bytes]:
    """Serializes a fragment. The PTX, the layouts and the weak symbols each cost another compile."""
    record = {
        "key": fragment.key,
        "options": fragment.options.without(*_PREPROCESSOR_OPTIONS).items,
        "instantiate": fragment.request.instantiate,
        "diagnostics": [
            [d.severity, d.message, d.file, d.line, d.column, d.source_line if with_texts else None]
            for d in fragment.diagnostics
        ],
        "spills": fragment.spills,
        "files": dict(fragment.source_map.names),
        "lines_above": dict(fragment.source_map.lines_above) if with_texts else {},
        "header_digests": dict(fragment.header_digests),
        "may_sync_grid": views.may_sync_grid(fragment),
        "weak_symbols": views.weak_symbols(fragment),
        "weak_variables": views.weak_variables(fragment).to_json(),
    }
    parts = {
        "code": fragment.code,
        "ptx": views.relocatable_ptx(fragment).encode(),
        "record": json_bytes(record),
        "interface": json_bytes(fragment.interface.to_json()),
        "layouts": json_bytes(views.debug_interface(fragment).to_json()),
    }
    return {**parts, "texts": json_bytes(dict(fragment.texts))} if with_texts else parts


def saved_fragment(row: Mapping[str, Any], arch: Arch, parts: Mapping[str, bytes], seconds: float) -> CompiledFragment:
    """The inverse of `index_row` and `stored_parts`. The result has no builder, so its views come filled in."""
    name, record, texts = row["name"], json.loads(parts["record"]), dict(json.loads(parts.get("texts", b"{}")))
    options = Options(tuple((option, value) for option, value in record["options"]))
    instances = tuple(record["instantiate"])
    source_map = SourceMap(dict(record["files"]), dict(record["lines_above"]))
    meta = {"spills": dict(record["spills"]), "interface": json.loads(parts["interface"])}
    Interface.from_json(meta["interface"])  # a malformed one must fail now, while the bundle is being read
    # The first release stored neither.
    weak, variables = record.get("weak_symbols"), record.get("weak_variables")
    return CompiledFragment(
        name=name,
        request=CompileRequest(name, texts.get(name, ""), "", arch, row["output"], options, instantiate=instances),
        built=Built(record["key"], Artifact(parts["code"], meta), "disk"),
        # Hash the contents; don't trust the stored key.
        digest=digest(" ".join(digest(parts[part]) for part in PARTS)),
        diagnostics=source_map.shown(Diagnostic(*stored) for stored in record["diagnostics"]),
        source_map=source_map,
        texts=texts,
        header_digests=dict(record["header_digests"]),
        compiler_version=row["compiler"],
        seconds=seconds,
        views={
            views.relocatable_ptx: parts["ptx"].decode(),
            views.debug_interface: Interface.from_json(json.loads(parts["layouts"])),
            views.may_sync_grid: bool(record["may_sync_grid"]),
            views.may_have_weak_symbols: not weak or bool(weak[0]),
            views.weak_symbols: WeakSymbols(dict(weak[0]), list(weak[1])) if weak else None,
            views.weak_variables: Interface.from_json(variables) if variables else Interface(),
        },
    )
