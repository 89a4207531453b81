"""Finds the handle of any library's stream, and orders work between streams."""

from __future__ import annotations

import sys
from contextvars import ContextVar
from typing import Any

from rtcx_lab.backends.cuda.driver import api, call, cupy
from rtcx_lab.errors import LaunchError

LEGACY = 1
"""The default stream's own handle. The driver also takes 0 for it."""
held_back: ContextVar[bool] = ContextVar("held_back", default=False)
"""True while a stopwatch holds the GPU's work back until all of it is queued."""


def stream_handle(kernel: str, stream: Any) -> int:
    if stream is None:
        return int(cupy().cuda.get_current_stream().ptr)
    if isinstance(stream, int) and not isinstance(stream, bool) and (0 <= stream <= 2 or stream > 0xFFFF):
        return stream
    if type(stream).__name__ == "CUstream":
        return int(stream)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    if hasattr(stream, "cuda_stream"):
        return int(stream.cuda_stream)
    if "cupy" in sys.modules and isinstance(stream, cupy().cuda.Stream | cupy().cuda.ExternalStream):
        return int(stream.ptr)
    raise LaunchError(f"{kernel}: the stream must be a CuPy or PyTorch stream, or a stream's handle, not {stream!r}.")


def is_capturing(stream: int) -> bool:
    status, state = api().cuStreamIsCapturing(stream)
    return status == api().CUresult.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT or (not status and bool(state))


def host_may_wait(stream: int) -> bool:
    """Tells whether the host can wait for the stream: not while it is being captured or held back for timing."""
    return not held_back.get() and not is_capturing(stream)


def order_after(waiting: int, first: int) -> None:
    """Makes one stream wait for the work now in another, without blocking the host."""
    event = call("cuEventCreate", api().CUevent_flags.CU_EVENT_DISABLE_TIMING)
    try:
        call("cuEventRecord", event, first)
        call("cuStreamWaitEvent", waiting, event, 0)
    finally:
        api().cuEventDestroy(event)
