"""The public records for types, parameters and symbols."""

from __future__ import annotations

from dataclasses import dataclass

from rtcx_lab.cxx.interface import Declaration
from rtcx_lab.cxx.types import CType


class Type(str):
    """A C++ type. As a string it is its own spelling."""

    _ctype: CType

    @property
    def spelling(self) -> str:
        return str(self)

    @property
    def size(self) -> int | None:
        """In bytes. None for `void` and for an incomplete type."""
        return self._ctype.size

    @property
    def alignment(self) -> int | None:
        return self._ctype.alignment

    @property
    def members(self) -> tuple[Param, ...]:
        """The data members of a struct or union, inherited ones included."""
        return tuple(Param(f.name, public_type(f.type), f.type.size, f.offset) for f in self._ctype.fields)

    @property
    def element(self) -> Type | None:
        """What a pointer or a reference refers to, or an array holds."""
        ctype = self._ctype
        return public_type(ctype.target) if ctype.kind in ("pointer", "reference", "array") else None

    @property
    def underlying(self) -> Type | None:
        """For an enum, its integer type. In a kernel's parameter it is unsigned only where an enumerator needs that."""
        return public_type(self._ctype.target) if self._ctype.kind == "enum" else None


@dataclass(frozen=True)
class Param:
    """A parameter, or a member of a struct. Sizes and offsets are in bytes."""

    name: str
    type: Type
    size: int | None
    offset: int | None
    """In a kernel's parameter block, or in the struct. None for a device function's parameter."""


@dataclass(frozen=True)
class Symbol:
    """A kernel, device function or device variable that a fragment provides or needs."""

    name: str
    mangled: str
    params: tuple[Param, ...] | None
    """None for a variable."""
    returns: Type
    """A function's return type, or a variable's own."""

    def __str__(self) -> str:
        if self.params is None:
            return self.returns._ctype.declare(self.name)
        params = ", ".join(param.type._ctype.declare(param.name) for param in self.params)
        return self.returns._ctype.declare(f"{self.name}({params})")

    def __repr__(self) -> str:
        return f"<Symbol {self}>"


def public_type(ctype: CType) -> Type:
    public = Type(ctype.spelling)
    public._ctype = ctype
    return public


def public_symbol(declaration: Declaration) -> Symbol:
    ctype = declaration.type
    if ctype.kind != "function":
        return Symbol(declaration.name, declaration.mangled, None, public_type(ctype))
    names = declaration.param_names or ("",) * len(ctype.params)
    params = tuple(Param(name, public_type(p), p.size, None) for name, p in zip(names, ctype.params, strict=False))
    return Symbol(declaration.name, declaration.mangled, params, public_type(ctype.target))
