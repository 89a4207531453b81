"""What `bench`, `compare` and `sweep` share: the GPU's stopwatch, held for a while, and the samples taken with it."""

from __future__ import annotations

import functools
import math
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rtcx_lab.api import functions
from rtcx_lab.api.library import Library
from rtcx_lab.backends.cuda import faults
from rtcx_lab.backends.cuda.backend import CUDA
from rtcx_lab.backends.cuda.driver import Device, enter_current_device
from rtcx_lab.backends.cuda.saved_memory import SavedMemory, allocate, extent_of
from rtcx_lab.backends.cuda.stopwatch import Stopwatch
from rtcx_lab.backends.cuda.streams import stream_handle
from rtcx_lab.backends.current import current_backend, timed_launches, using_backend, why_no_gpu
from rtcx_lab.errors import ArgumentError, LaunchError, RtcxError
from rtcx_lab.launch.arrays import ArgumentMismatch, ArrayView, Pointer, describe
from rtcx_lab.measure.statistics import StoppingRule

INCLUDES_HOST = "It waits for the GPU, or takes long to queue its work, so the host's time is included."
GUARD_LIFTED = "The first call was guarded, and the timed ones were not."

_KERNELS = Path(__file__).with_name("stopwatch.cu")
_WARM_UP_SECONDS, _COOLING_SECONDS = 0.025, 0.25
_LEAST_PATIENCE, _MAX_PATIENCE, _GATED_TRIES = 0.002, 0.5, 4
_EMPTY_SAMPLES = 12

# Two threads that timed at once would each count the other's work.
_lock = threading.RLock()
_timing_thread: int | None = None


def why_no_timing() -> str | None:
    reason = why_no_gpu()
    return reason and f"Timing needs a GPU, and {reason}. The simulator's speed says nothing of a GPU's."


def require_gpu() -> None:
    if sentence := why_no_timing():
        raise LaunchError(sentence)


def view_of(array: Any, name: str) -> ArrayView:
    try:
        view = CUDA.memory().view(array.target if isinstance(array, Pointer) else array)
    except ArgumentMismatch as mismatch:
        raise ArgumentError(f"{name} {mismatch.about('array')}") from None
    if view is None:
        raise ArgumentError(f"{name} needs an array on the GPU, got {describe(array)}.")
    return view


def as_list(arrays: Any) -> list[Any]:
    """One array, or several."""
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
    """Made by `measuring`."""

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
        """Untimed, and alone on the GPU."""
        self.drain()
        result = work()
        self.drain()
        return result

    @contextmanager
    def restoring(self, views: Sequence[ArrayView] = ()) -> Iterator[SavedMemory]:
        """However the block ends, the arrays are left as they were found."""
        saved = SavedMemory(self.stream)
        self.drain()
        for view in views:
            saved.add(extent_of(view))
        try:
            yield saved
        except BaseException:
            with suppress(RtcxError):  # after a fault, nothing can be copied
                self._watch.join(self.stream)
                saved.restore()
            raise
        self.run(saved.restore)

    def measure(self, subjects: Sequence[Subject], rule: StoppingRule) -> list[list[float]]:
        """Samples in seconds for each subject. Each must have run once, so that nothing is built or loaded now."""
        samplers = [functools.partial(self._sample, subject) for subject in subjects]
        lifted = current_backend() is not CUDA
        with using_backend(CUDA):
            # An idle GPU runs at a fraction of its clock.
            now = time.perf_counter()
            warm_at = now + min(_WARM_UP_SECONDS, rule.max_time) * (now - self._last_busy > _COOLING_SECONDS)
            while [sampler() for sampler in samplers] and time.perf_counter() < warm_at:
                pass
            series = rule.sample_in_turn(samplers)
            self._last_busy = time.perf_counter()
        for subject in subjects:
            subject.notes = (INCLUDES_HOST,) * (not subject.patience) + (GUARD_LIFTED,) * lifted
        return series

    @functools.cached_property
    def _overhead(self) -> float:
        """What the two events read with nothing between them. A mean, since a clock may tick only each microsecond."""
        readings = (self._watch.time(self.stream, lambda: None, _LEAST_PATIENCE) for _ in range(_EMPTY_SAMPLES))
        quarter = _EMPTY_SAMPLES // 4
        return statistics.fmean(sorted(reading.seconds for reading in readings)[quarter:-quarter])

    def _sample(self, subject: Subject) -> float:
        tries = _GATED_TRIES
        while True:
            subject.prepare()
            if self._scratch is not None:
                self._watch.flush(self.stream, self._scratch.ptr)
            started = time.perf_counter_ns()
            with timed_launches():
                reading = self._watch.time(self.stream, subject.work, subject.patience)
            if reading.held or not subject.patience:
                return max(0.0, reading.seconds - self._overhead)
            # Work that is slow to queue fits behind a more patient gate. Work that waits for the GPU never does.
            tries, patience = tries - 1, _LEAST_PATIENCE + 2 * (time.perf_counter_ns() - started) / 1e9
            subject.patience = min(patience, _MAX_PATIENCE) if tries and subject.patience < _MAX_PATIENCE else 0.0


class Subject:
    """Work to time, and what comes before each run of it."""

    def __init__(self, work: Callable[[], object], prepare: Callable[[], object]) -> None:
        self.work = work
        self.prepare = prepare
        self.patience = _LEAST_PATIENCE
        self.notes: tuple[str, ...] = ()


def preparation(session: Session, saved: SavedMemory, setup: Callable[[], object] | None) -> Callable[[], None]:
    def prepare() -> None:
        saved.restore()
        if setup is not None:
            session.run(setup)

    return prepare


@contextmanager
def measuring(flush: bool) -> Iterator[Session]:
    global _timing_thread
    require_gpu()
    with _lock:
        if _timing_thread is not None:
            raise LaunchError(
                "What is being timed cannot time something else: call bench, compare or sweep outside it."
            )
        _timing_thread = threading.get_ident()
        try:
            yield Session(flush)
        finally:
            _timing_thread = None
