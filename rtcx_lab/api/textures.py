"""`rtcx.texture` and `rtcx.surface`: pass an array as a texture object or a surface object."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rtcx_lab.backends.cuda.array_views import view_array
from rtcx_lab.backends.cuda.driver import current_device
from rtcx_lab.backends.cuda.textures import GpuTexture
from rtcx_lab.cxx.types import CType
from rtcx_lab.errors import ArgumentError
from rtcx_lab.launch.arrays import ArgumentMismatch, ArrayView, describe
from rtcx_lab.launch.descriptors import Descriptor
from rtcx_lab.launch.texture_layout import ADDRESS_MODES, FORMATS, TextureHandle, TextureLayout
from rtcx_lab.launch.values import ValueWriter

# Above every address and every handle of the driver's, so that no other number is taken for one.
_simulated_handles = itertools.count(0x7E << 56)
# The largest width, height and depth, from the programming guide's table for sm_60 and later.
_LARGEST = {1: (131072,), 2: (131072, 65536), 3: (16384,) * 3}
_LARGEST_LAYER, _MOST_LAYERS, _LONGEST_SURFACE, _MOST_FETCHED = 32768, 2048, 32768, 1 << 28


class Texture(Descriptor):
    """Made by `rtcx.texture` or `rtcx.surface`."""

    def __init__(self, array: Any, view: ArrayView, layout: TextureLayout) -> None:
        super().__init__(array)
        self._form, self._layout = (view.dtype, view.shape), layout
        self._simulated = TextureHandle(next(_simulated_handles), layout)
        self._on_gpu: tuple[tuple[int, int], TextureHandle] | None = None

    def __repr__(self) -> str:
        dtype, shape = self._form
        return f"{self._layout.kind}({dtype} array of shape {shape})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy needs handles of its own."""
        return _rebuilt, (self.array, self._layout)

    def write(self, writer: ValueWriter, offset: int, ctype: CType) -> None:
        kind = self._layout.kind
        if ctype.size != 8 or not (ctype.kind == "opaque" or (ctype.kind == "scalar" and ctype.dtype == np.uint64)):
            raise ArgumentMismatch(f"is no cuda{kind.title()}Object_t, but got a {kind}. Its array is {{}}.array.")
        try:
            view = writer.memory.view(self.array)
        except ArgumentMismatch as mismatch:
            raise ArgumentMismatch(f"got a {kind} whose array {mismatch.about('array')}") from None
        if view is None or (view.dtype, view.shape) != self._form or not view.is_dense():
            raise ArgumentMismatch(f"got a {kind} whose array has since changed its shape or dtype. Make a new one.")
        if self._layout.is_surface and view.read_only:
            raise ArgumentMismatch("got a surface whose array has since become read-only.")
        writer.handle(offset, view, self._gpu_handle(view) if writer.memory.on_gpu else self._simulated)

    def _gpu_handle(self, view: ArrayView) -> TextureHandle:
        place, known = (current_device().index, view.address), self._on_gpu
        if known is None or known[0] != place:
            made = GpuTexture(self._layout, view.address)
            known = self._on_gpu = place, TextureHandle(made.handle, self._layout, made)
        return known[1]


def texture(
    array: Any,
    *,
    filter: str = "point",
    address: str | Sequence[str] = "clamp",
    normalized: bool = False,
    read: str = "element",
    channels: int = 1,
    layered: bool = False,
    fetch: bool = False,
) -> Texture:
    """Returns the argument for a `cudaTextureObject_t` parameter, through which a kernel reads `array`.

    The array's axes are `([layer,] [z,] [y,] x [, channel])`: it has the first if `layered`, and the last if `channels`
    is 2 or 4. `filter` is "point" or "linear". `address` is "clamp", "border", "wrap" or "mirror", or one of those for
    each of z, y and x. `normalized` coordinates run from 0 to 1. `read="normalized"` scales integers to floats in
    [0, 1] or [-1, 1]. `fetch=True` makes a flat texture for `tex1Dfetch`.
    """
    try:
        _check_choice("filter", filter, ("point", "linear"))
        _check_choice("read", read, ("element", "normalized"))
        if fetch and (filter != "point" or address != "clamp" or normalized or layered):
            raise ArgumentMismatch("takes no filter, address, normalized or layered with fetch=True.")
        view = _view(array)
        layout = _layout(view, channels, bool(layered), is_fetched=bool(fetch))
        layout = layout._replace(
            interpolates=filter == "linear",
            address_modes=_address_modes(address, len(layout.sizes), bool(normalized)),
            normalized=bool(normalized),
            reads_as_float=read == "normalized",
        )
        _check_reading(view, layout)
    except ArgumentMismatch as mismatch:
        raise ArgumentError(f"rtcx.texture {mismatch.about('array')}") from None
    return Texture(array, view, layout)


