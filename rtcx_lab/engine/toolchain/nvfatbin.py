"""Calls nvFatbin, through ctypes: the cuda-bindings that PyTorch 2.10 pins has no module for it."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable

from rtcx_lab.engine.toolchain.c_library import load


def create(builds: Iterable[tuple[str, bytes, str]], relocatable: bool) -> bytes:
    """Make a fatbin of the cubin and the PTX for each target, which is named as in `sm_90a`."""
    from cuda import pathfinder

    library = load(pathfinder.load_nvidia_dynamic_lib("nvfatbin").abs_path)

    def call(function: str, *arguments: object) -> None:
        if status := getattr(library, f"nvFatbin{function}")(*arguments):
            library.nvFatbinGetErrorString.restype = ctypes.c_char_p
            raise RuntimeError(f"nvFatbin answered {library.nvFatbinGetErrorString(status).decode()}")

    handle, size = ctypes.c_void_p(), ctypes.c_size_t()
    call("Create", ctypes.byref(handle), None, ctypes.c_size_t(0))
    try:
        for target, cubin, text in builds:
            arch, ptx = target.rpartition("_")[2].encode(), text.encode(errors="surrogateescape") + b"\0"
            call("AddCubin", handle, cubin, ctypes.c_size_t(len(cubin)), arch, b"fragment")
            options = b"--compile-only" if relocatable else b""
            call("AddPTX", handle, ptx, ctypes.c_size_t(len(ptx)), arch, b"fragment", options)
        call("Size", handle, ctypes.byref(size))
        call("Get", handle, buffer := ctypes.create_string_buffer(size.value))
        return buffer.raw
    finally:
        call("Destroy", ctypes.byref(handle))
