"""An executable's `__device__` and `__constant__` variables: their types, their values, and the arrays they hold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rtcx_lab.cxx.type_text import parse_function
from rtcx_lab.cxx.types import CType, types_within
from rtcx_lab.engine.compiler.views import debug_interface
from rtcx_lab.errors import ArgumentError, UnknownNameError
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.launch.arrays import ArgumentMismatch, Memory, describe
from rtcx_lab.launch.backend import Backend
from rtcx_lab.launch.records import ArrayArgument
from rtcx_lab.launch.stores.kinds import Store
from rtcx_lab.launch.values import ValueWriter
from rtcx_lab.launch.view_types import view_type

if TYPE_CHECKING:
    from rtcx_lab.launch.executable import Executable

_TOOLKIT_NAMESPACES = ("cuda::", "cub::", "thrust::", "nv::", "nvcuda::", "cooperative_groups::", "__cccl")
_NOT_THE_USERS = ("$", "__rtcx", "__nv_", "__cuda", "__unnamed", "__const$", *_TOOLKIT_NAMESPACES)
_CLASS_TABLES = "_ZT"  # virtual tables and the like


@dataclass(frozen=True)
class Variable:
    name: str
    symbol: str
    type: CType

    @property
    def can_change(self) -> bool:
        innermost = self.type
        while innermost.kind == "array":
            innermost = innermost.target
        return not (self.type.const or innermost.const or self.symbol.startswith(_CLASS_TABLES))


class Value(NamedTuple):
    """A variable's contents, in the form that carries them to another link."""

    type: CType
    data: bytes
    arrays: Sequence[ArrayArgument]
    """The arrays that `data` points to."""


