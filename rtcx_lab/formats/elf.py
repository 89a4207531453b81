"""Reads the sections and symbols of a 64-bit ELF file: a cubin, or a host object that holds one.

pyelftools does this too, but takes milliseconds that every edit would pay.
"""

from __future__ import annotations

import re
import struct
from functools import cached_property
from typing import NamedTuple

from rtcx_lab.formats.arch import Arch

MAGIC = b"\x7fELF"
_HEADER = struct.Struct("<4sBBxxB7xHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATIONS = {".rel": struct.Struct("<Q4xI"), ".rela": struct.Struct("<Q4xIq")}
_CUDA_MACHINE, _RELOCATABLE, _SYMBOL_TABLE, _NO_BITS, _DYNAMIC_SYMBOLS = 190, 1, 2, 8, 11
_KERNEL_FLAG, _OLD_ACCELERATED_FLAG = 0x10, 0x800
_KINDS = {1: "variable", 2: "function", 13: "variable"}
_BINDINGS = {0: "local", 1: "global", 2: "weak"}


class MalformedInput(ValueError):
    """A binary file is cut short, or is not what it claims to be."""


class Section(NamedTuple):
    name: str
    size: int
    data: bytes


class ElfSymbol(NamedTuple):
    name: str
    kind: str
    """`kernel`, `function`, `variable` or `other`."""
    binding: str
    size: int
    section: str | None
    """None for a symbol that is needed and not defined."""
    visible: bool
    """False for one that a shared library hides."""
    offset: int
    """In its section, if the file is relocatable."""


class Relocation(NamedTuple):
    offset: int
    symbol: ElfSymbol
    addend: int


class Elf:
    def __init__(self, data: bytes) -> None:
        try:
            magic, width, order, abi, kind, machine, _, _, _, table, flags, *_, count, names = _HEADER.unpack_from(data)
            if (magic, width, order) != (MAGIC, 2, 1):
                raise MalformedInput("it is not a 64-bit little-endian ELF file")
            first = _SECTION.unpack_from(data, table)
            # Past 65,279 sections, the first entry holds these two numbers.
            count, names = count or first[5], first[6] if names == 0xFFFF else names
            self._rows = [_SECTION.unpack_from(data, table + index * _SECTION.size) for index in range(count)]
            self._data = data
            strings = self._contents(names)
            self._names = [_string(strings, row[0]) for row in self._rows]
        except (struct.error, IndexError, OverflowError):
            raise MalformedInput("its section table is damaged or cut short") from None
        self.is_cubin = machine == _CUDA_MACHINE
        self.relocatable = kind == _RELOCATABLE
        self._abi, self._flags = abi, flags
        self._indices = {name: index for index, name in enumerate(self._names)}

    @cached_property
    def arch(self) -> Arch:
        if self._abi < 8:
            return Arch(self._flags & 0xFF, "a" if self._flags & _OLD_ACCELERATED_FLAG else "")
        number = self._flags >> 8 & 0xFF
        note = self.section(".note.nv.tkinfo")
        suffix = re.search(rb"-arch sm_%d([af])" % number, note.data) if note else None
        return Arch(number, suffix[1].decode() if suffix else "")

    def section(self, name: str) -> Section | None:
        index = self._indices.get(name)
        return None if index is None else Section(name, self._rows[index][5], self._contents(index))

    @cached_property
    def symbols(self) -> list[ElfSymbol]:
        tables = (i for kind in (_DYNAMIC_SYMBOLS, _SYMBOL_TABLE) for i, row in enumerate(self._rows) if row[1] == kind)
        index = next(tables, None)
        if index is None:
            return []
        symbols = []
        try:
            strings = self._contents(self._rows[index][6])
            for name, info, other, section, offset, size in _SYMBOL.iter_unpack(self._contents(index)):
                kind = _KINDS.get(info & 15, "other")
                if kind == "function" and self.is_cubin and other & _KERNEL_FLAG:
                    kind = "kernel"
                where = None if section == 0 else self._names[section] if section < len(self._names) else ""
                binding, visible = _BINDINGS.get(info >> 4, "local"), other & 3 in (0, 3)
                symbols.append(ElfSymbol(_string(strings, name), kind, binding, size, where, visible, offset))
        except (struct.error, IndexError):
            raise MalformedInput("its symbol table is damaged") from None
        return symbols

    def relocations(self, name: str) -> list[Relocation]:
        """Return the places in a section that take a symbol's address."""
        try:
            return [
                Relocation(offset, self.symbols[index], sum(addend))
                for prefix, layout in _RELOCATIONS.items()
                if (table := self.section(prefix + name))
                for offset, index, *addend in layout.iter_unpack(table.data)
            ]
        except (struct.error, IndexError):
            raise MalformedInput("its relocations are damaged") from None

    def _contents(self, index: int) -> bytes:
        _, kind, _, _, offset, size, *_ = self._rows[index]
        return b"" if kind == _NO_BITS else self._data[offset : offset + size]


def _string(table: bytes, offset: int) -> str:
    return table[offset : table.find(b"\0", offset)].decode(errors="replace")
