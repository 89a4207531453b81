"""Turns the simulator's findings into mistakes, with hints that fit the exercises."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import rtcx_lab as rtcx
from course._mistake import Mistake

Quote = Callable[[str | None, int | None], str]

_BETWEEN = {
    ("write", "read"): "A thread reads what another has written. Put `__syncthreads()` between the two.",
    ("read", "write"): "A thread overwrites what another may still be reading. A loop that reuses shared memory needs "
    "a `__syncthreads()` after the reads too. Or does a thread work that should sit out?",
}
_ONE_BARRIER = "Every thread of a block must reach the same `__syncthreads()`. Move it out of the `if`."
_LOCAL = "On a GPU a variable starts with leftovers. Give a sum `= 0`, and an array of counters `= {}`."
_SHARED = (
    "Shared memory starts with leftovers, not zeros. Threads that have no element must still store a neutral value, "
    "so let none `return` early. Or is the index of the read not that of any write?"
)
_SHUFFLE = (
    "A thread with no element must not `return` or skip the shuffles: what a shuffle gets from a lane that has left is "
    "undefined. Give it a value that cannot change the result."
)


def require_no_race(
    races: Iterable[rtcx.Race], case: str, quote: Quote, same_place: str, in_global: str, remark: str
) -> None:
    """`same_place` is the hint for two writes to shared memory, and `in_global` for any race in global memory."""
    for race in races:
        sides = list(zip(race.threads, race.blocks, race.accesses, (quote(*line) for line in race.lines), strict=True))
        listing = "\n".join(
            f"thread {thread}{f' of block {block}' if race.space == 'global' else ''} {access}s:  {code}"
            for thread, block, access, code in sides
        )
        if race.kind == "barrier":
            raise Mistake(f"{case}, the threads of a block meet at different barriers.", _ONE_BARRIER, listing)
        if race.problem or race.kind == "asynchronous":
            finding = f"{case}, `{race.variable}` is used before an asynchronous operation on it is complete."
            raise Mistake(finding, race.problem or race.cure, listing)
        hint = in_global if race.space == "global" else _BETWEEN.get(race.accesses, same_place)
        raise Mistake(f"{case}, two threads race on `{race.variable}`.", hint + remark, listing)


def require_set_values(reads: Iterable[rtcx.UnwrittenRead], case: str, quote: Quote) -> None:
    for read in reads:
        name = f"`{read.variable}`" if read.variable else "a variable"
        what, hint = {
            "shared memory": (f"memory in {name} that was never written", _SHARED),
            "shuffle": ("a shuffle from a lane that takes no part", _SHUFFLE),
        }.get(read.kind, (f"{name}, which was never given a value", _LOCAL))
        listing = "\n".join(dict.fromkeys(filter(None, (quote(*read.line), quote(*read.use_line)))))
        raise Mistake(f"{case}, thread {read.use_thread} of block {read.use_block} relies on {what}.", hint, listing)
