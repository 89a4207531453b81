"""Times launches with a CUDA event on each side, and places those times on the host's clock.

Nothing here raises: a launch that cannot be timed has no GPU time, and a fault is reported where it always is.
"""

from __future__ import annotations

import contextlib
import threading
import time
from typing import Any, NamedTuple

from rtcx_lab.backends.cuda.driver import NOT_READY, DriverError, api, call, primary_context
from rtcx_lab.backends.cuda.module import relaxed_capture
from rtcx_lab.tracing.ranges import Span

MAX_PENDING = 20_000
_ANCHOR_TRIES = 3
_ANCHOR_TIMEOUT_NS = 20_000_000


class Timing(NamedTuple):
    device: int
    before: Any
    after: Any


_pending: dict[Span, Timing] = {}
# Held while events are read or destroyed. Launches only add to `_pending`, and never wait for it.
_lock = threading.Lock()


def start(device: int, stream: int) -> Timing | None:
    if len(_pending) >= MAX_PENDING:
        return None
    driver = api()
    (failed, before), (also_failed, after) = driver.cuEventCreate(0), driver.cuEventCreate(0)
    timing = Timing(device, None if failed else before, None if also_failed else after)
    if failed or also_failed or driver.cuEventRecord(before, stream)[0]:
        _discard(timing)
        return None
    return timing


def stop(timing: Timing, stream: int, span: Span, launched: bool) -> None:
    if launched and not api().cuEventRecord(timing.after, stream)[0]:
        _pending[span] = timing
    else:
        _discard(timing)


def read(wait_for: list[Span]) -> None:
    """Sets the `gpu` times of the finished launches, after waiting for `wait_for`. Ctrl-C ends the wait."""
    if not _pending:
        return
    with contextlib.suppress(DriverError), relaxed_capture():
        try:
            for span in wait_for:
                while _is_running(span):
                    time.sleep(0.0005)
        finally:
            with _lock:
                _read_finished()


def is_pending(spans: list[Span]) -> bool:
    return bool(_pending) and any(span in _pending for span in spans)


def _is_running(span: Span) -> bool:
    with _lock:
        return span in _pending and api().cuEventQuery(_pending[span].after)[0] == NOT_READY


def _read_finished() -> None:
    finished: dict[int, list[tuple[Span, Timing]]] = {}
    over = []
    try:
        for span, timing in _pending.copy().items():
            if (status := api().cuEventQuery(timing.after)[0]) != NOT_READY:
                over.append(span)
            if not status:
                finished.setdefault(timing.device, []).append((span, timing))
        for device, timed in finished.items():
            _place(device, timed)
    finally:
        for span in over:
            _discard(_pending.pop(span))


def _place(device: int, timed: list[tuple[Span, Timing]]) -> None:
    # The driver gives a float32, so each start is measured from the one before and not from a distant origin.
    offsets, previous = [0], timed[0][1].before
    for _, timing in timed[1:]:
        offsets.append(offsets[-1] + _between(previous, timing.before))
        previous = timing.before
    # No kernel starts before it is launched, which alone gives the origin if any launch found the GPU idle.
    origin = max(span.start - offset for (span, _), offset in zip(timed, offsets, strict=True))
    origin = max(origin, _host_time_of(previous, device) - offsets[-1])
    for (span, timing), offset in zip(timed, offsets, strict=True):
        span.gpu = origin + offset, origin + offset + _between(timing.before, timing.after)


def _host_time_of(event: Any, device: int) -> int:
    """Returns a lower bound for the event's time on the host's clock, or 0 if the GPU does not answer."""
    best = 0
    with contextlib.ExitStack() as undo:
        call("cuCtxPushCurrent", primary_context(device))
        undo.callback(api().cuCtxPopCurrent)
        stream = call("cuStreamCreate", int(api().CUstream_flags.CU_STREAM_NON_BLOCKING))
        undo.callback(api().cuStreamDestroy, stream)
        anchor = call("cuEventCreate", 0)
        undo.callback(api().cuEventDestroy, anchor)
        for _ in range(_ANCHOR_TRIES):
            sent = time.perf_counter_ns()
            call("cuEventRecord", anchor, stream)
            while api().cuEventQuery(anchor)[0] == NOT_READY:
                if time.perf_counter_ns() > sent + _ANCHOR_TIMEOUT_NS:
                    return best
            best = max(best, sent - _between(event, anchor))
    return best


def _between(first: Any, second: Any) -> int:
    return round(float(call("cuEventElapsedTime", first, second)) * 1e6)


def _discard(timing: Timing) -> None:
    for event in (timing.before, timing.after):
        if event is not None:
            api().cuEventDestroy(event)
