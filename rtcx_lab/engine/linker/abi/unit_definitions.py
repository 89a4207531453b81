"""Reads what one translation unit defines, in whichever form the link has it.

To read LTO-IR, the linker joins it with a generated kernel that takes the address of each symbol of interest. The PTX
that comes out has the unit's own code for those that it defines.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rtcx_lab.cxx.interface import Declaration, Interface
from rtcx_lab.cxx.layouts import argument_classes, is_from_library, with_layouts
from rtcx_lab.engine.cache.cache import BuildCache
from rtcx_lab.engine.cache.entry_file import Artifact
from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.engine.compiler.views import (
    full_interface,
    known_interface,
    may_have_weak_symbols,
    weak_symbols,
    weak_variables,
)
from rtcx_lab.engine.linker.abi.ptx_definitions import Fingerprint, fingerprints
from rtcx_lab.engine.linker.inputs.containers import LinkInput, choose_parts
from rtcx_lab.engine.linker.inputs.file_symbols import FileSymbol, Sizes, file_symbols, ptx_symbols
from rtcx_lab.engine.linker.inputs.units import TranslationUnit, compile_generated, link_input
from rtcx_lab.engine.toolchain import pool
from rtcx_lab.engine.toolchain.discovery import toolchain
from rtcx_lab.engine.toolchain.jobs import LinkJob
from rtcx_lab.engine.toolchain.worker import Limits, WorkerCrash
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.elf import Elf, MalformedInput
from rtcx_lab.formats.ptx.symbols import unused_variables, visible_symbols, weak_symbols_in
from rtcx_lab.formats.ptx.syntax import PtxSyntaxError
from rtcx_lab.tracing.ranges import span
from rtcx_lab.util.digest import digest, digest_json

Symbols = Mapping[str, str]
"""By mangled name, the PTX directive: `func`, `entry`, `global`, `const` or `shared`."""

_ROOT = "__rtcx_addresses"
_DIRECTIVES = {"function": "func", "kernel": "entry", "variable": "global"}
_DECLARATIONS = {
    "func": "__device__ void %s()",
    "global": "__device__ char %s[]",
    "const": "__constant__ char %s[]",
    "shared": "__shared__ char %s[]",
}
_HELPER = re.compile(r"_*cuda[A-Z_]|__nv|__cu")
_SYMBOL = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_COMPILER = re.compile(r"// Cuda compilation tools[^\n]*")
_DEBUG_TARGET = re.compile(r"\.target[^\n]*debug")


@dataclass(frozen=True, eq=False)
class ReadableUnit(TranslationUnit):
    """A translation unit whose definitions can be read, with the cache and limits for the builds that takes."""

    cache: BuildCache
    limits: Limits

    @cached_property
    def strong(self) -> Symbols:
        """Its non-weak definitions. Of kernels, only explicit specialisations, as no other can match a weak symbol."""
        if self.fragment:
            declarations = known_interface(self.fragment).declarations
            found = {d.mangled: _DIRECTIVES[d.kind] for d in declarations if d.defined and d.exported}
            if "global" in found.values() and _may_use_constant_memory(self.fragment):
                found |= visible_symbols(self.ptx or "")
        elif self.ptx is not None:
            found = visible_symbols(self.ptx)
        else:
            found = dict(self._cubin_symbols("global"))
        return {name: kind for name, kind in found.items() if kind != "entry" or "<" in demangle(name)}

    @cached_property
    def needed(self) -> Symbols:
        if self.fragment:
            declarations = known_interface(self.fragment).declarations
            return {d.mangled: _DIRECTIVES[d.kind] for d in declarations if d.exported and not d.defined}
        symbols = (symbol for symbol in file_symbols(self.module) or () if not symbol.defined)
        return {s.mangled: "func" if s.sizes and s.sizes.params is not None else "global" for s in symbols}

    def weak(self) -> Symbols | None:
        """Lists its weak symbols, or returns None if that is not possible. For LTO-IR it costs a debug compile."""
        if self.fragment and not may_have_weak_symbols(self.fragment):
            return {}
        if self.ltoir is None:
            return self.weak_in_output
        listed = weak_symbols(self.fragment) if self.fragment else None
        return None if listed is None else _of_interest(listed.directives)

    @cached_property
    def weak_in_output(self) -> Symbols:
        """The weak symbols that survive optimisation: variables, kernels, and functions that were not inlined."""
        return _of_interest(self._cubin_symbols("weak") if self.ptx is None else weak_symbols_in(self.ptx))

    def uses(self, variable: str) -> bool:
        """Whether its code may refer to a weak variable. Most constants are emitted and never read."""
        if self.fragment and self.is_ltoir and (listed := weak_symbols(self.fragment)):
            return variable not in listed.unused
        return self.ptx is None or variable not in unused_variables(self.ptx)

    @cached_property
    def ltoir(self) -> LinkInput | None:
        """Its code as LTO-IR. A source may be compiled again, since only code from the same tools can be compared."""
        item, fragment = link_input(self.part), self.fragment
        if self.is_ltoir:
            return replace(item, digest=self.key, changed=(self.module,))
        # A function can be renamed without a comparison. A kernel or a static variable cannot.
        needs_comparing = (kind == "entry" or name.startswith("_ZZ") for name, kind in self.weak_in_output.items())
        if fragment and fragment.builder and any(needs_comparing):
            builder = fragment.builder.as_ptx().with_request(output="ltoir")
            return LinkInput(item.name, builder.fetch("views").artifact.data, f"{item.digest}.ltoir", None, item.arch)
        return None

    @cached_property
    def reader(self) -> str:
        """Names the tools that made its code. Fingerprints are comparable only between units with the same reader."""
        if self.ltoir is not None:
            return "linker"
        if self.ptx is None:
            return "cubin"
        head = self.ptx[:2000]
        return f"{_COMPILER.findall(head)} {bool(_DEBUG_TARGET.search(head))}"

    def read(self, symbols: Symbols, optimised: bool = False) -> dict[str, Fingerprint] | None:
        """Fingerprints those of `symbols` that it defines. None if its code cannot be read."""
        if not symbols:
            return {}
        if self.ltoir is not None:
            return read_ltoir([self], symbols, self.strong, optimised)
        if self.ptx is None:
            return self._read_cubin(symbols)
        return self.read_ptx(symbols)

    def read_ptx(self, symbols: Symbols) -> dict[str, Fingerprint] | None:
        try:
            return fingerprints(self.ptx or "", symbols, self.strong.__contains__, self.is_state)
        except PtxSyntaxError:
            return None

    def variable(self, identity: str) -> Declaration | None:
        """Finds the declaration of a variable, or of a class in a weak variable's template arguments."""
        if self.fragment is None:
            return None
        found = weak_variables(self.fragment).by_identity.get(identity)
        return found or full_interface(self.fragment).by_identity.get(identity)

    def file_symbols(self, wanted: Symbols) -> list[FileSymbol] | None:
        """Lists a file's public symbols. For LTO-IR, only those that `wanted` and its own kernels reach."""
        listed, ltoir = file_symbols(self.module), self.is_ltoir and self.ltoir
        if listed is not None or not ltoir:
            return listed
        functions = {name: kind for name, kind in wanted.items() if kind == "func"}

        def find() -> list[FileSymbol] | None:
            if (ptx := _extracted([self], functions, None, False)) is None:
                return None
            # In the linker's PTX the wanted functions have lost their linkage, and are `void()` if unknown.
            symbols = ptx_symbols(ptx, functions)
            return [one for one in symbols if one.defined or one.mangled not in functions or one.sizes != Sizes((), 0)]

        rows = cached_for([self], "symbols", functions, find)
        return None if rows is None else [FileSymbol.from_json(row) for row in rows]

    @cached_property
    def debug_interface(self) -> Interface:
        """For a file that was compiled with `-G`, the types of what it defines."""
        if self.fragment or ".debug_info" not in (self.ptx or ""):
            return Interface()
        try:
            return with_layouts(Interface(), self.ptx or "", (), lambda path: path)
        except (ValueError, LookupError):  # another compiler's forms, or damage
            return Interface()

    def is_state(self, symbol: str) -> bool:
        """Whether a private variable may be written, so that each unit must keep its own."""
        identity = demangle(symbol)
        if "$" in symbol or identity.startswith("__") or is_from_library(identity):
            return False
        if self.fragment is None or symbol.startswith("_ZZ"):
            return True
        declaration = known_interface(self.fragment).by_identity.get(identity)
        return declaration is not None and not declaration.type.const

    @cached_property
    def _cubin(self) -> Elf | None:
        with contextlib.suppress(MalformedInput):  # the linker will say what is wrong with it
            if (code := self.module.best("cubin", self.target)) and (elf := Elf(code.load())).symbols:
                return elf
        return None

    def _cubin_symbols(self, binding: str) -> Symbols:
        symbols = (s for s in (self._cubin.symbols if self._cubin else ()) if s.binding == binding and s.section)
        return {symbol.name: _DIRECTIVES[symbol.kind] for symbol in symbols if symbol.kind in _DIRECTIVES}

    def _read_cubin(self, symbols: Symbols) -> dict[str, Fingerprint]:
        found = {}
        for symbol in self._cubin.symbols if self._cubin else ():
            if self._cubin and symbol.name in symbols and (section := self._cubin.section(symbol.section or "?")):
                end = symbol.offset + symbol.size
                code = digest(section.data[symbol.offset : end].rstrip(b"\0") + b"%d" % symbol.size)
                if symbol.kind == "variable":
                    is_table = symbol.name.startswith("_ZT") or "shared" in section.name
                    found[symbol.name] = Fingerprint("table" if is_table else "variable", code, code, symbol.size)
                else:
                    found[symbol.name] = Fingerprint("kernel" if symbol.kind == "kernel" else "function", code, code)
        return found


