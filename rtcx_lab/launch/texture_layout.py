"""What a texture or a surface says about its array. The guard process imports it, so it needs no NumPy."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

ADDRESS_MODES = ("wrap", "clamp", "mirror", "border")
"""In the driver's order."""
FORMATS = {"uint8": 1, "uint16": 2, "uint32": 3, "int8": 8, "int16": 9, "int32": 10, "float16": 16, "float32": 32}
"""The driver's number for each dtype."""


class TextureLayout(NamedTuple):
    dtype: str
    channels: int
    texel_bytes: int
    sizes: tuple[int, ...]
    """The width, and then the height and the depth if it has them."""
    layers: int = 0
    is_surface: bool = False
    is_fetched: bool = False
    """Whether it is linear memory, for `tex1Dfetch`. All others are CUDA arrays."""
    interpolates: bool = False
    address_modes: tuple[str, ...] = ()
    """For x, y and z."""
    normalized: bool = False
    reads_as_float: bool = False

    @property
    def kind(self) -> str:
        return "surface" if self.is_surface else "texture"

    @property
    def size(self) -> int:
        """In bytes."""
        return math.prod(self.sizes) * (self.layers or 1) * self.texel_bytes


class TextureHandle(NamedTuple):
    """What a launch knows of an array that is passed as a texture or a surface."""

    value: int
    layout: TextureLayout
    on_gpu: Any = None
    """The `GpuTexture` that the value stands for. The simulator's own handles have none."""
