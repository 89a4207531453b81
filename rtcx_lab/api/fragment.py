"""A compiled piece of CUDA C++."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING

from rtcx_lab.api.kernel_holder import KernelHolder, collision_notes, unless_kernel
from rtcx_lab.api.symbols import Symbol, public_symbol
from rtcx_lab.cxx.interface import Interface
from rtcx_lab.engine.cache.cache import BuildCache, Built
from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.compiler.debug_layouts import debug_interface
from rtcx_lab.engine.compiler.header_timings import header_timings
from rtcx_lab.engine.compiler.weak_symbols import (
    WeakSymbols,
    list_weak_symbols,
    may_have_weak_symbols,
    read_weak_variables,
    users_variables,
)
from rtcx_lab.engine.headers.includes import MAIN, PRELUDE
from rtcx_lab.engine.linker.file_symbols import weak_symbols
from rtcx_lab.engine.linker.inputs import LinkInput
from rtcx_lab.engine.source_map import Places
from rtcx_lab.engine.toolchain.worker import Limits
from rtcx_lab.errors import Diagnostic
from rtcx_lab.util.digest import digest

if TYPE_CHECKING:
    from rtcx_lab.api.globals import Globals
    from rtcx_lab.api.kernel import Kernel
    from rtcx_lab.api.library import Library

_MAY_SYNC_THE_GRID = re.compile(r"this_grid|grid_group|envreg")


class Fragment(KernelHolder):
    """Made by `rtcx.compile` or `rtcx.load`, and never changed. Its kernels come from linking it alone, once."""

    def __init__(self, builder: FragmentBuilder, started: float, built: Built | None = None) -> None:
        self._builder = builder
        self._request = builder.unit.request
        self._built = built or builder.fetch()
        self._meta = self._built.artifact.meta
        self._created = started
        self._seconds = time.perf_counter() - started

    @property
    def name(self) -> str:
        return self._request.name

    @property
    def source(self) -> str:
        """Empty for a fragment from a bundle, which ships none."""
        return self._request.source

    @property
    def arch(self) -> str:
        return str(self._request.arch)

    @property
    def key(self) -> str:
        """A hash of all that decides the output."""
        return self._built.key

    @property
    def data(self) -> bytes:
        """LTO-IR, PTX, a cubin or a fatbin, as `output` chose."""
        return self._built.artifact.data

    @unless_kernel
    def header_timings(self) -> Mapping[str, float]:
        """Seconds for each included header, the costliest first. Asking compiles each one alone."""
        return self._header_timings

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        stored = [Diagnostic(*row) for row in self._meta["diagnostics"]]
        return self._places.shown([*stored, *collision_notes(Fragment, self.name, self._kernel_names())])

    @cached_property
    def provides(self) -> tuple[Symbol, ...]:
        """The kernels it defines, and the functions and variables that other fragments can use."""
        declarations = self._full_interface.declarations
        return tuple(public_symbol(d) for d in declarations if d.defined and (d.exported or d.kind == "kernel"))

    @cached_property
    def needs(self) -> tuple[Symbol, ...]:
        """What it uses and another fragment must define."""
        return tuple(public_symbol(d) for d in self._full_interface.declarations if not d.defined and d.exported)

    @property
    def ptx(self) -> str:
        """From a separate, relocatable compile: calls to other fragments are still calls."""
        return self._relocatable_ptx

    @property
    def kernels(self) -> Mapping[str, Kernel]:
        return self._library.kernels

    @property
    def globals(self) -> Globals:
        return self._library.globals

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `rtcx.load`, with the code, the signatures and the sources."""
        from rtcx_lab.api.bundle import write_bundle

        write_bundle(path, [self], {}, with_texts=True)

    def __getitem__(self, name: str) -> Kernel:
        return self._library[name]

    def __repr__(self) -> str:
        return f"<Fragment {self.name}: {self._request.output}, {self.arch}>"

    def _snapshot(self) -> Fragment:
        return self

    def _kernel_names(self) -> Collection[str]:
        return [d.name for d in self._interface.declarations if d.kind == "kernel" and d.defined]

    def _with_instance(self, name: str) -> Fragment:
        return Fragment(self._builder.with_instance(name), time.perf_counter())

    def _source_line(self, file: str | None, line: int | None) -> str | None:
        text = self._texts.get(file or "", "")
        return next(iter(text.split("\n")[line - 1 : line]), None) if text and line else None

    @cached_property
    def _header_timings(self) -> Mapping[str, float]:
        return MappingProxyType(header_timings(self._builder) if "_builder" in vars(self) else {})

    @cached_property
    def _texts(self) -> Mapping[str, str]:
        """The source and the user's headers that it reached, by the names that messages give them."""
        files = self._builder.unit.includes.files
        return {**{name: files[name].text for name in self._header_digests}, self.name: self.source}

    @property
    def _may_use_constant_memory(self) -> bool:
        texts = [*self._texts.values(), *self._request.options.all("define-macro")]
        return not self._texts or any("constant" in text for text in texts)

    @cached_property
    def _may_have_weak_symbols(self) -> bool:
        return may_have_weak_symbols(self._builder)

    @property
    def _weak_symbols(self) -> WeakSymbols | None:
        """Known from a second compile, if at all. Before Python 3.12, a cached_property would run one at a time."""
        if "_listed_symbols" not in vars(self):
            self._listed_symbols = list_weak_symbols(self._builder)
        return self._listed_symbols

    @cached_property
    def _weak_variables(self) -> Interface:
        symbols = weak_symbols(self.ptx) if self._weak_symbols is None else self._weak_symbols.directives
        return read_weak_variables(self._builder, users_variables(symbols))

    @cached_property
    def _header_digests(self) -> Mapping[str, str]:
        files = self._builder.unit.includes.files
        return {name: file.digest for name, file in files.items() if name not in (MAIN, PRELUDE)}

    @cached_property
    def _compiler_version(self) -> str:
        return self._builder.unit.toolchain.compiler.version

    @cached_property
    def _may_sync_grid(self) -> bool:
        """If not, a launch need not read the linked PTX to find out."""
        texts = [*self._texts.values(), *self._request.options.all("define-macro")]
        return any(map(_MAY_SYNC_THE_GRID.search, texts))

    @cached_property
    def _relocatable_ptx(self) -> str:
        is_own = self._request.output == "ptx"
        return (self.data if is_own else self._builder.relocatable_ptx().data).decode()

    @property
    def _link_settings(self) -> tuple[BuildCache, Limits]:
        """For the link of this fragment alone."""
        return self._builder.cache, self._builder.limits

    @cached_property
    def _interface(self) -> Interface:
        """Known from the compile itself. Classes are in it by name alone."""
        return Interface.from_json(self._meta["interface"])

    @cached_property
    def _debug_interface(self) -> Interface:
        """Known from a second compile: every layout, and every kernel however it came to be."""
        return debug_interface(self._builder, self._interface)

    @property
    def _full_interface(self) -> Interface:
        return self._interface if self._interface.resolved else self._debug_interface

    @cached_property
    def _places(self) -> Places:
        return self._builder.places(self._meta["file"])

    @cached_property
    def _link_input(self) -> LinkInput:
        # Two caches build one key with different paths in the line information.
        return LinkInput(
            self.name, self.data, digest(self.key + self._meta["file"]), self._request.options, self._request.arch
        )

    @property
    def _library(self) -> Library:
        if "_alone" not in vars(self):
            from rtcx_lab.api.library import Library
            from rtcx_lab.engine.linker.builder import LibraryBuilder

            started = time.perf_counter()
            # Two threads may both link, but they must end up with one set of globals.
            vars(self).setdefault("_alone", Library(LibraryBuilder.for_fragment(self), started))
        library: Library = vars(self)["_alone"]
        return library
