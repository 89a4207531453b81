"""One worker process, seen from its parent."""

from __future__ import annotations

import io
import json
import os
import pickle
import secrets
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from rtcx_lab.engine.toolchain.include_report import is_listed_header
from rtcx_lab.engine.toolchain.jobs import STAGES, DraftJob, Job, Outcome
from rtcx_lab.errors import CompileTimeout, ToolchainError
from rtcx_lab.util.nameless_file import nameless_file
from rtcx_lab.util.waiting import pass_time

# A fresh interpreter, not multiprocessing: that would run the user's script again, or fork CUDA's state.
# It imports this copy of the package, from the path's last folder, even if an earlier folder has another release.
_BOOT = (
    "import importlib.machinery, importlib.util, json, sys; sys.path[:], *arguments = json.loads(sys.argv[1]); "
    "spec = importlib.machinery.PathFinder.find_spec('rtcx_lab', sys.path[-1:]); "
    "spec.loader.exec_module(sys.modules.setdefault('rtcx_lab', importlib.util.module_from_spec(spec))); "
    "from {module} import serve; serve(*arguments)"
)
_POLL_MILLISECONDS = 50
_DRAFT_POLL_MILLISECONDS = 4
_PACKAGE_ROOT = os.path.abspath(os.path.join(__file__, "../../../.."))


stage_watcher: ContextVar[Callable[[str], None] | None] = ContextVar("stage_watcher", default=None)
"""Called with the current stage, many times a second, while a job runs."""


@dataclass(frozen=True)
class Limits:
    seconds: float = 60.0
    memory_bytes: int = 8 * 2**30
    draft_cancelled: threading.Event | None = None
    """Given for a draft's build, which ends once it is set."""


class WorkerCrash(Exception):
    """The process died in the middle of a job. The message says how."""


class JobNotTaken(WorkerCrash):
    """It died before it read the job."""


class BusError(WorkerCrash):
    """It died of SIGBUS, as when a file that it has mapped finds no room."""


