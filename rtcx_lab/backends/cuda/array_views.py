"""Describes any library's array, on the host or on a GPU. The GPU and the simulator both read their arguments here."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

from rtcx_lab.backends.cuda import faults
from rtcx_lab.backends.cuda.driver import api, enter_current_device, no_gpu_reason
from rtcx_lab.backends.cuda.streams import LEGACY, host_may_wait
from rtcx_lab.cxx.types import dtype_of
from rtcx_lab.launch.arrays import ANY_GPU, ArgumentMismatch, ArrayView, outermost_array
from rtcx_lab.launch.dlpack import view_dlpack

IN_HOST_MEMORY = "needs an array on the GPU, got one in host memory. Use cupy.asarray({})."
_HOST, _GPU, _PINNED, _MANAGED = 1, 2, 3, 13  # DLPack's device types
_MALLOC_ALIGNMENT = 16


def view_array(value: Any, device: int | None = None, stream: int = LEGACY) -> ArrayView | None:
    """Describes `value`, or returns None if it is not an array. `device` and `stream` are a GPU launch's own."""
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        return _from_cupy(value, device)
    if isinstance(value, np.ndarray):
        return view_numpy(value)
    try:
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            return _from_torch(torch, value)
        if (jax := sys.modules.get("jax")) and isinstance(value, jax.Array):
            return _from_jax(value)
        return None if isinstance(value, type) else _from_protocols(value, device, stream)
    except (AttributeError, BufferError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentMismatch(f"got an array that cannot be shared ({type(error).__name__}: {error}).") from None


def _from_cupy(array: Any, device: int | None) -> ArrayView:
    data = array.data
    view = ArrayView(data.ptr, array.dtype, array.shape, array.strides, array, device=data.device_id)
    if view.device != device:
        view.device, view.allocation = _gpu_of(view), (data.mem.ptr, data.mem.ptr + data.mem.size)
    return view


def view_numpy(array: np.ndarray[Any, Any]) -> ArrayView:
    if array.dtype.hasobject or (type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray)):
        raise ArgumentMismatch("needs a plain array of numbers or records, got a masked one or one of Python objects.")
    view = ArrayView(array.ctypes.data, array.dtype, array.shape, array.strides, array, not array.flags.writeable)
    start = view.address if array.base is None else outermost_array(array).ctypes.data
    view.allocation = start, start
    return view


def _from_torch(torch: Any, tensor: Any) -> ArrayView:
    """Reads a tensor directly, since its export protocols drop the lazy negation, storage and version counter."""
    if tensor.layout is not torch.strided or tensor.is_nested:
        kind = "nested" if tensor.is_nested else str(tensor.layout).removeprefix("torch.")
        raise ArgumentMismatch(f"needs a dense tensor, got a {kind} one.")
    if tensor.is_neg():
        raise ArgumentMismatch(
            "got a lazily negated tensor, whose memory holds the opposite sign. Use {}.resolve_neg()."
        )
    if tensor.is_conj():
        raise ArgumentMismatch(
            "got a lazily conjugated tensor, whose memory holds the conjugates. Use {}.resolve_conj()."
        )
    if not (tensor.is_cuda or tensor.is_cpu):
        raise ArgumentMismatch(f"got a tensor on the {tensor.device.type} device, which no kernel can reach.")
    dtype, storage = _tensor_dtype(tensor.dtype), tensor.untyped_storage()
    start, size = storage.data_ptr(), dtype.itemsize
    if not start and tensor.numel():
        raise ArgumentMismatch(f"got a {type(tensor).__name__} that has no memory of its own.")
    # `data_ptr` is null for an empty view, which may mark the end of another.
    address = start + tensor.storage_offset() * size
    view = ArrayView(address, dtype, tuple(tensor.shape), tuple([step * size for step in tensor.stride()]), storage)
    view.allocation, view.source, view.is_torch = (start, start + storage.nbytes()), tensor, True
    if tensor.is_cuda:
        view.device = tensor.get_device()
        view.stream = torch.cuda.current_stream(view.device).cuda_stream or LEGACY
    if not tensor.is_inference():
        view.note_write = functools.partial(torch.autograd.graph.increment_version, tensor)
    return view


