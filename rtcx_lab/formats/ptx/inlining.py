"""Works out which call an inlined instruction belongs to.

`inlined_at` names only the position of the innermost call. The compiler writes a call's own `.loc` once, just before
the first code that needs it. So where a function is inlined twice, later code deep inside it could be either copy's.
"""

from __future__ import annotations

from typing import NamedTuple

from rtcx_lab.formats.ptx.syntax import Location

Position = tuple[int, int, int]
"""File, line and column."""

# The optimiser moves arithmetic far from its call. These stay in order, so they show which call is running.
_ANCHORS = frozenset({"ld", "st", "atom", "red", "bar", "barrier", "shfl", "vote", "match", "redux", "call"})
# These bound the work where a template inlines itself thousands of times.
_COMPARED_CALLS, _COMPARED_DEPTH = 16, 16


class _Seen(NamedTuple):
    location: Location
    path: tuple[int, ...]
    """A number for each of its outermost calls. Equal chains of positions have equal numbers."""


class LocationReader:
    """Turns one function's `.loc` directives, given in order, into `Location`s."""

    def __init__(self) -> None:
        self._latest: dict[Position, _Seen] = {}
        self._calls: dict[tuple[Position, str], list[_Seen]] = {}
        self._callers: dict[tuple[Position, str], tuple[Location, ...]] = {}
        self._numbers: dict[tuple[Position, tuple[int, ...]], int] = {}
        self._last_active: dict[int, int] = {}
        self._clock = 0
        self._current: _Seen | None = None
        self._is_unused = False

    def read_loc(self, position: Position, callee: str | None, call: Position | None) -> None:
        if call is None:
            seen = _Seen(Location(*position), self._path(position, ()))
        else:
            latest = self._latest.get(call) or _Seen(Location(*call), self._path(call, ()))
            key = call, callee or ""
            calls = self._calls.setdefault(key, [])
            callers: tuple[Location, ...] = ()
            if (self._is_unused and latest is self._current) or not calls:
                calls.append(latest)
                self._callers.pop(key, None)
                caller = latest
            else:
                caller = max(reversed(calls[-_COMPARED_CALLS:]), key=self._recency)
                if key not in self._callers:
                    self._callers[key] = tuple(each.location for each in calls) if len(calls) > 1 else ()
                callers = self._callers[key]
            assumed = None if latest is caller else latest.location
            seen = _Seen(Location(*position, caller.location, callers, assumed), self._path(position, caller.path))
        self._current = self._latest[position] = seen
        self._is_unused = True

    def locate(self, opcode: str) -> Location | None:
        """Return the location of the next instruction."""
        self._is_unused = False
        if self._current is None:
            return None
        if opcode in _ANCHORS:
            self._clock += 1
            self._last_active.update(dict.fromkeys(self._current.path, self._clock))
        return self._current.location

    def _path(self, position: Position, outer: tuple[int, ...]) -> tuple[int, ...]:
        if len(outer) == _COMPARED_DEPTH:
            return outer
        return (*outer, self._numbers.setdefault((position, outer[-1:]), len(self._numbers)))

    def _recency(self, call: _Seen) -> list[int]:
        return [self._last_active.get(number, 0) for number in call.path]
