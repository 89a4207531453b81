"""Reads the tree of DWARF entries that `-G` appends to PTX, as data directives."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

_DATA = re.compile(r"^\s*\.b(8|16|32|64)\s+(.+)$", re.MULTILINE)

_FORMS_BY_SIZE = {1: (0x0B, 0x0C, 0x11), 2: (0x05, 0x12), 4: (0x06, 0x10, 0x13, 0x17), 8: (0x01, 0x07, 0x14)}
_FIXED_SIZES = {form: size for size, forms in _FORMS_BY_SIZE.items() for form in forms}
_BLOCK_LENGTH_SIZES = {0x03: 2, 0x04: 4, 0x0A: 1}
_STRING, _BLOCK, _SIGNED, _UNSIGNED, _EXPRESSION, _PRESENT = 0x08, 0x09, 0x0D, 0x0F, 0x18, 0x19
_UNIT_HEADER_SIZE = 11


@dataclass
class Entry:
    tag: int
    attributes: dict[int, Any]
    children: list[Entry] = field(default_factory=list)


def read_entries(ptx: str) -> dict[int, Entry]:
    """Returns the entries by offset, which is how they refer to each other."""
    abbreviations = _abbreviations(_Reader(_section(ptx, ".debug_abbrev")))
    reader = _Reader(_section(ptx, ".debug_info"), _UNIT_HEADER_SIZE)
    entries: dict[int, Entry] = {}
    parents: list[Entry] = []
    while not reader.done:
        offset = reader.position
        if (code := reader.number()) == 0:
            del parents[-1:]
            continue
        tag, has_children, forms = abbreviations[code]
        entry = entries[offset] = Entry(tag, {name: reader.value(form) for name, form in forms})
        if parents:
            parents[-1].children.append(entry)
        if has_children:
            parents.append(entry)
    return entries


def member_offset(location: bytes | int) -> int:
    """Decodes a member's offset, which DWARF 2 stores as a `DW_OP_plus_uconst` expression."""
    return location if isinstance(location, int) else _Reader(location, 1).number()


def _section(ptx: str, name: str) -> bytes:
    opening = re.search(rf"\.section\s+{re.escape(name)}\s*{{", ptx)
    if opening is None:
        return b""
    data = bytearray()
    for bits, values in _DATA.findall(ptx, opening.end(), ptx.index("}", opening.end())):
        size = int(bits) // 8
        for value in values.partition("//")[0].split(","):
            # A label stands for an address, which no type depends on.
            number = int(value) if value.strip().lstrip("-").isdigit() else 0
            data += (number % 256**size).to_bytes(size, "little")
    return bytes(data)


def _abbreviations(reader: _Reader) -> dict[int, tuple[int, bool, list[tuple[int, int]]]]:
    table = {}
    while not reader.done and (code := reader.number()):
        tag, has_children = reader.number(), bool(reader.number())
        forms = list(iter(lambda: (reader.number(), reader.number()), (0, 0)))
        table[code] = (tag, has_children, forms)
    return table


class _Reader:
    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data = data
        self.position = position

    @property
    def done(self) -> bool:
        return self.position >= len(self.data)

    def take(self, size: int) -> bytes:
        self.position += size
        return self.data[self.position - size : self.position]

    def number(self, signed: bool = False) -> int:
        value = shift = 0
        while True:
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value - (1 << shift) if signed and byte & 0x40 else value

    def value(self, form: int) -> Any:
        if form in _FIXED_SIZES:
            return int.from_bytes(self.take(_FIXED_SIZES[form]), "little")
        if form in _BLOCK_LENGTH_SIZES:
            return self.take(int.from_bytes(self.take(_BLOCK_LENGTH_SIZES[form]), "little"))
        if form in (_BLOCK, _EXPRESSION):
            return self.take(self.number())
        if form in (_SIGNED, _UNSIGNED):
            return self.number(signed=form == _SIGNED)
        if form == _STRING:
            return self.take(self.data.index(0, self.position) + 1 - self.position)[:-1].decode(errors="replace")
        if form == _PRESENT:
            return True
        raise ValueError(f"unknown DWARF form {form:#x}")
