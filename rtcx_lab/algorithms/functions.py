"""Finds the user's function in its fragment, and compiles the adapter through which the kernels call it."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

import rtcx_lab as rtcx
from rtcx_lab.algorithms import dtypes
from rtcx_lab.algorithms.arrays import is_array
from rtcx_lab.algorithms.declarations import Declarations
from rtcx_lab.algorithms.dtypes import DType

_MAX_FUNCTIONS = 512
_POINTER = type(rtcx.pointer(0))
_found: dict[tuple[Any, ...], Function] = {}


@dataclass(frozen=True, eq=False)
class Function:
    """One version of a user's function. An edit gives another object."""

    fragments: tuple[rtcx.Fragment, ...]
    symbol: rtcx.Symbol
    inputs: tuple[rtcx.Type, ...]
    state: rtcx.Type | None
    points_to_copy: bool
    """The function takes its state by address, and the caller gave a value."""

    @functools.cached_property
    def input_dtype(self) -> DType | None:
        return dtypes.dtype_of(dtypes.without_reference(self.inputs[0]))

    @functools.cached_property
    def result_dtype(self) -> DType:
        dtype = dtypes.dtype_of(self.symbol.returns)
        if dtype is None or self.symbol.returns.element is not None:
            raise rtcx.ArgumentError(f"{self.symbol} must return a number, or a struct of numbers.")
        return dtypes.checked(dtype, f"the result of {self.symbol}")

    def state_parameter(self, declarations: Declarations) -> str:
        """Returns the type of the kernel parameter that carries the state."""
        assert self.state is not None
        element = self.state.element
        if element is None or self.points_to_copy:
            return declarations.mirror(element or self.state)
        return f"{declarations.mirror(element)}{' const' if dtypes.is_const(element) else ''}*"

    def adapter(self, name: str, inputs: DType, result: DType, arch: str | int | None) -> rtcx.Fragment:
        """Compiles a wrapper that declares the function with the kernels' types, for the link's ABI check."""
        declarations = Declarations()
        parameters, arguments, copies = [], [], ""
        if self.state is not None:
            parameters.append(declarations.mirror(self.state))
            arguments.append(self._state_argument(parameters[0]))
        for letter, declared in zip("ab", self.inputs, strict=False):
            expected = declarations.expected(inputs, dtypes.without_reference(declared))
            parameters.append(f"{expected}&" if declared.endswith("&") else expected)
            copies += f"  {expected} own_{letter} = *({expected}*){letter};\n"
            arguments.append(f"own_{letter}")
        returned = declarations.expected(result, self.symbol.returns)
        named = [f"{ctype} {param.name}" for ctype, param in zip(parameters, self.symbol.params or (), strict=True)]
        source = (
            f"{declarations.includes}{declarations}"
            f'extern "C" __device__ {returned} {self.symbol.mangled}({", ".join(named)});\n'
            f'extern "C" __device__ void {name}(void* result, const void* state, const void* a, const void* b) {{\n'
            f"{copies}  *({returned}*)result = {self.symbol.mangled}({', '.join(arguments)});\n}}\n"
        )
        return rtcx.compile(source, name=name, arch=arch)

    def _state_argument(self, declared: str) -> str:
        """Returns the C++ that reads the state. The adapter's `state` points to the kernel parameter."""
        if declared.endswith("&"):
            return f"*({declared[:-1]}*)state" if self.points_to_copy else f"**({declared[:-1]}**)state"
        return f"({declared})state" if self.points_to_copy else f"*({declared}*)state"


def find_function(given: Any, inputs: int, state: Any, role: str, takes: DType | None = None) -> Function:
    """Finds the function in a fragment, or in a tuple of fragments and a name. `takes` chooses among overloads."""
    parts = _parts(given, role)
    state_is_array = None if state is None else is_array(state) or isinstance(state, (np.dtype, type, _POINTER))
    key = (inputs, state_is_array, takes, _identity(parts))
    if (function := _found.get(key)) is None:
        if len(_found) >= _MAX_FUNCTIONS:
            _found.clear()
        function = _new_function(parts, inputs, state_is_array, takes, role)
        # Builds are cached by `Function`, so every way of naming the same code must give the same object.
        code = (function.symbol.mangled, inputs, function.points_to_copy, _identity(function.fragments))
        function = _found[key] = _found.setdefault(code, function)
    return function


def identity_of(op: Any) -> tuple[str, ...]:
    """Returns a key for the operator's code, which changes with each edit of a live fragment."""
    return _identity(_parts(op, "op"))


def needs_state(op: Any) -> bool:
    if type(op) is str:
        return False
    counts = {len(symbol.params or ()) for symbol in _candidates(*_split(_parts(op, "op"), "op"), inputs=2)}
    return 3 in counts and 2 not in counts


