"""Ranges of addresses, and maps from one address space to another."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rtcx_lab.cxx.pointers import Words

Bytes = np.ndarray[Any, np.dtype[np.uint8]]
Item = TypeVar("Item")


class Span(NamedTuple):
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start


def overlapping(
    items: Iterable[Item], span_of: Callable[[Item], Span], touching: bool = False
) -> list[tuple[Span, list[Item]]]:
    """Groups the items whose spans overlap, or also those that only touch. Each group comes with its whole span."""
    groups: list[tuple[Span, list[Item]]] = []
    for item in sorted(items, key=span_of):
        span = span_of(item)
        members: list[Item] = []
        if groups and span.start < groups[-1][0].end + touching:
            (start, end), members = groups.pop()
            span = Span(start, max(end, span.end))
        members.append(item)
        groups.append((span, members))
    return groups


def merged(spans: Iterable[Span], touching: bool = False) -> list[Span]:
    return [span for span, _ in overlapping(spans, lambda span: span, touching)]


class Spans:
    """Sorted, with those that overlap merged. Those that only touch stay apart."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = merged(spans)
        self._ends = [span.end for span in self.spans]

    def overlap(self, span: Span) -> bool:
        index = bisect.bisect_right(self._ends, span.start)
        return span.size > 0 and index < len(self.spans) and self.spans[index].start < span.end


class AddressMap:
    """Each layer lists spans that do not overlap, each with its new start. An earlier layer wins."""

    def __init__(self, layers: Iterable[Sequence[tuple[Span, int]]]) -> None:
        self._layers = [sorted(layer) for layer in layers if layer]

    def reversed(self) -> AddressMap:
        return AddressMap([(Span(to, to + span.size), span.start) for span, to in layer] for layer in self._layers)

    def translate(self, addresses: Words) -> tuple[Words, np.ndarray[tuple[int, ...], np.dtype[np.bool_]]]:
        """The new addresses, and which were found. The others stay as they are."""
        moved, found = addresses.copy(), np.zeros(len(addresses), bool)
        # A pointer just past the end of a span belongs to it, unless it lies in another.
        for is_within in (np.less, np.less_equal):
            for layer in self._layers:
                starts, ends, targets = np.array([(*span, to) for span, to in layer], np.uint64).T
                index = np.maximum(np.searchsorted(starts, addresses, "right") - 1, 0)
                hit = ~found & (addresses >= starts[index]) & is_within(addresses, ends[index])
                moved[hit] = (addresses - starts[index] + targets[index])[hit]
                found |= hit
        return moved, found

    def one(self, address: int) -> int:
        return int(self.translate(np.array([address], np.uint64))[0][0])