def surface(array: Any, *, channels: int = 1, layered: bool = False) -> Texture:
    """Returns the argument for a `cudaSurfaceObject_t` parameter, through which a kernel reads and writes `array`.

    The array's axes are those of `texture`.
    """
    try:
        view = _view(array)
        if view.read_only:
            raise ArgumentMismatch("needs an array that can be written, got a read-only one. Pass a copy.")
        return Texture(array, view, _layout(view, channels, bool(layered), is_surface=True))
    except ArgumentMismatch as mismatch:
        raise ArgumentError(f"rtcx.surface {mismatch.about('array')}") from None


def _rebuilt(array: Any, layout: TextureLayout) -> Texture:
    return Texture(array, _view(array), layout)


def _view(array: Any) -> ArrayView:
    if (view := view_array(array)) is None:
        raise ArgumentMismatch(f"needs an array, got {describe(array)}.")
    if view.dtype.name not in FORMATS or not view.dtype.isnative:
        raise ArgumentMismatch(f"needs an array of {', '.join(FORMATS)}, got {view.dtype}.")
    if not view.is_dense():
        raise ArgumentMismatch(f"needs a C-contiguous array, got strides {view.byte_strides}. Pass a contiguous copy.")
    if not view.size:
        raise ArgumentMismatch(f"needs at least one texel, got shape {view.shape}.")
    return view


def _layout(
    view: ArrayView, channels: Any, is_layered: bool, is_surface: bool = False, is_fetched: bool = False
) -> TextureLayout:
    _check_choice("channels", channels, (1, 2, 4))
    channels = int(channels)
    if channels > 1 and view.shape[-1:] != (channels,):
        raise ArgumentMismatch(f"needs a last axis of {channels} for channels={channels}, got shape {view.shape}.")
    axes = (view.size // channels,) if is_fetched else view.shape[: -1 if channels > 1 else None]
    sizes = axes[is_layered:][::-1]
    if not 1 <= len(sizes) <= 3 - is_layered:
        wanted = "an axis of layers and one or two more" if is_layered else "one to three axes"
        raise ArgumentMismatch(
            f"needs {wanted}{', besides the channels' if channels > 1 else ''}, got shape {view.shape}."
        )
    if is_fetched:
        largest: tuple[int, ...] = (_MOST_FETCHED,)
    elif is_layered:
        largest = (_MOST_LAYERS, *[_LARGEST_LAYER] * len(sizes))
    else:
        largest = (_LONGEST_SURFACE,) if is_surface and len(sizes) == 1 else _LARGEST[len(sizes)][::-1]
    if any(size > most for size, most in zip(axes, largest, strict=True)):
        can_fetch = len(axes) == 1 and not (is_surface or is_fetched)
        advice = " For tex1Dfetch, which takes more, pass fetch=True." if can_fetch else ""
        raise ArgumentMismatch(f"got {axes} texels, and a GPU takes at most {largest}.{advice}")
    layers = axes[0] if is_layered else 0
    return TextureLayout(
        view.dtype.name, channels, channels * view.dtype.itemsize, sizes, layers, is_surface, is_fetched
    )


def _address_modes(address: Any, dimensions: int, normalized: bool) -> tuple[str, ...]:
    modes = tuple(address) if isinstance(address, tuple | list) else (address,) * dimensions
    if len(modes) != dimensions:
        raise ArgumentMismatch(f"needs one address mode, or one for each of its {dimensions} axes, got {len(modes)}.")
    for mode in modes:
        _check_choice("address", mode, ADDRESS_MODES)
        if mode in ("wrap", "mirror") and not normalized:
            raise ArgumentMismatch(f'needs normalized=True for address="{mode}". Without it, a GPU would clamp.')
    return modes[::-1]


def _check_reading(view: ArrayView, layout: TextureLayout) -> None:
    is_integer = view.dtype.kind != "f"
    can_scale = is_integer and view.dtype.itemsize < 4
    if layout.reads_as_float and not can_scale:
        raise ArgumentMismatch(f'needs 8- or 16-bit integers for read="normalized", got {view.dtype}.')
    if layout.interpolates and is_integer and not layout.reads_as_float:
        advice = 'Pass read="normalized", or convert the array.' if can_scale else "Convert the array."
        raise ArgumentMismatch(f'needs floats for filter="linear", got {view.dtype}. {advice}')


def _check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if not isinstance(value, str | int | np.integer) or value not in choices:
        raise ArgumentMismatch(f"needs {name} to be one of {', '.join(map(repr, choices))}, got {value!r}.")
