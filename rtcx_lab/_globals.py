"""A library's `__device__` and `__constant__` variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from rtcx_lab import _defaults
from rtcx_lab._memories import memory_for
from rtcx_lab.analysis._arrays import Misfit, describe
from rtcx_lab.analysis._type_text import parse_function
from rtcx_lab.analysis._types import BIT_FIELDS, CType
from rtcx_lab.analysis._values import ValueWriter
from rtcx_lab.analysis._view_types import view_type
from rtcx_lab.engine._demangle import demangle
from rtcx_lab.errors import ArgumentError, UnknownNameError
from rtcx_lab.runtime._driver import enter_current_device
from rtcx_lab.runtime._gpu_memory import KeptViews

if TYPE_CHECKING:
    from rtcx_lab._library import Library

_TOOLKIT_NAMESPACES = ("cuda::", "cub::", "thrust::", "nv::", "nvcuda::", "cooperative_groups::", "__cccl")
_NOT_THE_USERS = ("$", "__rtcx", "__nv_", "__cuda", "__unnamed", "__const$", *_TOOLKIT_NAMESPACES)
_CLASS_TABLES = "_ZT"  # virtual tables and the like


class _Store(Protocol):
    def read_global(self, symbol: str, /) -> bytes: ...
    def write_global(self, symbol: str, data: bytes, /) -> None: ...


@dataclass(frozen=True)
class Variable:
    name: str
    symbol: str
    type: CType

    @property
    def holds_pointers(self) -> bool:
        return _holds_pointers(self.type)

    @property
    def can_change(self) -> bool:
        innermost = self.type
        while innermost.kind == "array":
            innermost = innermost.target
        return not (self.type.const or innermost.const or self.symbol.startswith(_CLASS_TABLES))


class ByName(Mapping[str, Any]):
    """Refuses `globals.n = 3`, which would set a Python attribute and leave the device's variable as it was."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise UnknownNameError(f"A device variable is not an attribute. Write .globals[{name!r}] = ...")
        super().__setattr__(name, value)


