"""Ranges and marks of your own, for Nsight and for `rtcx.timeline()`. `NVTX_DISABLE` turns them off."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar, cast, overload

from rtcx_lab.errors import ArgumentError
from rtcx_lab.tracing import ranges
from rtcx_lab.tracing.style import Style, checked_text

__all__ = ["end_range", "mark", "range", "start_range"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_CAN_PAUSE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _Range:
    """A context manager and a decorator. It can be kept, entered again while open, and shared by threads."""

    def __init__(self, message: str | None, style: Style) -> None:
        self._message = message
        self._style = style
        # Keyed by thread, or by frame for generators and coroutines, which interleave on one thread.
        self._open: dict[int, list[ranges.Span]] = {}

    def __enter__(self) -> _Range:
        if ranges.ENABLED:
            frame = _caller(inspect.currentframe())
            opened = self._style.span("range", frame.f_code.co_name if self._message is None else self._message)
            opened.nested = not frame.f_code.co_flags & _CAN_PAUSE
            owner = threading.get_ident() if opened.nested else id(frame)
            self._open.setdefault(owner, []).append(opened.__enter__())
        return self

    def __exit__(self, error_type: type[BaseException] | None = None, *_: object) -> None:
        if not self._open:
            return
        owner = id(_caller(inspect.currentframe()))
        if owner not in self._open and (owner := threading.get_ident()) not in self._open:
            owner = list(self._open)[-1]  # entered by hand, somewhere else
        spans = self._open[owner]
        spans.pop().close(error_type)
        if not spans:
            del self._open[owner]

    def __call__(self, function: _Function) -> _Function:
        if isinstance(function, staticmethod | classmethod):
            return cast(_Function, type(function)(self(function.__func__)))
        if isinstance(function, type) or not callable(function):
            raise ArgumentError(
                f"nvtx.range decorates a function or a method, not {function!r}. "
                "Around other code, write `with rtcx.nvtx.range(...):`."
            )
        if not ranges.ENABLED:
            return function
        named = _Range(_name_of(function) if self._message is None else self._message, self._style)
        return cast(_Function, functools.wraps(function)(named._around(function)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Range, (self._message, self._style)

    def __repr__(self) -> str:
        return f"<nvtx.range {self._message!r}>"

    def _around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def plain(*args: Any, **named: Any) -> Any:
            with self:
                return function(*args, **named)

        def generator(*args: Any, **named: Any) -> Any:
            with self:
                return (yield from function(*args, **named))

        async def coroutine(*args: Any, **named: Any) -> Any:
            with self:
                return await function(*args, **named)

        async def async_generator(*args: Any, **named: Any) -> Any:
            with self:
                inner = function(*args, **named)
                step = inner.asend(None)
                while True:
                    try:
                        item = await step
                    except StopAsyncIteration:
                        return
                    try:
                        step = inner.asend((yield item))
                    except GeneratorExit:
                        await inner.aclose()
                        raise
                    except BaseException as error:
                        step = inner.athrow(error)

        if inspect.isasyncgenfunction(function):
            return async_generator
        if inspect.iscoroutinefunction(function):
            return coroutine
        return generator if inspect.isgeneratorfunction(function) else plain


class _StartedRange:
    """The handle that `start_range` returns and `end_range` takes."""

    def __init__(self, span: ranges.Span) -> None:
        self._name = span.name
        self._open = [span]

    def end(self) -> None:
        with contextlib.suppress(IndexError):
            self._open.pop().close()  # if threads race, only one gets the span

    def __repr__(self) -> str:
        return f"<nvtx range {self._name!r}, {'open' if self._open else 'ended'}>"


@overload
def range(
    message: str | None = None,
    *,
    domain: str | None = None,
    color: str | int | None = None,
    category: str | int | None = None,
    payload: Any = None,
) -> _Range: ...
@overload
def range(message: _Function) -> _Function: ...
def range(
    message: Any = None,
    *,
    domain: str | None = None,
    color: str | int | None = None,
    category: str | int | None = None,
    payload: Any = None,
) -> Any:
    """Put a range around a `with` block, or around each call of a decorated function. An exception closes it.

    Args:
        message: By default the function's name. Put numbers that vary in `payload`.
        domain: A group of ranges, made on first use. By default NVTX's own.
        color: A name such as `"green"`, `"#76b900"`, or an ARGB number.
        category: A name or a number, within the domain.
        payload: A number, or up to 256 of them.
    """
    style = Style.checked(domain, color, category, payload)
    if callable(message) or isinstance(message, classmethod):
        return _Range(None, style)(message)
    return _Range(None if message is None else checked_text(message), style)


def mark(
    message: str | None = None,
    *,
    domain: str | None = None,
    color: str | int | None = None,
    category: str | int | None = None,
    payload: Any = None,
) -> None:
    """Mark this instant. The arguments are those of `range`."""
    Style.checked(domain, color, category, payload).span("mark", _or_callers_name(message)).__enter__()


def start_range(
    message: str | None = None,
    *,
    domain: str | None = None,
    color: str | int | None = None,
    category: str | int | None = None,
    payload: Any = None,
) -> _StartedRange:
    """Start a range that may overlap others, and that any thread can end. The arguments are those of `range`."""
    opened = Style.checked(domain, color, category, payload).span("range", _or_callers_name(message))
    opened.nested = False
    return _StartedRange(opened.__enter__())


def end_range(started: _StartedRange) -> None:
    """End a range that `start_range` returned. Ending it again does nothing."""
    if not isinstance(started, _StartedRange):
        raise ArgumentError(f"nvtx.end_range takes what nvtx.start_range gave, not {type(started).__name__}.")
    started.end()


def _caller(frame: FrameType | None) -> FrameType:
    assert frame and frame.f_back
    return frame.f_back


def _or_callers_name(message: str | None) -> str:
    return _caller(_caller(inspect.currentframe())).f_code.co_name if message is None else checked_text(message)


def _name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", None)
    return checked_text(name if isinstance(name, str) else type(function).__name__)
