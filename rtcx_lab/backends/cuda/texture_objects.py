"""Makes texture and surface objects through the driver. The guard process shares it, so it uses only ctypes."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from ctypes import byref, c_size_t, c_uint64, c_void_p
from typing import Any

from rtcx_lab.launch.texture_layout import ADDRESS_MODES, FORMATS, TextureLayout

_LAYERED, _SURFACE_LOAD_STORE, _GATHER = 1, 2, 8
_LARGEST_GATHERED = 32768
_READ_AS_INTEGER, _NORMALIZED_COORDINATES = 1, 2
_ARRAY_RESOURCE, _LINEAR_RESOURCE = 0, 2
_DEVICE_MEMORY, _ARRAY_MEMORY = 2, 3
_TEXTURE_ALIGNMENT = 512


def array_descriptor(layout: TextureLayout) -> bytes:
    """Returns a `CUDA_ARRAY3D_DESCRIPTOR`."""
    width, height, depth = (*layout.sizes, 0, 0)[:3]
    flags = _LAYERED if layout.layers else 0
    if layout.is_surface:
        flags |= _SURFACE_LOAD_STORE
    elif len(layout.sizes) == 2 and not layout.layers and max(layout.sizes) <= _LARGEST_GATHERED:
        flags |= _GATHER
    return struct.pack("<3Q3I4x", width, height, layout.layers or depth, FORMATS[layout.dtype], layout.channels, flags)


def resource_descriptor(layout: TextureLayout, memory: int) -> bytes:
    """Returns a `CUDA_RESOURCE_DESC`, for a CUDA array or an address."""
    if layout.is_fetched:
        return struct.pack(
            "<I4xQ2IQ112x", _LINEAR_RESOURCE, memory, FORMATS[layout.dtype], layout.channels, layout.size
        )
    return struct.pack("<I4xQ128x", _ARRAY_RESOURCE, memory)


def texture_descriptor(layout: TextureLayout) -> bytes:
    """Returns a `CUDA_TEXTURE_DESC`."""
    modes = [ADDRESS_MODES.index(mode) for mode in (*layout.address_modes, "clamp", "clamp", "clamp")[:3]]
    flags = _NORMALIZED_COORDINATES if layout.normalized else 0
    if "int" in layout.dtype and not layout.reads_as_float:
        flags |= _READ_AS_INTEGER
    return struct.pack("<5I84x", *modes, layout.interpolates, flags)


def copy_descriptor(layout: TextureLayout, array: int, address: int, to_array: bool) -> bytes:
    """Returns a `CUDA_MEMCPY3D`, between a CUDA array and packed rows at `address`."""
    width, height, depth = (*layout.sizes, 1, 1)[:3]
    row, side = width * layout.texel_bytes, struct.Struct("<32xI12x2Q8x2Q")
    sides = [side.pack(_DEVICE_MEMORY, address, 0, row, height), side.pack(_ARRAY_MEMORY, 0, array, 0, 0)]
    return b"".join(sides if to_array else sides[::-1]) + struct.pack("<3Q", row, height, layout.layers or depth)


class TextureObject:
    """The driver's object for the array at `address`, which works on a copy unless it can read the array in place.

    `call` takes a driver function's name and its arguments, and raises if it fails.
    """

    def __init__(self, call: Callable[..., Any], layout: TextureLayout, address: int) -> None:
        self.layout, self.address = layout, address
        self._call = call
        self._memory = c_uint64(address)
        self._undo: list[tuple[str, c_uint64]] = []
        if not layout.is_fetched:
            self._memory = self._make("cuArray3DCreate_v2", "cuArrayDestroy", _aligned(array_descriptor(layout)))
        elif address % _TEXTURE_ALIGNMENT:
            self._memory = self._make("cuMemAlloc_v2", "cuMemFree_v2", c_size_t(layout.size))
        resource = _aligned(resource_descriptor(layout, self._memory.value))
        if layout.is_surface:
            self.handle = self._make("cuSurfObjectCreate", "cuSurfObjectDestroy", resource).value
        else:
            reading = _aligned(texture_descriptor(layout))
            self.handle = self._make("cuTexObjectCreate", "cuTexObjectDestroy", resource, reading, None).value

    def before_launch(self, stream: int) -> None:
        if not self.layout.is_fetched:
            self._copy(stream, to_array=True)
        elif self._memory.value != self.address:
            size = c_size_t(self.layout.size)
            self._call("cuMemcpyDtoDAsync_v2", self._memory, c_uint64(self.address), size, c_void_p(stream))

    def after_launch(self, stream: int) -> None:
        if self.layout.is_surface:
            self._copy(stream, to_array=False)

    def destroy(self) -> None:
        """No kernel may be using it."""
        while self._undo:
            self._call(*self._undo.pop())

    def _make(self, create: str, destroy: str, *arguments: Any) -> c_uint64:
        made = c_uint64()
        try:
            self._call(create, byref(made), *arguments)
        except Exception:
            self.destroy()
            raise
        self._undo.append((destroy, made))
        return made

    def _copy(self, stream: int, to_array: bool) -> None:
        copy = copy_descriptor(self.layout, self._memory.value, self.address, to_array)
        self._call("cuMemcpy3DAsync_v2", _aligned(copy), c_void_p(stream))


def _aligned(data: bytes) -> Any:
    return (ctypes.c_uint64 * (len(data) // 8)).from_buffer_copy(data)
