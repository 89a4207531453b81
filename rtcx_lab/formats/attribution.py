"""Corrects a listing's source lines where the compiler's line information is ambiguous or absent."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile

from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.rows import Chain, Frame, Row
from rtcx_lab.util.graphs import reachable

IsUsers = Callable[[str], bool]
"""Whether a path is the user's, and not one of CUDA's headers."""

_WORD = re.compile(r"[\w$]+")
# A call made directly from the outermost function has a position of its own.
_AMBIGUOUS_DEPTH = 3


def user_chain(frames: Iterable[Frame], is_users: IsUsers) -> Chain:
    return tuple(dict.fromkeys(frame for frame in frames if is_users(frame.path)))


def may_be_ambiguous(rows: Iterable[Row]) -> bool:
    return any(len(row.frames) >= _AMBIGUOUS_DEPTH for row in rows)


def with_candidates(rows: Sequence[Row], in_ptx: Mapping[Chain, set[Chain]], is_users: IsUsers) -> list[Row]:
    """Replace the calls that ptxas assumed for SASS rows by those that the PTX allows.

    `in_ptx` maps the frames that ptxas gives an instruction to its possible chains. Frames that it lacks may belong to
    any call that leads through the same line.
    """
    tails: dict[Frame, set[Chain]] = defaultdict(set)
    for frames in {row.frames for row in rows} - in_ptx.keys():
        for depth in range(len(frames) - 1):
            tails[frames[depth]].add(user_chain(frames[depth:], is_users))

    @functools.cache
    def corrected(frames: Chain) -> tuple[Chain, tuple[Chain, ...]]:
        own = user_chain(frames, is_users)
        chains = in_ptx.get(frames) or {own}.union(
            user_chain((*frames[:depth], *tail), is_users)
            for depth in range(1, len(frames) - 1)
            for tail in tails[frames[depth]]
        )
        if len(chains) > 1:
            return frames, tuple(sorted(chains))
        (chain,) = chains
        return frames if chain == own else (*takewhile(lambda frame: not is_users(frame.path), frames), *chain), ()

    fixes = (corrected(row.frames) for row in rows)
    return [row._replace(frames=frames, candidates=chains) for row, (frames, chains) in zip(rows, fixes, strict=True)]


def with_callers(rows: Sequence[Row], is_users: IsUsers) -> list[Row]:
    """Give each routine with no line of the user's, such as a division's slow path, to the lines that call it."""
    bodies: dict[str, list[int]] = defaultdict(list)
    name = ""
    for index, row in enumerate(rows):
        name = row.text if row.kind == "function" else name
        if row.kind == "instruction":
            bodies[name].append(index)
    routines = {
        name for name, body in bodies.items() if not any(is_users(f.path) for i in body for f in rows[i].frames)
    }
    sites: dict[str, set[Chain]] = defaultdict(set)
    calling_routines: dict[str, set[str]] = defaultdict(set)
    for name, body in bodies.items():
        for call in (rows[index] for index in body if rows[index].mnemonic.upper().startswith("CALL")):
            words = _WORD.findall(call.text)
            for callee in routines & {*words, *(demangle(word.rpartition("$")[2]) for word in words)}:
                if name in routines:
                    calling_routines[callee].add(name)
                else:
                    sites[callee].update(filter(None, call.candidates or [user_chain(call.frames, is_users)]))
    result = list(rows)
    for name in routines:
        callers = reachable({name}, lambda callee: calling_routines[callee])
        if chains := tuple(sorted({chain for caller in callers for chain in sites[caller]})):
            for index in bodies[name]:
                result[index] = rows[index]._replace(candidates=chains, is_called=True)
    return result
