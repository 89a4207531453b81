"""Writes a Python value into memory as a C++ type, checking that it fits."""

from __future__ import annotations

import ctypes
import dataclasses
import numbers
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from rtcx_lab.cxx.types import TENSOR_MAP, CType, Member, plain_name
from rtcx_lab.launch.arrays import (
    TOO_DEEP,
    ArgumentMismatch,
    ArrayView,
    Memory,
    Pointer,
    check_dense,
    check_elements,
    describe,
)
from rtcx_lab.launch.descriptors import Descriptor
from rtcx_lab.launch.record_layouts import record_difference
from rtcx_lab.launch.records import ArrayArgument
from rtcx_lab.launch.scalars import integer_value, is_cupy_handle, scalar_bytes
from rtcx_lab.launch.stores.kinds import Store
from rtcx_lab.launch.texture_layout import TextureHandle
from rtcx_lab.launch.view_types import ViewType, view_type


class ValueWriter:
    """After an ArgumentMismatch, `path` names the member or item at fault, such as `.body.mass` or `[2]`."""

    def __init__(self, size: int, memory: Memory, store_at: Callable[[int, int], Store]) -> None:
        """`store_at` takes a pointer's offset and its depth in tables. It may read code, so it is seldom asked."""
        self.data = bytearray(size)
        self.arrays: list[ArrayArgument] = []
        self.written: list[ArrayView] = []
        self.has_cupy_handles = False
        self.name = ""
        self.path: list[str] = []
        self.memory = memory
        self._store_at = store_at
        self._open_tables: list[int] = []

    def write(self, offset: int, ctype: CType, value: Any) -> None:
        if isinstance(value, Descriptor):
            value.write(self, offset, ctype)
        elif ctype.kind in ("pointer", "reference"):
            self._pointer(offset, ctype.target, value)
        elif hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray):
            raise ArgumentMismatch("got a masked array, and a kernel sees no mask. Use {}.filled(...).")
        elif ctype.kind in ("scalar", "enum"):
            if ctype.size == 8:
                self._check_handle(ctype, value)
            self.put(offset, scalar_bytes(ctype, value))
        elif ctype.is_too_deep:
            if not isinstance(value, bytes | bytearray | np.void):
                raise ArgumentMismatch(f"has a type that {TOO_DEEP}. Pass its {ctype.size} bytes, as bytes.")
            self._raw(offset, ctype.size or 0, value)
        elif ctype.kind == "array":
            self._array(offset, ctype, value)
        elif ctype.kind == "opaque":
            self._unknown(offset, ctype.size or 0, value)
        elif (view := view_type(ctype)) is not None:
            self._view(offset, view, value)
        else:
            self._record(offset, ctype, value)

    def explain(self, subject: str, mismatch: ArgumentMismatch, name: str = "") -> str:
        """Returns the sentence for a mismatch in `subject`. Its advice calls the value `name`, or else by its path."""
        where = self.name + "".join(self.path)
        return f"{subject}{f', at {where},' if self.path else ''} {mismatch.about(name or where)}"

    def put(self, offset: int, data: bytes) -> None:
        self.data[offset : offset + len(data)] = data

    @contextmanager
    def _inside(self, step: str) -> Iterator[None]:
        self.path.append(step)
        yield
        self.path.pop()

    def address(
        self, offset: int, view: ArrayView, element: CType | None, is_table: bool = False, checked: bool = True
    ) -> None:
        """Stores an array's address, and makes the array one that the launch can reach."""
        self.put(offset, view.address.to_bytes(8, "little"))
        size = (element and element.size) or view.dtype.itemsize
        depth = len(self._open_tables)
        origin = self._open_tables[0] if depth else offset
        argument = ArrayArgument(origin, self.name + "".join(self.path), view, size, element, depth, is_table)
        self.arrays.append(argument)
        if is_table and not argument.is_const and self._store_at(origin, depth) is Store.VISIBLE:
            raise ArgumentMismatch(
                "is written to, and a list would not show that. Pass an array of addresses, as uint64."
            )
        is_refusable = view.read_only and checked
        if (is_refusable or view.note_write) and self._store_at(origin, depth).counts(argument.is_const):
            if is_refusable:
                fix = "Pass" if self._store_at(origin, depth) is Store.VISIBLE else "Declare it const, or pass"
                raise ArgumentMismatch(
                    f"may be written to, but got a read-only array. {fix} {self.memory.module}.array({{}})."
                )
            self.written.append(view)

    def handle(self, offset: int, view: ArrayView, texture: TextureHandle) -> None:
        """Stores a texture's or a surface's handle, and makes its array one that the launch can reach."""
        self.put(offset, texture.value.to_bytes(8, "little"))
        depth, name = len(self._open_tables), self.name + "".join(self.path)
        origin = self._open_tables[0] if depth else offset
        self.arrays.append(ArrayArgument(origin, name, view, texture.layout.texel_bytes, depth=depth, texture=texture))
        if texture.layout.is_surface:
            self.written.append(view)

    def _check_handle(self, ctype: CType, value: Any) -> None:
        if is_cupy_handle(value):
            if not self.memory.on_gpu:
                raise ArgumentMismatch(
                    f"got CuPy's {type(value).__name__}, which only a GPU can read. "
                    "Use rtcx.texture(array) or rtcx.surface(array)."
                )
            self.has_cupy_handles = True
        elif ctype.name == "unsigned long long" and getattr(value, "ndim", 0) > 0:
            raise ArgumentMismatch(
                "needs a number, got an array. For a texture or a surface, pass rtcx.texture({}) or rtcx.surface({})."
            )

    @contextmanager
    def table(self, offset: int, element: CType, count: int) -> Iterator[None]:
        """Sends what is written inside it to a new array of `element`s, and stores that array's address."""
        with self._filling(offset, element, count) as made:
            yield
        self.address(offset, made[0], element, is_table=True)

    @contextmanager
    def _filling(self, offset: int, element: CType, count: int) -> Iterator[list[ArrayView]]:
        assert element.size is not None and element.dtype is not None
        outer, self.data = self.data, bytearray(count * element.size)
        self._open_tables.append(offset)
        made: list[ArrayView] = []
        yield made
        self._open_tables.pop()
        view, self.data = self.memory.table(self.data), outer
        made.append(dataclasses.replace(view, dtype=element.dtype, shape=(count,), strides=None))

    def _table(self, offset: int, element: CType, items: Sequence[Any]) -> ArrayView:
        """An array of `element`s, for a list of arrays or of structs that point to some."""
        with self._filling(offset, element, len(items)) as made:
            for index, item in enumerate(items):
                with self._inside(f"[{index}]"):
                    self.write(index * (element.size or 0), element, item)
        return made[0]

    def _pointer(self, offset: int, element: CType | None, value: Any) -> None:
        if value is None:
            return None
        target = value.target if isinstance(value, Pointer) else value
        if isinstance(value, Pointer) and isinstance(target, int):
            return self.put(offset, target.to_bytes(8, "little"))
        view = self.memory.view(target)
        if view is None and element is not None and _is_table(element, value):
            return self.address(offset, self._table(offset, element, value), element, is_table=True)
        if view is None:
            is_address = isinstance(value, numbers.Integral) and not isinstance(value, bool | np.timedelta64)
            fix = "If it is an address, pass rtcx.pointer({})." if is_address else ""
            fix = f"Use {self.memory.module}.asarray({{}})." if isinstance(value, list | tuple) else fix
            if isinstance(value, str | bytes) and element is not None and element.size == 1:
                text = '{}.encode() + b"\\0"' if isinstance(value, str) else "{}"
                fix = f'Use {self.memory.module}.array(list({text}), "uint8").'
            raise ArgumentMismatch(f"needs an array, or None for a null pointer, got {describe(target)}. {fix}".strip())
        if not isinstance(value, Pointer):
            if element is not None:
                check_elements(view, element)
            check_dense(view, self.memory.module)
        return self.address(offset, view, element, checked=not isinstance(value, Pointer))

    def _view(self, offset: int, layout: ViewType, value: Any) -> None:
        at, is_table = offset + layout.pointer_offset, _is_table(layout.element, value)
        view = self._table(at, layout.element, value) if is_table else self.memory.view(value)
        if view is None:
            raise ArgumentMismatch(f"needs an array, got {describe(value)}.")
        values = layout.integer_values(view, self.memory.module)
        for (start, index_type), number in zip(layout.integers, values, strict=True):
            try:
                scalar_bytes(index_type, layout.reach(view))
                self.put(offset + start, scalar_bytes(index_type, number))
            except ArgumentMismatch:
                raise ArgumentMismatch(
                    f"has the index type {index_type.spelling}, which cannot hold the shape {view.shape} "
                    f"with strides of {view.byte_strides} bytes. Declare it with a wider, signed one."
                ) from None
        self.address(at, view, layout.element, is_table)

    def _array(self, offset: int, ctype: CType, value: Any) -> None:
        element, dtype = ctype.target, ctype.dtype
        if isinstance(value, np.ndarray) and dtype is not None and value.dtype == dtype.base:
            if value.shape not in (dtype.shape, (dtype.itemsize // dtype.base.itemsize,)):
                raise ArgumentMismatch(f"needs shape {dtype.shape}, got {value.shape}.")
            return self.put(offset, value.tobytes())
        if isinstance(value, str | bytes) and element.dtype in (np.int8, np.uint8):
            try:
                text = value.encode() if isinstance(value, str) else value
            except UnicodeEncodeError:
                raise ArgumentMismatch("got text with half of a surrogate pair, which UTF-8 cannot hold.") from None
            if len(text) + isinstance(value, str) > (ctype.count or 0):
                raise ArgumentMismatch(f"holds {ctype.count} bytes, too few for {value!r}.")
            return self.put(offset, text)
        items = _sequence(value)
        if items is None or len(items) != ctype.count:
            raise ArgumentMismatch(
                f"needs {ctype.count} values, got {describe(value) if items is None else len(items)}."
            )
        for index, item in enumerate(items):
            with self._inside(f"[{index}]"):
                self.write(offset + index * (element.size or 0), element, item)
        return None

    def _record(self, offset: int, ctype: CType, value: Any) -> None:
        name = plain_name(ctype.name)
        if isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind == "V":
            value = value.reshape(-1)[0]
        if ctype.is_tensor_map and getattr(value, "nbytes", ctype.size) != ctype.size:
            raise ArgumentMismatch(f"needs a tensor map, got {describe(value)}. Use rtcx.tensor_map({{}}, box=...).")
        if ctype.is_tensor_map or isinstance(value, bytes | bytearray):
            return self._raw(offset, ctype.size or 0, value)
        if isinstance(value, np.void) and ctype.dtype is not None:
            difference = record_difference(value.dtype, ctype)
            if difference is None:
                return self.put(offset, value.tobytes())
            if set(value.dtype.names or ()) != {field.name for field in ctype.fields}:
                raise ArgumentMismatch(f"needs a record laid out as {name}, but {difference}.")
        if isinstance(value, complex | np.complexfloating) and name in ("float2", "double2"):
            value = (value.real, value.imag)
        for field, item in _field_values(ctype, value):
            with self._inside(f".{field.name}"):
                if field.bits is None:
                    self.write(offset + field.offset, field.type, item)
                else:
                    self._bit_field(offset + field.offset, field.type, *field.bits, item)
        return None

    def _bit_field(self, offset: int, ctype: CType, lowest: int, width: int, value: Any) -> None:
        size = (lowest + width + 7) // 8
        bits = integer_value(ctype, value, width) % (1 << width) << lowest
        self.put(offset, (int.from_bytes(self.data[offset : offset + size], "little") | bits).to_bytes(size, "little"))

    def _unknown(self, offset: int, size: int, value: Any) -> None:
        """Writes a value of an unknown type, which must have a size of its own."""
        if isinstance(value, np.generic | bytes | bytearray) or (isinstance(value, np.ndarray) and value.ndim == 0):
            return self._raw(offset, size, value)
        if isinstance(value, numbers.Number):
            examples = f" such as numpy.int{8 * size}({{}}) or numpy.float{8 * size}({{}})" if size in (2, 4, 8) else ""
            raise ArgumentMismatch(
                f"has an unknown type of {size} bytes, so it needs a NumPy scalar{examples}, got {describe(value)}."
            )
        if size != 8:
            raise ArgumentMismatch(f"has {size} bytes, so it is no pointer, but got {describe(value)}.")
        return self._pointer(offset, None, value)

    def _raw(self, offset: int, size: int, value: Any) -> None:
        if type(value).__name__ in (TENSOR_MAP, "CUtensorMap"):  # cuda-python's
            value = ctypes.string_at(value.getPtr(), size)
        is_data = isinstance(value, np.generic | np.ndarray) and not value.dtype.hasobject
        if not (is_data or isinstance(value, bytes | bytearray)):
            raise ArgumentMismatch(f"needs {size} bytes, got {describe(value)}.")
        data = bytes(value) if isinstance(value, bytes | bytearray) else value.tobytes()
        if len(data) != size:
            raise ArgumentMismatch(f"has {size} bytes, got {len(data)} ({describe(value)}).")
        self.put(offset, data)


def _is_table(element: CType, value: Any) -> bool:
    if not isinstance(value, list | tuple) or element.dtype is None:
        return False
    return element.holds_pointers or (element.kind == "scalar" and bool(value) and isinstance(value[0], Descriptor))


def _sequence(value: Any) -> Any:
    """Returns the value if it is a sequence, and else None. It is not copied, since it may be huge."""
    if isinstance(value, range):
        return value[: sys.maxsize]
    return value if isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim > 0) else None


def _field_values(ctype: CType, value: Any) -> list[tuple[Member, Any]]:
    fields = {field.name: field for field in ctype.fields}
    listed = f"{plain_name(ctype.name)} ({', '.join(fields)})"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, np.void) and value.dtype.names:
        value = {name: value[name] for name in value.dtype.names}
    elif isinstance(value, tuple) and set(getattr(value, "_fields", ())) == set(fields):
        value = dict(zip(getattr(value, "_fields", ()), value, strict=True))

    if isinstance(value, Mapping):
        if unknown := [name for name in value if name not in fields]:
            raise ArgumentMismatch(f"has no member {unknown[0]!r}: it is a {listed}.")
        given = [fields[name] for name in value]
        for field in fields.values():
            sharing = [other.name for other in given if _overlap(field, other)]
            if not sharing:
                raise ArgumentMismatch(f"lacks its member {field.name}: it is a {listed}.")
            if field in given and len(sharing) > 1:
                raise ArgumentMismatch(f"got both {sharing[0]} and {sharing[1]}, which share their bytes in a union.")
        return [(field, value[field.name]) for field in given]

    # As in a C++ initialiser, a union takes its first member.
    ordered: list[Member] = []
    for field in fields.values():
        if not any(_overlap(field, earlier) for earlier in ordered):
            ordered.append(field)
    items = _sequence(value)
    if len(ordered) == 1 and (items is None or (ordered[0].type.kind in ("array", "record") and len(items) != 1)):
        items = [value]
    if items is None or len(items) != len(ordered):
        got = describe(value) if items is None else f"{len(items)} values"
        raise ArgumentMismatch(f"needs a tuple, dict or NumPy record for {listed}, got {got}.")
    for field, label in zip(ordered, getattr(value, "_fields", ()), strict=False):
        if label != field.name and label in fields:
            raise ArgumentMismatch(f"is a {listed}, but the named tuple has {label} in the place of {field.name}.")
    return list(zip(ordered, items, strict=True))


def _overlap(one: Member, other: Member) -> bool:
    def extent(member: Member) -> range:
        lowest, width = member.bits or (0, 8 * (member.type.size or 0))
        return range(8 * member.offset + lowest, 8 * member.offset + lowest + width)

    a, b = extent(one), extent(other)
    return one is other or (a.start < b.stop and b.start < a.stop)
