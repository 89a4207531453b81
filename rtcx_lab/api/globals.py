"""A library's `__device__` and `__constant__` variables."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from rtcx_lab.backends.cuda.driver import current_device, enter_current_device
from rtcx_lab.backends.memories import as_numpy, memory_for
from rtcx_lab.cxx.type_text import parse_function
from rtcx_lab.cxx.types import BIT_FIELDS, CType
from rtcx_lab.engine import defaults
from rtcx_lab.engine.compiler.views import debug_interface
from rtcx_lab.errors import ArgumentError, UnknownNameError
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.launch.arrays import ArgumentMismatch, Memory, describe
from rtcx_lab.launch.records import ArrayArgument
from rtcx_lab.launch.stores.kinds import Store
from rtcx_lab.launch.values import ValueWriter
from rtcx_lab.launch.view_types import view_type

if TYPE_CHECKING:
    from rtcx_lab.api.library import Library

_TOOLKIT_NAMESPACES = ("cuda::", "cub::", "thrust::", "nv::", "nvcuda::", "cooperative_groups::", "__cccl")
_NOT_THE_USERS = ("$", "__rtcx", "__nv_", "__cuda", "__unnamed", "__const$", *_TOOLKIT_NAMESPACES)
_CLASS_TABLES = "_ZT"  # virtual tables and the like


class _Store(Protocol):
    def variable(self, symbol: str, /) -> tuple[int, int]: ...
    def read_global(self, symbol: str, /) -> bytes: ...
    def write_global(self, symbol: str, data: bytes, /) -> None: ...


@dataclass(frozen=True)
class Variable:
    name: str
    symbol: str
    type: CType

    @property
    def holds_pointers(self) -> bool:
        return self.type.holds_pointers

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
        # By GPU, with None for the simulator.
        self._assigned: dict[int | None, dict[str, Sequence[ArrayArgument]]] = {}
        self._has_held_arrays = False
        self._on_foreign_array: list[Callable[[], None]] = []
        self._last_sent: dict[str, bytes] = {}
        self._recovered: weakref.WeakSet[Library] = weakref.WeakSet()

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
        return f"<Globals of {self._library.name}: {', '.join(self) or 'none'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._library, "globals")

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    @property
    def _arrays_in_use(self) -> dict[str, Sequence[ArrayArgument]]:
        """For each variable that was assigned on the current device, the arrays that it was made to point to."""
        self._library._set_starting_values()
        return self._assigned.setdefault(current_device().index if defaults.on_gpu() else None, {})

    def _foreign_arrays(self, memory: Memory) -> list[tuple[str, ArrayArgument]]:
        """Those whose libraries take part in each launch. Reading them through `memory` orders the launch with them."""
        if not self._has_held_arrays:
            return []
        assigned = [(name, array) for name, arrays in self._arrays_in_use.items() for array in arrays]
        foreign = [(name, array) for name, array in assigned if array.array.source is not None]
        for _, array in foreign:
            try:
                view = memory.view(array.array.source)
            except ArgumentMismatch:
                view = None
            if view is None or view.address != array.array.address:
                raise ArgumentError(
                    f"{self._library.name}: the array assigned to {array.name} has since been resized, "
                    "moved or freed. Assign it again."
                )
        return foreign

    def _kernels_can_change(self, variable: Variable) -> bool:
        instances = (kernel._library for kernel in self._library._table.instances.values())
        twins = [(self._library, [variable.symbol])]
        twins += [(each, each.globals._symbols.get(variable.name, [])) for each in instances]
        return any(library._stores.can_change(symbol) for library, symbols in twins for symbol in symbols)

    def _recover_into(self, library: Library) -> None:
        """After a fault the GPU cannot be read, so the simulator starts from the values that were last assigned."""
        if library not in self._recovered:
            self._recovered.add(library)
            for theirs, ours in self._twins(library) if self._last_sent else ():
                if theirs.name in self._last_sent:
                    library._program().write_global(ours.symbol, self._last_sent[theirs.name])

    def _encode(self, name: str, value: Any) -> tuple[bytes, Sequence[ArrayArgument]]:
        """The bytes to store, and the arrays that they point to."""
        ctype, memory = self._variable(name).type, memory_for(defaults.on_gpu())
        writer = ValueWriter(ctype.size or 0, memory, lambda offset, depth: Store.POSSIBLE)
        writer.name = name
        try:
            if ctype.const:
                raise ArgumentMismatch("is const, and kernels may have its value built in.")
            if ctype.kind != "pointer" and not (ctype.kind == "record" and view_type(ctype) is not None):
                value = as_numpy(value)
            if ctype.kind != "opaque":
                writer.write(0, ctype, value)
            elif isinstance(value, np.ndarray | np.generic | bytes):
                writer.write(0, ctype, value if isinstance(value, bytes) else value.tobytes())
            else:
                raise ArgumentMismatch(f"has an unknown type, so it needs NumPy data or bytes, got {describe(value)}.")
        except ArgumentMismatch as mismatch:
            inside = f", at {name}{''.join(writer.path)}," if writer.path else ""
            problem = str(mismatch).replace("{}", "value")
            raise ArgumentError(f"{self._library.name}: the variable {ctype.declare(name)}{inside} {problem}") from None
        return bytes(writer.data), writer.arrays

    def _write(self, name: str, data: bytes, arrays: Sequence[ArrayArgument]) -> None:
        if defaults.on_gpu() and any(array.array.device is None for array in arrays):
            raise ArgumentError(
                f"{self._library.name}: {name} was assigned an array in host memory, which a GPU cannot "
                "reach. Assign it one on the GPU."
            )
        self._store().write_global(self._variable(name).symbol, data)
        self._arrays_in_use[name] = arrays
        self._has_held_arrays |= bool(arrays)
        if defaults.on_gpu():
            self._last_sent[name] = data
        if any(array.array.source is not None for array in arrays):
            for notify in self._on_foreign_array:
                notify()

    def _store(self) -> _Store:
        library = self._library
        return library._on(enter_current_device())[1] if defaults.on_gpu() else library._program()

    def _twins(self, other: Library, constants: bool = False) -> list[tuple[Variable, Variable]]:
        """Each variable that can change, with its counterpart in another link of the same sources."""
        names = [name for name, symbols in self._symbols.items() if len(symbols) == 1 and name in other.globals]
        pairs = [(self._variable(name), other.globals._variable(name)) for name in names]
        return [pair for pair in pairs if constants or not pair[0].type.const]

    @cached_property
    def _state(self) -> list[Variable]:
        """Every variable of the user's, the static ones in functions included."""
        names = {symbol: demangle(symbol) for symbol in self._library._record.code.variables}
        return [self._typed(name, symbol) for symbol, name in names.items() if not name.startswith(_NOT_THE_USERS)]

    @cached_property
    def _symbols(self) -> dict[str, list[str]]:
        symbols: dict[str, list[str]] = {}
        for symbol in self._library._record.code.variables:
            name, params = parse_function(demangle(symbol))
            # A name with parameters in it is a static variable inside a function.
            if params is None and not name.startswith(_NOT_THE_USERS):
                symbols.setdefault(name, []).append(symbol)
        return dict(sorted(symbols.items()))

    def _variable(self, name: str) -> Variable:
        library = self._library
        symbols = self._symbols.get(name, [])
        if len(symbols) > 1:
            raise UnknownNameError(f"Several fragments of '{library.name}' have a static variable {name}. Rename one.")
        if not symbols:
            known = f"Its variables: {', '.join(self)}." if self._symbols else "It has none."
            raise UnknownNameError(f"'{library.name}' has no __device__ or __constant__ variable {name!r}. {known}")
        return self._typed(name, symbols[0])

    def _typed(self, name: str, symbol: str) -> Variable:
        identity, size = demangle(symbol), self._library._record.code.variables[symbol]
        ctype = CType("opaque", f"<{size} bytes>", size)
        for fragment in self._library._record.fragments:
            found = fragment.interface.by_identity.get(identity)
            if (found is None and not fragment.interface.complete) or (
                found and found.defined and not found.type.resolved
            ):
                found = debug_interface(fragment).by_identity.get(identity)
            if found and found.defined:
                ctype = found.type if found.type.size == size else replace(ctype, const=found.type.const)
        return Variable(name, symbol, ctype)


def _with_bit_fields(ctype: CType) -> np.dtype[Any] | None:
    """Its dtype, with fields for the bytes of bit fields: NumPy would take them for padding, which a copy loses."""
    dtype = ctype.dtype
    if dtype is not None and dtype.subdtype:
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
