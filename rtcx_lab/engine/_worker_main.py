"""The loop inside a worker process."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import json
import os
import resource
import shutil
import threading
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from rtcx_lab.engine import _stage
from rtcx_lab.engine._jobs import CompileJob, Job, LinkJob, Outcome

if TYPE_CHECKING:
    from rtcx_lab.engine._precompiled import PrecompiledHeaders


def serve(descriptor: int, stage_file: int, parent: int, scratch: str) -> None:
    _stage.descriptor = stage_file
    threading.Thread(target=_follow_parent, args=(parent, scratch), daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _keep_freed_memory()
    connection = Connection(descriptor)
    # The slowest import, made while the parent may have nothing to ask yet.
    with contextlib.suppress(ImportError):
        importlib.import_module("cuda.bindings.nvrtc")
    while True:
        try:
            job = connection.recv()
        except (EOFError, OSError):
            os._exit(0)
        try:
            connection.send(_run(job, scratch))
        except Exception as error:
            connection.send(f"{type(error).__name__}: {error}")


def _keep_freed_memory() -> None:
    """The tools free megabytes after each job, and faulting them in again took a quarter of a small link."""
    trim_threshold, top_pad, mmap_threshold = -1, -2, -3
    for option, size in ((trim_threshold, 128 << 20), (top_pad, 16 << 20), (mmap_threshold, 32 << 20)):
        ctypes.CDLL(None).mallopt(option, size)


def _follow_parent(parent: int, scratch: str) -> None:
    # PR_SET_PDEATHSIG would fire when the thread that started this process ends.
    while os.getppid() == parent:
        time.sleep(0.2)
        _stage.poll()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _run(job: Job, scratch: str) -> Outcome:
    if isinstance(job, CompileJob):
        _load(job.library)
        return _precompiled_headers(scratch).compile(job)
    if isinstance(job, LinkJob):
        _load(job.library)
        from rtcx_lab.engine._nvjitlink import link_parts

        return link_parts(job)
    from rtcx_lab.engine._survey import survey

    return Outcome(json.dumps(survey()).encode(), "")


@functools.cache
def _load(path: str) -> ctypes.CDLL:
    """Loads the very library that the cache keys name. The bindings then find it in place."""
    folder, name = os.path.split(path)
    if name.startswith("libnvrtc"):
        # NVRTC opens its builtins by name alone, and a wheel's folder is on no search path.
        for builtins in Path(folder).glob("libnvrtc-builtins.so.*"):
            ctypes.CDLL(str(builtins), ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(path, ctypes.RTLD_GLOBAL)


@functools.cache
def _precompiled_headers(scratch: str) -> PrecompiledHeaders:
    from rtcx_lab.engine._precompiled import PrecompiledHeaders

    return PrecompiledHeaders(scratch)
