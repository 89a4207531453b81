"""Takes GPU time samples for `bench`, `compare` and `sweep`."""

from __future__ import annotations

import functools
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rtcx_lab.api import functions
from rtcx_lab.api.library import Library
from rtcx_lab.backends.cuda import faults
from rtcx_lab.backends.cuda.backend import CUDA
from rtcx_lab.backends.cuda.driver import Device, enter_current_device
from rtcx_lab.backends.cuda.saved_memory import SavedMemory, allocate
from rtcx_lab.backends.cuda.stopwatch import Reading, Stopwatch
from rtcx_lab.backends.cuda.streams import stream_handle
from rtcx_lab.backends.current import current_backend, timed_launches, using_backend, why_no_gpu
from rtcx_lab.errors import ArgumentError, LaunchError, RtcxError
from rtcx_lab.launch.arrays import ArgumentMismatch, ArrayView, Pointer, describe
from rtcx_lab.launch.kernel import LinkedKernel
from rtcx_lab.measure.statistics import StoppingRule, event_overhead

INCLUDES_HOST = "It waits for the GPU, or takes long to queue its work, so the host's time is included."
GUARD_LIFTED = "The first call was guarded, and the timed ones were not."

_KERNELS = Path(__file__).with_name("stopwatch.cu")
_WARM_UP_SECONDS, _COOLING_SECONDS = 0.025, 0.25
_MIN_GATE_TIMEOUT, _MAX_GATE_TIMEOUT, _GATED_TRIES = 0.002, 0.5, 4
_EMPTY_SAMPLES = 12

# Two threads that timed at once would each count the other's work.
_lock = threading.RLock()
_is_measuring = False


def why_no_timing() -> str | None:
    reason = why_no_gpu()
    return reason and f"Timing needs a GPU, and {reason}. The simulator's speed says nothing of a GPU's."


def require_gpu() -> None:
    if reason := why_no_timing():
        raise LaunchError(reason)


def view_of(array: Any, name: str) -> ArrayView:
    try:
        view = CUDA.memory().view(array.target if isinstance(array, Pointer) else array)
    except ArgumentMismatch as mismatch:
        raise ArgumentError(f"{name} {mismatch.about('array')}") from None
    if view is None:
        raise ArgumentError(f"{name} needs an array on the GPU, got {describe(array)}.")
    return view


def as_list(arrays: Any) -> list[Any]:
    """Returns one array, or a tuple, list or dict of them, as a list."""
    if isinstance(arrays, Mapping):
        return list(arrays.values())
    return [] if arrays is None else list(arrays) if isinstance(arrays, tuple | list) else [arrays]


@functools.cache
def stopwatch_library(device: Device) -> Library:
    return functions.link(functions.compile(_KERNELS, arch=str(device.arch)), name="stopwatch", arch=str(device.arch))


@functools.cache
def _stopwatch(device: Device) -> Stopwatch:
    library = stopwatch_library(device)
    return Stopwatch(device, library["rtcx_gate"].handle, library["rtcx_flush"].handle)


