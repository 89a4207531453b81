"""The memory that `cuLaunchKernelEx` reads: a launch's configuration, then its parameters.

The call goes through ctypes with every argument made in advance; cuda-python would convert them on each launch.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Sequence
from typing import Any

from rtcx_lab.launch.records import LaunchShape

# `CUlaunchConfig`: the grid, the block and the shared bytes; the stream; a list of attributes.
_SHAPE = struct.Struct("<7I")
STREAM_OFFSET = 32
STREAM_FORMAT = "<Q24x"
"""The stream and no attributes, padded to where the parameters start."""
_CONFIG_SIZE = STREAM_OFFSET + struct.calcsize(STREAM_FORMAT)
_ATTRIBUTE_LIST = struct.Struct("<QI")
_ATTRIBUTE_LIST_OFFSET = 40
_ATTRIBUTE = struct.Struct("<I4x3I52x")
_COOPERATIVE, _CLUSTER_DIMENSION = 2, 4


def new_block(offsets: Sequence[int], size: int, shape: LaunchShape) -> tuple[Any, Any, Any]:
    """Returns the memory, a reference to it, and a reference to the list of its parameters' addresses."""
    memory = (ctypes.c_uint64 * ((_CONFIG_SIZE + size + 7) // 8))()
    _SHAPE.pack_into(memory, 0, *shape.grid, *shape.block, shape.shared_bytes)
    start = ctypes.addressof(memory) + _CONFIG_SIZE
    addresses = (ctypes.c_void_p * len(offsets))(*(start + offset for offset in offsets))
    return memory, ctypes.byref(memory), ctypes.byref(addresses)


@functools.cache
def driver_library() -> Any:
    return ctypes.CDLL("libcuda.so.1")


def launch(function: Any, offsets: Sequence[int], shape: LaunchShape, stream: int, data: bytes) -> int:
    """Launches with the parameters in `data`, and returns the driver's status."""
    memory, config, parameters = new_block(offsets, len(data), shape)
    struct.pack_into(f"{STREAM_FORMAT}{len(data)}s", memory, STREAM_OFFSET, stream, data)
    wanted = [_ATTRIBUTE.pack(_COOPERATIVE, 1, 0, 0)] if shape.cooperative else []
    wanted += [_ATTRIBUTE.pack(_CLUSTER_DIMENSION, *shape.cluster)] if shape.cluster else []
    attributes = ctypes.create_string_buffer(b"".join(wanted))
    if wanted:
        _ATTRIBUTE_LIST.pack_into(memory, _ATTRIBUTE_LIST_OFFSET, ctypes.addressof(attributes), len(wanted))
    return int(driver_library().cuLaunchKernelEx(config, function, parameters, None))
