"""Keeps workers warm between jobs, and replaces those that had to be stopped."""

from __future__ import annotations

import atexit
import contextlib
import os
import threading
import time
from concurrent.futures import CancelledError
from dataclasses import replace

from rtcx_lab.engine.toolchain.idle_workers import IdleWorkers
from rtcx_lab.engine.toolchain.jobs import CompileJob, Job, LinkJob, Outcome, preamble_key
from rtcx_lab.engine.toolchain.outcomes import report_outcome
from rtcx_lab.engine.toolchain.precompiler import Precompiler
from rtcx_lab.engine.toolchain.worker import BusError, JobNotTaken, Limits, Worker
from rtcx_lab.util.build_ban import check_may_build
from rtcx_lab.util.cores import cores
from rtcx_lab.util.waiting import pass_time

_MAX_IDLE_BYTES = 2**30
_KEPT_AFTER_A_BATCH = 2
_SECONDS_BEFORE_SHRINKING = 20.0
_SECONDS_TO_END_A_DRAFT = 0.05


class Pool:
    """Runs one job on each core at most, and grows only while jobs overlap."""

    def __init__(self) -> None:
        self._reset()
        self._crashing_preambles: set[str] = set()
        atexit.register(self.close)
        os.register_at_fork(after_in_child=self._forget_parents_workers)

    def _reset(self) -> None:
        self.idle = IdleWorkers()
        self.precompiler = Precompiler(self.idle)
        self._drafting: dict[Worker, tuple[threading.Event, str | None]] = {}
        """The workers that run a draft's job, each with what cancels it, and its preamble."""
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(max(2, cores()))
        self._shrinker: threading.Timer | None = None
        self._used = False

    def run(self, job: Job, limits: Limits, what: str) -> Outcome:
        if isinstance(job, CompileJob | LinkJob):
            check_may_build()
        if not (isinstance(job, CompileJob) and job.preamble):
            return self._run_on_a_live_worker(job, limits, what)
        self.precompiler.wait_for(job.preamble.key, limits.seconds)
        # For a precompiled header NVRTC maps a temporary file, and dies of SIGBUS if the folder has no room for it.
        if job.preamble.key not in self._crashing_preambles:
            with contextlib.suppress(BusError):
                return self._run_on_a_live_worker(job, limits, what)
        outcome = self._run_on_a_live_worker(replace(job, preamble=None), limits, what)
        self._crashing_preambles.add(job.preamble.key)
        return outcome

    def _run_on_a_live_worker(self, job: Job, limits: Limits, what: str) -> Outcome:
        try:
            return self._run(job, limits, what)
        except JobNotTaken:
            # Something ended an idle worker, and perhaps the others too.
            self.close()
            return self._run(job, limits, what)

    def _run(self, job: Job, limits: Limits, what: str) -> Outcome:
        preamble = preamble_key(job)
        if limits.draft_cancelled and limits.draft_cancelled.is_set():
            raise CancelledError
        if self._drafting:
            self._wait_for_cancelled_drafts(preamble)
        # A draft takes no slot, for which a cell might then have to wait.
        with contextlib.nullcontext() if limits.draft_cancelled else self._slots:
            worker = self.idle.take(preamble, None if limits.draft_cancelled else job) or Worker()
            self._used = True
            if preamble:
                worker.note_preamble(preamble)
            if limits.draft_cancelled:
                with self._lock:  # its last draft may still be putting it back
                    self._drafting[worker] = limits.draft_cancelled, preamble
            try:
                outcome = worker.run(job, limits, what)
            except BaseException:
                if limits.draft_cancelled and worker.is_ready:
                    self._put_back(worker)
                else:
                    self._drafting.pop(worker, None)
                    worker.stop()
                raise
            # nvJitLink can crash on the link that follows a failed one. A draft's link ran in a fork.
            tainted = isinstance(job, LinkJob) and outcome.data is None and not limits.draft_cancelled
            if tainted or worker.recent_bytes() > _MAX_IDLE_BYTES:
                self._drafting.pop(worker, None)
                worker.stop()
                worker = Worker()
            self._put_back(worker)
        report_outcome(job, outcome)
        return outcome

    def _put_back(self, worker: Worker) -> None:
        with self._lock:
            self.idle.add(worker)
            self._drafting.pop(worker, None)

    def _wait_for_cancelled_drafts(self, preamble: str | None) -> None:
        """Their workers are free sooner than a new one starts, unless they are making a precompiled header."""
        deadline = time.monotonic() + _SECONDS_TO_END_A_DRAFT
        while ending := [theirs for cancelled, theirs in list(self._drafting.values()) if cancelled.is_set()]:
            if time.monotonic() > deadline and not (preamble and preamble in ending):
                return
            time.sleep(0.001)
            pass_time()

    def start_if_unused(self, library: str | None = None) -> None:
        """Start a worker ahead of the first job, without waiting for it."""
        with self._lock:
            if not self._used:
                self._used = True
                self.idle.add(Worker(library))

    def shrink_soon(self) -> None:
        """Stop most idle workers after a delay, to free their memory unless another batch follows."""
        with self._lock:
            if self._shrinker:
                self._shrinker.cancel()
            if len(self.idle) > _KEPT_AFTER_A_BATCH:
                self._shrinker = threading.Timer(_SECONDS_BEFORE_SHRINKING, self.close, [_KEPT_AFTER_A_BATCH])
                self._shrinker.daemon = True
                self._shrinker.start()

    def close(self, keep: int = 0) -> None:
        self.idle.stop(keep)

    def _forget_parents_workers(self) -> None:
        self.idle.disown()
        self._reset()


# Two pools, so that a linker crash does not lose a precompiled header.
linkers = Pool()
compilers = Pool()
