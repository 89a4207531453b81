"""Calls NVRTC. Runs in a worker process."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cuda.bindings import nvrtc

from rtcx_lab.engine import _stage
from rtcx_lab.engine._jobs import BACK_END, FRONT_END, OPTIMISER, CompileJob, Outcome

_GETTERS = {"ltoir": "LTOIR", "ptx": "PTX", "cubin": "CUBIN", "fatbin": "CUBIN"}


def _reporting(stage: str) -> Any:
    def callback(payload: object, reserved: object) -> int:
        _stage.report(stage)
        return 0

    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(callback)


# NVRTC first asks whether to go on when its front end is done.
_AFTER_FRONT_END = {stage: _reporting(stage) for stage in (OPTIMISER, BACK_END)}
_library = functools.cache(ctypes.CDLL)


def checked(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(f"NVRTC answered {status.name}")
    return values[0] if len(values) == 1 else values


def compile_program(job: CompileJob, more_flags: Sequence[str] = ()) -> Outcome:
    with _program(job, job.source, job.expressions) as program:
        succeeded = _run(program, [*job.flags, *more_flags])
        log = _read(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if not succeeded:
            return Outcome(None, log)
        data = _read(program, _GETTERS[job.output])
        if job.output == "ptx":
            data = data.rstrip(b"\0")
        elif job.output == "fatbin":
            data = _fatbin(job, data, _read(program, "PTX"))
        lowered = [checked(nvrtc.nvrtcGetLoweredName(program, text.encode())) for text in job.expressions]
        return Outcome(data, log, tuple(name.decode() for name in lowered))


def precompile(job: CompileJob, text: str, path: str) -> tuple[str | None, int]:
    """Gives the log, or None on failure, and the bytes of heap that the header needs."""
    # A header is written where the first token follows the directives.
    with _program(job, text + "\n;", ()) as program:
        succeeded = _run(program, [*job.flags, f"--create-pch={path}"])
        log = _read(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        (status,) = nvrtc.nvrtcGetPCHCreateStatus(program)
        if status == nvrtc.nvrtcResult.NVRTC_ERROR_PCH_CREATE_HEAP_EXHAUSTED:
            return None, checked(nvrtc.nvrtcGetPCHHeapSizeRequired(program))
        return (log if succeeded and status == nvrtc.nvrtcResult.NVRTC_SUCCESS else None), 0


def set_precompile_heap(size: int) -> None:
    checked(nvrtc.nvrtcSetPCHHeapSize(size))


@contextmanager
def _program(job: CompileJob, source: str, expressions: Sequence[str]) -> Iterator[Any]:
    texts = [text.encode() for text in job.headers.values()]
    names = [os.fsencode(name) for name in job.headers]
    program = checked(nvrtc.nvrtcCreateProgram(source.encode(), os.fsencode(job.file), len(names), texts, names))
    try:
        for text in expressions:
            checked(nvrtc.nvrtcAddNameExpression(program, text.encode()))
        _stage.report(FRONT_END)
        callback = _AFTER_FRONT_END[OPTIMISER if job.output in ("ltoir", "ptx") else BACK_END]
        _library(job.library).nvrtcSetFlowCallback(ctypes.c_void_p(int(program)), callback, None)
        yield program
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _run(program: Any, flags: Sequence[str]) -> bool:
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [os.fsencode(flag) for flag in flags])
    if status == nvrtc.nvrtcResult.NVRTC_ERROR_BUILTIN_OPERATION_FAILURE:
        raise RuntimeError("NVRTC cannot load libnvrtc-builtins")
    return bool(status == nvrtc.nvrtcResult.NVRTC_SUCCESS)


def _read(program: Any, what: str) -> bytes:
    buffer = bytearray(checked(getattr(nvrtc, f"nvrtcGet{what}Size")(program)))
    if buffer:
        checked(getattr(nvrtc, f"nvrtcGet{what}")(program, buffer))
    return bytes(buffer)


def _fatbin(job: CompileJob, cubin: bytes, ptx: bytes) -> bytes:
    from cuda.bindings import nvfatbin

    arch = next(flag for flag in job.flags if flag.startswith("--gpu-architecture=")).rpartition("_")[2]
    handle = nvfatbin.create([], 0)
    try:
        nvfatbin.add_cubin(handle, cubin, len(cubin), arch, "fragment")
        relocatable = "--relocatable-device-code=true" in job.flags
        nvfatbin.add_ptx(handle, ptx, len(ptx), arch, "fragment", "--compile-only" if relocatable else "")
        buffer = bytearray(nvfatbin.size(handle))
        nvfatbin.get(handle, buffer)
        return bytes(buffer)
    finally:
        nvfatbin.destroy(handle)
