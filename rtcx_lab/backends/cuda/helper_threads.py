"""Makes a call that cannot be interrupted on another thread, so that Ctrl-C can end the wait for it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

from rtcx_lab.util.waiting import pass_time

_POLL_SECONDS = 0.1


def call_in_thread(function: Callable[[], int], seconds: float) -> int | None:
    """Returns its result, or None if it takes longer. The call then continues, but Python can still exit."""
    result: Future[int] = Future()

    def run() -> None:
        try:
            result.set_result(function())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="rtcx-lab wait", daemon=True).start()
    deadline = time.monotonic() + seconds
    while not wait([result], _POLL_SECONDS).done:
        pass_time()
        if time.monotonic() > deadline:
            return None
    return result.result()
