"""Tells the parent which stage a job is in, through a file that both hold. Runs in a worker process."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rtcx_lab.engine.toolchain.jobs import CODE_GENERATION, STAGES

descriptor: int | None = None
_lock = threading.Lock()
_current = STAGES[0]
_probe: Callable[[], str | None] | None = None


def report(stage: str) -> None:
    global _current
    if stage != _current and descriptor is not None:
        _current = stage
        os.pwrite(descriptor, bytes([STAGES.index(stage)]), 0)


@contextmanager
def polled(probe: Callable[[], str | None]) -> Iterator[None]:
    """Let another thread find the stage by calling `probe` through `poll`, for a tool that has no callbacks."""
    global _probe
    _probe = probe
    try:
        yield
    finally:
        with _lock:
            _probe = None


def poll() -> None:
    with _lock:
        if _probe is not None and _current != CODE_GENERATION and (stage := _probe()):
            report(stage)
