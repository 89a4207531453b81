"""Takes arrays from CuPy, DLPack and `__cuda_array_interface__`, and keeps their streams in order."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from rtcx_lab.analysis._arrays import ArrayView, Memory, Misfit
from rtcx_lab.errors import LaunchError
from rtcx_lab.runtime._dlpack import view_capsule
from rtcx_lab.runtime._driver import api, cupy
from rtcx_lab.runtime._streams import LEGACY, is_capturing, order_after

_ON_GPU, _MANAGED = 2, 13  # DLPack's device types
_NO_WAIT = -1
_ON_HOST = "needs an array on the GPU, got one in host memory. Use cupy.asarray({})."


class GpuMemory:
    """Serves one launch."""

    module = "cupy"

    def __init__(self, device: int, stream: int) -> None:
        self._device = device
        self._stream = stream or LEGACY
        self._producers: set[int] = set()

    def view(self, value: Any) -> ArrayView | None:
        if isinstance(value, cupy().ndarray):
            view = ArrayView(value.data.ptr, value.dtype, value.shape, value.strides, value)
            return view if value.data.device_id == self._device else self._located(view)
        if isinstance(value, np.ndarray):
            raise Misfit(_ON_HOST)
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            return self._from_torch(torch, value)
        if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
            return self._from_interface(value, interface)
        if hasattr(value, "__dlpack__"):
            return self._from_dlpack(value, self._stream)
        return None

    def before_launch(self) -> None:
        for producer in self._other_streams():
            order_after(self._stream, producer)

    def after_launch(self) -> None:
        """The arrays' owners go on in their own streams, and must see what the kernel wrote."""
        for producer in self._other_streams():
            order_after(producer, self._stream)

    def _other_streams(self) -> list[int]:
        others = self._producers - {self._stream}
        if others and is_capturing(self._stream):
            return [stream for stream in others if stream != LEGACY and is_capturing(stream)]
        if any(stream != LEGACY and is_capturing(stream) for stream in others) and self._stream == LEGACY:
            raise LaunchError(
                "An argument's own stream is being captured in a graph, but the launch is on the default stream. "
                "Pass that stream: kernel[grid, block, 0, stream](...)."
            )
        return list(others)

    def _from_torch(self, torch: Any, tensor: Any) -> ArrayView:
        # PyTorch's array interface names no stream and lacks bfloat16; DLPack orders streams one way only.
        view = self._from_dlpack(tensor.detach(), _NO_WAIT)
        self._producers.add(torch.cuda.current_stream(tensor.device).cuda_stream or LEGACY)
        return view

    def _from_dlpack(self, value: Any, stream: int) -> ArrayView:
        kind, index = value.__dlpack_device__()
        if kind not in (_ON_GPU, _MANAGED):
            raise Misfit(_ON_HOST)
        if kind == _ON_GPU and index != self._device:
            raise self._elsewhere(index)
        try:
            return view_capsule(value.__dlpack__(stream=stream))
        except (BufferError, RuntimeError) as error:
            raise Misfit(f"got an array that cannot be shared: {error}") from None

    def _from_interface(self, value: Any, interface: dict[str, Any]) -> ArrayView:
        if interface.get("mask") is not None:
            raise Misfit("got a masked array. Pass its data and its mask as two arguments.")
        address, read_only = interface["data"]
        dtype, strides = np.dtype(interface["typestr"]), interface.get("strides")
        view = ArrayView(address or 0, dtype, tuple(interface["shape"]), strides and tuple(strides), value, read_only)
        # The interface spells records and bfloat16 as plain bytes.
        own = getattr(value, "dtype", None)
        if dtype.kind == "V" and isinstance(own, np.dtype) and own.itemsize == dtype.itemsize:
            view = replace(view, dtype=own)
        if interface.get("stream") is not None:
            self._producers.add(interface["stream"] or LEGACY)
        return self._located(view)

    def _located(self, view: ArrayView) -> ArrayView:
        if view.size == 0:
            return view
        kinds = api().CUpointer_attribute
        asked = [
            kinds.CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            kinds.CU_POINTER_ATTRIBUTE_IS_MANAGED,
            kinds.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        ]
        status, answers = api().cuPointerGetAttributes(len(asked), asked, view.address)
        if status:
            return view  # a kernel has faulted, and the launch will say so
        memory_type, managed, index = answers
        if not memory_type:
            raise Misfit(_ON_HOST)
        if index != self._device and not managed and memory_type == api().CUmemorytype.CU_MEMORYTYPE_DEVICE:
            raise self._elsewhere(index)
        return view

    def _elsewhere(self, index: int) -> Misfit:
        return Misfit(
            f"is on GPU {index}, but the launch is on GPU {self._device}. "
            f"Launch inside `with cupy.cuda.Device({index}):`, or copy it here with cupy.asarray({{}})."
        )


class KeptViews:
    """Makes each packed argument's `array` its whole `ArrayView`, since a DLPack capsule does not show its extent."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.module = memory.module

    def view(self, value: Any) -> ArrayView | None:
        view = self._memory.view(value)
        return view and replace(view, owner=view)
