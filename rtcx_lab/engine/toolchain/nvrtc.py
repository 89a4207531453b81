"""Calls NVRTC. Runs in a worker process."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rtcx_lab.engine.toolchain import nvfatbin, stage
from rtcx_lab.engine.toolchain.c_library import load, read, read_text, strings
from rtcx_lab.engine.toolchain.include_report import LIST_HEADERS, IncludeReport, split_report
from rtcx_lab.engine.toolchain.jobs import BACK_END, FRONT_END, OPTIMISER, STAGES, CompileJob, Outcome

_GETTERS = {"ltoir": "LTOIR", "ptx": "PTX", "cubin": "CUBIN", "fatbin": "CUBIN"}
_STDERR = 2
_SUCCESS, _BUILTIN_OPERATION_FAILURE, _PCH_CREATE_HEAP_EXHAUSTED = 0, 7, 14


def _after_front_end(next_stage: int, reserved: object) -> int:
    """The flow callback, which NVRTC first calls when its front end is done."""
    stage.report(STAGES[next_stage])
    return 0


_FLOW_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(_after_front_end)


def compile_program(job: CompileJob, more_flags: Sequence[str] = ()) -> Outcome:
    call = partial(_call, job.library)
    with _program(job, job.source, job.expressions) as program:
        succeeded, log, report = _run(job, program, more_flags)
        if not succeeded:
            return Outcome(None, log, report=report)
        data = read(call, _GETTERS[job.output], program)
        if job.output == "ptx":
            data = data.rstrip(b"\0")
        elif job.output == "fatbin":
            data = _fatbin(job, data, read(call, "PTX", program))
        return Outcome(data, log, tuple(_lowered(call, program, text) for text in job.expressions), report=report)


def precompile(job: CompileJob, text: str, path: str) -> tuple[Outcome | None, int]:
    """Write a precompiled header. Return its outcome or None, and the heap size it needs if the heap was too small."""
    call = partial(_call, job.library)
    # A header is written where the first token follows the directives.
    with _program(job, text + "\n;", ()) as program:
        succeeded, log, report = _run(job, program, [f"--create-pch={path}"])
        status = load(job.library).nvrtcGetPCHCreateStatus(program)
        if status == _PCH_CREATE_HEAP_EXHAUSTED:
            call("GetPCHHeapSizeRequired", program, ctypes.byref(needed := ctypes.c_size_t()))
            return None, needed.value
        return (Outcome(None, log, report=report) if succeeded and status == _SUCCESS else None), 0


def set_precompile_heap(library: str, size: int) -> None:
    _call(library, "SetPCHHeapSize", ctypes.c_size_t(size))


def release(library: str) -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    _call(library, "Version", ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def supported_archs(library: str) -> list[int]:
    _call(library, "GetNumSupportedArchs", ctypes.byref(count := ctypes.c_int()))
    _call(library, "GetSupportedArchs", archs := (ctypes.c_int * count.value)())
    return list(archs)


def _call(library: str, function: str, *arguments: object) -> None:
    if status := getattr(load(library), f"nvrtc{function}")(*arguments):
        describe = load(library).nvrtcGetErrorString
        describe.restype = ctypes.c_char_p
        raise RuntimeError(f"NVRTC answered {describe(status).decode()}")


@contextmanager
def _program(job: CompileJob, source: str, expressions: Sequence[str]) -> Iterator[ctypes.c_void_p]:
    call, program = partial(_call, job.library), ctypes.c_void_p()
    headers = len(job.headers), strings(list(job.headers.values())), strings(list(job.headers))
    call("CreateProgram", ctypes.byref(program), *strings([source, job.file]), *headers)
    try:
        for text in expressions:
            call("AddNameExpression", program, text.encode())
        stage.report(FRONT_END)
        next_stage = OPTIMISER if job.output in ("ltoir", "ptx") else BACK_END
        call("SetFlowCallback", program, _FLOW_CALLBACK, ctypes.c_void_p(STAGES.index(next_stage)))
        yield program
    finally:
        call("DestroyProgram", ctypes.byref(program))


def _run(job: CompileJob, program: ctypes.c_void_p, more_flags: Sequence[str]) -> tuple[bool, str, IncludeReport]:
    flags = [*job.flags, *more_flags, LIST_HEADERS]
    # The headers are listed on standard error, which in a worker is a file.
    os.ftruncate(_STDERR, os.lseek(_STDERR, 0, os.SEEK_SET))
    status = load(job.library).nvrtcCompileProgram(program, len(flags), strings(flags))
    listing = os.fsdecode(os.pread(_STDERR, os.fstat(_STDERR).st_size, 0))
    if status == _BUILTIN_OPERATION_FAILURE:
        raise RuntimeError("NVRTC cannot load libnvrtc-builtins")
    log = read_text(partial(_call, job.library), "ProgramLog", program)
    return status == _SUCCESS, *split_report(log, listing, job.headers)


def _lowered(call: Callable[..., None], program: ctypes.c_void_p, expression: str) -> str:
    call("GetLoweredName", program, expression.encode(), ctypes.byref(name := ctypes.c_char_p()))
    return (name.value or b"").decode()


def _fatbin(job: CompileJob, cubin: bytes, ptx: bytes) -> bytes:
    target = next(flag for flag in job.flags if flag.startswith("--gpu-architecture="))
    text = ptx.rstrip(b"\0").decode(errors="surrogateescape")
    return nvfatbin.create([(target, cubin, text)], "--relocatable-device-code=true" in job.flags)
