"""`rtcx.compile_matrix`: one source, built for every combination of some macros' values."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from rtcx_lab.api.cache import chosen_cache
from rtcx_lab.api.fragment import Fragment
from rtcx_lab.api.requests import compile_request, macro_options
from rtcx_lab.engine import defaults
from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.compiler.fragment import compile_fragment
from rtcx_lab.engine.compiler.request import CompileRequest
from rtcx_lab.engine.parallel import map_over_cores
from rtcx_lab.engine.toolchain.options import Options, parse_options
from rtcx_lab.errors import CompileError
from rtcx_lab.util.digest import digest
from rtcx_lab.util.saving import FilePath

Axes = Mapping[Any, Iterable[Any]]
Skip = Callable[[dict[str, Any]], object]
MAX_VARIANTS = 16384


def compile_matrix(
    source: FilePath, axes: Axes, *, skip: Skip | None = None, **compile_options: Any
) -> dict[tuple[Any, ...], Fragment]:
    """Compiles one fragment for each combination of macro values, in parallel over the cores.

    The result has a value for each macro in its keys, as in `result["float", 128]`.
    Each fragment's name ends in its values, as in `reduce-float-128`.

    Args:
        source: As for `rtcx.compile`.
        axes: Macro names and their values, as in `{"T": ["float", "double"], "TILE": [128, 256]}`. A tuple of names
            takes tuples of values that go together, as in `{("T", "SUM"): [("short", "int"), ("float", "double")]}`.
        skip: Given each combination as a dict from macro to value. If it answers true, that one is not built.
        compile_options: As for `rtcx.compile`.
    """
    cache = chosen_cache(compile_options.pop("cache", None))
    limits = defaults.limits(compile_options.pop("timeout", None))
    chosen = combinations(axes, skip)
    requests = variants(compile_request(source, cache=cache, **compile_options), chosen)
    # Headers are found here, one variant after another: threads would all scan the same ones at once.
    builders = [FragmentBuilder.of(request, cache, limits) for request in requests]
    fragments = map(Fragment, map_over_cores(compile_fragment, builders))
    return {tuple(macros.values()): fragment for macros, fragment in zip(chosen, fragments, strict=True)}


def combinations(axes: Axes, skip: Skip | None) -> list[dict[str, Any]]:
    if not isinstance(axes, Mapping):
        raise TypeError(f"axes maps macro names to lists of values, and cannot be a {type(axes).__name__}.")
    names = [name for key in axes for name in (key if isinstance(key, tuple) else (key,))]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise CompileError(f"The name {repeated[0]} is on more than one axis.")
    columns = [_rows(key, values) for key, values in axes.items()]
    if math.prod(map(len, columns)) > MAX_VARIANTS:
        raise CompileError(f"The axes are past the limit of {MAX_VARIANTS:,} combinations. Split them up.")
    every = (dict(zip(names, itertools.chain(*rows), strict=True)) for rows in itertools.product(*columns))
    return [macros for macros in every if not (skip and skip(dict(macros)))]


def variants(request: CompileRequest, chosen: list[dict[str, Any]]) -> list[CompileRequest]:
    defined = {value.partition("=")[0] for value in request.options.all("define-macro")}
    if both := sorted(defined.intersection(chosen[0] if chosen else ())):
        raise CompileError(f"The macro {both[0]} is on an axis of the matrix, and is also defined outside it.")
    names = ["-".join([request.name, *map(_in_a_name, macros.values())]) for macros in chosen]
    counts = Counter(names)
    requests = []
    for name, macros in zip(names, chosen, strict=True):
        words = macro_options(macros)
        options = Options(request.options.items + parse_options(words, "compile").items)
        unique = name if counts[name] == 1 else f"{name}-{digest(' '.join(words))[:6]}"
        requests.append(replace(request, name=unique, options=options))
    return requests


def _rows(key: Any, values: Iterable[Any]) -> list[tuple[Any, ...]]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"The axis {key} takes a list of values, not {values!r}.")
    listed = list(itertools.islice(values, MAX_VARIANTS + 1))
    if not listed:
        raise CompileError(f"The axis {key} has no values.")
    if isinstance(key, tuple):
        for value in listed:
            if not isinstance(value, tuple | list) or len(value) != len(key):
                raise CompileError(f"The axis {key} takes tuples of {len(key)} values, not {value!r}.")
    rows = [tuple(value) if isinstance(key, tuple) else (value,) for value in listed]
    # 1, 1.0 and True are three macros, but would be one key of the result.
    first: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    for row in rows:
        try:
            earlier = first.setdefault(row, row)
        except TypeError as error:
            raise TypeError(
                f"An axis holds numbers, strings, tuples or types, not lists or arrays ({key}: {error})."
            ) from None
        if list(map(str, earlier)) != list(map(str, row)):
            raise CompileError(f"The axis {key} has values that Python takes for equal. Give them as strings.")
    return list(first)


def _in_a_name(value: object) -> str:
    """Spells a value with no space or comma, so that `%%link` can list the name."""
    return re.sub(r"[^\w.-]+", "_", value.__name__ if isinstance(value, type) else str(value)).strip("_")
