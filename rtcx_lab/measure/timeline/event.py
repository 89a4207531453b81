"""One entry of a timeline."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rtcx_lab.tracing.ranges import Kind, Span, clean, label


@dataclass(frozen=True)
class Event:
    """Times are in seconds, from the timeline's start. Only those named `gpu_` are the GPU's."""

    kind: Kind
    name: str
    note: str
    """What sort of its kind it is, such as `"simulated"`. Often empty."""
    start: float
    seconds: float
    gpu_start: float | None
    gpu_seconds: float | None
    thread: str
    details: Mapping[str, Any] = field(hash=False)
    _span: Span = field(repr=False, compare=False)

    @property
    def _label(self) -> str:
        return label(self.kind, self.name, self.note)

    @property
    def _end(self) -> float:
        """On the host or the GPU, whichever is later."""
        return max(self.start + self.seconds, (self.gpu_start or 0.0) + (self.gpu_seconds or 0.0))


def event_of(span: Span, origin: int, now: int) -> Event:
    """A range that is open `now` is cut there."""
    details, end, gpu = dict(span.details), span.end, span.gpu
    if end is None or end > now:
        details["open"], end = True, max(now, span.start)
    if span.kind in ("range", "mark"):
        given = {"domain": span.domain, "category": span.category, "payload": span.payload}
        details.update({key: value for key, value in given.items() if value is not None})
    return Event(
        kind=span.kind,
        name=clean(span.name),
        note=span.note,
        start=(span.start - origin) / 1e9,
        seconds=(end - span.start) / 1e9,
        gpu_start=None if gpu is None else (gpu[0] - origin) / 1e9,
        gpu_seconds=None if gpu is None else (gpu[1] - gpu[0]) / 1e9,
        thread=clean(span.thread[1]),
        details=details,
        _span=span,
    )