@functools.cache
def _tensor_dtype(torch_dtype: Any) -> np.dtype[Any]:
    try:
        return dtype_of(str(torch_dtype).removeprefix("torch."))
    except (TypeError, AttributeError):
        raise ArgumentMismatch(f"got a tensor of {torch_dtype}, which has no C++ type here.") from None


def _from_jax(array: Any) -> ArrayView:
    """Waits for the array and marks it read-only, which JAX's export protocols do not do."""
    view = _from_dlpack(array.block_until_ready(), None, LEGACY)
    view.read_only, view.source = True, None
    return view


def _from_protocols(value: Any, device: int | None, stream: int) -> ArrayView | None:
    interface = getattr(value, "__cuda_array_interface__", None)
    has_dlpack = hasattr(value, "__dlpack__")
    if interface is None:
        return _from_dlpack(value, device, stream) if has_dlpack else None
    view = _from_interface(value, interface)
    if "stream" in interface or interface.get("version", 0) >= 3:
        view.stream = None if interface.get("stream") is None else interface["stream"] or LEGACY
        return view
    # Before version 3 the interface names no stream, so the producer may be at work on any.
    view.stream_is_unknown = True
    if host_may_wait(stream):
        if has_dlpack:
            view.owner = value, _from_dlpack(value, device, stream)
        else:
            faults.wait_for_device(enter_current_device().index)
    return view


def _from_dlpack(value: Any, device: int | None, stream: int) -> ArrayView:
    kind, index = value.__dlpack_device__()
    if kind not in (_HOST, _GPU, _PINNED, _MANAGED):
        raise ArgumentMismatch(f"got an array on a device that no kernel can reach (DLPack device type {int(kind)}).")
    is_here = device is not None and (kind == _MANAGED or (kind, index) == (_GPU, device))
    view = view_dlpack(value, stream if is_here else None)
    view.source = value
    if kind in (_GPU, _MANAGED):
        view.device, view.stream_is_unknown = index if kind == _GPU else ANY_GPU, True
    else:
        start, end = view.bounds
        view.allocation = start - start % _MALLOC_ALIGNMENT, end
    return view


def _from_interface(value: Any, interface: dict[str, Any]) -> ArrayView:
    if interface.get("mask") is not None:
        raise ArgumentMismatch("got a masked array. Pass its data and its mask as two arguments.")
    address, read_only = interface["data"]
    dtype, strides = np.dtype(interface["typestr"]), interface.get("strides")
    # The interface spells records and bfloat16 as plain bytes.
    own = getattr(value, "dtype", None)
    if dtype.kind == "V" and isinstance(own, np.dtype) and own.itemsize == dtype.itemsize:
        dtype = own
    view = ArrayView(address or 0, dtype, tuple(interface["shape"]), strides and tuple(strides), value, read_only)
    if reason := no_gpu_reason():
        raise ArgumentMismatch(f"got an array that claims to be on a GPU, but {reason}.")
    view.device, view.source = _gpu_of(view), value
    return view


def _gpu_of(view: ArrayView) -> int:
    if view.size == 0:
        return ANY_GPU
    kinds = api().CUpointer_attribute
    asked = [
        kinds.CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        kinds.CU_POINTER_ATTRIBUTE_IS_MANAGED,
        kinds.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
    ]
    status, answers = api().cuPointerGetAttributes(len(asked), asked, view.address)
    if status:
        return ANY_GPU  # a kernel has faulted, and the launch will say so
    memory_type, managed, index = answers
    if not memory_type:
        raise ArgumentMismatch(IN_HOST_MEMORY)
    return int(index) if not managed and memory_type == api().CUmemorytype.CU_MEMORYTYPE_DEVICE else ANY_GPU
