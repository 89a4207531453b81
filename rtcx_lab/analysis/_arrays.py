"""One description for every kind of array, and the rules for passing one as a pointer."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rtcx_lab.analysis._types import BIT_FIELDS, CType, plain_name

_BYTE_TYPES = (np.dtype(np.int8), np.dtype(np.uint8), np.dtype("S1"))
_COMPLEX_PAIRS = {"float2": np.dtype(np.complex64), "double2": np.dtype(np.complex128)}


class Misfit(Exception):
    """A value does not fit its type. The message goes on from the parameter's name; `{}` stands for that name."""


@dataclass(frozen=True)
class ArrayView:
    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    """In bytes. None means C order."""
    owner: Any
    read_only: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return self.strides if self.strides is not None else dense_strides(self.shape, self.dtype.itemsize)

    @property
    def bounds(self) -> tuple[int, int]:
        """Its lowest address, and the one past its highest. It must not be empty."""
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.byte_strides, strict=True)]
        lowest = self.address + sum(min(0, reach) for reach in reaches)
        return lowest, lowest + sum(map(abs, reaches)) + self.dtype.itemsize

    def is_dense(self, order: str = "C") -> bool:
        dense = dense_strides(self.shape, self.dtype.itemsize, order)
        pairs = zip(self.shape, self.byte_strides, dense, strict=True)
        return self.size == 0 or all(length == 1 or stride == wanted for length, stride, wanted in pairs)


class Memory(Protocol):
    """Where a launch finds its arrays: on a GPU, or in the simulator."""

    module: str
    """`cupy` or `numpy`, for advice in errors."""

    def view(self, value: Any) -> ArrayView | None:
        """None if `value` is no array. Raises Misfit for an array that is somewhere else."""


class Pointer:
    """Made by `rtcx.pointer`."""

    __slots__ = ("_target",)

    def __init__(self, target: Any) -> None:
        self._target = target

    def __repr__(self) -> str:
        return (
            f"pointer({self._target:#x})"
            if isinstance(self._target, int)
            else f"pointer({type(self._target).__name__})"
        )


def dense_strides(shape: tuple[int, ...], itemsize: int, order: str = "C") -> tuple[int, ...]:
    axes = range(len(shape))
    return tuple(itemsize * math.prod(shape[axis + 1 :] if order == "C" else shape[:axis]) for axis in axes)


def describe(value: Any) -> str:
    if value is None or isinstance(value, bool | float | complex) or (isinstance(value, int) and abs(value) < 2**200):
        return str(value)
    if isinstance(value, np.generic):
        return f"{value.dtype} {value}"
    name = "array" if hasattr(value, "shape") and hasattr(value, "dtype") else type(value).__name__
    return f"an {name}" if name[0] in "aeiouAEIOU" else f"a {name}"


def check_dense(view: ArrayView, module: str) -> None:
    if not view.is_dense():
        layout = "Fortran-ordered" if view.is_dense("F") else "strided"
        raise Misfit(
            f"needs a C-contiguous array, got a {layout} one (shape {view.shape}, strides {view.byte_strides}). "
            f"Use {module}.ascontiguousarray({{}}), which copies, or rtcx.pointer({{}}) to pass it unchecked."
        )


def check_elements(view: ArrayView, element: CType) -> None:
    """Checks that the array's memory can be read as items of `element`."""
    if view.read_only and not element.const:
        raise Misfit("may be written to, but got a read-only array. Declare it const, or pass a copy.")
    if element.dtype is not None:
        _check_dtype(view, element, element.dtype)
    if element.kind == "array":
        _check_rows(view, element)
    alignment = element.alignment or 1
    if view.size and view.address % alignment:
        raise Misfit(
            f"needs an address that is a multiple of {alignment}, got one that is {view.address % alignment} past it. "
            "Start the slice at an aligned item, or pass a copy."
        )


def _check_dtype(view: ArrayView, element: CType, wanted: np.dtype[Any]) -> None:
    name, got = plain_name(element.name), view.dtype
    if (
        got == wanted
        or (name == "char" and got in _BYTE_TYPES)
        or (name in _COMPLEX_PAIRS and got == _COMPLEX_PAIRS[name])
    ):
        return None
    if element.kind == "array":
        _check_dtype(view, element.target, element.target.dtype or wanted)
        return _check_whole_items(view, element)
    if element.kind not in ("record", "union"):
        if element.kind == "pointer" and got == np.int64:
            return None
        if element.kind == "pointer":
            raise Misfit(
                f"needs an array of addresses, as uint64, got {got}. "
                "An array of rows holds no addresses: declare one pointer, and index it as [row * columns + column]."
            )
        raise Misfit(f'needs {wanted}, got {got}. Use {{}}.astype("{wanted}").')
    if got.names is not None or (got.kind == "V" and got.type is np.void):
        if difference := record_difference(got, element):
            raise Misfit(f"needs records laid out as {name}, but {difference}. Make the array with dtype={wanted}.")
        return None
    uniform = _uniform_scalar(element)
    if uniform is None:
        raise Misfit(f"needs an array of {name} records, got {got}. Make the array with dtype={wanted}.")
    if got != uniform:
        raise Misfit(f'needs {uniform}, the type of each member of {name}, got {got}. Use {{}}.astype("{uniform}").')
    return _check_whole_items(view, element)


