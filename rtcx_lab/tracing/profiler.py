"""Hands ranges to NVIDIA's `nvtx` package, if a profiler is attached. Otherwise that package is not even imported."""

from __future__ import annotations

import functools
import os
import sys
import threading
import warnings
from typing import Any

from rtcx_lab.errors import RtcxWarning

Payload = int | float | tuple[int | float, ...]

MAX_NAMES = 65536
"""The limit for each domain. The `nvtx` package never frees a message or a category."""
OVERFLOW = "(too many different messages)"

# A profiler attaches to a process through one of these.
_INJECTION_VARIABLES = ("NVTX_INJECTION64_PATH", "CUDA_INJECTION64_PATH", "LD_PRELOAD")


class Channel:
    """An NVTX domain that a profiler is listening to."""

    def __init__(self, domain: Any) -> None:
        self.domain = domain
        self._messages: set[str] = set()
        self._categories: set[str] = set()
        self._warned = False

    def attributes(self, message: str, color: int | None, category: str | int | None, payload: Payload | None) -> Any:
        if message not in self._messages and not self._admit(message, self._messages):
            message = OVERFLOW
        if isinstance(category, str) and category not in self._categories:
            # The package numbers categories by counting them, which two threads must not do at once.
            with _lock:
                category = self.domain.get_category_id(category) if self._admit(category, self._categories) else None
        return self.domain.get_event_attributes(message, color, category, payload)

    def _admit(self, name: str, known: set[str]) -> bool:
        if len(known) < MAX_NAMES:
            known.add(name)
            return True
        if not self._warned:
            self._warned = True
            warnings.warn(
                f"An NVTX domain has {MAX_NAMES:,} different messages or categories, and NVTX never frees one. "
                "New ones reach the profiler without their text. Put numbers that vary in payload=.",
                RtcxWarning,
                stacklevel=2,
            )
        return False


def channel(domain: str | None) -> Channel | None:
    """Return the channel of a domain, or None if no profiler is listening."""
    if (package := _package()) is None:
        return None
    if domain not in _channels:
        with _lock:
            if domain not in _channels:
                made = package.get_domain(domain)
                _channels[domain] = Channel(made) if isinstance(made, package.Domain) else None
    return _channels[domain]


@functools.cache
def _package() -> Any:
    if "nvtx" not in sys.modules and not any(map(os.environ.get, _INJECTION_VARIABLES)):
        return None
    import nvtx

    return nvtx


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


_channels: dict[str | None, Channel | None] = {}
_lock = threading.RLock()
os.register_at_fork(after_in_child=_renew_lock)