class Session:
    """Exclusive use of the current GPU's stopwatch. `measuring` makes one."""

    def __init__(self, flush: bool) -> None:
        self.device = enter_current_device()
        if faults.capture_in_progress():
            raise LaunchError("Nothing can be timed while a graph is being captured. Time the graph's launch instead.")
        self.stream = stream_handle("", None)
        self._watch = _stopwatch(self.device)
        self.drain()
        self._scratch = allocate(self._watch.flush_bytes, "to flush L2 with. Pass flush=False") if flush else None
        self.flushes = bool(flush)
        self._last_busy = -math.inf

    def drain(self) -> None:
        finished = [tag for tag, index in list(faults.launched.items()) if index == self.device.index]
        self._watch.drain(self.stream)
        for tag in finished:  # a later fault is not theirs
            faults.launched.pop(tag, None)

    def run(self, work: Callable[[], Any]) -> Any:
        """Runs `work` untimed, with the GPU idle before and after."""
        self.drain()
        result = work()
        self.drain()
        return result

    def kernels_of(self, subject: Subject) -> list[LinkedKernel]:
        """Runs it once more, and returns those of this package's kernels that it launches."""
        subject.prepare()
        self.drain()
        with using_backend(CUDA):
            subject.work()
        return [kernel for tag in list(faults.launched) if (kernel := tag.kernel())]

    @contextmanager
    def restoring(self, views: Sequence[ArrayView] = ()) -> Iterator[SavedMemory]:
        """Saves the arrays, and restores them however the block ends."""
        saved = SavedMemory(self.stream)
        self.drain()
        for view in views:
            saved.add(view.bounds)
        try:
            yield saved
        except BaseException:
            with suppress(RtcxError):  # after a fault, nothing can be copied
                self._watch.join(self.stream)
                saved.restore()
            raise
        self.run(saved.restore)

    def measure(self, subjects: Sequence[Subject], rule: StoppingRule) -> list[list[float]]:
        """Returns each subject's samples, in seconds. Each must have run once, so that it is built and loaded."""
        samplers = [functools.partial(self._sample, subject) for subject in subjects]
        notes = () if current_backend() is CUDA else (GUARD_LIFTED,)
        with using_backend(CUDA):
            # An idle GPU runs at a fraction of its clock.
            now = time.perf_counter()
            warm_at = now + min(_WARM_UP_SECONDS, rule.max_time) if now - self._last_busy > _COOLING_SECONDS else now
            while [sampler() for sampler in samplers] and time.perf_counter() < warm_at:
                pass
            series = rule.sample_in_turn(samplers)
            self._last_busy = time.perf_counter()
        for subject in subjects:
            subject.notes = notes if subject.gate_timeout else (INCLUDES_HOST, *notes)
        return series

    @functools.cached_property
    def _overhead(self) -> float:
        """The time between two events with no work. Only gated readings count: the others have the host's time."""
        nothing = Subject(lambda: None, lambda: None)
        readings = (self._read(nothing, flush_with=None) for _ in range(_EMPTY_SAMPLES))
        return event_overhead([reading.seconds for reading in readings if reading.held])

    def _sample(self, subject: Subject) -> float:
        return max(0.0, self._read(subject, self._scratch).seconds - self._overhead)

    def _read(self, subject: Subject, flush_with: Any) -> Reading:
        tries = _GATED_TRIES
        while True:
            subject.prepare()
            if flush_with is not None:
                self._watch.flush(self.stream, flush_with.ptr)
            started = time.perf_counter()
            with timed_launches():
                reading = self._watch.time(self.stream, subject.work, subject.gate_timeout)
            if reading.held or not subject.gate_timeout:
                return reading
            # A longer timeout suits work that is slow to queue. None is long enough for work that waits for the GPU.
            tries -= 1
            longer = min(_MIN_GATE_TIMEOUT + 2 * (time.perf_counter() - started), _MAX_GATE_TIMEOUT)
            subject.gate_timeout = longer if tries and subject.gate_timeout < _MAX_GATE_TIMEOUT else 0.0


@dataclass
class Subject:
    """Work to time, and what to do before each run of it."""

    work: Callable[[], object]
    prepare: Callable[[], object]
    gate_timeout: float = _MIN_GATE_TIMEOUT
    """How long the GPU may be held back while the work is queued. Zero turns that off."""
    notes: tuple[str, ...] = ()


def preparation(session: Session, saved: SavedMemory, setup: Callable[[], object] | None) -> Callable[[], None]:
    def prepare() -> None:
        saved.restore()
        if setup is not None:
            session.run(setup)

    return prepare


@contextmanager
def between_timings() -> Iterator[bool]:
    """Lets the untimed first run of some work measure for itself. Yields False if another thread is measuring.

    It does not wait for that thread, which may be waiting for this one, as PyTorch does for its backward pass.
    """
    global _is_measuring
    if not _lock.acquire(blocking=False):
        yield False
        return
    before, _is_measuring = _is_measuring, False
    try:
        yield True
    finally:
        _is_measuring = before
        _lock.release()


@contextmanager
def measuring(flush: bool) -> Iterator[Session]:
    """Takes the GPU's stopwatch, after any other thread has finished with it."""
    global _is_measuring
    require_gpu()
    with _lock:
        if _is_measuring:
            raise LaunchError("Timed work cannot time something else: call bench, compare or sweep outside it.")
        _is_measuring = True
        try:
            yield Session(flush)
        finally:
            _is_measuring = False