def _check_whole_items(view: ArrayView, element: CType) -> None:
    if element.size and view.size * view.dtype.itemsize % element.size:
        count = element.size // view.dtype.itemsize
        raise Misfit(f"needs a multiple of {count} values, to make whole items of {element.spelling}, got {view.size}.")


def _check_rows(view: ArrayView, row: CType) -> None:
    """A flat array may hold any rows. One with rows of another length would be indexed wrongly."""
    if len(view.shape) < 2 or not view.size or not row.size:
        return
    sizes = [math.prod(view.shape[axis:]) * view.dtype.itemsize for axis in range(len(view.shape))]
    if row.size not in sizes:
        raise Misfit(
            f"needs rows of {row.size // view.dtype.itemsize} values, got shape {view.shape}. "
            "If that is meant, pass {}.ravel()."
        )
    inner = row.target
    if inner.kind == "array" and inner.count != 1 and any(view.dtype.itemsize < size < row.size for size in sizes):
        _check_rows(view, inner)


def _uniform_scalar(record: CType) -> np.dtype[Any] | None:
    """The one scalar type that fills a record with no padding, as `float` fills `float4`."""
    leaves = [leaf.dtype for _, leaf in record.leaves()]
    if not leaves or leaves[0] is None or any(leaf != leaves[0] for leaf in leaves):
        return None
    return leaves[0] if leaves[0].itemsize * len(leaves) == record.size else None


def record_difference(got: np.dtype[Any], record: CType) -> str | None:
    """The first way in which two record types differ in layout. A field may be renamed, but not moved."""
    wanted = record.dtype
    assert wanted is not None
    if packed := [field.name for field in record.fields if field.bits and field.name in (got.names or ())]:
        return f"{packed[0]} is a bit field, which no NumPy field can be"
    if got.itemsize != wanted.itemsize:
        return f"its records have {got.itemsize} bytes, not {wanted.itemsize}"
    if got.names is None or wanted.names is None:
        return None  # raw bytes of the right size
    ours, theirs = _flat_fields(wanted, "", 0), _flat_fields(got, "", 0)
    if moved := _moved_field(got, wanted, "", 0):
        return moved
    for (name, offset, dtype), (_, their_offset, their_dtype) in zip(ours, theirs, strict=False):
        if (offset, dtype) != (their_offset, their_dtype):
            return f"where {name} is {dtype} at byte {offset}, it has {their_dtype} at byte {their_offset}"
    return None if len(ours) == len(theirs) else f"its records hold {len(theirs)} values, not {len(ours)}"


def _moved_field(got: np.dtype[Any], wanted: np.dtype[Any], owner: str, start: int) -> str | None:
    theirs = dict(got.fields or {})
    by_offset = {field[1]: field[0] for field in theirs.values()}
    for name, field in (wanted.fields or {}).items():
        member, offset = field[:2]
        if name in theirs and theirs[name][1] != offset:
            return f"its field {owner}{name} is at byte {start + theirs[name][1]}, not {start + offset}"
        if member.base.names and offset in by_offset:
            twin = theirs[name][0] if name in theirs else by_offset[offset]
            if moved := _moved_field(twin.base, member.base, f"{owner}{name}.", start + offset):
                return moved
    return None


def _flat_fields(dtype: np.dtype[Any], name: str, offset: int) -> list[tuple[str, int, np.dtype[Any]]]:
    if BIT_FIELDS in name:
        return []
    if dtype.subdtype:
        base, shape = dtype.subdtype
        parts = [(f"{name}[{i}]", base, i * base.itemsize) for i in range(math.prod(shape))]
    elif dtype.fields:
        parts = [(f"{name}.{key}".lstrip("."), field[0], field[1]) for key, field in dtype.fields.items()]
    else:
        return [(name, offset, dtype)]
    flat = [leaf for label, part, start in parts for leaf in _flat_fields(part, label, offset + start)]
    return sorted(flat, key=operator.itemgetter(1))
