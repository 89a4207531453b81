"""Lets a block of code see the outcome of each job that it has a pool run."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar

from rtcx_lab.engine.toolchain.jobs import Job, Outcome
from rtcx_lab.util.context import set_within

Watcher = Callable[[Job, Outcome], None]

_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("outcome watchers", default=())


def watching_outcomes(watcher: Watcher) -> AbstractContextManager[None]:
    """Call `watcher` as soon as a job has ended, after the watchers of any outer blocks."""
    return set_within(_watchers, (*_watchers.get(), watcher))


def report_outcome(job: Job, outcome: Outcome) -> None:
    for watcher in _watchers.get():
        watcher(job, outcome)