def _parts(given: Any, role: str) -> list[Any]:
    return [_current(part, role) for part in given] if type(given) in (tuple, list) else [_current(given, role)]


def _identity(parts: Iterable[Any]) -> tuple[str, ...]:
    return tuple([part if type(part) is str else part.key for part in parts])


def _current(part: Any, role: str) -> Any:
    """Returns the current build of a live fragment."""
    if type(part) is rtcx.Fragment or type(part) is str:
        return part
    if isinstance(part, rtcx.Fragment):
        return part.snapshot() if hasattr(type(part), "snapshot") else part
    raise rtcx.ArgumentError(
        f"{role} needs a fragment, from rtcx.compile or %%cuda_fragment, got {type(part).__name__}."
    )


def _split(parts: list[Any], role: str) -> tuple[tuple[rtcx.Fragment, ...], str | None]:
    fragments = tuple(part for part in parts if type(part) is not str)
    names = [part for part in parts if type(part) is str]
    if not fragments or len(names) > 1:
        raise rtcx.ArgumentError(f"{role} needs a fragment, or a tuple of fragments and one name. Use rtcx.compile.")
    return fragments, names[0] if names else None


def _new_function(
    parts: list[Any], inputs: int, state_is_array: bool | None, takes: DType | None, role: str
) -> Function:
    fragments, name = _split(parts, role)
    symbol = _choose(fragments, name, inputs, state_is_array is not None, takes, role)
    types = [param.type for param in symbol.params or ()]
    state = types[0] if len(types) > inputs else None
    points_to_copy = state is not None and state.element is not None and not state_is_array
    if points_to_copy and state and state.element and not (dtypes.is_const(state.element) and state.element.size):
        raise rtcx.ArgumentError(
            f"{role}: the state of {symbol} must be an array. "
            "A value will do only where the parameter points to a const number or struct."
        )
    return Function(fragments, symbol, tuple(types[-inputs:]), state, points_to_copy)


def _functions_of(fragments: tuple[rtcx.Fragment, ...]) -> list[rtcx.Symbol]:
    return list({s.mangled: s for fragment in fragments for s in fragment.provides if s.params is not None}.values())


def _candidates(fragments: tuple[rtcx.Fragment, ...], name: str | None, inputs: int) -> list[rtcx.Symbol]:
    helpers = {s.mangled for fragment in fragments for s in fragment.needs}
    returning = (s for s in _functions_of(fragments) if s.returns != "void")
    named = [s for s in returning if (s.mangled not in helpers if name is None else s.name == name)]
    return [s for s in named if s.name == "op" and inputs == 2] or named


def _choose(
    fragments: tuple[rtcx.Fragment, ...], name: str | None, inputs: int, has_state: bool, takes: DType | None, role: str
) -> rtcx.Symbol:
    named = _candidates(fragments, name, inputs)
    fitting = [s for s in named if len(s.params or ()) == inputs + has_state]
    are_overloads = len({s.name for s in fitting}) == 1
    if are_overloads and takes is not None:
        fitting = [s for s in fitting if _last_parameter_is(s, takes)] or fitting
    if len(fitting) == 1:
        return fitting[0]

    where = " and ".join(f"'{fragment.name}'" for fragment in fragments)
    if fitting:
        listed, last = "; ".join(map(str, fitting)), fitting[-1].name
        if not are_overloads:
            fix = f'Name one, as in (fragment, "{last}"), or make the others static.'
        elif takes is not None:
            fix = f"Exactly one of them must take {dtypes.describe(takes)}."
        else:
            fix = "Give one a name of its own, or make the others static."
        raise rtcx.ArgumentError(f"{role}: {where} has several functions that fit: {listed}. {fix}")
    if near := [s for s in named if len(s.params or ()) == inputs + (not has_state)]:
        fix = "no state parameter. Leave out state=" if has_state else "a state parameter. Pass state="
        raise rtcx.ArgumentError(f"{role}: {near[0]} has {fix}.")
    wanted = ("T {}(T, T)" if inputs == 2 else "U {}(T)").format(name or "op")
    raise rtcx.ArgumentError(
        f"{role}: {where} must provide a __device__ function {wanted} that is not static, inline or a template. "
        f"It provides {'; '.join(map(str, _functions_of(fragments))) or 'no function'}."
    )


def _last_parameter_is(symbol: rtcx.Symbol, dtype: DType) -> bool:
    declared = dtypes.dtype_of(dtypes.without_reference((symbol.params or ())[-1].type))
    return declared is not None and dtypes.same_layout(declared, dtype)
