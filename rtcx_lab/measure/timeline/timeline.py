"""`rtcx.timeline`: what was built and launched when, with no profiler."""

from __future__ import annotations

import json
import os
import time
import weakref

from rtcx_lab import _service
from rtcx_lab.backends.cuda import gpu_clock
from rtcx_lab.errors import ArgumentError, RtcxError
from rtcx_lab.measure.timeline.chart import EMPTY, Chart, as_text, chart
from rtcx_lab.measure.timeline.chrome import chrome_trace
from rtcx_lab.measure.timeline.event import Event, event_of
from rtcx_lab.tracing import ranges
from rtcx_lab.util.saving import FileKind, save

_TRACE = FileKind("a saved timeline", rb'\{"traceEvents": ')


def timeline() -> Timeline:
    """Returns the builds, launches and ranges so far. In a `with`, it records those of the block, with GPU times."""
    return Timeline()


class Timeline:
    """Made by `rtcx.timeline()`. It holds the process's recent history until it is started, and then a recording."""

    def __init__(self) -> None:
        self._history = ranges.history()
        self._is_partial = ranges.history_is_full()
        self._taken = time.perf_counter_ns()
        self._recording: ranges.Recording | None = None
        self._final: tuple[Event, ...] | None = None

    @property
    def events(self) -> tuple[Event, ...]:
        """The events, in order of their start."""
        if self._final is not None:
            return self._final
        gpu_clock.read(wait_for=[])
        if recording := self._recording:
            spans, origin, now = list(recording.spans), recording.started, recording.stopped or time.perf_counter_ns()
        else:
            spans, origin, now = self._history, min((span.start for span in self._history), default=0), self._taken
        is_final = not self._is_recording and not gpu_clock.is_pending(spans)
        events = tuple(sorted((event_of(span, origin, now) for span in spans), key=lambda e: (e.start, -e.seconds)))
        if is_final:
            self._final = events
        return events

    def start(self) -> Timeline:
        """Clears the timeline, and records all threads from now on. Unlike `with`, this can span cells."""
        if self._is_recording:
            raise RtcxError("This timeline is already recording. Call its stop(), or make another.")
        gpu_clock.read(wait_for=[])  # frees the events of a recording that was never looked at
        self._history, self._final, self._recording = [], None, ranges.Recording()
        # Stop an unreachable recording, which would go on slowing launches.
        weakref.finalize(self, self._recording.stop).atexit = False
        self._recording.start()
        return self

    def stop(self) -> Timeline:
        """Ends the recording, and waits for its kernels. Ctrl-C ends the wait."""
        if self._recording:
            self._recording.stop()
            gpu_clock.read(wait_for=self._recording.spans)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes Chrome trace JSON, which Perfetto and chrome://tracing open."""
        if not isinstance(path, str | os.PathLike):
            raise ArgumentError(f"A timeline is saved to a file's path, not to {type(path).__name__}.")
        text = json.dumps(chrome_trace(self.events, self._notes()), allow_nan=False)
        save(os.fsdecode(path), _TRACE, [text.encode()])

    def __enter__(self) -> Timeline:
        return self.start()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.stop()
        elif self._recording:
            self._recording.stop()  # an error, or Ctrl-C, must not wait for a kernel

    def __repr__(self) -> str:
        return as_text(self._chart())

    def _repr_html_(self) -> str:
        return str(_service("timeline_html")(self._chart()))

    @property
    def _is_recording(self) -> bool:
        return self._recording is not None and self._recording.stopped is None

    def _chart(self) -> Chart:
        events = self.events
        notes = self._notes() or ([] if events else [EMPTY])
        return chart(events, notes, recorded=self._recording is not None)

    def _notes(self) -> list[str]:
        if not ranges.ENABLED:
            return ["Nothing is recorded, because NVTX_DISABLE is set."]
        if self._recording is None:
            return ["The oldest events may be gone: the history is of a fixed size."] if self._is_partial else []
        dropped = self._recording.dropped
        full = f"The recording is full at {ranges.MAX_RECORDED:,} events, and {dropped:,} more were left out."
        notes = [full] if dropped else []
        return [*notes, "Still recording. stop() ends it."] if self._is_recording else notes
