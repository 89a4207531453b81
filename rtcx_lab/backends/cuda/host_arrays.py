"""NumPy arrays for views of any library's arrays: the same memory where it is the host's, and else copies."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from rtcx_lab.backends.cuda import faults
from rtcx_lab.backends.cuda.array_views import view_array, view_numpy
from rtcx_lab.backends.cuda.driver import call, enter_current_device
from rtcx_lab.launch.addresses import Span, merged, overlapping
from rtcx_lab.launch.arrays import ANY_GPU, ArrayView

Array = np.ndarray[Any, Any]
_GPU_ALIGNMENT = 256


class HostMemory:
    """The simulator's `Memory`. It takes arrays wherever they are."""

    module = "numpy"
    on_gpu = False

    def view(self, value: Any) -> ArrayView | None:
        return view_array(value)

    def table(self, data: bytearray) -> ArrayView:
        return view_numpy(np.frombuffer(data, np.uint8))

    def as_numpy(self, value: Any) -> Any:
        view = None if isinstance(value, np.ndarray) else view_array(value)
        return value if view is None else HostArrays([view]).arrays[0].copy()


class HostArrays:
    """Copies of views that overlap, or that share an allocation, keep their distances and their alignment."""

    def __init__(self, views: Sequence[ArrayView]) -> None:
        self._copies: list[tuple[int, Array, Array]] = []
        on_gpu = [view for view in views if view.device is not None]
        self._devices = {view.device for view in on_gpu if view.device is not None} - {ANY_GPU}
        copied: dict[int, Array] = {}
        if on_gpu:
            self._devices.add(enter_current_device().index)
            self._wait()
            for _, group in overlapping(on_gpu, lambda view: Span(*view.allocation or view.bounds)):
                copied.update(zip(map(id, group), self._copy(group), strict=True))
        self.arrays = [_in_place(view) if view.device is None else copied[id(view)] for view in views]

    def copy_back(self) -> None:
        for address, now, before in self._copies:
            if not np.array_equal(now, before):
                _transfer(address, now.ctypes.data, now.size)
        self._wait()

    def _copy(self, group: Sequence[ArrayView]) -> list[Array]:
        origin = min(view.bounds[0] for view in group) // _GPU_ALIGNMENT * _GPU_ALIGNMENT
        buffer = np.empty(max(view.bounds[1] for view in group) - origin, np.uint8)
        for start, end in merged(view.bounds for view in group if view.size):
            part = buffer[start - origin : end - origin]
            _transfer(part.ctypes.data, start, part.size)
            self._copies.append((start, part, part.copy()))
        return [_array_in(buffer, origin, view) for view in group]

    def _wait(self) -> None:
        for index in self._devices:
            faults.wait_for_device(index)


def _in_place(view: ArrayView) -> Array:
    if isinstance(view.owner, np.ndarray):
        return view.owner
    start, end = view.allocation or view.bounds
    return _array_in(_window(start, end - start), start, view) if start else np.empty(view.shape, view.dtype)


@functools.lru_cache(maxsize=4096)
def _window(address: int, size: int) -> Array:
    """Returns an array over host memory. It is cached, since a buffer keeps its simulated address while that lives."""
    interface = {"version": 3, "data": (address, False), "shape": (size,), "typestr": "|u1"}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _array_in(buffer: Array, origin: int, view: ArrayView) -> Array:
    offset = view.address - origin
    if view.size:
        array = np.ndarray(view.shape, view.dtype, buffer, offset, view.byte_strides)
    else:
        array = np.ndarray(view.shape, view.dtype, buffer, min(offset, buffer.size))
    array.flags.writeable = not view.read_only
    return array


def _transfer(destination: int, source: int, size: int) -> None:
    with faults.reported():
        call("cuMemcpy", destination, source, size)
