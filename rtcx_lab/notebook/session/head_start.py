"""Starts an edited cell's compile and link before the build asks for them.

Most edits change one function's body. The compiler's job is then the last one with that body replaced, and the
linker's is the last one with the new code. The build goes its usual way meanwhile, with every check, and takes a
guess's outcome only if it arrives at the very same job.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from rtcx_lab.cxx.scan import scan
from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.engine.compiler.request import CompileRequest
from rtcx_lab.engine.toolchain import pool
from rtcx_lab.engine.toolchain.idle_workers import Guess
from rtcx_lab.engine.toolchain.jobs import CompileJob, Job, Outcome
from rtcx_lab.engine.toolchain.outcomes import watching_outcomes

_MORE_THAN_A_BODY = re.compile(r"__(global|device|constant)__|#\s*include")


class HeadStart:
    """For one fragment's cell."""

    def __init__(self) -> None:
        self._last: tuple[CompileRequest, CompileJob] | None = None

    @contextmanager
    def compiling(self, request: CompileRequest, start_link: Callable[[bytes], None]) -> Iterator[None]:
        """The block compiles the request. `start_link` is given the new code, if only a body was edited."""
        edited = self._last and edited_job(*self._last, request)
        # With toolkit headers, a wrong guess would cost far more than a right one saves.
        guess = Guess(edited) if edited and edited.preamble and not edited.preamble.text else None

        def job_ended(job: Job, outcome: Outcome) -> None:
            if isinstance(job, CompileJob) and job.output == request.output and outcome.data is not None:
                self._last = request, job
                if edited:
                    start_link(outcome.data)

        try:
            with watching_outcomes(job_ended):
                if guess:
                    pool.compilers.idle.start_guess(guess)
                yield
        finally:
            if guess:
                guess.is_withdrawn = True  # a later compile could differ, as in its `__TIME__`


def edited_job(before: CompileRequest, job: CompileJob, request: CompileRequest) -> CompileJob | None:
    """Return the likely job for `request`, given the one for `before`. None unless they differ in just one body."""
    if request.source == before.source or replace(request, source=before.source) != before:
        return None
    old, new = _edited_body(before.source, request.source)
    if not old or job.source.count(old) != 1 or _MORE_THAN_A_BODY.search(new):
        return None
    folder, name = os.path.split(job.file)
    store = default_cache().store
    file = store.source_path(name, request.source) if store and folder else name
    return replace(job, file=file, source=job.source.replace(old, new))


def _edited_body(before: str, after: str) -> tuple[str, str]:
    """Return the old and the new text of the function body that holds every change, or two empty texts."""
    old, new = before.encode(), after.encode()
    for start, end in (site.body for site in scan(before, False).sites if site.body):
        if new.startswith(old[: start + 1]) and new.endswith(old[end - 1 :], start + 1):
            return old[start:end].decode(), new[start : end + len(new) - len(old)].decode()
    return "", ""
