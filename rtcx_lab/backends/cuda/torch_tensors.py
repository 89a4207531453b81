"""Reads a PyTorch tensor. Its two export protocols drop the lazy negation, the storage and the version counter."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rtcx_lab.backends.cuda.streams import LEGACY
from rtcx_lab.cxx.types import dtype_of
from rtcx_lab.launch.arrays import ArgumentMismatch, ArrayView


def view_tensor(torch: Any, tensor: Any) -> ArrayView:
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
    dtype, storage = _dtype(tensor.dtype), tensor.untyped_storage()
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
def _dtype(torch_dtype: Any) -> np.dtype[Any]:
    try:
        return dtype_of(str(torch_dtype).removeprefix("torch."))
    except (TypeError, AttributeError):
        raise ArgumentMismatch(f"got a tensor of {torch_dtype}, which has no C++ type here.") from None
