"""Times GPU work between two events, on a stream that is held back until the host has queued all of it."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

from rtcx_lab.backends.cuda import faults
from rtcx_lab.backends.cuda.driver import NOT_READY, Device, api, attribute, call, has_context_events
from rtcx_lab.backends.cuda.streams import held_back

_PORTABLE_AND_MAPPED = 3
_NO_TIMING = 2
_FLUSH_BLOCK, _FLUSH_BLOCKS_EACH = 256, 8
_FLUSH_ITEM = 16


class Reading(NamedTuple):
    seconds: float
    held: bool
    """Whether the gate was still shut when the last of the work was queued. If not, the host's time is in it."""


class Stopwatch:
    """For one device, and one thread at a time. It sees the work of every stream."""

    def __init__(self, device: Device, gate: Any, flush: Any) -> None:
        """`gate` and `flush` are the functions in stopwatch.cu."""
        self._gate, self._flush = gate, flush
        self._device = device.index
        self._flush_blocks = device.multiprocessors * _FLUSH_BLOCKS_EACH
        # No cache evicts in strict order of age.
        self.flush_bytes = 2 * attribute(device.index, "L2_CACHE_SIZE")
        with faults.reported():
            self._context = call("cuCtxGetCurrent")
            self._start, self._end = call("cuEventCreate", 0), call("cuEventCreate", 0)
            self._everything = call("cuEventCreate", _NO_TIMING)
            address = call("cuMemHostAlloc", 8, _PORTABLE_AND_MAPPED)
            self._opened_on_gpu = int(call("cuMemHostGetDevicePointer", address, 0))
        self._opened = ctypes.c_uint64.from_address(address)
        self._opened.value = 0

    def flush(self, stream: int, address: int) -> None:
        """Evicts all from L2, by reading `flush_bytes` at `address`."""
        with faults.reported():
            _launch(self._flush, self._flush_blocks, _FLUSH_BLOCK, stream, address, self.flush_bytes // _FLUSH_ITEM)

    def time(self, stream: int, work: Callable[[], object], timeout: float) -> Reading:
        """Times `work`. The gate stays shut for at most `timeout` seconds; with 0, there is no gate."""
        ticket = self._opened.value + 1
        holding = held_back.set(bool(timeout))
        with faults.reported():
            try:
                if timeout:
                    _launch(self._gate, 1, 1, stream, self._opened_on_gpu, ticket, round(timeout * 1e9))
                call("cuEventRecord", self._start, stream)
                if has_context_events():
                    call("cuCtxWaitEvent", self._context, self._start)
                work()
                self.join(stream)
                call("cuEventRecord", self._end, stream)
                held = bool(timeout) and api().cuEventQuery(self._start)[0] == NOT_READY
            finally:
                self._opened.value = ticket
                held_back.reset(holding)
            faults.wait_for_stream(stream)
            return Reading(call("cuEventElapsedTime", self._start, self._end) / 1e3, held)

    def drain(self, stream: int) -> None:
        """Waits for all work on the device. Ctrl-C ends the wait."""
        with faults.reported():
            self.join(stream)
        faults.wait_for_stream(stream)
        if not has_context_events():  # or a check could read results that another stream is still writing
            faults.wait_for_device(self._device)

    def join(self, stream: int) -> None:
        """Makes the stream wait for all work on the device, without blocking the host."""
        if has_context_events():
            call("cuCtxRecordEvent", self._context, self._everything)
            call("cuStreamWaitEvent", stream, self._everything, 0)


def _launch(function: Any, grid: int, block: int, stream: int, *words: int) -> None:
    """Launches through the driver directly, so that the launch is neither guarded nor traced."""
    values = (ctypes.c_uint64 * len(words))(*words)
    addresses = (ctypes.c_void_p * len(words))(*(ctypes.addressof(values) + 8 * i for i in range(len(words))))
    call("cuLaunchKernel", function, grid, 1, 1, block, 1, 1, 0, stream, ctypes.addressof(addresses), 0)
