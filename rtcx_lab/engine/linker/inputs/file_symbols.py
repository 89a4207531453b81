"""Reads the symbols of a prebuilt file, and the sizes of their parameters and results."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from rtcx_lab.cxx.types import CType
from rtcx_lab.engine.linker.inputs.containers import Module
from rtcx_lab.formats.elf import Elf, MalformedInput
from rtcx_lab.formats.ptx.parser import parse_module
from rtcx_lab.formats.ptx.syntax import PtxSyntaxError

_REGISTER_BYTES = 4


class Sizes(NamedTuple):
    """In bytes. A smaller number is passed as a whole register."""

    params: tuple[int, ...] | None
    """None for a variable."""
    result: int

    def __str__(self) -> str:
        if self.params is None:
            return f"a variable of {self.result} bytes"
        takes = f"takes ({', '.join(map(str, self.params))}) bytes" if self.params else "takes nothing"
        return f"a function that {takes} and returns {self.result or 'nothing'}"


class FileSymbol(NamedTuple):
    mangled: str
    defined: bool
    sizes: Sizes | None

    @staticmethod
    def from_json(row: list[Any]) -> FileSymbol:
        mangled, defined, sizes = row
        return FileSymbol(mangled, defined, sizes and Sizes(None if sizes[0] is None else tuple(sizes[0]), sizes[1]))


def file_symbols(module: Module) -> list[FileSymbol] | None:
    """Lists the symbols that other inputs can see. None for LTO-IR, which cannot be read, and for a damaged file."""
    forms = {code.kind: code for code in module.forms}
    try:
        if "ptx" in forms:
            return list(ptx_symbols(forms["ptx"].load().decode(errors="replace")))
        if "cubin" in forms:
            return list(_cubin_symbols(forms["cubin"].load()))
    except (PtxSyntaxError, MalformedInput):
        pass  # the linker will say what is wrong with it
    return None


def sizes_of(ctype: CType) -> Sizes | None:
    if ctype.kind != "function":
        return None if ctype.size is None else Sizes(None, ctype.size)
    parts = [ctype.target, *ctype.params]
    if any(part.size is None and part.kind != "void" for part in parts):
        return None
    result, *params = (max(part.size, _REGISTER_BYTES) if part.size else 0 for part in parts)
    return Sizes(tuple(params), result)


def ptx_symbols(text: str, also: Collection[str] = ()) -> Iterator[FileSymbol]:
    module = parse_module(text)
    for function in module.functions.values():
        if function.linkage in ("visible", "extern") or function.name in also:
            params = tuple(max(param.size, _REGISTER_BYTES) for param in function.parameters)
            result = sum(max(part.size, _REGISTER_BYTES) for part in function.results)
            yield FileSymbol(function.name, function.body is not None, Sizes(params, result))
    for variable in module.variables.values():
        if variable.linkage in ("visible", "extern") and variable.space in ("global", "const"):
            sizes = Sizes(None, variable.size) if variable.size else None
            yield FileSymbol(variable.name, variable.linkage == "visible", sizes)


def _cubin_symbols(data: bytes) -> Iterator[FileSymbol]:
    for symbol in Elf(data).symbols:
        if symbol.binding == "global" and symbol.kind != "other":
            sizes = Sizes(None, symbol.size) if symbol.kind == "variable" and symbol.size and symbol.section else None
            yield FileSymbol(symbol.name, symbol.section is not None, sizes)
