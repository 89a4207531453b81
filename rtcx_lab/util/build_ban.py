"""Lets a caller look at fragments and libraries without starting a compile or a link."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_banned = ContextVar("builds banned", default=False)


class NeedsBuild(AttributeError):
    """What was asked for has not been built. To a tool that inspects objects, the attribute is just missing."""


@contextmanager
def builds_banned() -> Iterator[None]:
    token = _banned.set(True)
    try:
        yield
    finally:
        _banned.reset(token)


def may_build() -> bool:
    return not _banned.get()


def check_may_build() -> None:
    if not may_build():
        raise NeedsBuild("This needs a compile or a link, and none may start here.")
