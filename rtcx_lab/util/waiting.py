"""What a thread does while it waits for a worker or a lock: chores that were put off, and giving up when told to."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager


class _ThisThread(threading.local):
    chores: list[Callable[[], None]] | None = None
    cancelled: threading.Event | None = None


_thread = _ThisThread()


def pass_time() -> None:
    """Called when a wait starts, and then many times a second."""
    if _thread.cancelled is not None and _thread.cancelled.is_set():
        raise CancelledError
    _do_chores()


def put_off(chore: Callable[[], None]) -> bool:
    """False, and nothing is done, outside `chores_put_off`."""
    if _thread.chores is not None:
        _thread.chores.append(chore)
    return _thread.chores is not None


@contextmanager
def chores_put_off() -> Iterator[None]:
    """Chores are done while a worker is busy, which costs the caller no time; or else at the end."""
    outer, _thread.chores = _thread.chores, []
    try:
        yield
        _do_chores()
    finally:
        _thread.chores = outer


def give_up_when(event: threading.Event) -> None:
    """Ctrl-C reaches the main thread alone, which sets `event` to end the waits of this one."""
    _thread.cancelled = event


def _do_chores() -> None:
    while _thread.chores:
        _thread.chores.pop(0)()
