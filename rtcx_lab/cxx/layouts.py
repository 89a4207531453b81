"""Completes a fragment's interface from a debug compile: struct layouts, and symbols that macros hid."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from rtcx_lab.cxx.dwarf_types import Attribute, Tag, TypeReader
from rtcx_lab.cxx.interface import Declaration, Interface, Kind
from rtcx_lab.cxx.lexer import ANGLES, group_end
from rtcx_lab.cxx.type_text import parse_function, parse_type, template_parts
from rtcx_lab.cxx.types import CType
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.dwarf import Entry, read_entries
from rtcx_lab.formats.ptx.parser import file_table
from rtcx_lab.formats.ptx.symbols import declared_symbols

_KINDS: dict[str, Kind] = {"entry": "kernel", "func": "function", "global": "variable", "const": "variable"}
_FROM_THE_DRIVER = re.compile(r"vprintf|malloc|free|__assertfail|_*cuda[A-Z].*|__nv_(?!static).*|__cxa_.*")
_LIBRARY_OR_OURS = re.compile(r"(?:[^(<]* )?(?:cuda|cub|thrust|nv|cooperative_groups)::|.*__rtcx|\$|__const\$")
_ARGUMENT = re.compile(r"(?:(?<=[<(])|(?<=, ))(?!__)[A-Za-z_][\w:]*")
_NO_CLASS = ("true", "false", "unsigned", "signed", "nullptr", "decltype", "anonymous", "std::nullptr_t")

Samples = Sequence[tuple[Declaration | None, str]]


def sample_of_class(name: str) -> str:
    return f"&__rtcx_sample_of<({name}*)nullptr>"


def is_from_library(identity: str) -> bool:
    """Whether a symbol is CUDA's or the compiler's."""
    return _LIBRARY_OR_OURS.match(identity) is not None


def is_from_driver(symbol: str) -> bool:
    return _FROM_THE_DRIVER.fullmatch(symbol) is not None


def argument_classes(identity: str) -> list[str]:
    """The user's classes and enums among the template arguments and parameters in a symbol's name."""
    found = []
    for name in _ARGUMENT.finditer(identity):
        end = group_end(identity, name.end() + 1, len(identity), ANGLES) if identity.startswith("<", name.end()) else 0
        text = identity[name.start() : end or name.end()]
        if not is_from_library(text) and parse_type(text).kind == "opaque" and name[0] not in _NO_CLASS:
            found.append(text)
    return list(dict.fromkeys(found))


def weak_variable_types(ptx: str, symbols: Sequence[str], samples: Mapping[str, str]) -> Interface:
    """The type of each variable, and under its own name, that of each class that `samples` gives a sample of."""
    reader, described = _read(ptx)
    types = {demangle(symbol): reader.type_of(described[symbol]) for symbol in symbols if symbol in described}
    types |= {name: reader.type_of(described[symbol]).target for name, symbol in samples.items() if symbol in described}
    return Interface(tuple(Declaration(name, name, name, "variable", ctype) for name, ctype in types.items()))


def sample_expressions(count: int) -> list[str]:
    return [f"&__rtcx_sample<{number}>" for number in range(count)]


def with_layouts(interface: Interface, ptx: str, samples: Samples, user_file: Callable[[str], str | None]) -> Interface:
    """Completes an interface from a debug build's PTX.

    `samples` pairs each probed declaration with the mangled name of its sample variable.
    `user_file` gives the shown name of a path in the PTX, or None for a file that is not the user's.
    """
    reader, described = _read(ptx)
    files = file_table(ptx)
    found = dict(interface.by_identity)

    symbols = [one for one in declared_symbols(ptx) if one.directive in _KINDS]
    for linkage, directive, _, symbol in sorted(symbols, key=lambda one: _KINDS[one.directive] == "variable"):
        identity, kind = demangle(symbol), _KINDS[directive]
        known, entry = found.get(identity), described.get(symbol)
        file = user_file(files.get(entry.attributes.get(Attribute.FILE, 0), "")) if entry else None
        # Another fragment may call a template's instance, of which it has only the declaration.
        is_instance = linkage == "weak" and file is not None and "<" in parse_function(identity).name
        is_helper = kind == "function" and linkage not in ("visible", "extern") and not is_instance
        is_foreign = kind != "kernel" and (is_from_library(identity) or is_from_driver(symbol))
        if known is None and (is_helper or is_foreign or (kind == "variable" and linkage != "extern" and not file)):
            continue
        item = known or _unprobed(symbol, kind, linkage)
        if linkage == "visible":  # a probe may have seen the declaration alone
            item = replace(item, defined=True)
        if entry is not None:
            full = reader.type_of(entry) if kind == "variable" else reader.function_type(entry)
            names = (
                reader.origin(c).attributes.get(Attribute.NAME, "") for c in entry.children if c.tag == Tag.PARAMETER
            )
            item = replace(item, type=_merged(item.type, full), param_names=item.param_names or tuple(names))
            item = item if item.line else replace(item, file=file, line=entry.attributes.get(Attribute.LINE))
        found[identity] = item

    return _sampled(replace(interface, declarations=tuple(found.values()), complete=True), reader, described, samples)


def with_samples(interface: Interface, ptx: str, samples: Samples) -> tuple[Interface, dict[str, CType]]:
    """Adds the samples' layouts. Also returns the pointee of each sample that has no declaration, by mangled name."""
    reader, described = _read(ptx)
    others = (symbol for declaration, symbol in samples if declaration is None and symbol in described)
    pointers = {symbol: _aligned(reader.type_of(described[symbol]), _alignments(symbol)) for symbol in others}
    types = {symbol: pointer.element for symbol, pointer in pointers.items() if pointer.element}
    return _sampled(interface, reader, described, samples), types


