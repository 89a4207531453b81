"""Streams, however the caller names them."""

from __future__ import annotations

from typing import Any

from rtcx_lab.errors import LaunchError
from rtcx_lab.runtime._driver import api, call, cupy

LEGACY = 1
"""The default stream's own handle. The driver also takes 0 for it."""


def stream_handle(kernel: str, stream: Any) -> int:
    if stream is None:
        return int(cupy().cuda.get_current_stream().ptr)
    if isinstance(stream, int) and not isinstance(stream, bool) and (0 <= stream <= 2 or stream > 0xFFFF):
        return stream
    if isinstance(stream, api().CUstream):
        return int(stream)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    if hasattr(stream, "cuda_stream"):
        return int(stream.cuda_stream)
    if isinstance(stream, cupy().cuda.Stream | cupy().cuda.ExternalStream):
        return int(stream.ptr)
    raise LaunchError(f"{kernel}: the stream must be a CuPy or PyTorch stream, or a stream's handle, not {stream!r}.")


def is_capturing(stream: int) -> bool:
    status, state = api().cuStreamIsCapturing(stream)
    return status == api().CUresult.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT or (not status and bool(state))


def order_after(waiting: int, first: int) -> None:
    """Makes one stream wait for the work now in another, without blocking the host."""
    event = call("cuEventCreate", api().CUevent_flags.CU_EVENT_DISABLE_TIMING)
    try:
        call("cuEventRecord", event, first)
        call("cuStreamWaitEvent", waiting, event, 0)
    finally:
        api().cuEventDestroy(event)
