"""Has a spare worker precompile a cell's toolkit headers in the background, before the cell's first edit."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator

from rtcx_lab.engine.toolchain.idle_workers import IdleWorkers
from rtcx_lab.engine.toolchain.jobs import CompileJob, Job, Outcome, PrecompileJob
from rtcx_lab.engine.toolchain.outcomes import watching_outcomes
from rtcx_lab.engine.toolchain.worker import Limits, Worker, WorkerCrash
from rtcx_lab.errors import CompileError, RtcxError
from rtcx_lab.util.cores import cores
from rtcx_lab.util.waiting import pass_time

_MAX_AT_ONCE = 2
_POLL_SECONDS = 0.05


class Precompiler:
    def __init__(self, idle: IdleWorkers) -> None:
        self._idle = idle
        self._under_way: dict[str, threading.Event] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def expecting_edits(self, limits: Limits) -> Iterator[None]:
        """After the block, precompile the toolkit headers that its last compile had to parse."""
        seen: list[tuple[CompileJob, Outcome]] = []

        def job_ended(job: Job, outcome: Outcome) -> None:
            if isinstance(job, CompileJob) and job.preamble:
                seen.append((job, outcome))

        with watching_outcomes(job_ended):
            try:
                yield
            except CompileError:
                self._start_for_last(seen, limits)
                raise
        self._start_for_last(seen, limits)

    def start_if_new(self, job: CompileJob, limits: Limits) -> None:
        """Precompile the job's toolkit headers, unless a worker has met them before."""
        if job.preamble and not self._idle.have_met(job.preamble.key):
            self._start(job, limits)

    def wait_for(self, preamble: str, seconds: float) -> None:
        """Wait for a header that is being made, which is sooner than parsing it again."""
        if done := self._under_way.get(preamble):
            deadline = time.monotonic() + seconds
            pass_time()
            while not done.wait(_POLL_SECONDS) and time.monotonic() < deadline:
                pass_time()

    def _start_for_last(self, seen: list[tuple[CompileJob, Outcome]], limits: Limits) -> None:
        if seen and not seen[-1][1].precompiled:
            self._start(seen[-1][0], limits)

    def _start(self, job: CompileJob, limits: Limits) -> None:
        if limits.draft_cancelled or not (job.preamble and job.preamble.text):
            return
        with self._lock:
            # One core is always left for the cells that follow.
            if job.preamble.key in self._under_way or len(self._under_way) >= min(_MAX_AT_ONCE, cores() - 1):
                return
            self._under_way[job.preamble.key] = threading.Event()
        arguments = job, job.preamble.key, limits
        threading.Thread(target=self._precompile, args=arguments, name="rtcx-lab precompile", daemon=True).start()

    def _precompile(self, job: CompileJob, preamble: str, limits: Limits) -> None:
        try:
            worker = self._idle.take_spare() or Worker()
            with worker.stopped_on_error():
                worker.run(PrecompileJob(job), limits, "Precompiling headers")
            self._idle.add_with_header(worker, preamble)
        except (WorkerCrash, RtcxError, OSError):
            pass  # the next compile of that source meets the same fault, and deals with it
        finally:
            with self._lock:
                self._under_way.pop(preamble).set()
