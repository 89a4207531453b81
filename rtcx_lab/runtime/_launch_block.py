"""The memory that `cuLaunchKernelEx` reads: a launch's configuration, then its parameters.

The call goes through ctypes with every argument made in advance; cuda-python would convert them on each launch.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from rtcx_lab.analysis._arguments import Signature
from rtcx_lab.analysis._launch import LaunchShape

CONFIG_FORMAT = "<7I4xQ24x"
"""`CUlaunchConfig` with no attributes, padded to where the parameters start: grid, block, shared bytes, stream."""
_CONFIG_SIZE = struct.calcsize(CONFIG_FORMAT)
_ATTRIBUTE_LIST = struct.Struct("<QI")
_ATTRIBUTE_LIST_OFFSET = 40
_ATTRIBUTE = struct.Struct("<I4x3I52x")
_COOPERATIVE, _CLUSTER_DIMENSION = 2, 4


class LaunchBlock(NamedTuple):
    memory: Any
    parameters: Any
    """The address of each parameter in `memory`."""


def new_block(signature: Signature) -> LaunchBlock:
    memory = (ctypes.c_uint64 * ((_CONFIG_SIZE + signature.size + 7) // 8))()
    start = ctypes.addressof(memory) + _CONFIG_SIZE
    return LaunchBlock(memory, (ctypes.c_void_p * len(signature.slots))(*(start + s.offset for s in signature.slots)))


@functools.cache
def driver_library() -> Any:
    return ctypes.CDLL("libcuda.so.1")


def launch_function() -> Callable[..., int]:
    function: Callable[..., int] = driver_library().cuLaunchKernelEx
    return function


def launch(function: ctypes.c_void_p, signature: Signature, shape: LaunchShape, stream: int, data: bytes) -> int:
    """Gives the driver's status."""
    block = new_block(signature)
    config = (*shape.grid, *shape.block, shape.shared_bytes, stream)
    struct.pack_into(f"{CONFIG_FORMAT}{len(data)}s", block.memory, 0, *config, data)
    wanted = [_ATTRIBUTE.pack(_COOPERATIVE, 1, 0, 0)] if shape.cooperative else []
    wanted += [_ATTRIBUTE.pack(_CLUSTER_DIMENSION, *shape.cluster)] if shape.cluster else []
    attributes = ctypes.create_string_buffer(b"".join(wanted))
    if wanted:
        _ATTRIBUTE_LIST.pack_into(block.memory, _ATTRIBUTE_LIST_OFFSET, ctypes.addressof(attributes), len(wanted))
    return launch_function()(block.memory, function, block.parameters, None)
