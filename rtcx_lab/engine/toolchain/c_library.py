"""Loads NVRTC and nvJitLink, and passes them text and bytes. Runs in a worker process.

They are called through ctypes because importing `cuda.bindings` would take longer than all else in a worker's start.
"""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any


@functools.cache
def load(path: str) -> ctypes.CDLL:
    """Load a library by its full path, so that it is the one whose hash is in the cache keys."""
    folder, name = os.path.split(path)
    if name.startswith("libnvrtc"):
        # NVRTC opens its builtins by name alone, and a wheel's folder is on no search path.
        for builtins in os.listdir(folder):
            if builtins.startswith("libnvrtc-builtins.so."):
                ctypes.CDLL(os.path.join(folder, builtins), ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(path, ctypes.RTLD_GLOBAL)


def strings(texts: Sequence[str]) -> Any:
    return (ctypes.c_char_p * len(texts))(*(text.encode(errors="surrogateescape") for text in texts))


def read(call: Callable[..., object], what: str, handle: ctypes.c_void_p, spare: int = 0) -> bytes:
    """Read a result through its `Get<what>Size` and `Get<what>` functions."""
    size = ctypes.c_size_t()
    call(f"Get{what}Size", handle, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value + spare)
    if size.value:
        call(f"Get{what}", handle, buffer)
    return buffer.raw


def read_text(call: Callable[..., object], what: str, handle: ctypes.c_void_p, spare: int = 0) -> str:
    return read(call, what, handle, spare + 1).rstrip(b"\0").decode(errors="replace")
