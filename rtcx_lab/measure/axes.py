"""The points that axes span, and the user's functions of a point."""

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
        raise RtcxError(str(error).replace("The macro", "The name").replace("The matrix", "The table")) from None


def asked_for(given: Any, known: Collection[str], after: int = 0) -> list[str]:
    """Those of the known names that `given` has as parameters, past its first `after`. Empty if it is no function."""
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
    return {name: values[name] for name in asked_for(function, values, after)}


def at_point(given: Any, values: Mapping[str, Any], what: str) -> Any:
    """`given` itself, or what it gives for these values if it is a function."""
    return given(**arguments_for(given, values, what)) if callable(given) else given


def _parameters(given: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(given).parameters.values())
    except (TypeError, ValueError):
        return []