class Globals(ByName):
    """Reading gives a read-only NumPy copy. Assigning checks the value as a launch checks an argument."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._arrays_in_use: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        variable = self._variable(name)
        data = self._store().read_global(variable.symbol)
        dtype = _with_bit_fields(variable.type)
        return (
            np.frombuffer(data, np.uint8)
            if dtype is None or variable.type.kind == "opaque"
            else np.frombuffer(data, dtype)[0]
        )

    def __setitem__(self, name: str, value: Any) -> None:
        self._write(name, *self._encode(name, value))

    def __iter__(self) -> Iterator[str]:
        return iter(self._symbols)

    def __len__(self) -> int:
        return len(self._symbols)

    def __contains__(self, name: object) -> bool:
        return name in self._symbols

    def __repr__(self) -> str:
        return f"<Globals of {self._library._builder.name}: {', '.join(self) or 'none'}>"

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    def _encode(self, name: str, value: Any) -> tuple[bytes, Any]:
        """The bytes to store, and the arrays that they point to."""
        variable, on_gpu = self._variable(name), _defaults.on_gpu()
        ctype = variable.type
        writer = ValueWriter(ctype.size or 0, KeptViews(memory_for(on_gpu)))
        try:
            if ctype.const:
                raise Misfit("is const, and kernels may have its value built in.")
            points = ctype.kind == "pointer" or (ctype.kind == "record" and view_type(ctype) is not None)
            if not points and hasattr(value, "__cuda_array_interface__"):
                value = _defaults.array_module().asarray(value).get()
            if ctype.kind != "opaque":
                writer.write(0, ctype, value)
            elif isinstance(value, np.ndarray | np.generic | bytes):
                writer.write(0, ctype, value if isinstance(value, bytes) else value.tobytes())
            else:
                raise Misfit(f"has an unknown type, so it needs NumPy data or bytes, got {describe(value)}.")
            if writer.arrays and not on_gpu:
                raise Misfit("would hold an array's address, which the simulator gives only to a launch's arguments.")
        except Misfit as misfit:
            inside = f", at {name}{''.join(writer.path)}," if writer.path else ""
            problem = str(misfit).replace("{}", "value")
            raise ArgumentError(
                f"{self._library._builder.name}: the variable {ctype.declare(name)}{inside} {problem}"
            ) from None
        return bytes(writer.data), writer.arrays

    def _write(self, name: str, data: bytes, arrays: Any) -> None:
        self._store().write_global(self._variable(name).symbol, data)
        self._arrays_in_use[name] = arrays

    def _store(self) -> _Store:
        library = self._library
        return library._on(enter_current_device())[1] if _defaults.on_gpu() else library._program()

    def _twins(self, other: Library) -> list[tuple[Variable, Variable]]:
        """Each variable that can change, with its counterpart in another link of the same sources."""
        names = [name for name, symbols in self._symbols.items() if len(symbols) == 1 and name in other.globals]
        pairs = [(self._variable(name), other.globals._variable(name)) for name in names]
        return [pair for pair in pairs if not pair[0].type.const]

    @cached_property
    def _state(self) -> list[Variable]:
        """Every variable of the user's, the static ones in functions included."""
        names = {symbol: demangle(symbol) for symbol in self._library._code.variables}
        return [self._typed(name, symbol) for symbol, name in names.items() if not name.startswith(_NOT_THE_USERS)]

    @cached_property
    def _symbols(self) -> dict[str, list[str]]:
        symbols: dict[str, list[str]] = {}
        for symbol in self._library._code.variables:
            name, params = parse_function(demangle(symbol))
            # A name with parameters in it is a static variable inside a function.
            if params is None and not name.startswith(_NOT_THE_USERS):
                symbols.setdefault(name, []).append(symbol)
        return dict(sorted(symbols.items()))

    def _variable(self, name: str) -> Variable:
        builder = self._library._builder
        symbols = self._symbols.get(name, [])
        if len(symbols) > 1:
            raise UnknownNameError(f"Several fragments of '{builder.name}' have a static variable {name}. Rename one.")
        if not symbols:
            known = f"Its variables: {', '.join(self)}." if self._symbols else "It has none."
            raise UnknownNameError(f"'{builder.name}' has no __device__ or __constant__ variable {name!r}. {known}")
        return self._typed(name, symbols[0])

    def _typed(self, name: str, symbol: str) -> Variable:
        identity, size = demangle(symbol), self._library._code.variables[symbol]
        ctype = CType("opaque", f"<{size} bytes>", size)
        for fragment in self._library._builder.fragments:
            found = fragment._interface.by_identity.get(identity)
            if (found is None and not fragment._interface.complete) or (
                found and found.defined and not found.type.resolved
            ):
                found = fragment._debug_interface.by_identity.get(identity)
            if found and found.defined:
                ctype = found.type if found.type.size == size else replace(ctype, const=found.type.const)
        return Variable(name, symbol, ctype)


def _with_bit_fields(ctype: CType) -> np.dtype[Any] | None:
    """Its dtype, with fields for the bytes of bit fields: NumPy would take them for padding, which a copy loses."""
    dtype = ctype.dtype
    if dtype is not None and ctype.kind == "array":
        return np.dtype((_with_bit_fields(ctype.target), dtype.shape[:1]))
    if dtype is None or dtype.names is None:
        return dtype
    fields: dict[str, tuple[Any, int]] = {}
    for field in ctype.fields:
        if field.bits is not None:
            for offset in range(field.offset + field.bits[0] // 8, field.offset + (sum(field.bits) + 7) // 8):
                fields[f"{BIT_FIELDS}{offset}"] = np.uint8, offset
        elif field.name in dtype.names:
            fields[field.name] = _with_bit_fields(field.type), field.offset
    formats, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize})


def _holds_pointers(ctype: CType) -> bool:
    if ctype.kind == "array":
        return _holds_pointers(ctype.target)
    return ctype.kind in ("pointer", "reference") or any(_holds_pointers(member.type) for member in ctype.members)
