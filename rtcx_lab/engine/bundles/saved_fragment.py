"""A fragment that stands alone, with no source to build from, and its stored form."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NoReturn

from rtcx_lab.api.fragment import Fragment
from rtcx_lab.cxx.interface import Interface
from rtcx_lab.engine import defaults
from rtcx_lab.engine.bundles.archive import json_bytes
from rtcx_lab.engine.cache.cache import BuildCache, Built, default_cache
from rtcx_lab.engine.cache.store import Artifact
from rtcx_lab.engine.compiler.compile import CompileRequest
from rtcx_lab.engine.compiler.weak_symbols import WeakSymbols
from rtcx_lab.engine.linker.inputs import LinkInput
from rtcx_lab.engine.source_map import Places
from rtcx_lab.engine.toolchain.options import Options
from rtcx_lab.engine.toolchain.worker import Limits
from rtcx_lab.errors import Diagnostic, UnknownNameError
from rtcx_lab.formats.arch import Arch
from rtcx_lab.util.digest import digest

PARTS = ("code", "ptx", "record", "interface", "layouts")
"""What every stored fragment has. `texts` is the one part that it may lack."""
# Their work is in the code already, and their values may be private.
_PREPROCESSOR_OPTIONS = ("define-macro", "undefine-macro", "include-path", "pre-include", "compiler-options")


def stored_parts(fragment: Fragment, with_texts: bool) -> dict[str, bytes]:
    """Takes more compiles: for the PTX, the layouts and the weak symbols."""
    diagnostics = (Diagnostic(*row) for row in fragment._meta["diagnostics"])
    record = {
        "key": fragment.key,
        "options": fragment._request.options.without(*_PREPROCESSOR_OPTIONS).items,
        "instantiate": fragment._request.instantiate,
        "diagnostics": [
            [d.severity, d.message, d.file, d.line, d.column, d.source_line if with_texts else None]
            for d in diagnostics
        ],
        "spills": fragment._meta["spills"],
        "files": dict(fragment._places.names),
        "lines_above": dict(fragment._places.lines_above) if with_texts else {},
        "header_digests": dict(fragment._header_digests),
        "may_sync_grid": fragment._may_sync_grid,
        "weak_symbols": fragment._weak_symbols,
        "weak_variables": fragment._weak_variables.to_json(),
    }
    parts = {
        "code": fragment.data,
        "ptx": fragment.ptx.encode(),
        "record": json_bytes(record),
        "interface": json_bytes(fragment._interface.to_json()),
        "layouts": json_bytes(fragment._debug_interface.to_json()),
    }
    return {**parts, "texts": json_bytes(dict(fragment._texts))} if with_texts else parts


class SavedFragment(Fragment):
    """All that a compiled fragment works out on demand, this one was given."""

    def __init__(self, row: Mapping[str, Any], arch: Arch, parts: Mapping[str, bytes], seconds: float) -> None:
        name, record = row["name"], json.loads(parts["record"])
        self._texts = dict(json.loads(parts.get("texts", b"{}")))
        self._request = CompileRequest(
            name=name,
            source=self._texts.get(name, ""),
            base="",
            arch=arch,
            output=row["output"],
            options=Options(tuple((option, value) for option, value in record["options"])),
            instantiate=tuple(record["instantiate"]),
        )
        diagnostics = [Diagnostic(*stored)._row() for stored in record["diagnostics"]]
        self._meta = {"diagnostics": diagnostics, "spills": dict(record["spills"])}
        self._built = Built(record["key"], Artifact(parts["code"], self._meta), "disk")
        self._seconds = seconds
        self._relocatable_ptx = parts["ptx"].decode()
        self._interface = Interface.from_json(json.loads(parts["interface"]))
        self._debug_interface = Interface.from_json(json.loads(parts["layouts"]))
        self._places = Places(dict(record["files"]), dict(record["lines_above"]))
        self._compiler_version = row["compiler"]
        self._header_digests = dict(record["header_digests"])
        self._may_sync_grid = bool(record["may_sync_grid"])
        # The first release stored neither.
        weak, variables = record.get("weak_symbols"), record.get("weak_variables")
        self._listed_symbols = WeakSymbols(dict(weak[0]), list(weak[1])) if weak else None
        self._weak_variables = Interface.from_json(variables) if variables else Interface()
        self._may_have_weak_symbols = self._weak_symbols is None or bool(self._weak_symbols.directives)
        # A file's word for its own key is no ground for a cache hit: only its content is.
        content = digest(" ".join(digest(parts[part]) for part in PARTS))
        self._link_input = LinkInput(name, self.data, content, self._request.options, arch)

    @property
    def _link_settings(self) -> tuple[BuildCache, Limits]:
        return default_cache(), defaults.limits(None)

    def _with_instance(self, name: str) -> NoReturn:
        raise UnknownNameError(
            f"'{self.name}' was built ahead of time, without {name}. "
            f"Its instances: {', '.join(self._interface.instances) or 'none'}. "
            "To add one, list it under instantiate and build it again."
        )
