"""Builds types from DWARF entries."""

from __future__ import annotations

import re
from dataclasses import replace
from enum import IntEnum

from rtcx_lab.cxx.type_text import parse_function
from rtcx_lab.cxx.types import MAX_TYPE_DEPTH, VOID, CType, Member, array_of, named_type, pointer_to
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.dwarf import Entry, member_offset


class Tag(IntEnum):
    ARRAY = 0x01
    CLASS = 0x02
    ENUM = 0x04
    PARAMETER = 0x05
    MEMBER = 0x0D
    POINTER = 0x0F
    REFERENCE = 0x10
    STRUCT = 0x13
    FUNCTION_TYPE = 0x15
    UNION = 0x17
    INHERITANCE = 0x1C
    BASE = 0x24
    CONST = 0x26
    FUNCTION = 0x2E
    VARIABLE = 0x34
    UNSPECIFIED = 0x3B
    RVALUE_REFERENCE = 0x42


class Attribute(IntEnum):
    NAME = 0x03
    BYTE_SIZE = 0x0B
    BIT_OFFSET = 0x0C
    BIT_SIZE = 0x0D
    VALUE = 0x1C
    UPPER_BOUND = 0x2F
    ORIGIN = 0x31
    COUNT = 0x37
    MEMBER_LOCATION = 0x38
    FILE = 0x3A
    LINE = 0x3B
    DECLARATION = 0x3C
    TYPE = 0x49
    DATA_BIT_OFFSET = 0x6B
    LINKAGE_NAME = 0x6E
    MIPS_LINKAGE_NAME = 0x2007


_TYPE_TAGS = frozenset(Tag) - {Tag.CONST}
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
# The front end adds members of its own: base classes, and padding.
_BASE_PREFIXES, _PADDING_PREFIX = ("__b_", "__v_"), "__nv_no_debug_dummy"
# These keep every walk over a type within Python's stack. A class that was read before may be reused at any depth.
_MAX_DEPTH, _MAX_HEIGHT = MAX_TYPE_DEPTH + 16, 2 * MAX_TYPE_DEPTH
_LIBRARY_FOLDER = re.compile(r"/(?:include|cccl|thrust|cub)/(thrust|cub)/")