class Variables:
    def __init__(self, executable: Executable) -> None:
        self._executable = executable
        self._image = executable.image
        self._assigned: dict[int | None, dict[str, Sequence[ArrayArgument]]] = {}
        self.has_held_arrays = False
        self.on_foreign_array: list[Callable[[], None]] = []
        """Called when a variable is assigned a texture, or an array whose library takes part in each launch."""
        self.last_sent: dict[str, bytes] = {}
        """What was last assigned on a GPU, which cannot be read after a fault."""

    def __contains__(self, name: object) -> bool:
        return name in self.symbols

    @cached_property
    def symbols(self) -> dict[str, list[str]]:
        """The symbols for each name. Static variables of several fragments can share a name."""
        symbols: dict[str, list[str]] = {}
        for symbol in self._image.code.variables:
            name, params = parse_function(demangle(symbol))
            # A name with parameters in it is a static variable inside a function.
            if params is None and not name.startswith(_NOT_THE_USERS):
                symbols.setdefault(name, []).append(symbol)
        return dict(sorted(symbols.items()))

    @cached_property
    def all(self) -> list[Variable]:
        """Every variable of the user's, including the static ones in functions."""
        names = {symbol: demangle(symbol) for symbol in self._image.code.variables}
        return [self._typed(name, symbol) for symbol, name in names.items() if not name.startswith(_NOT_THE_USERS)]

    def find(self, name: str) -> Variable:
        library, symbols = self._image.name, self.symbols.get(name, [])
        if len(symbols) > 1:
            raise UnknownNameError(f"Several fragments of '{library}' have a static variable {name}. Rename one.")
        if not symbols:
            known = f"Its variables: {', '.join(self.symbols)}." if self.symbols else "It has none."
            raise UnknownNameError(f"'{library}' has no __device__ or __constant__ variable {name!r}. {known}")
        return self._typed(name, symbols[0])

    def matching(self, other: Variables, constants: bool = False) -> list[tuple[Variable, Variable]]:
        """Pairs each variable that can change with the one of its name in another link of the same sources."""
        names = [name for name, symbols in self.symbols.items() if len(symbols) == 1 and name in other]
        pairs = [(self.find(name), other.find(name)) for name in names]
        return [pair for pair in pairs if constants or pair[0].can_change]

    def kernels_can_change(self, variable: Variable) -> bool:
        """Tells whether any function can store to it, including those of template instances."""
        homes = [(self._executable, [variable.symbol])]
        homes += [(each, each.variables.symbols.get(variable.name, [])) for each in self._executable.instances]
        return any(executable.stores.can_change(symbol) for executable, symbols in homes for symbol in symbols)

    def assigned(self, backend: Backend) -> dict[str, Sequence[ArrayArgument]]:
        """Returns, for each variable that was assigned on the current device, the arrays that it points to."""
        self._executable.set_starting_values(backend)
        return self._assigned.setdefault(backend.device(), {})

    def foreign_arrays(self, backend: Backend, memory: Memory) -> list[tuple[str, ArrayArgument]]:
        """Returns the assigned arrays of other libraries. Reading them through `memory` orders a launch with them."""
        if not self.has_held_arrays:
            return []
        assigned = [(name, array) for name, arrays in self.assigned(backend).items() for array in arrays]
        foreign = [(name, array) for name, array in assigned if array.array.source is not None]
        for _, array in foreign:
            try:
                view = memory.view(array.array.source)
            except ArgumentMismatch:
                view = None
            if view is None or view.address != array.array.address:
                raise ArgumentError(
                    f"{self._image.name}: the array assigned to {array.name} has since been resized, "
                    "moved or freed. Assign it again."
                )
        return foreign

    def encode(self, name: str, value: Any, backend: Backend) -> Value:
        """Checks a Python value against the variable's type, and converts it."""
        ctype, memory = self.find(name).type, backend.memory()
        writer = ValueWriter(ctype.size or 0, memory, lambda offset, depth: Store.POSSIBLE)
        writer.name = name
        try:
            if ctype.const:
                raise ArgumentMismatch("is const, and kernels may have its value built in.")
            if ctype.kind != "pointer" and not (ctype.kind == "record" and view_type(ctype) is not None):
                value = memory.as_numpy(value)
            if ctype.kind != "opaque":
                writer.write(0, ctype, value)
            elif isinstance(value, np.ndarray | np.generic | bytes):
                writer.write(0, ctype, value if isinstance(value, bytes) else value.tobytes())
            else:
                raise ArgumentMismatch(f"has an unknown type, so it needs NumPy data or bytes, got {describe(value)}.")
        except ArgumentMismatch as mismatch:
            problem = writer.explain(f"the variable {ctype.declare(name)}", mismatch, "value")
            raise ArgumentError(f"{self._image.name}: {problem}", symbol=name) from None
        return Value(ctype, bytes(writer.data), writer.arrays)

    def read(self, name: str, backend: Backend) -> Value:
        variable = self.find(name)
        data = backend.load(self._executable).read_global(variable.symbol)
        return Value(variable.type, data, self.assigned(backend).get(name, ()))

    def write(self, name: str, value: Value, backend: Backend) -> None:
        if backend.on_gpu and any(array.array.device is None for array in value.arrays):
            raise ArgumentError(
                f"{self._image.name}: {name} was assigned an array in host memory, which a GPU cannot "
                "reach. Assign it one on the GPU."
            )
        backend.load(self._executable).write_global(self.find(name).symbol, value.data)
        self.assigned(backend)[name] = value.arrays
        self.has_held_arrays |= bool(value.arrays)
        if backend.on_gpu:
            self.last_sent[name] = value.data
        if any(array.array.source is not None or array.texture for array in value.arrays):
            for notify in self.on_foreign_array:
                notify()

    def _typed(self, name: str, symbol: str) -> Variable:
        identity, size = demangle(symbol), self._image.code.variables[symbol]
        ctype = CType("opaque", f"<{size} bytes>", size)
        for fragment in self._image.fragments:
            found = fragment.interface.by_identity.get(identity)
            lacks_layout = found is not None and found.defined and not found.type.resolved
            if lacks_layout or (found is None and not fragment.interface.complete):
                found = debug_interface(fragment).by_identity.get(identity)
            if found and found.defined:
                ctype = found.type if found.type.size == size else replace(ctype, const=found.type.const)
        return Variable(name, symbol, ctype)


def same_layout(one: CType, other: CType) -> bool:
    """Tells whether a value of one type can be carried, byte for byte, into a variable of the other."""
    return (one.spelling, one.size, str(one.dtype)) == (other.spelling, other.size, str(other.dtype))


def may_hold_handles(types: Sequence[CType]) -> bool:
    """Tells whether a texture's or a surface's handle could be inside one of these types."""
    return any(t.kind == "opaque" or t.name in ("unsigned long long", "unsigned long") for t in types_within(types))
