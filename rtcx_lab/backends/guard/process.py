"""One guard process, seen from its parent."""

from __future__ import annotations

import atexit
import contextlib
import math
import mmap
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from cachetools import LRUCache

from rtcx_lab.backends.guard.server import WINDOW_BYTES, Piece, Refusal
from rtcx_lab.engine.toolchain.worker import cause_of_death, serve_options
from rtcx_lab.launch.addresses import Bytes
from rtcx_lab.util.nameless_file import nameless_file
from rtcx_lab.util.waiting import pass_time

_REQUEST_SECONDS = 120.0
_REPORT_SECONDS = 60.0
_LAST_WORDS_SECONDS = 3.0
_POLL_SECONDS = 0.05
_MAX_MODULES = 16

_running: set[GuardProcess] = set()


class GuardFailure(Exception):
    """The process died, hung or turned a request down. The message says how."""


class GuardRefusal(GuardFailure):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.what)
        self.what, self.code = refusal


class GuardTimeout(GuardFailure):
    pass


class GuardProcess:
    """`tool` is a command to run it under. After any exception but a `GuardRefusal`, it must be stopped."""

    def __init__(self, tool: Sequence[str] = ()) -> None:
        self.report = ""
        """What the tool printed, once it has been stopped."""
        self.pid: int | None = None
        """The ID of the process that launches, once it has answered."""
        self.own_addresses: set[int] = set()
        """Pointers to its device heap that kernels have left in the caller's memory."""
        self._has_tool = bool(tool)
        self._modules: LRUCache[str, int] = LRUCache(_MAX_MODULES)
        self._unanswered: list[str] = []
        self._files = self._output, self._errors, self._log, window = [nameless_file() for _ in range(4)]
        os.ftruncate(window, WINDOW_BYTES)
        self._window = np.frombuffer(mmap.mmap(window, WINDOW_BYTES), np.uint8)
        self._channel, theirs = multiprocessing.Pipe()
        shared = theirs.fileno(), self._output, self._errors, window
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [*tool, sys.executable, "-S", *serve_options("rtcx_lab.backends.guard.server", *shared)],
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    pass_fds=shared,
                    cwd="/",
                    # The tools write numbers as the locale does.
                    env={**os.environ, "LC_ALL": "C.UTF-8"},
                    # Ctrl-C goes to the parent alone.
                    start_new_session=True,
                )
            except OSError as error:
                self.close_files()
                raise GuardFailure(str(error)) from None
        _running.add(self)
        self.tell("identify")

    @property
    def alive(self) -> bool:
        return self in _running and self._process.poll() is None

    def tell(self, method: str, *arguments: Any) -> None:
        """Makes a request without waiting. If it fails, the next `ask` raises."""
        self._unanswered.append(method)
        with contextlib.suppress(OSError):
            self._channel.send((method, arguments))

    def ask(self, method: str, *arguments: Any, seconds: float = _REQUEST_SECONDS) -> Any:
        while self._unanswered:
            self._receive(_REQUEST_SECONDS)
        self.tell(method, *arguments)
        return self._receive(seconds)

    def module(self, key: str, cubin: bytes) -> int:
        """Loads a cubin and returns its handle. The latest few stay loaded."""
        if key not in self._modules:
            if len(self._modules) == _MAX_MODULES:
                self.ask("unload", self._modules.popitem()[1])
            self._modules[key] = self.ask("load", cubin)
        return self._modules[key]

    def write(self, copies: Iterable[tuple[int, Bytes]]) -> None:
        """Copies each array to that address on its device."""
        for batch in batches(copies):
            for (_, offset, size), part in batch:
                self._window[offset : offset + size] = part
            self.ask("write", [piece for piece, _ in batch])

    def read(self, copies: Iterable[tuple[int, Bytes]]) -> None:
        """Fills each array from that address."""
        for batch in batches(copies):
            self.ask("read", [piece for piece, _ in batch])
            for (_, offset, size), part in batch:
                part[:] = self._window[offset : offset + size]

    def take_printed(self) -> tuple[str, str]:
        """Returns and clears what kernels have written to stdout and to stderr."""
        return _take(self._output), _take(self._errors)

    def finish(self) -> None:
        """Lets it exit by itself, so that the tool completes its report."""
        try:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                self._channel.send(None)
                self._process.wait(_REPORT_SECONDS)
        finally:
            self.stop()

    def stop(self) -> None:
        """Kills the process. When this returns, its kernel has stopped too."""
        if self not in _running:
            return
        try:
            if self._has_tool and self.pid and self._process.poll() is None:
                # The tool outlives it for long enough to see it gone, and to print what it has found.
                with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.kill(self.pid, signal.SIGKILL)
                    self._process.wait(_LAST_WORDS_SECONDS)
        finally:
            if self._process.poll() is None:
                os.killpg(self._process.pid, signal.SIGKILL)
            self.report = _take(self._log)
            self.close_files()
        self._process.wait()

    def _receive(self, seconds: float) -> Any:
        deadline, poller = time.monotonic() + seconds, select.poll()
        poller.register(self._channel, select.POLLIN)
        while not poller.poll(math.ceil(1000 * min(_POLL_SECONDS, seconds))):
            if time.monotonic() > deadline:
                raise GuardTimeout(f"it gave no answer in {seconds:g} s")
            if self._process.poll() is not None:
                raise self._death()
            pass_time()
        try:
            answer = self._channel.recv()
        except (EOFError, OSError):
            raise self._death() from None
        method = self._unanswered.pop(0)
        if isinstance(answer, Refusal):
            raise GuardRefusal(answer)
        if method == "identify":
            self.pid = answer
        return answer

    def _death(self) -> GuardFailure:
        self.pid = None
        # Python's own complaints go to the log until the server has started.
        written = self._errors if self._has_tool or os.fstat(self._errors).st_size else self._log
        return GuardFailure(cause_of_death(self._process, written))

    def close_files(self) -> None:
        _running.discard(self)
        self._channel.close()
        for file in self._files:
            os.close(file)


def batches(copies: Iterable[tuple[int, Bytes]]) -> Iterator[list[tuple[Piece, Bytes]]]:
    """Splits copies into batches that fit the window: many small arrays, or part of a large one."""
    batch: list[tuple[Piece, Bytes]] = []
    used = 0
    for address, data in copies:
        start = 0
        while start < data.size:
            part = data[start : start + WINDOW_BYTES - used]
            batch.append(((address + start, used, part.size), part))
            start, used = start + part.size, used + part.size
            if used == WINDOW_BYTES:
                yield batch
                batch, used = [], 0
    if batch:
        yield batch


def _take(file: int) -> str:
    data = os.pread(file, os.fstat(file).st_size, 0)
    if data:
        os.ftruncate(file, 0)
        os.lseek(file, 0, os.SEEK_SET)
    return data.decode(errors="replace")


@atexit.register
def _stop_all() -> None:
    for process in list(_running):
        process.stop()


def _disown_all() -> None:
    """Closes a forked child's copies of the connections, which would hide the parent's death."""
    for process in list(_running):
        process.close_files()


os.register_at_fork(after_in_child=_disown_all)
