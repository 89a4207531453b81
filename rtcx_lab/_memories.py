"""The argument checker's view of arrays, for the simulator and for checks that launch nothing."""

from __future__ import annotations

from typing import Any

import numpy as np

from rtcx_lab.analysis._arrays import ArrayView, Memory, Misfit, Pointer
from rtcx_lab.runtime._driver import cupy, enter_current_device
from rtcx_lab.runtime._gpu_memory import GpuMemory
from rtcx_lab.runtime._streams import stream_handle

_ON_HOST = (1, 3)  # DLPack's device types for ordinary and pinned memory
_GPU_ALIGNMENT = 256


def pointer(array_or_address: Any) -> Pointer:
    """Passes an array or an address as a pointer, with no check of dtype, layout or alignment."""
    target = array_or_address._target if isinstance(array_or_address, Pointer) else array_or_address
    if isinstance(target, int | np.integer) and not isinstance(target, bool):
        if not 0 <= int(target) < 2**64:
            raise ValueError(f"{target} is not a 64-bit address.")
        return Pointer(int(target))
    if not any(
        hasattr(type(target), name) or hasattr(target, name) for name in ("__dlpack__", "__cuda_array_interface__")
    ):
        raise TypeError(f"rtcx.pointer takes an array or an address, not {type(target).__name__}.")
    return Pointer(target)


def memory_for(on_gpu: bool) -> Memory:
    return GpuMemory(enter_current_device().index, stream_handle("", None)) if on_gpu else HostMemory()


class HostMemory:
    """Takes host arrays as they are. A GPU's arrays are copied, a whole allocation at a time, so views still alias."""

    module = "numpy"

    def __init__(self) -> None:
        self._copies: dict[int, tuple[Any, np.ndarray[Any, Any], np.ndarray[Any, Any]]] = {}

    def view(self, value: Any) -> ArrayView | None:
        if isinstance(value, np.ndarray):
            array = value
        elif hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _ON_HOST:
            try:
                array = np.from_dlpack(value)
            except (BufferError, RuntimeError) as error:
                raise Misfit(f"got an array that NumPy cannot share: {error}") from None
        elif hasattr(value, "__cuda_array_interface__") or hasattr(value, "__dlpack__"):
            array = self._copy_of(
                cupy().asarray(value) if hasattr(value, "__cuda_array_interface__") else cupy().from_dlpack(value)
            )
        else:
            return None
        if isinstance(array, np.ma.MaskedArray) or array.dtype.hasobject:
            raise Misfit("needs a plain array of numbers or records, got a masked one or one of Python objects.")
        return ArrayView(_simulated_offset(array), array.dtype, array.shape, array.strides, array)

    def copy_back(self) -> None:
        for allocation, copy, before in self._copies.values():
            if not np.array_equal(copy, before):
                allocation.set(copy)

    def _copy_of(self, array: Any) -> np.ndarray[Any, Any]:
        if array.size == 0:
            return np.empty(array.shape, array.dtype)
        memory = array.data.mem
        if memory.ptr not in self._copies:
            allocation = cupy().ndarray(memory.size, np.uint8, cupy().cuda.MemoryPointer(memory, 0))
            copy = allocation.get()
            self._copies[memory.ptr] = allocation, copy, copy.copy()
        return np.ndarray(
            array.shape, array.dtype, self._copies[memory.ptr][1], array.data.ptr - memory.ptr, array.strides
        )


def _simulated_offset(array: np.ndarray[Any, Any]) -> int:
    """The simulator aligns each buffer as a GPU does, so a view is as aligned as its offset in the buffer."""
    root = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    return int(array.ctypes.data - root.ctypes.data) % _GPU_ALIGNMENT
