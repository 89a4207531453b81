"""Looks for the parts of CUDA, in pip wheels first and then in a system toolkit. Runs in a worker process."""

from __future__ import annotations

import importlib.util
import mmap
import os
import re
from pathlib import Path
from typing import Any

from rtcx_lab.engine.toolchain import nvjitlink, nvrtc
from rtcx_lab.engine.toolchain.jobs import OLDEST_CUDA, CompileJob
from rtcx_lab.util.digest import digest


def survey() -> dict[str, Any]:
    """Return the parts of a `Toolchain` as JSON data. A missing part is None."""
    try:
        import cuda.bindings
    except ImportError:
        return {"bindings": None}
    compiler = _compiler()
    return {
        "bindings": cuda.bindings.__version__,
        "compiler": compiler,
        "linker": _linker(),
        "archs": nvrtc.supported_archs(compiler["path"]) if compiler else [],
        "cuda_headers": _cuda_headers(),
        "cccl_headers": _header_folder("cccl"),
        # CUDA 12's wheels each have a folder of their own.
        "more_headers": [
            *(folder for name in ("nvcc", "curand") if (folder := _header_folder(name)) and not _release(folder)),
            *_cupy_headers(),
        ],
    }


def _cupy_headers() -> list[str]:
    """Find the headers that `cupy.RawKernel` offers, such as <cupy/complex.cuh>."""
    spec = importlib.util.find_spec("cupy")
    return [os.path.realpath(Path(spec.origin).parent / "_core" / "include")] if spec and spec.origin else []


def _library(name: str) -> dict[str, Any] | None:
    from cuda import pathfinder

    try:
        path = pathfinder.load_nvidia_dynamic_lib(name).abs_path
    except pathfinder.DynamicLibNotFoundError:
        return None
    # Mapped, because copying 100 MB takes several times as long as hashing it.
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return {"path": path, "digest": digest(content)}


def _compiler() -> dict[str, Any] | None:
    if (library := _library("nvrtc")) is None:
        return None
    if (release := nvrtc.release(library["path"])) < OLDEST_CUDA:
        return {**library, "version": "{}.{}".format(*release)}  # it lacks functions that every compile calls
    # The compiler's full version appears only in its output.
    ptx = nvrtc.compile_program(CompileJob(library["path"], "version.cu", "", ("--minimal",), "ptx")).data or b""
    version = re.search(rb", V([0-9.]+)", ptx)
    return {**library, "version": version[1].decode()} if version else None


def _linker() -> dict[str, Any] | None:
    if (library := _library("nvJitLink")) is None:
        return None
    try:
        return {**library, "version": nvjitlink.version(library["path"])}
    except AttributeError:  # too old even to tell its version
        return None


def _cuda_headers() -> str | None:
    """Find CUDA's headers. PyTorch's wheel has only some, so then prefer a whole toolkit of the same release."""
    runtime, compiler = _header_folder("cudart"), _header_folder("nvcc")
    if runtime and compiler and not Path(runtime, "crt", "mma.h").is_file() and _release(runtime) == _release(compiler):
        return compiler
    return runtime


def _release(folder: str) -> str | None:
    path = Path(folder, "cuda_runtime_api.h")
    match = re.search(r"define CUDART_VERSION\s+(\d+)", path.read_text(errors="replace")) if path.is_file() else None
    return match[1] if match else None


def _header_folder(name: str) -> str | None:
    from cuda import pathfinder

    folder = pathfinder.find_nvidia_header_directory(name)
    return os.path.realpath(folder) if folder else None
