"""A timeline in Chrome's trace format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rtcx_lab.measure.timeline.event import Event, label_of

_VERSION = 1
_HOST = 1
_FIRST_GPU = 2
# The GPU's times are rounded, so one kernel can seem to begin just before the last has ended.
_ROUNDING_NS = 1000

Record = dict[str, Any]


def chrome_trace(events: Sequence[Event], notes: Sequence[str]) -> Record:
    tracks = _Tracks()
    records = [*_host_records(events, tracks), *_gpu_records(events, tracks)]
    return {
        "traceEvents": [*tracks.names, *records],
        "displayTimeUnit": "ms",
        "otherData": {"format": "rtcx-lab timeline", "version": _VERSION, "notes": list(notes)},
    }


class _Tracks:
    """Numbers the tracks. Viewers lose ranges that overlap on one track without nesting, so those get spare tracks."""

    def __init__(self) -> None:
        self.names: list[Record] = []
        self._numbers: dict[tuple[int, object], int] = {}
        self._processes: set[int] = set()
        self._spares: dict[int, list[tuple[int, int]]] = {}

    def named(self, process: int, key: object, name: str) -> int:
        if process not in self._processes:
            self._processes.add(process)
            self._name("process_name", process, 0, "Host" if process == _HOST else f"GPU {process - _FIRST_GPU}")
        if (process, key) not in self._numbers:
            self._numbers[process, key] = len(self._numbers) + 1
            self._name("thread_name", process, len(self._numbers), name)
        return self._numbers[process, key]

    def spare(self, process: int, start: int, end: int) -> int:
        busy_until = self._spares.setdefault(process, [])
        index = heapq.heappop(busy_until)[1] if busy_until and busy_until[0][0] <= start else len(busy_until) + 1
        heapq.heappush(busy_until, (end, index))
        return self.named(process, ("spare", index), f"overlapping ranges {index}")

    def _name(self, what: str, process: int, track: int, name: str) -> None:
        self.names.append({"name": what, "ph": "M", "ts": 0, "pid": process, "tid": track, "args": {"name": name}})


def _host_records(events: Iterable[Event], tracks: _Tracks) -> Iterator[Record]:
    open_until: dict[object, list[int]] = {}
    for event in events:
        start, end = _nanoseconds(event.start, event.seconds)
        thread = event.thread_id, event.thread
        around = open_until.setdefault(thread, [])
        while around and around[-1] <= start:
            around.pop()
        if (event.nested or event.kind == "cell") and (not around or end <= around[-1]):
            around.append(end)
            track = tracks.named(_HOST, thread, event.thread)
        else:
            track = tracks.spare(_HOST, start, end)
        record = _record(event, label_of(event), event.kind, _HOST, track, start)
        yield {**record, "ph": "i", "s": "t"} if event.kind == "mark" else {**record, "dur": (end - start) / 1e3}


def _gpu_records(events: Iterable[Event], tracks: _Tracks) -> Iterator[Record]:
    busy_until: dict[tuple[int, int], int] = {}
    timed = [(_nanoseconds(e.gpu_start, e.gpu_seconds or 0.0), e) for e in events if e.gpu_start is not None]
    for (start, end), event in sorted(timed, key=lambda pair: pair[0]):
        process, stream = _FIRST_GPU + event.details["device"], event.details["stream"]
        if (overlap := max(0, busy_until.get((process, stream), 0) - start)) <= _ROUNDING_NS:
            start, end = start + overlap, end + overlap
            busy_until[process, stream] = end
            track = tracks.named(process, stream, f"stream {stream:#x}" if stream else "default stream")
        else:
            track = tracks.spare(process, start, end)
        yield {**_record(event, event.name, "gpu", process, track, start), "dur": (end - start) / 1e3}


def _record(event: Event, name: str, category: str, process: int, track: int, start: int) -> Record:
    details = {key: _plain(value) for key, value in event.details.items()}
    return {"name": name, "cat": category, "ph": "X", "ts": start / 1e3, "pid": process, "tid": track, "args": details}


def _nanoseconds(start: float, seconds: float) -> tuple[int, int]:
    return round(start * 1e9), round(start * 1e9) + round(seconds * 1e9)


def _plain(value: Any) -> Any:
    """Converts NaN and infinity to strings, since JSON has neither."""
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
