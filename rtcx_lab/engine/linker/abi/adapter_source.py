"""Writes C++ functions that pass their arguments on to a function of the same layout and another symbol."""

from __future__ import annotations

from collections.abc import Mapping

from rtcx_lab.cxx.types import CType, plain_name

_BY_SIZE = {1: "unsigned char", 2: "unsigned short", 4: "unsigned int", 8: "unsigned long long"}


def can_adapt(function: CType) -> bool:
    """Whether it is known how each argument and the result are passed."""

    def is_known(ctype: CType) -> bool:
        if ctype.kind in ("record", "union"):
            return ctype.alignment_is_exact or ctype.passed_by_address
        return ctype.kind != "opaque" and "128" not in ctype.name

    return function.kind == "function" and all(map(is_known, (function.target, *function.params)))


def adapter_source(functions: Mapping[str, tuple[str, CType]]) -> str:
    """`functions` gives, for each symbol to define, the symbol that it calls and their type."""
    types, lines = _Types(), []
    for name, (callee, ctype) in sorted(functions.items()):
        result = types.passed(ctype.target)
        params = ", ".join(f"{types.passed(param)} p{index}" for index, param in enumerate(ctype.params))
        arguments = ", ".join(f"p{index}" for index in range(len(ctype.params)))
        if ctype.target.passed_by_address:
            result, params, arguments = "void", f"void* r, {params}".rstrip(", "), f"r, {arguments}".rstrip(", ")
        lines.append(f'extern "C" __device__ {result} {callee}({params});')
        lines.append(f'extern "C" __device__ {result} {name}({params}) {{ return {callee}({arguments}); }}')
    return "\n".join([*types.definitions.values(), *lines])


class _Types:
    """Declares stand-in types. Structs copy the originals' members, since a call is inlined only if types match."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        self._names: dict[CType, str] = {}

    def passed(self, ctype: CType) -> str:
        return "void*" if ctype.passed_by_address else self._name(ctype)

    def _name(self, ctype: CType) -> str:
        if ctype.kind in ("pointer", "reference"):
            return "void*"
        if ctype.kind == "enum":
            return self._name(ctype.target)
        if ctype.kind == "void" or (ctype.kind == "scalar" and _is_builtin(ctype)):
            return ctype.name
        if plain_name(ctype.name) in ("cuda::std::byte", "char8_t"):
            return "unsigned char"
        if ctype not in self._names:
            text = self._definition(ctype)
            self._names[ctype] = name = f"T{len(self._names)}"
            self.definitions[name] = text.replace("@", name)
        return self._names[ctype]

    def _definition(self, ctype: CType) -> str:
        if ctype.kind == "array":
            return f"typedef {self._name(ctype.target)} @[{ctype.count or 0}];"
        if ctype.kind == "record" and _has_natural_layout(ctype):
            members = " ".join(f"{self._name(member.type)} m{index};" for index, member in enumerate(ctype.members))
        elif ctype.kind == "scalar" and "complex<" in ctype.name:
            members = f"{'float' if ctype.size == 8 else 'double'} re, im;"
        else:
            unit = min(ctype.alignment or 1, 8)
            count = (ctype.size or 1) // unit
            members = f"{_BY_SIZE[unit]} m{f'[{count}]' if count > 1 else ''};"
        return f"struct alignas({ctype.alignment or 1}) @ {{ {members} }};"


def _is_builtin(scalar: CType) -> bool:
    return "__" not in scalar.name and "::" not in scalar.name and scalar.name != "char8_t"


def _has_natural_layout(record: CType) -> bool:
    """Whether declaring its members in order gives the same offsets and size."""
    end = 0
    for member in record.members:
        size, alignment = member.type.size, member.type.alignment or 1
        if member.bits or not size or member.offset != end + -end % alignment or alignment > (record.alignment or 1):
            return False
        end = member.offset + size
    return end + -end % (record.alignment or 1) == record.size
