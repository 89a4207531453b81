"""The data of a Nsight Compute profile: its figures, and where warps stalled."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from rtcx_lab.backends.guard.profile import Profile
from rtcx_lab.backends.simulator.machine.trace import other_lines
from rtcx_lab.util.amounts import time_text
from rtcx_lab.views.inspector.build import Build, Entry
from rtcx_lab.views.inspector.heat import Cell, finding, heat_lines, spelled, uncertain_lines

_REASONS = {
    "barrier": "waiting for the block's other warps at a barrier",
    "branch_resolving": "waiting for a branch's target",
    "dispatch_stall": "held back by the dispatcher",
    "drain": "exiting, with stores still in flight",
    "imc_miss": "waiting for a miss in the constant cache",
    "lg_throttle": "the queue for global and local memory is full",
    "long_scoreboard": "waiting for data from global or local memory",
    "math_pipe_throttle": "the arithmetic pipeline is busy",
    "membar": "waiting at a memory fence",
    "mio_throttle": "the queue for shared memory and special functions is full",
    "misc": "held up for a reason that has no counter",
    "no_instructions": "waiting for an instruction to be fetched",
    "not_selected": "ready, while another warp was issued",
    "selected": "issuing an instruction, so not stalled",
    "short_scoreboard": "waiting for shared memory or a special function",
    "sleeping": "asleep or yielded",
    "tex_throttle": "the texture queue is full",
    "wait": "waiting out an instruction's fixed latency",
    "warpgroup_arrive": "waiting for the other warps of its group of four",
}
_REASON_COLUMNS = 3


def profile_map(build: Build, profile: Profile) -> dict[str, Any]:
    reasons: Counter[str] = Counter()
    for states in profile.stalls.values():
        reasons.update(states)
    total, leading = reasons.total(), [name for name, count in reasons.most_common(_REASON_COLUMNS) if count]
    most = max((sum(states.values()) for states in profile.stalls.values()), default=0)

    def cell(count: int, detail: str) -> Cell:
        return Cell(f"{count / total:.1%}", count / most, detail) if count else Cell()

    cells = {
        line: [
            cell(sum(states.values()), _breakdown(states)),
            *(cell(states.get(name, 0), f"{states.get(name, 0):,} samples: {_explained(name)}.") for name in leading),
        ]
        for line, states in profile.stalls.items()
    }
    findings = []
    for name in leading:
        line = max(profile.stalls, key=lambda line: profile.stalls[line].get(name, 0))
        where = spelled(build.sources, line)
        text = f"{reasons[name] / total:.0%} of samples are {_explained(name)}. Most are at {where}."
        findings.append(finding(build.sources, text, "note", line))
    findings += uncertain_lines(build.sources, ((line, *other_lines(line)) for line in profile.stalls), "samples")
    shares = {
        "Memory throughput": profile.memory_throughput,
        "Compute throughput": profile.compute_throughput,
        "Achieved occupancy": profile.achieved_occupancy,
        "Possible occupancy": profile.theoretical_occupancy,
    }
    return {
        **heat_lines(build.sources, cells),
        "columns": [
            {"name": "Samples", "help": "The share of all samples that found a warp on this line."},
            *({"name": name.replace("_", " ").capitalize(), "help": f"{_explained(name)}."} for name in leading),
        ],
        "column": 0,
        "tiles": [
            {"name": "Duration", "value": time_text(profile.duration)},
            *({"name": name, "value": f"{share:.0%}", "share": share} for name, share in shares.items()),
        ],
        "findings": findings,
        "note": f"{total:,} samples from Nsight Compute. A stall shows at the instruction that waits, not at its cause."
        if total
        else "Nsight Compute took no samples with a source line: the kernel may be too short.",
    }


def sass_samples(entry: Entry, profile: Profile) -> dict[str, list[Any]]:
    """A cell for each row of the SASS listing that has samples."""
    stalls = {offset: states for offset, states in profile.stalls_by_offset.items() if any(states.values())}
    counts = {offset: sum(states.values()) for offset, states in stalls.items()}
    total, most = sum(counts.values()), max(counts.values(), default=0)
    return {
        str(index): [f"{counts[at] / total:.1%}", round(counts[at] / most, 3), _breakdown(stalls[at])]
        for index, row in enumerate(entry.rows("sass"))
        if row.symbol == entry.symbol and (at := row.position) is not None and at in counts
    }


def _breakdown(states: Mapping[str, int]) -> str:
    parts = (f"{count:,} {name.replace('_', ' ')}" for name, count in Counter(states).most_common() if count)
    return f"Samples: {', '.join(parts)}."


def _explained(name: str) -> str:
    return f"{name.replace('_', ' ')} ({_REASONS[name]})" if name in _REASONS else name.replace("_", " ")
