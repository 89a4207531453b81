"""Where a launch's arrays may be: anywhere for the simulator, and on its own device for a GPU."""

from __future__ import annotations

from typing import Any

import numpy as np

from rtcx_lab.backends.cuda.array_views import view_array
from rtcx_lab.backends.cuda.driver import enter_current_device
from rtcx_lab.backends.cuda.gpu_memory import GpuMemory
from rtcx_lab.backends.cuda.host_arrays import HostArrays
from rtcx_lab.backends.cuda.streams import stream_handle
from rtcx_lab.launch.arrays import ArrayView, Memory, Pointer


def pointer(array_or_address: Any) -> Pointer:
    """Passes an array or an address as a pointer, with no check of dtype, layout or alignment."""
    target = array_or_address.target if isinstance(array_or_address, Pointer) else array_or_address
    if isinstance(target, int | np.integer) and not isinstance(target, bool | np.timedelta64):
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


def as_numpy(value: Any) -> Any:
    """The contents of any library's array. All else is returned as it is."""
    view = None if isinstance(value, np.ndarray) else view_array(value)
    return value if view is None else HostArrays([view]).arrays[0].copy()


class HostMemory:
    module = "numpy"

    def view(self, value: Any) -> ArrayView | None:
        return view_array(value)

    def table(self, data: bytearray) -> ArrayView:
        view = view_array(np.frombuffer(data, np.uint8))
        assert view is not None
        return view
