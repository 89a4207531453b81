"""A cubin loaded on one device, with its own variables."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rtcx_lab.backends.cuda import faults
from rtcx_lab.backends.cuda.driver import Device, DriverError, api, call, driver_version
from rtcx_lab.backends.cuda.streams import is_capturing, stream_handle
from rtcx_lab.errors import LaunchError
from rtcx_lab.tracing.ranges import span

_INVALID_IMAGE, _NO_BINARY = 200, 209
_UNLOAD_BATCH = 8

# Unloading waits for running kernels and breaks a graph capture, so the garbage collector must not do it.
_unused: deque[tuple[int, Any]] = deque()
_in_graphs: set[Module] = set()


class Module:
    def __init__(self, name: str, cubin: bytes, device: Device) -> None:
        self.device = device
        with span("load", name), faults.reported(), relaxed_capture():
            _unload_unused(device)
            try:
                self.handle = call("cuModuleLoadData", cubin)
            except DriverError as error:
                if error.code not in (_INVALID_IMAGE, _NO_BINARY):
                    raise
                release = ".".join(map(str, driver_version()))
                raise LaunchError(
                    f"The driver (CUDA {release}) cannot load '{name}'. Run `rtcx-lab doctor`. {error}"
                ) from None
        weakref.finalize(self, _unused.append, (device.index, self.handle)).atexit = False

    def function(self, symbol: str) -> Any:
        with faults.reported(), relaxed_capture():
            return call("cuModuleGetFunction", self.handle, symbol.encode())

    def variable(self, symbol: str) -> tuple[int, int]:
        """Returns a variable's address and size."""
        with faults.reported():
            address, size = call("cuModuleGetGlobal", self.handle, symbol.encode())
        return int(address), size

    def read_global(self, symbol: str) -> bytes:
        address, size = self.variable(symbol)
        data = bytearray(size)
        self._copy("cuMemcpyDtoHAsync", data, address, size)
        return bytes(data)

    def write_global(self, symbol: str, data: bytes) -> None:
        self._copy("cuMemcpyHtoDAsync", self.variable(symbol)[0], data, len(data))

    def keep_loaded(self) -> None:
        """Keeps the module loaded for good, since a graph that captured its kernels may run at any later time."""
        _in_graphs.add(self)

    def _copy(self, function: str, destination: Any, source: Any, size: int) -> None:
        stream = stream_handle("", None)
        if is_capturing(stream):
            raise LaunchError("A library's globals cannot be read or assigned while a graph is being captured.")
        faults.wait_for_stream(stream)
        with faults.reported():
            call(function, destination, source, size, stream)
            call("cuStreamSynchronize", stream)


def _unload_unused(device: Device) -> None:
    if len(_unused) < _UNLOAD_BATCH or faults.capture_in_progress():
        return
    # Kernels of these modules may still be running, on any stream.
    faults.wait_for_device(device.index)
    for _ in range(len(_unused)):
        try:
            index, handle = _unused.popleft()
        except IndexError:
            return
        if index == device.index:
            api().cuModuleUnload(handle)
        else:
            _unused.append((index, handle))


@contextmanager
def relaxed_capture() -> Iterator[None]:
    """Lets this thread load a kernel or read an event while a graph is being captured."""
    before = call("cuThreadExchangeStreamCaptureMode", api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    try:
        yield
    finally:
        api().cuThreadExchangeStreamCaptureMode(before)