def _alignments(sample: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", demangle(sample).partition("numbers<")[2])]


def _read(ptx: str) -> tuple[TypeReader, dict[str | None, Entry]]:
    entries = read_entries(ptx)
    described = {_linkage_name(entry): entry for entry in entries.values() if entry.tag in (Tag.FUNCTION, Tag.VARIABLE)}
    return TypeReader(entries, file_table(ptx)), described


def _sampled(
    interface: Interface, reader: TypeReader, described: dict[str | None, Entry], samples: Samples
) -> Interface:
    found = dict(interface.by_identity)
    for declaration, symbol in samples:
        if declaration and declaration.identity in found and symbol in described:
            item, address = found[declaration.identity], reader.type_of(described[symbol])
            found[item.identity] = replace(
                item, type=_aligned(_merged(declaration.type, address.target), _alignments(symbol))
            )
    return replace(interface, declarations=tuple(found.values()))


def _linkage_name(entry: Entry) -> str | None:
    return entry.attributes.get(Attribute.MIPS_LINKAGE_NAME) or entry.attributes.get(Attribute.LINKAGE_NAME)


def _unprobed(symbol: str, kind: Kind, linkage: str) -> Declaration:
    identity = demangle(symbol)
    name, params = parse_function(identity)
    unknown = CType("opaque", "auto")
    ctype = unknown if params is None or kind == "variable" else CType("function", element=unknown, params=params)
    exported = linkage in ("visible", "extern")
    return Declaration(name, identity, symbol, kind, ctype, defined=linkage != "extern", exported=exported)


def _merged(named: CType, full: CType) -> CType:
    """Combines the layouts from debug information with the qualified names that only mangling has."""
    if named.resolved:
        return named
    if named.kind == "opaque":
        if _is_address_of(full, named):
            return replace(_merged(named, full.target), passed_by_address=True)
        keeps_name = named.name != "auto" and full.kind in ("record", "union", "enum", "opaque")
        return replace(full, name=named.name, const=named.const) if keeps_name else full
    # A template's parameter type may be mangled as the expression that yields it.
    if named.spelling.startswith("decltype") or full.element is None:
        return full
    if len(named.params) != len(full.params):
        if named.target.name == "auto":
            return full  # a method, with `this`
        if len(full.params) != len(named.params) + 1 or not _is_address_of(full.params[0], named.target):
            return named
        full = replace(full, element=full.params[0], params=full.params[1:])
    element = _merged(named.target, full.target)
    params = tuple(_merged(a, b) for a, b in zip(named.params, full.params, strict=True))
    return replace(named, element=element, params=params, size=full.size, alignment=full.alignment)


def _is_address_of(full: CType, named: CType) -> bool:
    """A class with its own copy constructor or destructor is passed, and returned, through a hidden pointer."""
    bare = template_parts(named.name)[0].rpartition("::")[2]
    return full.kind in ("pointer", "reference") and bool(bare) and full.target.name.partition("<")[0].endswith(bare)


def _aligned(ctype: CType, alignments: list[int]) -> CType:
    def apply(part: CType, alignment: int) -> CType:
        if part.kind in ("record", "union"):
            return replace(part, alignment=alignment, alignment_is_exact=True) if alignment else part
        if part.kind not in ("pointer", "reference", "array"):
            return part
        element = apply(part.target, alignment)
        return replace(part, element=element, alignment=element.alignment if part.kind == "array" else part.alignment)

    parts = [ctype.target, *ctype.params] if ctype.kind == "function" else [ctype]
    if len(parts) != len(alignments):
        return ctype
    first, *rest = map(apply, parts, alignments)
    return replace(ctype, element=first, params=tuple(rest)) if ctype.kind == "function" else first
