"""One entry of a timeline."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rtcx_lab.tracing.ranges import Kind, Span, clean, label


@dataclass(frozen=True)
class Event:
    """A build, launch or range. Times are seconds from the timeline's start, on the host unless named `gpu_`."""

    kind: Kind
    name: str
    note: str
    """A qualifier of `kind`, such as `"simulated"`. Often empty."""
    start: float
    seconds: float
    gpu_start: float | None
    gpu_seconds: float | None
    thread: str
    details: Mapping[str, Any] = field(hash=False)
    thread_id: int = field(repr=False, compare=False)
    color: int | None = field(repr=False, compare=False)
    """The ARGB colour of a user's range."""
    nested: bool = field(repr=False, compare=False)
    """Whether it ends on the thread that began it, before any range around it does."""


def label_of(event: Event) -> str:
    return label(event.kind, event.name, event.note)


def end_of(event: Event) -> float:
    """Returns when it ends on the host or on the GPU, whichever is later."""
    return max(event.start + event.seconds, (event.gpu_start or 0.0) + (event.gpu_seconds or 0.0))


def event_of(span: Span, origin: int, now: int) -> Event:
    """Converts a span. One that is still open ends at `now`."""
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
        thread_id=span.thread[0],
        color=span.color,
        nested=span.nested,
    )
