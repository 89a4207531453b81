"""Makes a call that cannot be interrupted on another thread, so that Ctrl-C can end the wait for it."""

from __future__ import annotations

import os
import queue
import threading
import time
from collections.abc import Callable

_POLL_SECONDS = 0.1
_Work = tuple[Callable[[], int], "queue.SimpleQueue[int | Exception]"]

# Every cell that launches ends in such a call, and starting a thread costs more than most of those calls do.
_idle: list[queue.SimpleQueue[_Work]] = []
os.register_at_fork(after_in_child=_idle.clear)


def call_apart(function: Callable[[], int], seconds: float) -> int | None:
    """Gives its result, or None if it takes longer. It then goes on unwatched, but Python can still exit."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="rtcx-lab wait", daemon=True).start()
    answers: queue.SimpleQueue[int | Exception] = queue.SimpleQueue()
    inbox.put((function, answers))
    deadline = time.monotonic() + seconds
    while True:
        try:
            answer = answers.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            if time.monotonic() > deadline:
                return None
        else:
            if isinstance(answer, Exception):
                raise answer
            return answer


def _serve(inbox: queue.SimpleQueue[_Work]) -> None:
    while True:
        function, answers = inbox.get()
        answer: int | Exception
        try:
            answer = function()
        except Exception as error:
            answer = error
        _idle.append(inbox)
        answers.put(answer)
