"""Makes a call that cannot be interrupted on another thread, so that Ctrl-C can end the wait for it."""

from __future__ import annotations

import functools
import os
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

_POLL_SECONDS = 0.1
_Work = tuple[Callable[[], int], Future[int]]

# Every cell that launches ends in such a call, and starting a thread costs more than most of those calls do.
_idle: list[queue.SimpleQueue[_Work]] = []
os.register_at_fork(after_in_child=_idle.clear)


def call_in_thread(function: Callable[[], int], seconds: float) -> int | None:
    """Returns its result, or None if it takes longer. The call then continues, but Python can still exit."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="rtcx-lab wait", daemon=True).start()
    result: Future[int] = Future()
    inbox.put((function, result))
    deadline = time.monotonic() + seconds
    while not wait([result], _POLL_SECONDS).done:
        if time.monotonic() > deadline:
            return None
    return result.result()


def _serve(inbox: queue.SimpleQueue[_Work]) -> None:
    while True:
        function, result = inbox.get()
        try:
            finish = functools.partial(result.set_result, function())
        except Exception as error:
            finish = functools.partial(result.set_exception, error)
        _idle.append(inbox)
        finish()