def read_ltoir(
    units: Sequence[ReadableUnit],
    symbols: Symbols,
    exported: Collection[str],
    optimised: bool,
    every_kernel: bool = False,
) -> dict[str, Fingerprint] | None:
    """Links the units, and fingerprints `symbols`. A use of an `exported` one counts by its name alone.

    None if the linker refuses.
    """
    kernels = None if every_kernel else [_ROOT, *(name for name, kind in symbols.items() if kind == "entry")]

    def find() -> dict[str, Fingerprint] | None:
        if (ptx := _extracted(units, symbols, kernels, optimised)) is None:
            return None
        listed = {**visible_symbols(ptx), **weak_symbols_in(ptx)} if every_kernel else {}
        names = {*symbols, *(name for name, kind in listed.items() if kind == "entry" and _ROOT not in name)}
        return fingerprints(ptx, names, exported.__contains__, units[0].is_state)

    found = cached_for(units, digest_json(["definitions", optimised, every_kernel, sorted(exported)]), symbols, find)
    return None if found is None else {name: Fingerprint(*row) for name, row in found.items()}


def _extracted(
    units: Sequence[ReadableUnit], symbols: Symbols, kernels: Sequence[str] | None, optimised: bool
) -> str | None:
    """Links LTO-IR to PTX, cut down to what `kernels` reach, or whole for None. Symbols may be undefined."""
    first, target = units[0], units[0].target
    roots = compile_generated(
        "addresses", _addresses(symbols), "ltoir", target, first.cache, first.limits, may_drop_lines=True
    )
    # Of two declarations the first counts, and those of the roots have made-up types.
    inputs = [*(unit.ltoir for unit in units if unit.ltoir), roots]
    parts = choose_parts(inputs, target)
    assert isinstance(parts, list)
    flags = [f"-arch={target}", "-lto", "-ptx", "-no-cache", "-lineinfo", "-O3" if optimised else "-O0"]
    flags += [f"-kernels-used={name}" for name in kernels or ()]
    job = LinkJob(toolchain(first.cache).linker.path, tuple(parts), tuple(flags))
    try:
        with span("link", first.module.name, "definitions"):
            data = pool.linkers.run(job, first.limits, f"Reading '{inputs[0].name}'").data
    except WorkerCrash:
        return None
    return None if data is None else data.decode(errors="replace")


