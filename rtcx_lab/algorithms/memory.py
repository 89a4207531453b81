"""Memory for results and temporaries: from CuPy's pool on a GPU, and from NumPy on the simulator."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import rtcx_lab as rtcx
from rtcx_lab.algorithms.arrays import Span, layout_of
from rtcx_lab.algorithms.dtypes import DType

_BYTE = np.dtype(np.uint8)
_TEMP_ALIGNMENT = 8


class HostMemory:
    def device(self) -> int | None:
        return None

    def empty(self, size: int, dtype: DType, stream: Any) -> Any:
        return np.zeros(size, dtype)

    def temporary(self, size: int, stream: Any, held: list[Any]) -> Any:
        return np.empty(size, _BYTE)

    def run_and_read(self, launch: Any, initial: Any, stream: Any) -> Any:
        launch(initial)
        return initial


class GpuMemory:
    """Allocates on the launch's stream, since the pool reuses a freed block for later work on the same stream."""

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self.device = cupy.cuda.runtime.getDevice

    def empty(self, size: int, dtype: DType, stream: Any) -> Any:
        if stream is None:
            return self._cupy.ndarray(size, dtype)
        with self._own(stream):
            return self._cupy.ndarray(size, dtype)

    def temporary(self, size: int, stream: Any, held: list[Any]) -> Any:
        """Allocates temporary memory. During a capture it goes into `held`, since each replay will use it."""
        own = self._own(stream)
        block = self.empty(size, _BYTE, None if stream is None else own)
        if own.ptr and own.is_capturing():
            held.append(block)
        return block

    def run_and_read(self, launch: Any, initial: Any, stream: Any) -> Any:
        with self._own(stream) as own:
            if own.ptr and own.is_capturing():
                raise rtcx.ArgumentError("validate=True waits for the GPU, so it cannot be captured in a graph.")
            array = self._cupy.asarray(initial)
            launch(array)
            return array.get()

    def _own(self, stream: Any) -> Any:
        cuda = self._cupy.cuda
        if stream is None:
            return cuda.get_current_stream()
        if isinstance(stream, cuda.Stream | cuda.ExternalStream):
            return stream
        foreign = _ForeignStream(stream)
        adopt = getattr(cuda.Stream, "from_external", None)  # from CuPy 14 on
        return adopt(foreign) if adopt else cuda.ExternalStream(foreign.handle)


class _ForeignStream:
    def __init__(self, stream: Any) -> None:
        if hasattr(stream, "__cuda_stream__"):
            handle = stream.__cuda_stream__()[1]
        else:
            handle = int(stream) if type(stream).__name__ == "CUstream" else getattr(stream, "cuda_stream", stream)
        # The driver crashes on a number that is too small to be an address, unless it names a default stream.
        if type(handle) is not int or not (0 <= handle <= 2 or handle > 0xFFFF):
            raise rtcx.LaunchError(f"stream must be a CuPy or PyTorch stream, or a stream's handle, not {stream!r}.")
        self.handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


@functools.cache
def memory_for(device_setting: str) -> HostMemory | GpuMemory:
    return HostMemory() if rtcx.xp is np else GpuMemory(rtcx.xp)


def check_temporary(temp: Any, needed: int) -> Span:
    """Checks the caller's `temp`, and returns the bytes that the call will write to."""
    dtype, size, address, stride = layout_of(temp, "temp")
    if size * dtype.itemsize < needed:
        raise rtcx.ArgumentError(f"temp has {size * dtype.itemsize:,} bytes, and this call needs {needed:,}.")
    if needed and (stride is not None or address % _TEMP_ALIGNMENT):
        raise rtcx.ArgumentError(f"temp must be contiguous, and start at a multiple of {_TEMP_ALIGNMENT} bytes.")
    return address, needed, 1, 1
