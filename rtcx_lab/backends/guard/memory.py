"""The caller's side of memory: which allocation an address is in, and copies to and from the host."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator

import numpy as np

from rtcx_lab.backends.cuda.driver import api, call
from rtcx_lab.backends.guard.layout import Allocation
from rtcx_lab.launch.addresses import Bytes, Span

_HANDLE_BYTES = 64


class CallerMemory:
    """Serves one launch. Its copies go on the launch's stream, so they wait for no other."""

    def __init__(self, stream: int) -> None:
        self._stream = stream
        self._allocations: dict[Span, Allocation] = {}

    def allocation(self, address: int) -> Allocation | None:
        if (mapped := _mapping(address)) is None:
            return None
        if mapped not in self._allocations:
            status, handle = api().cuIpcGetMemHandle(mapped.start)
            self._allocations[mapped] = (
                Allocation(_with_neighbours(mapped), None)
                if status
                else Allocation(mapped, ctypes.string_at(handle.getPtr(), _HANDLE_BYTES))
            )
        return self._allocations[mapped]

    def unshared(self, address: int) -> Allocation | None:
        found = self.allocation(address)
        return found and found._replace(handle=None)

    def read(self, span: Span) -> Bytes:
        data = np.empty(span.size, np.uint8)
        for part in _by_mapping(span):
            call("cuMemcpyAsync", data.ctypes.data + part.start - span.start, part.start, part.size, self._stream)
        call("cuStreamSynchronize", self._stream)
        return data

    def write(self, address: int, data: Bytes) -> None:
        for part in _by_mapping(Span(address, address + data.size)):
            call("cuMemcpyAsync", part.start, data.ctypes.data + part.start - address, part.size, self._stream)
        call("cuStreamSynchronize", self._stream)


def _mapping(address: int) -> Span | None:
    status, start, size = api().cuMemGetAddressRange(address)
    return Span(int(start), int(start) + size) if not status and 0 <= address - int(start) < size else None


def _with_neighbours(mapped: Span) -> Span:
    """Extends a mapping over its neighbours in one virtual reservation, since an array may span several."""
    kinds = api().CUpointer_attribute
    asked = [kinds.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, kinds.CU_POINTER_ATTRIBUTE_RANGE_SIZE]
    status, answers = api().cuPointerGetAttributes(len(asked), asked, mapped.start)
    if status:
        return mapped
    (start, end), first, size = mapped, int(answers[0]), int(answers[1])
    while start > first > 0 and (piece := _mapping(start - 1)):
        start = piece.start
    while end < first + size and (piece := _mapping(end)):
        end = piece.end
    return Span(start, end)


def _by_mapping(span: Span) -> Iterator[Span]:
    """Splits a span at the ends of allocations, since the driver copies within one at a time."""
    start = span.start
    while start < span.end:
        end = min((_mapping(start) or span).end, span.end)
        yield Span(start, end)
        start = end
