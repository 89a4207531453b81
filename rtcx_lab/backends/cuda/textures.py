"""Keeps a texture or surface object of this process alive for as long as a kernel may use it."""

from __future__ import annotations

import weakref
from contextlib import suppress
from typing import Any

from rtcx_lab.backends.cuda import faults
from rtcx_lab.backends.cuda.driver import DriverError, api, call, enter_current_device
from rtcx_lab.backends.cuda.launch_block import driver_library
from rtcx_lab.backends.cuda.module import relaxed_capture
from rtcx_lab.backends.cuda.streams import held_back, is_capturing
from rtcx_lab.backends.cuda.texture_objects import TextureObject
from rtcx_lab.launch.texture_layout import TextureLayout

_unused: list[tuple[Any, TextureObject]] = []


class GpuTexture:
    """Made on the current GPU."""

    def __init__(self, layout: TextureLayout, address: int) -> None:
        enter_current_device()
        with relaxed_capture():
            self._object = TextureObject(_call, layout, address)
        self.handle = self._object.handle
        self._finalizer = weakref.finalize(self, _destroy, call("cuCtxGetCurrent"), self._object)
        self._finalizer.atexit = False

    def before_launch(self, stream: int) -> None:
        if is_capturing(stream):  # a graph may run at any later time, and nothing says when it is gone
            self._finalizer.detach()
        self._object.before_launch(stream)

    def after_launch(self, stream: int) -> None:
        self._object.after_launch(stream)


def _destroy(context: Any, texture: TextureObject) -> None:
    """Waits for the kernels that may be using it. While the host must not wait, it is left to the next call."""
    _unused.append((context, texture))
    if held_back.get() or faults.capture_in_progress():
        return
    while _unused:
        context, texture = _unused.pop()
        with suppress(DriverError):  # a kernel has faulted, which the next launch reports
            call("cuCtxPushCurrent", context)
            try:
                call("cuCtxSynchronize")
                texture.destroy()
            finally:
                api().cuCtxPopCurrent()


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(driver_library(), function)(*arguments):
        raise DriverError(function.removesuffix("_v2"), status)
