"""What a function's behaviour depends on besides its instructions: constants, initial values and attributes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

import numpy as np

from rtcx_lab.formats.cubin import KernelCode
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.elf import Elf, ElfSymbol
from rtcx_lab.util.digest import digest
from rtcx_lab.util.graphs import reachable

_READINGS = {"int": "<i4", "float": "<f4", "double": "<f8", "long": "<i8", "short": "<i2", "bytes": "u1"}
_ROW_BYTES, _CONSTANT_BYTES, _SAMPLE_BYTES, _MOST_BYTES = 16, 8, 256, 1 << 16
_STRING = re.compile(rb"[^\0]*\0")
_ADDRESS_BANK = ".nv.constant4"


def linked_functions(elf: Elf, symbol: str) -> list[str]:
    """Return a function, then those in other sections that it calls."""

    def callees(name: str) -> Iterator[str]:
        return (each.symbol.name for each in elf.relocations(f".text.{name}") if each.symbol.kind == "function")

    return [symbol, *sorted(reachable({symbol}, callees) - {symbol})]


def attribute_lines(kernel: KernelCode) -> list[str]:
    bounds = [f"__launch_bounds__({kernel.max_threads})"] if kernel.max_threads else []
    cluster = [f"__cluster_dims__{kernel.cluster}"] if kernel.cluster else []
    sizes = ", ".join(str(size) for _, size in kernel.params) or "none"
    memory = f"shared bytes: {kernel.shared_bytes}", f"stack bytes: {kernel.stack_bytes}"
    return [f"parameter bytes: {sizes}", *memory, *bounds, *cluster]


def data_lines(elf: Elf, symbol: str, is_used: Callable[[str], bool]) -> list[str]:
    """Describe a function's own constant bank, and the variables and addresses for which `is_used`."""
    lines: list[str] = []
    for name in linked_functions(elf, symbol):
        if bank := elf.section(f".nv.constant2.{name}"):
            for offset in range(0, len(bank.data), _CONSTANT_BYTES):
                # ptxas keeps here the doubles that do not fit into an instruction.
                lines += _values(f"c[0x2][{offset:#x}]", bank.data[offset : offset + _CONSTANT_BYTES], "double")
    for offset, target, addend in sorted(elf.relocations(_ADDRESS_BANK)):
        if is_used(target.name):
            lines.append(f"c[0x4][{offset:#x}] = {_address(target, addend)}")
    variables = (each for each in elf.symbols if each.kind == "variable" and each.size and is_used(each.name))
    for variable in sorted(variables, key=_name):
        if variable.section and variable.section.startswith((".nv.global", ".nv.constant3")):
            lines += _variable(elf, variable, variable.section)
    return lines


def _variable(elf: Elf, variable: ElfSymbol, section_name: str) -> Iterator[str]:
    start, name, section = variable.offset, _name(variable), elf.section(section_name)
    data = section.data[start : start + variable.size] if section else b""
    pointers = [each for each in elf.relocations(section_name) if start <= each.offset < start + variable.size]
    if name.startswith("$str") and _STRING.fullmatch(data):
        yield f"{name} = {data[:-1].decode(errors='backslashreplace')!r}"
    elif any(data):
        yield from _values(name, data[:_MOST_BYTES])
        if len(data) > _MOST_BYTES:
            yield f"{name}: {len(data) - _MOST_BYTES:,} more bytes, with the hash {digest(data[_MOST_BYTES:])[:16]}"
    else:
        yield f"{name}: {variable.size:,} bytes" + ("" if pointers else " of zeros")
    for offset, target, addend in sorted(pointers):
        yield f"{name}+{offset - start:#x} = {_address(target, addend)}"


def _values(name: str, data: bytes, likeliest: str = "") -> Iterator[str]:
    """A cubin has no types, so the bytes are shown as the `likeliest`, or else as the type that is shortest."""

    def spelled(part: bytes, kind: str) -> str:
        return ", ".join(map(str, np.frombuffer(part, _READINGS[kind])))

    def fits(kind: str) -> bool:
        dtype = np.dtype(_READINGS[kind])
        # NaNs that differ would look alike.
        return len(data) % dtype.itemsize == 0 and not np.isnan(np.frombuffer(data, dtype)).any()

    kind = min(filter(fits, _READINGS), key=lambda kind: (kind != likeliest, len(spelled(data[:_SAMPLE_BYTES], kind))))
    for offset in range(0, len(data), _ROW_BYTES):
        place = f"{name}+{offset:#x}" if len(data) > _ROW_BYTES else name
        yield f"{place} = {spelled(data[offset : offset + _ROW_BYTES], kind)} // as {kind}"


def _address(target: ElfSymbol, addend: int) -> str:
    return f"&{_name(target)}" + (f" + {addend}" if addend else "")


def _name(symbol: ElfSymbol) -> str:
    # Only their numbers tell string literals apart.
    return symbol.name if symbol.name.startswith("$str") else demangle(symbol.name)
