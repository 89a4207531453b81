"""Calls nvJitLink. Runs in a worker process."""

from __future__ import annotations

from cuda.bindings import nvjitlink

from rtcx_lab.engine._jobs import LinkJob, Outcome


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
        nvjitlink.complete(handle)
        data = _read(handle, "linked_ptx").rstrip(b"\0") if "-ptx" in job.flags else _read(handle, "linked_cubin")
    except nvjitlink.nvJitLinkError as error:
        refusal = f"ERROR {error}"
    logs = [_read(handle, log).rstrip(b"\0").decode(errors="replace") for log in ("error_log", "info_log")]
    nvjitlink.destroy(handle)
    return Outcome(data, "\n".join([*logs, refusal]))


def _read(handle: int, what: str) -> bytes:
    buffer = bytearray(getattr(nvjitlink, f"get_{what}_size")(handle))
    if buffer:
        getattr(nvjitlink, f"get_{what}")(handle, buffer)
    return bytes(buffer)
