"""A field for each of a kernel's parameters, with what the notebook's variables offer for it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rtcx_lab.backends.current import current_backend
from rtcx_lab.cxx.interface import Declaration
from rtcx_lab.cxx.types import CType
from rtcx_lab.errors import ArgumentError
from rtcx_lab.launch.arguments import Signature, Slot
from rtcx_lab.launch.scalars import is_integer
from rtcx_lab.notebook.widgets.assembler.fields import Field, Option, including
from rtcx_lab.notebook.widgets.assembler.grid import Extent, common_extent

_NAMES_OF_A_LENGTH = ("n", "size", "count", "len", "length", "num", "num_items", "n_items")
_POINTER_BYTES = 8
_NULL = "None"


class Arguments(NamedTuple):
    fields: list[Field]
    written: list[str]
    """The names of the arrays that the kernel may write."""
    extent: Extent | None


def arguments(kernel: Declaration, variables: Mapping[str, Any], values: dict[str, str]) -> Arguments:
    """Return the fields. A parameter that is only read starts with the variable of its name, stored in `values`."""
    arrays = {name: value for name, value in variables.items() if not name.startswith("_") and is_array(value)}
    names = kernel.param_names or ("",) * len(kernel.type.params)
    fields, written, lengths = [], [], set()
    for index, (name, ctype) in enumerate(zip(names, kernel.type.params, strict=False)):
        may_write = _may_write(ctype)
        # With the role in the key, an array that was chosen as an input never becomes an output.
        role = f"{'array' if ctype.kind == 'pointer' else 'value'} {'out' if may_write else 'in'}"
        is_named = name and names.count(name) == 1  # the members of a parameter pack share a name
        key = f"{role} {name}" if is_named else f"{role} {index} of {kernel.identity}"
        if key not in values and is_named and not may_write and name in variables and _fits(ctype, variables[name]):
            values[key] = name
        if name.lower() in _NAMES_OF_A_LENGTH and ctype.kind == "scalar" and is_integer(ctype):
            values.setdefault(key, "")
            lengths.add(key)
        label, value = ctype.declare(name), values.get(key, "")
        if ctype.kind == "pointer":
            fields.append(_array_field(Field(key, label, value), ctype, arrays))
        else:
            fields.append(Field(key, label, value, prompt="a number or an expression"))
        if may_write and value.strip() in arrays:
            written.append(value.strip())
    extent = common_extent({f.expression: arrays[f.expression] for f in fields if f.expression in arrays})
    fields = [replace(f, suggestion=extent.size) if extent and f.key in lengths else f for f in fields]
    return Arguments(fields, list(dict.fromkeys(written)), extent)


def is_array(value: Any) -> bool:
    if hasattr(type(value), "__cuda_array_interface__"):
        return hasattr(value, "dtype") and hasattr(value, "shape")
    return issubclass(type(value), np.ndarray)


def describe(array: Any) -> str:
    return f"{array.dtype}[{', '.join(map(str, array.shape))}]"


def _array_field(field: Field, ctype: CType, arrays: Mapping[str, Any]) -> Field:
    options = [Option(name, f"{name} · {describe(array)}", not _fits(ctype, array)) for name, array in arrays.items()]
    name, problem = field.value, ""
    if name not in arrays and name not in ("", _NULL):
        problem = f"There is no array {name} any more."
    elif any(option.disabled for option in options if option.value == name):
        problem = f"{name}, now {describe(arrays[name])}, does not fit {field.label}."
    listed = including([*options, Option(_NULL, "None (a null pointer)")], name, name)
    prompt = "choose the array to write" if _may_write(ctype) else "choose an array"
    return replace(field, options=listed, prompt=prompt, problem=problem)


def _may_write(ctype: CType) -> bool:
    if ctype.kind == "pointer":
        return not ctype.target.const
    return ctype.holds_pointers or not ctype.resolved  # such as a span


def _fits(ctype: CType, value: Any) -> bool:
    if not ctype.resolved:  # a struct's layout is known after the link, and the launch checks it
        return ctype.kind == "pointer" and is_array(value)
    slot = Slot("", ctype, 0, ctype.size or _POINTER_BYTES)
    try:
        Signature("", (slot,)).pack([value], current_backend().memory())
    except ArgumentError:
        return False
    return True
