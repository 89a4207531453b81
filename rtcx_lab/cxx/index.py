"""Keeps one index for each source text, so that nothing is read from a text twice.

A *view* is a pure function of a text, such as its directives or its declarations. Its result is kept in the text's
index, and views are built on other views. Callers share these results, and must not change them.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import os
import sys
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakValueDictionary

from cachetools import TTLCache

Params = ParamSpec("Params")
Result = TypeVar("Result")
View = Callable[Concatenate[str, Params], Result]
Runner = Callable[[Callable[..., Any], tuple[Any, ...], bool], Any]
"""Takes a view's function, its arguments, and whether the text is large. Returns the function's result."""

# Up to these sizes, a syntax tree or a few regular expressions cost some megabytes and a fraction of a second.
SYNTAX_TREE, PATTERNS, ANY_SIZE = 2**15, 2**19, sys.maxsize

_MAX_CHARACTERS, _OVERHEAD = 2**26, 2**10
_MAX_VIEWS = 64
# A library's headers are read by every build that includes them. An edited cell's old text is never read again.
_IDLE_BUILDS, _REFRESH_BUILDS = 512, 16


@dataclass(eq=False)
class Index:
    text: str
    views: dict[Hashable, Any] = field(default_factory=dict)
    stored_at: int = 0


def _size(index: Index) -> int:
    return min(len(index.text) + _OVERHEAD, _MAX_CHARACTERS)


_build = 0
_indexes: TTLCache[str, Index, int] = TTLCache(_MAX_CHARACTERS, _IDLE_BUILDS, lambda: _build, _size)
# `_indexes` keeps them alive. A lookup here is several times faster, and a build makes dozens.
_by_text: WeakValueDictionary[str, Index] = WeakValueDictionary()
_lock = threading.Lock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_runner: Runner | None = None


def index_of(text: str) -> Index:
    index = _by_text.get(text)
    if index is None or _build - index.stored_at >= _REFRESH_BUILDS:
        index = index or Index(text)
        index.stored_at = _build
        with _lock:
            _indexes[index.text] = _by_text[index.text] = index
    return index


def count_build() -> None:
    """Ages the indexes by one build. One that many builds in a row have not read is dropped."""
    global _build
    _build += 1


def install_runner(runner: Runner) -> None:
    """Makes `runner` compute every view. With none installed, views are computed in this process."""
    global _runner
    _runner = runner


def view(large: int = PATTERNS) -> Callable[[View[Params, Result]], View[Params, Result]]:
    """Makes a view of a module-level function whose arguments and result can be pickled.

    The runner may send a text of more than `large` characters to another process.
    """

    def decorate(read: View[Params, Result]) -> View[Params, Result]:
        @functools.wraps(read)
        def cached(text: str, /, *args: Params.args, **kwargs: Params.kwargs) -> Result:
            assert not kwargs, "a view takes its arguments by position"
            views, key = index_of(text).views, (read, *args)
            result: Result | None = views.get(key)
            if result is None:
                result = _runner(read, (text, *args), len(text) > large) if _runner else read(text, *args, **kwargs)
                if len(views) >= _MAX_VIEWS:
                    views.clear()
                views[key] = result
            return result

        return cached

    return decorate


def compute_view(module: str, function: str, args: tuple[object, ...]) -> object:
    """Computes a view for another process, and keeps nothing in this one."""
    try:
        return inspect.unwrap(getattr(importlib.import_module(module), function))(*args)
    finally:
        _indexes.clear()
