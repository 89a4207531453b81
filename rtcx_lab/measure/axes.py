"""Combinations of axis values, and calls of the user's functions with the values that they name."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from rtcx_lab.api.matrix import Axes, combinations
from rtcx_lab.errors import CompileError, RtcxError

Point = dict[str, Any]


def points(axes: Axes | None) -> list[Point]:
    if axes is not None and not isinstance(axes, Mapping):
        raise TypeError(f"axes maps names to lists of values, and cannot be a {type(axes).__name__}.")
    for key in axes or {}:
        if not all(isinstance(name, str) for name in (key if isinstance(key, tuple) else (key,))):
            raise TypeError(f"An axis is named by a string, not by {key!r}.")
    try:
        return combinations(axes or {}, None)
    except CompileError as error:
        raise RtcxError(str(error)) from None


def requested_names(given: Any, known: Collection[str], after: int = 0) -> list[str]:
    """Returns the `known` names that `given` has as parameters, after its first `after`. A non-function has none."""
    parameters = _parameters(given)[after:]
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        return list(known)
    return [parameter.name for parameter in parameters if parameter.name in known]


def arguments_for(function: Callable[..., Any], values: Mapping[str, Any], what: str, after: int = 0) -> dict[str, Any]:
    for parameter in _parameters(function)[after:]:
        is_starred = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if not is_starred and parameter.name not in values and parameter.default is parameter.empty:
            offered = f"It can ask for {', '.join(values)}, by name." if values else "Here it can ask for none."
            raise TypeError(f"{what} has the parameter {parameter.name!r}, and nothing has that name. {offered}")
    return {name: values[name] for name in requested_names(function, values, after)}


def evaluate_at(given: Any, values: Mapping[str, Any], what: str) -> Any:
    """Calls `given` with the values that it names, or returns it if it is not a function."""
    return given(**arguments_for(given, values, what)) if callable(given) else given


def _parameters(given: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(given).parameters.values())
    except (TypeError, ValueError):
        return []
