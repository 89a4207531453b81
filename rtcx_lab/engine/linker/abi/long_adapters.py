"""Joins a symbol that one input spells with `long` to its definition with `long long`, and the other way round.

The two types have one layout but two mangled names, and `int64_t` is either, depending on who typedefs it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rtcx_lab.cxx.interface import Declaration
from rtcx_lab.cxx.types import CType
from rtcx_lab.engine.compiler.views import debug_interface, known_interface
from rtcx_lab.engine.linker.abi.adapter_source import adapter_source, can_adapt
from rtcx_lab.engine.linker.inputs.file_symbols import file_symbols, ptx_symbols
from rtcx_lab.engine.linker.inputs.units import TranslationUnit
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.ptx.symbols import visible_symbols, weak_symbols_in

_LONG = re.compile(r"\blong\b|\du?ll?\b")
_LONG_LONG = re.compile(r"(?<=\blong) long\b|(?<=\dl)l\b|(?<=\dul)l\b")


@dataclass
class Adapters:
    definitions: dict[str, str] = field(default_factory=dict)
    """Maps each needed identity to the defined one that serves it."""
    source: str = ""
    """Functions that pass their arguments on. Link-time optimisation inlines them."""
    renames: dict[str, dict[str, str]] = field(default_factory=dict)
    """Used where a function cannot adapt the symbol, as for a variable."""


class _Symbol(NamedTuple):
    unit: TranslationUnit
    identity: str
    mangled: str
    defined: bool
    declaration: Declaration | None = None

    def linker_name(self) -> str:
        if self.mangled != self.identity:
            return self.mangled
        names = (symbol.mangled for symbol in ptx_symbols(self.unit.ptx or ""))
        return next((name for name in names if demangle(name) == self.identity), "")

    def function_type(self) -> CType | None:
        fragment, declaration = self.unit.fragment, self.declaration
        if declaration is None or declaration.kind != "function" or fragment is None:
            return None
        if not can_adapt(declaration.type):
            declaration = debug_interface(fragment).by_identity.get(self.identity, declaration)
        return declaration.type if can_adapt(declaration.type) else None


def with_one_long(identity: str) -> str:
    return _LONG_LONG.sub("", identity)


def long_adapters(units: Sequence[TranslationUnit]) -> Adapters:
    """Adapts each symbol that nothing defines, if exactly one other spelling of it is defined."""
    if len(units) < 2:
        return Adapters()
    symbols = [symbol for unit in units for symbol in _symbols(unit) if _LONG.search(symbol.identity)]
    defined = {symbol.identity: symbol for symbol in symbols if symbol.defined}
    missing = [symbol for symbol in symbols if symbol.identity not in defined]
    near = {with_one_long(identity) for identity in defined}
    if any("<" in symbol.identity or with_one_long(symbol.identity) not in near for symbol in missing):
        defined = {symbol.identity: symbol for unit in units for symbol in _defined_in_ptx(unit)} | defined
    spellings: dict[str, list[_Symbol]] = {}
    for symbol in defined.values() if missing else ():
        spellings.setdefault(with_one_long(symbol.identity), []).append(symbol)

    adapters, functions = Adapters(), {}
    for user in missing:
        candidates = spellings.get(with_one_long(user.identity), [])
        if user.identity in defined or len(candidates) != 1:
            continue
        needed, provided = user.linker_name(), candidates[0].linker_name()
        if not (needed and provided):
            continue
        adapters.definitions[user.identity] = candidates[0].identity
        if ctype := user.function_type() or candidates[0].function_type():
            functions[needed] = provided, ctype
        else:
            adapters.renames.setdefault(user.unit.key, {})[needed] = provided
    adapters.source = adapter_source(functions)
    return adapters


def _symbols(unit: TranslationUnit) -> Iterator[_Symbol]:
    if unit.fragment:
        declarations = known_interface(unit.fragment).declarations
        yield from (_Symbol(unit, d.identity, d.mangled, d.defined, d) for d in declarations if d.exported)
    else:
        yield from (_Symbol(unit, demangle(s.mangled), s.mangled, s.defined) for s in file_symbols(unit.module) or ())


def _defined_in_ptx(unit: TranslationUnit) -> Iterator[_Symbol]:
    """Lists definitions from the PTX, which also has explicit instantiations that no interface exports."""
    names = [*weak_symbols_in(unit.ptx or ""), *visible_symbols(unit.ptx or "")]
    return (_Symbol(unit, demangle(name), name, True) for name in names)
