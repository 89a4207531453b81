"""Calls nvJitLink. Runs in a worker process."""

from __future__ import annotations

import time

from cuda.bindings import nvjitlink

from rtcx_lab.engine import _stage
from rtcx_lab.engine._jobs import CODE_GENERATION, OPTIMISER, LinkJob, Outcome

_QUIET_SECONDS = 0.5


def link_parts(job: LinkJob) -> Outcome:
    try:
        handle = nvjitlink.create(len(job.flags), list(job.flags))
    except nvjitlink.nvJitLinkError as error:
        return Outcome(None, f"error : the linker refused the options {' '.join(job.flags)} ({error})")
    data, refusal = None, ""
    try:
        for part in job.parts:
            kind = getattr(nvjitlink.InputType, part.kind.upper())
            content = part.data + b"\0" if part.kind == "ptx" else part.data
            nvjitlink.add_data(handle, kind, content, len(content), part.name)
        _complete(handle, "-lto" in job.flags)
        data = _read(handle, "linked_ptx").rstrip(b"\0") if "-ptx" in job.flags else _read(handle, "linked_cubin")
    except nvjitlink.nvJitLinkError as error:
        refusal = f"ERROR {error}"
    logs = [_read(handle, log).rstrip(b"\0").decode(errors="replace") for log in ("error_log", "info_log")]
    nvjitlink.destroy(handle)
    return Outcome(data, "\n".join([*logs, refusal]))


def _complete(handle: int, optimises: bool) -> None:
    def stage() -> str:
        # The log may grow between the two calls.
        log = bytearray(nvjitlink.get_info_log_size(handle) + 2**20)
        nvjitlink.get_info_log(handle, log)
        return OPTIMISER if optimises and b"time to create PTX" not in log else CODE_GENERATION

    _stage.report(OPTIMISER if optimises else CODE_GENERATION)
    started = time.monotonic()
    with _stage.polled(lambda: stage() if time.monotonic() - started > _QUIET_SECONDS else None):
        nvjitlink.complete(handle)


def _read(handle: int, what: str) -> bytes:
    buffer = bytearray(getattr(nvjitlink, f"get_{what}_size")(handle))
    if buffer:
        getattr(nvjitlink, f"get_{what}")(handle, buffer)
    return bytes(buffer)