def cached_for(units: Sequence[ReadableUnit], output: str, symbols: Symbols, find: Callable[[], Any]) -> Any:
    """Caches what `find` learns about these units, as JSON."""
    first = units[0]
    recipe = {
        "output": output,
        "inputs": [(unit.name, unit.key) for unit in units],
        "symbols": digest_json(sorted(symbols.items())),
        "target": str(first.target),
        "linker": toolchain(first.cache).linker.identity,
    }
    built = first.cache.fetch(
        "views", first.module.name, recipe, lambda: Artifact(b"", {"found": find()}), first.limits.seconds
    )
    return built.artifact.meta["found"]


def _may_use_constant_memory(fragment: CompiledFragment) -> bool:
    return not fragment.texts or any("constant" in text for text in fragment.texts_and_macros)


def _of_interest(symbols: Symbols) -> Symbols:
    """Drops the compiler's helpers, and CUDA's hundreds of constants that do not depend on the user's classes."""

    def is_cudas(name: str) -> bool:
        return is_from_library(identity := demangle(name)) and not argument_classes(identity)

    return {
        name: kind
        for name, kind in symbols.items()
        if not _HELPER.match(name) and (kind in ("func", "entry") or not is_cudas(name))
    }


def _addresses(symbols: Symbols) -> str:
    names = [name for name in sorted(symbols) if symbols[name] in _DECLARATIONS and _SYMBOL.fullmatch(name)]
    lines = ["namespace __rtcx_roots {", *(f'extern "C" {_DECLARATIONS[symbols[name]] % name};' for name in names)]
    # Shared memory that one kernel alone uses would become a local of that kernel.
    for kernel, taken in ((_ROOT, names), (f"{_ROOT}_again", [name for name in names if symbols[name] == "shared"])):
        stores = (f"__rtcx_out[{index}] = (void*)&{name};" for index, name in enumerate(taken))
        lines += [f'extern "C" __global__ void {kernel}(void** __rtcx_out) {{', *stores, "}"]
    return "\n".join([*lines, "}"])
