"""Reports a race that is no pair of memory accesses, such as an accumulator that is read too early."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from rtcx_lab.backends.simulator.machine.trace import Line, Race

if TYPE_CHECKING:
    from rtcx_lab.backends.simulator.machine.threads import Batch


class Side(NamedTuple):
    line: Line
    access: str
    lane: int


def report_hazard(batch: Batch, problem: str, first: Side, second: Side, offset: int | None = None) -> None:
    """In `problem`, `{0}` and `{1}` are the two sides' lines, and `{2}` the byte of shared memory at `offset`."""
    run, key = batch.run, frozenset((first.line, second.line, (problem, 0)))
    if key in run.races:
        return
    variable, byte = ("registers", 0) if offset is None else run.shared.describe(int(offset))
    (block, one), (_, other) = (run.identify(batch.first_block, int(side.lane)) for side in (first, second))
    what, _, advice = problem.format(
        run.spell(first.line), run.spell(second.line), f"byte {byte} of {variable}"
    ).partition("\n")
    lines, accesses = (first.line, second.line), (first.access, second.access)
    text = f"{what}, for thread {one} of block {block}. {advice}"
    run.races[key] = Race(lines, accesses, variable, byte, block, (one, other), problem=text, kind="asynchronous")
