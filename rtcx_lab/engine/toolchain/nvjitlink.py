"""Calls nvJitLink. Runs in a worker process."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable
from functools import partial

from rtcx_lab.engine.toolchain import stage
from rtcx_lab.engine.toolchain.c_library import load, read, read_text, strings
from rtcx_lab.engine.toolchain.jobs import CODE_GENERATION, OPTIMISER, LinkJob, Outcome

_QUIET_SECONDS = 0.5
# From nvJitLink.h. The library has no function that names its results.
_INPUT_TYPES = {"cubin": 1, "ptx": 2, "ltoir": 3, "fatbin": 4, "library": 6}
_ERRORS = {
    1: "unrecognized option",
    2: "missing target",
    3: "invalid input",
    4: "the PTX did not compile",
    5: "the LTO-IR did not compile",
    6: "internal error",
    8: "unrecognized input",
    11: "incompatible options",
    12: "incorrect input type",
    13: "the targets do not match",
    14: "outdated library",
    16: "unrecognized target",
    17: "unsupported target",
}


class _LinkerError(Exception):
    pass


def link_parts(job: LinkJob) -> Outcome:
    call, handle = partial(_call, job.library), ctypes.c_void_p()
    try:
        call("Create", ctypes.byref(handle), len(job.flags), strings(job.flags))
    except _LinkerError as error:
        return Outcome(None, f"error : the linker refused the options {' '.join(job.flags)} ({error})")
    data, failure = None, ""
    try:
        for part in job.parts:
            content = part.data + b"\0" if part.kind == "ptx" else part.data
            size = ctypes.c_size_t(len(content))
            call("AddData", handle, _INPUT_TYPES[part.kind], content, size, *strings([part.name]))
        _complete(call, handle, "-lto" in job.flags)
        is_ptx = "-ptx" in job.flags
        data = read(call, "LinkedPtx", handle).rstrip(b"\0") if is_ptx else read(call, "LinkedCubin", handle)
    except _LinkerError as error:
        failure = f"ERROR {error}"
    logs = [read_text(call, log, handle) for log in ("ErrorLog", "InfoLog")]
    call("Destroy", ctypes.byref(handle))
    return Outcome(data, "\n".join([*logs, failure]))


def version(library: str) -> str:
    major, minor = ctypes.c_uint(), ctypes.c_uint()
    _call(library, "Version", ctypes.byref(major), ctypes.byref(minor))
    return f"{major.value}.{minor.value}"


def _call(library: str, function: str, *arguments: object) -> None:
    if status := getattr(load(library), f"nvJitLink{function}")(*arguments):
        raise _LinkerError(f"{status}: {_ERRORS.get(status, 'see nvJitLink.h')}")


def _complete(call: Callable[..., None], handle: ctypes.c_void_p, optimises: bool) -> None:
    def current_stage() -> str:
        log = read_text(call, "InfoLog", handle, spare=2**20)  # it may grow between the two calls
        return OPTIMISER if optimises and "time to create PTX" not in log else CODE_GENERATION

    stage.report(OPTIMISER if optimises else CODE_GENERATION)
    started = time.monotonic()
    with stage.polled(lambda: current_stage() if time.monotonic() - started > _QUIET_SECONDS else None):
        call("Complete", handle)
