"""Work that a widget starts. It runs beside the kernel's main thread, so that the browser can watch it and stop it."""

from __future__ import annotations

import contextvars
import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from rtcx_lab.engine.compiler import slow_builds
from rtcx_lab.util.waiting import interrupt_waits_on, pass_time

_POLL_SECONDS = 0.05
_WORKING = "Working…"


@dataclass
class Job:
    work: Callable[[], object]
    show: Callable[[str], None]
    """Tells the user what the job is doing."""
    stopped: threading.Event = field(default_factory=threading.Event)


current_job: contextvars.ContextVar[Job | None] = contextvars.ContextVar("current_job", default=None)


class JobQueue:
    """Runs one widget's jobs in order. `show` is given what they are doing, and an empty text once all are done."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._jobs: deque[Job] = deque()
        self._lock = threading.Lock()

    def submit(self, work: Callable[[], object]) -> None:
        with self._lock:
            self._jobs.append(Job(work, self._show))
            if len(self._jobs) == 1:
                self._show(_WORKING)
                run = contextvars.copy_context().run
                threading.Thread(target=run, args=[self._run_all], name="rtcx-lab job", daemon=True).start()

    def stop(self) -> None:
        """Interrupt each job so far at its next wait, as Ctrl-C would."""
        with self._lock:
            for job in self._jobs:
                job.stopped.set()

    def _run_all(self) -> None:
        while True:
            current_job.set(job := self._jobs[0])
            interrupt_waits_on(job.stopped)
            try:
                job.work()
            except KeyboardInterrupt:
                pass
            except BaseException:  # no cell is running that could show it
                logging.getLogger(__name__).exception("A widget's action failed.")
            with self._lock:
                self._jobs.popleft()
                self._show(_WORKING if self._jobs else "")
                if not self._jobs:
                    return


class JobLock:
    """A re-entrant lock. Whoever waits for it says so, and an interrupt also stops the job that holds it."""

    def __init__(self, purpose: str) -> None:
        self._purpose = purpose
        self._lock = threading.RLock()
        self._holder: Job | None = None

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            self._wait()
        self._holder = current_job.get()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _wait(self) -> None:
        with slow_builds.status_display() as show:
            try:
                while not self._lock.acquire(timeout=_POLL_SECONDS):
                    pass_time()
                    show(f"Waiting for {self._purpose}" + (" that a widget started" if self._holder else ""))
            except KeyboardInterrupt:
                if self._holder:
                    self._holder.stopped.set()
                raise
