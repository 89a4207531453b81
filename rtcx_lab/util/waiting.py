"""What a thread does while it waits for a worker or a lock: it runs deferred tasks, and checks for cancellation."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager


class _ThisThread(threading.local):
    tasks: list[Callable[[], None]] | None = None
    cancelled: threading.Event | None = None
    interrupted: threading.Event | None = None


_thread = _ThisThread()


def pass_time() -> None:
    """Raise if this thread was cancelled, or else run its deferred tasks. Every wait calls this many times a second."""
    if _thread.cancelled is not None and _thread.cancelled.is_set():
        raise CancelledError
    if _thread.interrupted is not None and _thread.interrupted.is_set():
        _thread.interrupted.clear()  # the clean-up may have to wait too
        raise KeyboardInterrupt
    _run_tasks()


def defer(task: Callable[[], None]) -> bool:
    """Queue a task for this thread's next wait. Outside `deferring`, do nothing and return False."""
    if _thread.tasks is not None:
        _thread.tasks.append(task)
    return _thread.tasks is not None


@contextmanager
def deferring() -> Iterator[None]:
    """Allow `defer`. Its tasks run while a worker is busy, which costs no time, or else at the end of the block."""
    outer, _thread.tasks = _thread.tasks, []
    try:
        yield
        _run_tasks()
    finally:
        _thread.tasks = outer


def cancel_waits_on(event: threading.Event) -> None:
    """Make this thread's waits raise once `event` is set. Ctrl-C itself reaches only the main thread."""
    _thread.cancelled = event


def interrupt_waits_on(event: threading.Event) -> None:
    """Make setting `event` act on this thread's next wait as Ctrl-C would on the main thread."""
    _thread.interrupted = event


def _run_tasks() -> None:
    while _thread.tasks:
        _thread.tasks.pop(0)()
