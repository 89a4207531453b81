"""Decides how each piece of the caller's memory reaches the guard process, where it has another address."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rtcx_lab.launch.addresses import Span, Spans

MARGIN = 1 << 18
"""Bytes of its neighbours that a copy takes along, since a kernel may rightly reach past a view."""
_ALIGNMENT = 256


class Allocation(NamedTuple):
    span: Span
    handle: bytes | None
    """For CUDA IPC. Managed, pinned, stream-ordered and virtual memory has none."""


class Copy(NamedTuple):
    span: Span
    has_one_start: bool
    """No array starts inside it, so moving it cannot misalign one."""

    @property
    def lead(self) -> int:
        """Bytes to leave before it, to keep its alignment."""
        return self.span.start % _ALIGNMENT


@dataclass(frozen=True)
class Layout:
    shared: list[Allocation]
    copies: list[Copy]
    guessed_bytes: int
    """The most that is copied for the sake of one bare address, whose extent is unknown."""


def plan(
    arrays: Sequence[Span],
    tables: Sequence[Span],
    addresses: Iterable[int],
    find: Callable[[int], Allocation | None],
    exact: bool,
) -> Layout:
    """Decides what to share and what to copy. `tables` hold pointers. `exact` copies each array, and no more."""
    copies = [*tables]
    # What is touched, what must be copied if that is, and the allocation to share if not.
    shared: list[tuple[Span, Span, Allocation]] = []
    for array in arrays:
        home = find(array.start)
        if exact or home is None or array.end > home.span.end:
            copies.append(array)
        elif home.handle:
            shared.append((array, array, home))
        else:
            copies.append(Span(max(home.span.start, array.start - MARGIN), min(home.span.end, array.end + MARGIN)))

    known, ending_at, guessed = Spans(arrays), {array.end: array for array in arrays}, 0
    home = None
    for address in sorted(addresses):
        home = home if home and address < home.span.end else find(address)
        if home is None:
            continue
        # This may be one array's end or the next one's start. Both readings hold if the two stay together.
        if (before := ending_at.get(address)) and (exact or not home.handle or address == home.span.start):
            copies.append(Span(before.start, address + 1))
        if known.overlap(Span(address, address + 1)):
            continue
        if home.handle and not exact:
            shared.append((Span(address, address + 1), home.span, home))
        elif copies[-1:] != [home.span]:
            copies.append(home.span)
            guessed = max(guessed, home.span.size)

    # Whatever overlaps a copy joins it, or the two would no longer be the same memory.
    while True:
        merged = Spans(copies)
        joining = {whole for touched, whole, _ in shared if merged.overlap(touched)}
        if not joining:
            break
        copies += joining
        shared = [entry for entry in shared if entry[1] not in joining]
    starts = Spans(Span(array.start, array.start + 1) for array in arrays)
    return Layout(
        sorted({home for _, _, home in shared}),
        [Copy(span, not starts.overlap(Span(span.start + 1, span.end))) for span in merged.spans],
        guessed,
    )
