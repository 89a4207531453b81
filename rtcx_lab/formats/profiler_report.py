"""Reads Nsight Compute's raw page, printed as CSV with each metric's instances."""

from __future__ import annotations

import bisect
import re
from dataclasses import dataclass

_DURATION = "gpu__time_duration.sum"
_SHARES = {
    "memory_throughput": "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "compute_throughput": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "achieved_occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "theoretical_occupancy": "sm__maximum_warps_per_active_cycle_pct",
}
_FUNCTIONS = "launch__function_pcs"
_PASSES = "profiler__replayer_passes"
_STALL = "smsp__pcsamp_warps_issue_stalled_"
METRICS = (_DURATION, *_SHARES.values(), _FUNCTIONS, "group:smsp__pcsamp_warp_stall_reasons")

_INSTANCE = re.compile(r"(\w+): ([\d,]+)")
_SECONDS = {"ns": 1e-9, "nsecond": 1e-9}

Stalls = dict[int, dict[str, int]]
"""From an instruction's byte offset in its function to the samples for each reason."""


@dataclass(frozen=True)
class Measurements:
    duration: float
    shares: dict[str, float]
    """From 0 to 1, by the names that a `Profile` gives them."""
    passes: int
    """How often the kernel was run."""
    functions: tuple[Stalls, ...]
    """The kernel, then those that were not compiled into it. Code of the driver's own has offsets outside them."""


def profiler_errors(text: str) -> list[str]:
    rows = (row.removeprefix("==ERROR==").strip() for row in text.splitlines() if row.startswith("==ERROR=="))
    return list(dict.fromkeys(filter(None, rows)))


def read_profiler_report(text: str) -> Measurements:
    """Raises ValueError, with the reason, if it holds no measurements."""
    # The csv module refuses long fields, and its limit is the whole process's.
    rows = [row.strip()[1:-1].split('","') for row in text.splitlines() if row.startswith('"')]
    if len(rows) < 3 or not len(rows[0]) == len(rows[1]) == len(rows[2]):
        raise ValueError("it printed no measurements")
    units, values = (dict(zip(rows[0], row, strict=True)) for row in rows[1:3])

    def number(metric: str) -> float:
        try:
            return float(values[metric].partition(" (")[0].replace(",", ""))
        except (KeyError, ValueError):
            raise ValueError(f"it has no value for {metric} on this GPU") from None

    duration = number(_DURATION)
    if units[_DURATION] not in _SECONDS:
        raise ValueError(f"it gave the duration in an unknown unit, {units[_DURATION]}")
    # A ratio of counters from different passes can come out a little past its peak.
    shares = {name: min(number(metric) / 100, 1.0) for name, metric in _SHARES.items()}
    return Measurements(duration * _SECONDS[units[_DURATION]], shares, int(number(_PASSES)), _functions(values))


def one_pass_of(output: str, passes: int) -> str:
    """A kernel prints in every pass. The last is the one whose results stay."""
    lines = output.splitlines(keepends=True)
    if lines and len(lines) % passes == 0 and output.endswith("\n"):
        return "".join(lines[-len(lines) // passes :])
    return output[-len(output) // passes :] if len(output) % passes == 0 else output


def _functions(values: dict[str, str]) -> tuple[Stalls, ...]:
    starts = [int(start.replace(",", "")) for _, start in _INSTANCE.findall(values.get(_FUNCTIONS, ""))] or [0]
    functions: dict[int, Stalls] = {start: {} for start in starts}
    ordered = sorted(starts)
    for metric, text in values.items():
        if not metric.startswith(_STALL) or metric.endswith("_not_issued"):
            continue
        for label, count in _INSTANCE.findall(text):
            if samples := int(count.replace(",", "")):
                address = int(label, 0)
                start = ordered[max(bisect.bisect_right(ordered, address) - 1, 0)]
                functions[start].setdefault(address - start, {})[metric.removeprefix(_STALL)] = samples
    return tuple(functions.values())