class TypeReader:
    def __init__(self, entries: dict[int, Entry], files: dict[int, str]) -> None:
        self._entries = entries
        self._files = files
        self._classes: dict[int, tuple[CType, int]] = {}
        self._open: set[int] = set()
        self._depth = 0

    def type_of(self, entry: Entry) -> CType:
        is_const = False
        while (offset := entry.attributes.get(Attribute.TYPE)) is not None:
            if (entry := self._entries[offset]).tag in _TYPE_TAGS:
                break
            is_const |= entry.tag == Tag.CONST  # all that a typedef or a qualifier adds
        ctype = VOID if offset is None else self._described(offset, entry)
        return replace(ctype, const=True) if is_const else ctype

    def _described(self, offset: int, entry: Entry) -> CType:
        levels = len(entry.children) if entry.tag == Tag.ARRAY else 1
        known, read_at = self._classes.get(offset, (None, 0))
        # Nearer the top, more of it may fit.
        if known and known.is_too_deep and self._depth < read_at:
            known = None
        is_cut_off = self._depth + known.height > _MAX_HEIGHT if known else self._depth + levels > _MAX_DEPTH
        # A struct that points to itself ends in a name.
        if offset in self._open or (is_cut_off and entry.tag not in (Tag.BASE, Tag.ENUM)):
            size = entry.attributes.get(Attribute.BYTE_SIZE)
            return CType("opaque", _name(entry) or "<...>", size, is_cut_off=offset not in self._open)
        if known:
            return known
        self._depth += levels
        try:
            if entry.tag not in (Tag.STRUCT, Tag.CLASS, Tag.UNION):
                return self._build(entry)
            self._open.add(offset)
            record = self._record(entry)
        finally:
            self._depth -= levels
            self._open.discard(offset)
        self._classes[offset] = record, self._depth
        return record

    def function_type(self, entry: Entry) -> CType:
        params = (self.type_of(self.origin(child)) for child in entry.children if child.tag == Tag.PARAMETER)
        return CType("function", element=self.type_of(entry), params=tuple(replace(p, const=False) for p in params))

    def origin(self, entry: Entry) -> Entry:
        """Returns the entry that has the attributes: a function that is also inlined keeps them in another."""
        return self._entries.get(entry.attributes.get(Attribute.ORIGIN, -1), entry)

    def _build(self, entry: Entry) -> CType:
        if entry.tag in (Tag.BASE, Tag.UNSPECIFIED):
            found = named_type(entry.attributes.get(Attribute.NAME, "void"))
            return replace(found, size=entry.attributes.get(Attribute.BYTE_SIZE)) if found.kind == "opaque" else found
        if entry.tag == Tag.POINTER:
            return pointer_to(self.type_of(entry))
        if entry.tag in (Tag.REFERENCE, Tag.RVALUE_REFERENCE):
            return pointer_to(self.type_of(entry), "reference")
        if entry.tag == Tag.FUNCTION_TYPE:
            return self.function_type(entry)
        if entry.tag == Tag.ENUM:
            return self._enum(entry)
        ctype = self.type_of(entry)
        for extent in reversed(entry.children):
            bound = extent.attributes.get(Attribute.UPPER_BOUND)
            ctype = array_of(ctype, (extent.attributes.get(Attribute.COUNT) if bound is None else bound + 1) or None)
        return ctype

    def _enum(self, entry: Entry) -> CType:
        size = entry.attributes.get(Attribute.BYTE_SIZE, 4)
        pairs = ((child.attributes[Attribute.NAME], child.attributes[Attribute.VALUE]) for child in entry.children)
        enumerators = tuple((parse_function(demangle(name)).name.rpartition("::")[2], value) for name, value in pairs)
        stored = self.type_of(entry)
        if stored.kind != "scalar":
            unsigned = any(value >= 1 << (8 * size - 1) for _, value in enumerators)
            stored = named_type(("unsigned " if unsigned else "") + _INTEGERS[size])
        return CType("enum", _name(entry), size, size, element=stored, enumerators=enumerators)

    def _record(self, entry: Entry) -> CType:
        name, size = _name(entry), entry.attributes.get(Attribute.BYTE_SIZE)
        if not size or entry.attributes.get(Attribute.DECLARATION):
            return CType("opaque", name)
        library = _LIBRARY_FOLDER.search(self._files.get(entry.attributes.get(Attribute.FILE, 0), ""))
        if library and not name.startswith(f"{library[1]}::"):
            name = f"{library[1]}::{name}"
        children = (child for child in entry.children if child.tag in (Tag.MEMBER, Tag.INHERITANCE))
        members = tuple(m for m in map(self._member, children) if not m.name.startswith(_PADDING_PREFIX))
        alignment = min(max((member.type.alignment or 1 for member in members), default=1), size & -size)
        record = CType("union" if entry.tag == Tag.UNION else "record", name, size, alignment, members=members)
        # A name may lack its namespace, so one of CUDA's types is told by its name and its members.
        known = named_type(f"cuda::std::{name}" if name.startswith("complex<") else name)
        has_reserved_names = name.startswith("__") or all(field.name.startswith("__") for field in record.fields)
        return known if known.size == size and (has_reserved_names or known.dtype == record.dtype) else record

    def _member(self, entry: Entry) -> Member:
        attributes, ctype = entry.attributes, self.type_of(entry)
        name = attributes.get(Attribute.NAME, "")
        offset, bits = member_offset(attributes.get(Attribute.MEMBER_LOCATION, 0)), None
        if width := attributes.get(Attribute.BIT_SIZE):
            # DWARF 2 counts from the highest bit of the storage unit.
            unit = 8 * attributes.get(Attribute.BYTE_SIZE, ctype.size or 0)
            from_top = (attributes.get(Attribute.BIT_OFFSET, 0) + 2**63) % 2**64 - 2**63
            lowest = attributes.get(Attribute.DATA_BIT_OFFSET, 8 * offset + unit - from_top - width)
            offset, bits = lowest // 8, (lowest % 8, width)
        return Member("" if name.startswith(_BASE_PREFIXES) else name, ctype, offset, bits)


def _name(entry: Entry) -> str:
    """CUDA 12 gives a type's mangled name, and CUDA 13 its own with no namespace."""
    return demangle(entry.attributes.get(Attribute.NAME, ""))
