"""The data of the link graph: who provides each symbol, who needs it, and what the link did with it."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rtcx_lab.api.handles import record_of
from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.engine.compiler.views import relocatable_ptx
from rtcx_lab.engine.linker.image import LinkedImage
from rtcx_lab.engine.linker.inputs.file_symbols import file_symbols
from rtcx_lab.engine.linker.inputs.units import Part
from rtcx_lab.errors import RtcxError
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.ptx_rows import PtxModule, reached
from rtcx_lab.views.inspector.build import Build, declarations


@dataclass
class _Input:
    name: str
    kind: str
    provides: dict[str, str] = field(default_factory=dict)
    """Each symbol's signature, by its identity."""
    needs: dict[str, str] = field(default_factory=dict)
    is_readable: bool = True


def link_graph(build: Build) -> dict[str, Any]:
    """Return the graph. `users` index `inputs`. `unresolved` are the needs that no input is known to provide."""
    parts = record_of(build.library).parts if build.library else build.fragments
    inputs = [_read(part) for part in parts]
    adapted = record_of(build.library).plan.adapters.definitions if build.library else {}
    users: dict[str, list[int]] = defaultdict(list)
    for index, item in enumerate(inputs):
        for identity in item.needs:
            users[adapted.get(identity, identity)].append(index)
    fates = _Fates(build, record_of(build.library)) if build.library else None

    def symbol(identity: str, signature: str, fate: tuple[str, str]) -> dict[str, Any]:
        return {"signature": signature, "users": users.get(identity, []), "fate": fate[0], "detail": fate[1]}

    def fate(identity: str) -> tuple[str, str]:
        return fates.of(identity, identity in users) if fates else ("unlinked", "A link decides what becomes of it.")

    provided = {identity for item in inputs for identity in item.provides}
    provided |= adapted.keys()
    lacking = {key: text for item in inputs for key, text in item.needs.items() if key not in provided}
    missing = ("missing", "Another fragment must provide it.")
    return {
        "inputs": [
            {
                "name": item.name,
                "kind": item.kind,
                "readable": item.is_readable,
                "symbols": [symbol(identity, text, fate(identity)) for identity, text in item.provides.items()],
            }
            for item in inputs
        ],
        "unresolved": [symbol(key, text, fate(key) if fates else missing) for key, text in lacking.items()],
    }


def _read(part: Part) -> _Input:
    if isinstance(part, CompiledFragment):
        item = _Input(part.name, part.output)
        for declaration in declarations(part):
            if declaration.exported or declaration.kind == "kernel":
                (item.provides if declaration.defined else item.needs)[declaration.identity] = declaration.signature
        return item
    item = _Input(os.path.basename(part.name), part.kind)
    for symbols in map(file_symbols, part.modules):
        item.is_readable &= symbols is not None
        for symbol in symbols or ():
            (item.provides if symbol.defined else item.needs)[demangle(symbol.mangled)] = demangle(symbol.mangled)
    item.needs = {identity: text for identity, text in item.needs.items() if identity not in item.provides}
    return item


class _Fates:
    def __init__(self, build: Build, image: LinkedImage) -> None:
        self._kernels, self._parts = build.kernels, image.parts
        self._identities = {kernel.identity for kernel in build.kernels}
        self._variables = set(map(demangle, image.code.variables))
        self._called = set(map(demangle, image.code.functions))
        self._all_variables = {d.identity for f in build.fragments for d in declarations(f) if d.kind == "variable"}
        self._inlined: dict[str, list[str]] = {}
        with suppress(RtcxError):
            self._inlined = self._kernels_using(build.code.modules if build.code else (), only_inlined=True)

    def of(self, identity: str, is_needed: bool) -> tuple[str, str]:
        if identity in self._identities:
            return "kernel", "It can be launched."
        if identity in self._variables:
            return "kept", "It is a variable of the library."
        if identity in self._called:
            return "called", "It is still a call: it was not inlined."
        if identity in self._all_variables:
            return "dropped", "The library has no such variable."
        if kernels := self._inlined.get(identity):
            return "inlined", f"Its code is in {', '.join(kernels)}."
        # Line information misses a function that left no instruction of its own.
        if is_needed and (kernels := self._used_before_link.get(identity)):
            return "inlined", f"{', '.join(kernels)} used it, and no call is left."
        if not all(isinstance(part, CompiledFragment) or part.kind != "ltoir" for part in self._parts):
            return "gone", "It was inlined or dropped. An LTO-IR file does not show what it calls."
        return "dropped", "No kernel holds any of its code."

    @cached_property
    def _used_before_link(self) -> dict[str, list[str]]:
        modules = []
        for part in self._parts:
            with suppress(RtcxError):
                modules += [PtxModule(relocatable_ptx(part))] if isinstance(part, CompiledFragment) else []
        return self._kernels_using(modules, only_inlined=False)

    def _kernels_using(self, modules: Sequence[PtxModule], only_inlined: bool) -> dict[str, list[str]]:
        symbols = {demangle(name): name for module in modules for name in module.functions}
        kernels: dict[str, dict[str, None]] = defaultdict(dict)
        for kernel in self._kernels:
            for module, name in reached(modules, symbols.get(kernel.identity, "")):
                for used in module.inlined(name) | (set() if only_inlined else {name}):
                    kernels[demangle(used)][kernel.name] = None
        return {identity: list(names) for identity, names in kernels.items()}
