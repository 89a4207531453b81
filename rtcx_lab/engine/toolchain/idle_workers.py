"""The workers that nobody waits for. Some may be running a job on a guess."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass

from rtcx_lab.engine.toolchain.jobs import CompileJob, Job, LinkJob, Outcome, preamble_key
from rtcx_lab.engine.toolchain.worker import Limits, Worker, WorkerCrash
from rtcx_lab.errors import RtcxError

_SECONDS_TO_CLAIM_A_GUESS = 2.0
_SECONDS_TO_END_A_WRONG_GUESS = 0.25


@dataclass
class Guess:
    """A job that is started before it is asked for. Its outcome is used only if an equal job is."""

    job: CompileJob | LinkJob
    is_harmless: Callable[[Outcome], bool] = lambda outcome: True
    """Whether its worker is fit for another job after this outcome."""
    is_withdrawn: bool = False


class IdleWorkers:
    def __init__(self) -> None:
        self._workers: list[Worker] = []
        """The one that was used last comes last."""
        self._guesses: dict[Worker, tuple[Guess, threading.Timer]] = {}
        """Those that were sent a guess, each with the timer that limits it."""
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._workers)

    def add(self, worker: Worker) -> None:
        with self._lock:
            self._workers.append(worker)

    def take(self, preamble: str | None, job: Job | None) -> Worker | None:
        """Return the worker that was sent this job as a guess, or else one that is ready for it."""
        while True:
            with self._lock:
                if not self._workers:
                    return None
                right = [w for w, (guess, _) in self._guesses.items() if guess.job == job and not guess.is_withdrawn]
                # A precompiled header lives in the worker that has seen its preamble.
                worker = max(reversed(self._workers), key=lambda w: (w in right, preamble in w.preambles, w.is_ready))
                self._workers.remove(worker)
                guess, timer = self._guesses.pop(worker, (None, None))
            if timer:
                timer.cancel()
            with worker.stopped_on_error():
                if worker.alive and (guess is None or worker in right or _ends_well(worker, guess)):
                    return worker
            worker.stop()

    def take_spare(self) -> Worker | None:
        """Never the worker that was used last, which stays free and keeps its own headers within reach."""
        with self._lock:
            return self._workers.pop(0) if len(self._workers) > 1 and self._workers[0].is_ready else None

    def add_with_header(self, worker: Worker, preamble: str) -> None:
        """Add a worker as a spare, and make it the one that later jobs with this preamble go to."""
        with self._lock:
            for other in self._workers:
                if preamble in other.preambles:
                    other.preambles.remove(preamble)
            worker.note_preamble(preamble)
            self._workers.insert(0, worker)

    def have_met(self, preamble: str) -> bool:
        return any(preamble in worker.preambles for worker in list(self._workers))

    def start_guess(self, guess: Guess) -> None:
        """Send a job to a worker that is free now, if there is one."""
        with self._lock:
            is_guessing = not all(worker.has_answered() for worker in self._guesses)
        if is_guessing or (worker := self.take(preamble_key(guess.job), None)) is None:
            return
        timer = threading.Timer(_SECONDS_TO_CLAIM_A_GUESS, self._stop_if_still_guessing, [worker, guess])
        timer.daemon = True
        with contextlib.suppress(OSError), worker.stopped_on_error():
            worker.send(guess.job)
            timer.start()
            with self._lock:
                self._guesses[worker] = guess, timer
                self._workers.append(worker)

    def _stop_if_still_guessing(self, worker: Worker, guess: Guess) -> None:
        """Nothing else limits a job that nobody waits for."""
        with self._lock:
            if worker not in self._guesses or self._guesses[worker][0] is not guess or worker.has_answered():
                return
            del self._guesses[worker]
            self._workers.remove(worker)
        worker.stop()

    def stop(self, keep: int) -> None:
        with self._lock:
            count = max(0, len(self._workers) - keep)
            surplus, self._workers = self._workers[:count], self._workers[count:]
            self._guesses = {worker: guess for worker, guess in self._guesses.items() if worker not in surplus}
        for worker in surplus:
            worker.stop()

    def disown(self) -> None:
        for worker in self._workers:
            worker.disown()


def _ends_well(worker: Worker, guess: Guess) -> bool:
    """Discard the outcome of a wrong guess, and return whether its worker can go on."""
    if not worker.has_answered(_SECONDS_TO_END_A_WRONG_GUESS):
        return False
    try:
        return guess.is_harmless(worker.run(guess.job, Limits(), "A guess"))
    except (WorkerCrash, RtcxError):
        return False
