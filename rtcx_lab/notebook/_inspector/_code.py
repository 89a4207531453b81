"""Compiled code, read as listings. Nothing is compiled, linked or disassembled until it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cached_property

from rtcx_lab._fragment import Fragment
from rtcx_lab._library import Library
from rtcx_lab.analysis._listings import disassemble, symbols_reached
from rtcx_lab.analysis._opcodes import Language
from rtcx_lab.analysis._ptx_rows import PtxModule, reached
from rtcx_lab.analysis._rows import Row
from rtcx_lab.analysis._sass import live_registers, sass_rows, sections
from rtcx_lab.engine._demangle import demangle
from rtcx_lab.engine._elf import Elf
from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook._inspector._rebuilding import relocatable_cubin


class Code:
    """Its methods raise an `RtcxError` that says why, where a listing cannot be had."""

    def __init__(self, ptx: Callable[[], list[str]], cubin: Callable[[], bytes], sass: Callable[[], str]) -> None:
        self._ptx, self._cubin, self._sass = ptx, cubin, sass
        self._rows: dict[tuple[Language, str], list[Row]] = {}

    @staticmethod
    def linked(library: Library) -> Code:
        return Code(lambda: library._ptx_modules, lambda: library.cubin, lambda: library.sass)

    @staticmethod
    def unlinked(fragment: Fragment) -> Code:
        def cubin() -> bytes:
            return relocatable_cubin(fragment)

        return Code(lambda: [fragment.ptx], cubin, lambda: disassemble(cubin()))

    @cached_property
    def modules(self) -> list[PtxModule]:
        return [PtxModule(text) for text in self._ptx()]

    def rows(self, language: Language, symbol: str) -> list[Row]:
        """A function and those that it calls."""
        if (language, symbol) not in self._rows:
            self._rows[language, symbol] = self._ptx_rows(symbol) if language == "ptx" else self._sass_rows(symbol)
        return self._rows[language, symbol]

    def live_registers(self, section: str) -> dict[int, int]:
        return live_registers(self._life_ranges.get(section, ""))

    def machine_code(self, symbol: str) -> bytes:
        section = self._elf.section(f".text.{symbol}")
        return section.data if section else b""

    @cached_property
    def _elf(self) -> Elf:
        return Elf(self._cubin())

    def _ptx_rows(self, symbol: str) -> list[Row]:
        own = _spelled_in([name for module in self.modules for name in module.functions], symbol, "PTX")
        functions = ((module, name) for module, name in reached(self.modules, own) if name in module.functions)
        return [row for module, name in functions for row in module.rows(name)]

    def _sass_rows(self, symbol: str) -> list[Row]:
        names = symbols_reached(self._sections, _spelled_in(self._sections, symbol, "SASS"))
        return [row for name in names for row in sass_rows(self._sections[name], name)]

    @cached_property
    def _sections(self) -> dict[str, str]:
        return sections(self._sass())

    @cached_property
    def _life_ranges(self) -> dict[str, str]:
        return sections(disassemble(self._cubin(), live_registers=True))


def _spelled_in(symbols: Collection[str], symbol: str, language: str) -> str:
    """Each compile gives a `static` function another symbol."""
    identity = demangle(symbol)
    found = symbol if symbol in symbols else next((name for name in symbols if demangle(name) == identity), None)
    if found is None:
        raise RtcxError(f"The {language} has no code for {identity}.")
    return found
