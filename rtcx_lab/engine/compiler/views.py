"""Facts about a compiled fragment that may cost another compile. A saved fragment is loaded with all of them."""

from __future__ import annotations

import re

from rtcx_lab.cxx.interface import Interface
from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.compiler.debug_layouts import read_debug_interface
from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.engine.compiler.weak_symbols import WeakSymbols, list_weak_symbols, read_weak_variables, users_variables
from rtcx_lab.engine.record import view
from rtcx_lab.formats.ptx.symbols import weak_symbols_in

_MAY_SYNC_THE_GRID = re.compile(r"this_grid|grid_group|envreg")
# C++ makes nothing weak without one of these, except what the compiler supplies to every source alike.
_MAY_BE_WEAK = re.compile(r"inline|template|struct|class|union|enum|const(?:expr|eval)|auto|weak|##|\\\n\w")


@view
def relocatable_ptx(fragment: CompiledFragment) -> str:
    """PTX in which calls to other fragments are still calls."""
    built = fragment.built if fragment.output == "ptx" else _builder(fragment).as_ptx().fetch("views")
    return built.artifact.data.decode()


@view
def debug_interface(fragment: CompiledFragment) -> Interface:
    """Every symbol and every layout, from a debug compile."""
    return read_debug_interface(_builder(fragment), fragment.interface)


def full_interface(fragment: CompiledFragment) -> Interface:
    """The cheapest interface that has every symbol and every layout."""
    return fragment.interface if fragment.interface.resolved else debug_interface(fragment)


def known_interface(fragment: CompiledFragment) -> Interface:
    """The cheapest interface that has every symbol."""
    return fragment.interface if fragment.interface.complete else debug_interface(fragment)


@view
def may_have_weak_symbols(fragment: CompiledFragment) -> bool:
    """Judges by the text alone, which spares a plain function the debug compile."""
    unit = _builder(fragment).unit
    return unit.includes.toolkit is not None or any(map(_MAY_BE_WEAK.search, unit.originals))


@view
def weak_symbols(fragment: CompiledFragment) -> WeakSymbols | None:
    """None if they cannot be listed."""
    return list_weak_symbols(_builder(fragment)) if may_have_weak_symbols(fragment) else WeakSymbols({}, [])


@view
def weak_variables(fragment: CompiledFragment) -> Interface:
    """The types of the user's inline variables and variable templates."""
    listed = weak_symbols(fragment)
    symbols = weak_symbols_in(relocatable_ptx(fragment)) if listed is None else listed.directives
    return read_weak_variables(_builder(fragment), users_variables(symbols))


@view
def may_sync_grid(fragment: CompiledFragment) -> bool:
    """Judges by the text alone. If false, a launch need not read the linked PTX to find out."""
    return any(map(_MAY_SYNC_THE_GRID.search, fragment.texts_and_macros))


def _builder(fragment: CompiledFragment) -> FragmentBuilder:
    assert fragment.builder is not None
    return fragment.builder
