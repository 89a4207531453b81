"""Puts a range around a kernel's launches while someone listens, and is out of their way otherwise.

A launcher calls whatever is first in its kernel's `entry`: the probe, or the driver itself. So a launch that nobody
listens to runs no tracing code at all, and launchers that were made earlier follow a change.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import threading
import weakref
from collections.abc import Callable
from typing import Any

from rtcx_lab import _tracing
from rtcx_lab.runtime import _gpu_clock
from rtcx_lab.runtime._launch_block import driver_library, launch_function
from rtcx_lab.runtime._streams import is_capturing

# The grid, the block, the shared bytes and the stream, in a `CUlaunchConfig`.
_CONFIG = struct.Struct("<7I4xQ")
_INVALID_CONTEXT = 201

# The probes that have used some of their allowance since the last cell or recording started.
_spent: weakref.WeakSet[LaunchProbe] = weakref.WeakSet()
_lock = threading.RLock()


class LaunchProbe:
    """For one kernel on one device. With no listener it notes the first few launches of each cell, for the history."""

    def __init__(self, name: str, device: int, function: Any) -> None:
        self._name = name
        self._device = device
        self._left = _tracing.FIRST_LAUNCHES
        self._latest: _tracing.Span | None = None
        self.entry = [self._launch if _tracing.ENABLED else launch_function(), function]

    def around(self, launch: Callable[[], int], config: tuple[int, ...]) -> int:
        """`config` is the grid, the block, the shared bytes and the stream. Gives the status that `launch` gave."""
        if not self._is_wanted():
            return launch()
        stream = config[7]
        span = self._latest = _tracing.Span("launch", self._name, "captured" if stream and is_capturing(stream) else "")
        span.details.update(
            grid=config[:3], block=config[3:6], shared_bytes=config[6], device=self._device, stream=stream
        )
        with span:
            timing = _gpu_clock.start(self._device, stream) if _tracing.recordings and not span.note else None
            status = launch()
            if timing:
                _gpu_clock.stop(timing, stream, span, launched=not status)
        if status:
            span.details["error"] = "LaunchError"
        return status

    def _launch(self, config: Any, function: Any, parameters: Any, extra: None) -> int:
        if not _has_context():
            return _INVALID_CONTEXT  # a new thread: the general path gives it one, and the launch has one range
        launch = functools.partial(launch_function(), config, function, parameters, extra)
        return self.around(launch, _CONFIG.unpack_from(config._obj))

    def _is_wanted(self) -> bool:
        if not _tracing.ENABLED:
            return False
        with _lock:
            if _tracing.recordings or _tracing.profiler_listens():
                return True
            if self._left == _tracing.FIRST_LAUNCHES:
                _spent.add(self)
            if self._left:
                self._left -= 1
                return True
            self.entry[0] = launch_function()
            if self._latest:
                self._latest.details["more_followed"], self._latest = True, None
            return False

    def _renew(self) -> None:
        self._left, self.entry[0] = _tracing.FIRST_LAUNCHES, self._launch


def _has_context() -> bool:
    context = ctypes.c_void_p()
    driver_library().cuCtxGetCurrent(ctypes.byref(context))
    return bool(context)


def _renew_all() -> None:
    with _lock:
        for probe in _spent:
            probe._renew()
        _spent.clear()


_tracing.on_attention.append(_renew_all)
