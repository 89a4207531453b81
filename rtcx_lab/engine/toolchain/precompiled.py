"""Precompiled headers. Runs in a worker process: NVRTC can reuse one only where it made it."""

from __future__ import annotations

import os
import re
from collections import OrderedDict
from dataclasses import replace
from typing import IO

from rtcx_lab.engine.toolchain import nvrtc
from rtcx_lab.engine.toolchain.include_report import IncludeReport
from rtcx_lab.engine.toolchain.jobs import CompileJob, Outcome, Preamble

_MAX_BYTES = 600 * 2**20  # about three headers of CUB's size
_MAX_KEYS = 32
_ABOUT_PCH = re.compile(r"^.*precompiled header.*\n?", re.MULTILINE)
# Reading one needs a temporary file too.
_NO_ROOM = re.compile(r"mapped memory|temporary file|No space left")
_COMPLAINT = re.compile(r"\b(warning|error|remark)\b[ :]", re.IGNORECASE)


class PrecompiledHeaders:
    """Makes a header the second time its preamble is seen, so a source compiled once pays nothing."""

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._seen: OrderedDict[str, IO[bytes] | None] = OrderedDict()
        self._unfit: set[str] = set()
        self._reports: dict[str, IncludeReport] = {}

    def compile(self, job: CompileJob) -> Outcome:
        file = self._file_for(job, job.preamble) if job.preamble else None
        if file is None:
            return nvrtc.compile_program(job)
        outcome = nvrtc.compile_program(job, [f"--use-pch=/proc/self/fd/{file.fileno()}"])
        if outcome.data is None and _NO_ROOM.search(outcome.log):
            return nvrtc.compile_program(job)
        used = "using precompiled header" in outcome.log
        # What was read to make the header is not reported again.
        report = self._reports[job.preamble.key] + outcome.report if used and job.preamble else outcome.report
        return replace(outcome, log=_ABOUT_PCH.sub("", outcome.log), precompiled=used, report=report)

    def _file_for(self, job: CompileJob, preamble: Preamble) -> IO[bytes] | None:
        key = preamble.key
        if key in self._seen and self._seen[key] is None and key not in self._unfit:
            self._seen[key] = self._create(job, preamble)
            if self._seen[key] is None:
                self._unfit.add(key)
        file = self._seen.setdefault(key, None)
        self._seen.move_to_end(key)
        while len(self._seen) > _MAX_KEYS or (len(self._seen) > 1 and self._bytes_held() > _MAX_BYTES):
            self._forget(next(iter(self._seen)))
        return file

    def _create(self, job: CompileJob, preamble: Preamble) -> IO[bytes] | None:
        import shutil  # slow to import, and a worker's first job never needs it

        try:
            os.mkdir(self._scratch, 0o700)
        except OSError:
            return None
        try:
            path = os.path.join(self._scratch, f"{os.urandom(8).hex()}.pch")
            made, heap_needed = nvrtc.precompile(job, preamble.text, path)
            if heap_needed:
                # A new heap voids every header made in the old one.
                for key in [key for key, file in self._seen.items() if file]:
                    self._forget(key)
                nvrtc.set_precompile_heap(job.library, heap_needed * 5 // 4)
                made, _ = nvrtc.precompile(job, preamble.text, path)
            # Messages from inside a precompiled header are never repeated, so such a header is not used.
            if made is None or _COMPLAINT.search(_ABOUT_PCH.sub("", made.log)):
                return None
            self._reports[preamble.key] = made.report
            # Open and unlinked, it takes its disk space along however this process ends.
            return open(path, "rb")
        except OSError:
            return None
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _bytes_held(self) -> int:
        return sum(os.fstat(file.fileno()).st_size for file in self._seen.values() if file)

    def _forget(self, key: str) -> None:
        self._unfit.discard(key)
        self._reports.pop(key, None)
        if file := self._seen.pop(key):
            file.close()
