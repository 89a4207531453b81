"""From a PTX location to the user's own lines."""

from __future__ import annotations

from collections.abc import Mapping

from rtcx_lab.formats.ptx.syntax import Location
from rtcx_lab.formats.rows import Chain, Frame

# Helpers that call each other in many places multiply the chains. Past this, only the innermost line is kept.
_MOST_CHAINS = 64


class UserChains:
    """Finds every chain of the user's own lines that a location may have. CUDA's headers are left out."""

    def __init__(self, user_files: Mapping[int, str]) -> None:
        self._files = user_files
        # By `id`, since comparing locations would walk their chains. Each entry keeps its key alive.
        self._known: dict[int, tuple[object, frozenset[Chain]]] = {}

    def of(self, location: Location | None) -> frozenset[Chain]:
        if location is None:
            return frozenset({()})
        pending = [location]
        while pending:
            step = pending[-1]
            callers = step.callers or ((step.inlined_at,) if step.inlined_at else ())
            if id(step) in self._known:
                pending.pop()
            elif step.callers and id(callers) in self._known:
                self._add(step, self._known[id(callers)][1])
            elif unknown := [caller for caller in callers if id(caller) not in self._known]:
                pending += unknown
            elif step.callers:
                self._known[id(callers)] = callers, frozenset().union(*(self._known[id(c)][1] for c in callers))
            else:
                self._add(step, self._known[id(callers[0])][1] if callers else frozenset({()}))
        return self._known[id(location)][1]

    def _add(self, step: Location, chains: frozenset[Chain]) -> None:
        if step.file in self._files:
            own = Frame(self._files[step.file], step.line)
            outer = chains if len(chains) <= _MOST_CHAINS else {()}
            chains = frozenset(tuple(dict.fromkeys((own, *chain))) for chain in outer)
        self._known[id(step)] = step, chains