class Worker:
    def __init__(self, library: str | None = None) -> None:
        """Start the process. It loads `library` while it waits for its first job."""
        self.preambles: deque[str] = deque(maxlen=32)
        self.is_ready = True
        """False while it owes an answer."""
        self._last_job: Job | DraftJob | None = None
        self._bytes_at_start: int | None = None
        """Its memory when its last job began, if that job was too short to add much."""
        self._drafts_seen = 0
        self._last_draft: threading.Event | None = None
        # tempfile.gettempdir() raises when the disk is full, and a worker can do without this folder.
        self._scratch = os.path.join("/", os.environ.get("TMPDIR") or "/tmp", f"rtcx-lab-{secrets.token_hex(8)}")
        self._stderr, self._stage_file = nameless_file(), nameless_file()
        self._socket, theirs = socket.socketpair()
        for end in (self._socket, theirs):
            end.setblocking(True)  # whatever `socket.setdefaulttimeout` says
        arguments = (theirs.fileno(), self._stage_file, os.getpid(), self._scratch, library)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-S", *serve_options("rtcx_lab.engine.toolchain.worker_main", *arguments)],
                stdin=subprocess.DEVNULL,
                stdout=self._stderr,
                stderr=self._stderr,
                pass_fds=[theirs.fileno(), self._stage_file],
                cwd="/",
                # Ctrl-C goes to the parent alone, which then ends only the worker it is waiting for.
                start_new_session=True,
            )
        self._answers = self._socket.makefile("rb")
        self._poller = select.poll()
        self._poller.register(self._socket, select.POLLIN)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def note_preamble(self, preamble: str) -> None:
        if preamble not in self.preambles:
            self.preambles.append(preamble)

    def send(self, job: Job | DraftJob) -> None:
        self.is_ready, self._last_job = False, job
        _PlainTextPickler(buffer := io.BytesIO()).dump(job)
        self._socket.sendall(buffer.getbuffer())

    def has_answered(self, seconds: float = 0) -> bool:
        return bool(self._poller.poll(seconds * 1000))

    def run(self, job: Job, limits: Limits, what: str) -> Outcome:
        """Run a job within the limits, or finish it if it was already sent.

        After an exception the worker must be stopped, unless it `is_ready`.
        """
        deadline, self._bytes_at_start = time.monotonic() + limits.seconds, None
        try:
            if self.is_ready:
                self.send(self._as_sent(job, limits.draft_cancelled))
            else:
                assert job == self._last_job, "the worker owes the answer to another job"
            if limits.draft_cancelled:
                self._wait_for_draft(limits, limits.draft_cancelled, deadline, what)
            else:
                self._bytes_at_start = self.resident_bytes()
                pass_time()
                while not self._poller.poll(min(_POLL_MILLISECONDS, limits.seconds * 1000)):
                    self._bytes_at_start = None
                    self._enforce(limits, deadline, what)
                    pass_time()
            answer = pickle.load(self._answers)
        except ConnectionError:
            raise JobNotTaken(cause_of_death(self._process, self._stderr)) from None
        except (EOFError, OSError, pickle.UnpicklingError):
            cause = cause_of_death(self._process, self._stderr)
            raise (BusError if self._process.returncode == -signal.SIGBUS else WorkerCrash)(cause) from None
        if isinstance(answer, int):  # the exit code of a draft's fork
            self.is_ready = True
            raise (BusError if answer == -signal.SIGBUS else WorkerCrash)(_describe_exit(answer))
        if not isinstance(answer, Outcome):
            raise ToolchainError(f"{what} could not start: {answer}. Run `rtcx-lab doctor` for the fix.")
        self.is_ready = True
        return answer

    def _as_sent(self, job: Job, draft: threading.Event | None) -> Job | DraftJob:
        if draft is None:
            return job
        self._drafts_seen += draft is not self._last_draft
        self._last_draft = draft
        return DraftJob(job, self._drafts_seen)

    def _wait_for_draft(self, limits: Limits, cancelled: threading.Event, deadline: float, what: str) -> None:
        try:
            while not self._poller.poll(_DRAFT_POLL_MILLISECONDS):
                if cancelled.is_set():
                    raise CancelledError
                self._enforce(limits, deadline, what)
                pass_time()
        except (CancelledError, CompileTimeout):
            os.pwrite(self._stage_file, b"\1", 1)
            # It answers at once, unless it is precompiling a header, which later jobs will want.
            while not (is_answered := bool(self._poller.poll(_POLL_MILLISECONDS))):
                if time.monotonic() > deadline + 1 or self.resident_bytes() > limits.memory_bytes:
                    break
            if is_answered:
                with suppress(EOFError, OSError, pickle.UnpicklingError):
                    pickle.load(self._answers)
                    os.pwrite(self._stage_file, b"\0", 1)
                    self.is_ready = True
            raise

    def stop(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)  # a draft's fork too
        self._process.wait()
        self.disown()
        shutil.rmtree(self._scratch, ignore_errors=True)

    @contextmanager
    def stopped_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.stop()
            raise

    def disown(self) -> None:
        """Closes this side's files, and leaves the process alone."""
        self._process.poll()
        self._answers.close()
        self._socket.close()
        os.close(self._stderr)
        os.close(self._stage_file)

    def recent_bytes(self) -> int:
        """Its memory, as read during a short job's wait. Reading it afterwards would delay the result."""
        return self._bytes_at_start or self.resident_bytes()

    def resident_bytes(self) -> int:
        """Its own, or those of its fork if it has one."""
        fork = int.from_bytes(os.pread(self._stage_file, 4, 2), "little")
        try:
            with open(f"/proc/{fork or self._process.pid}/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        except (OSError, IndexError):
            return 0

    def _enforce(self, limits: Limits, deadline: float, what: str) -> None:
        stage = STAGES[(os.pread(self._stage_file, 1, 0) or b"\0")[0]]
        if watcher := stage_watcher.get():
            watcher(stage)
        if time.monotonic() > deadline:
            raise out_of_time(what, limits, stage)
        if self.resident_bytes() > limits.memory_bytes:
            raise out_of_memory(what, limits, stage)


def out_of_memory(what: str, limits: Limits, stage: str) -> CompileTimeout:
    return CompileTimeout(
        f"{what} was stopped at its memory limit of {limits.memory_bytes >> 20} MiB, in the {stage} stage. "
        "To allow more, raise rtcx.settings.memory_limit_mb."
    )


def out_of_time(what: str, limits: Limits, stage: str) -> CompileTimeout:
    return CompileTimeout(
        f"{what} was stopped at its time limit of {limits.seconds:g} s, in the {stage} stage. "
        "To allow more, pass timeout=SECONDS, or --timeout in a cell."
    )


def serve_options(module: str, *arguments: object) -> list[str]:
    """Return Python's options for a new process that calls `module.serve(*arguments)`."""
    # The working folder is left out: a student's random.py must not break the process.
    here = ("", _working_folder())
    path = [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str) and entry not in here]
    return ["-c", _BOOT.format(module=module), json.dumps([[*path, _PACKAGE_ROOT], *arguments])]


def cause_of_death(process: subprocess.Popen[bytes], stderr: int) -> str:
    try:
        code = process.wait(1)
    except subprocess.TimeoutExpired:
        return "it stopped answering"
    cause = _describe_exit(code)
    start = max(0, os.fstat(stderr).st_size - 500)
    lines = os.pread(stderr, 500, start).decode(errors="replace").splitlines()[1 if start else 0 :]
    last_output = "\n".join(line for line in lines if not is_listed_header(line)).strip()
    return f"{cause}: {last_output}" if last_output else cause


def _describe_exit(code: int) -> str:
    return (signal.strsignal(-code) or f"signal {-code}") if code < 0 else f"exit status {code}"


class _PlainTextPickler(pickle.Pickler):
    """Pickles subclasses of `str` as `str`, since a worker cannot import a user's string enum."""

    def reducer_override(self, value: object) -> Any:
        return (str, (str.__str__(value),)) if isinstance(value, str) else NotImplemented


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""
