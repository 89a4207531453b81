"""Turns what became of a guarded launch into the error that the user sees."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rtcx_lab.backends.cuda import faults
from rtcx_lab.backends.cuda.driver import DriverError
from rtcx_lab.backends.guard.cargo import Extent
from rtcx_lab.backends.guard.launch import Outcome
from rtcx_lab.backends.guard.tools import INSTALL_SANITIZER
from rtcx_lab.backends.simulator.machine.trace import Line, Race
from rtcx_lab.engine.source_map import SourceMap
from rtcx_lab.errors import KernelFault, LaunchError, ToolchainError
from rtcx_lab.formats.rows import Dim3, Frame
from rtcx_lab.formats.sanitizer_report import Finding, SanitizerReport

if TYPE_CHECKING:
    from rtcx_lab.api.kernel import Kernel

AFTERWARDS = "The launch was guarded, so nothing needs a restart. Its arrays may be partly written."
_RACE_CURE = "Put a __syncthreads() between them, or use atomics."
_MAX_LISTED = 5
_NEAR = 1 << 20
_ASSERT_FAILED = 710


def judge(kernel: Kernel, outcome: Outcome, seconds: float, more_time: str, was_checked: bool = False) -> None:
    """Raises unless the kernel ran to its end."""
    if outcome.interrupted:
        raise interrupted(kernel)
    if outcome.timed_out:
        raise KernelFault(
            f"Kernel {kernel.name} timed out after {seconds:g} s, and was stopped. "
            f"Look for an endless loop, or allow more time with {more_time}.\n{AFTERWARDS}"
        )
    if outcome.status in faults.FATAL:
        places = kernel._library._record.source_map
        tag = faults.KernelTag(kernel.name, places.file_name, places.place)
        fault = faults.explain(outcome.status, [tag], outcome.errors)
        advice = "" if fault.line or was_checked else f" {faults.FIND_THE_LINE}"
        raise KernelFault(f"{fault}{advice}\n{AFTERWARDS}", fault.file, fault.line)
    if outcome.status:
        raise DriverError(f"to launch {kernel.name}", outcome.status)
    if outcome.failure and outcome.launched:
        raise KernelFault(f"The guard process failed while it ran {kernel.name}: {outcome.failure}\n{AFTERWARDS}")
    if outcome.failure:
        raise LaunchError(
            f"{kernel.name} was not launched, because the guard process failed: {outcome.failure.rstrip('.')}. "
            "It needs GPU memory of its own, and a GPU that is not in exclusive-process mode."
        )


def judge_check(kernel: Kernel, outcome: Outcome, report: SanitizerReport, tool: str) -> None:
    """Raises if the sanitizer found something, or if its silence means nothing."""
    if report.findings and outcome.status != _ASSERT_FAILED:
        raise found_by_sanitizer(kernel.name, kernel._library._record.source_map, report.findings, outcome.extents)
    if outcome.interrupted or outcome.timed_out or (outcome.status and not report.troubles):
        return
    if report.troubles or not report.is_complete:
        reason = " ".join(f"{trouble.rstrip('.')}." for trouble in report.troubles) or outcome.report.strip()
        state = "ran unchecked, and its arrays may be written" if outcome.launched else "was not launched"
        cure = f" If this copy is incomplete: {INSTALL_SANITIZER}" if "terminated before" in reason else ""
        raise ToolchainError(
            f"compute-sanitizer cannot check {kernel.name} here, so it {state}. {tool} says: "
            f"{reason or outcome.failure}{cure}\n"
            "Launch it with .guarded and no check, or find bad accesses and races on the CPU with .simulate."
        )


def interrupted(kernel: Kernel) -> KernelFault:
    return KernelFault(f"Kernel {kernel.name} was interrupted, and has been stopped.\n{AFTERWARDS}")


def found_by_sanitizer(
    name: str, places: SourceMap, findings: Sequence[Finding], extents: Sequence[Extent]
) -> KernelFault:
    """One row for each line, or pair of lines, at fault."""
    rows: dict[frozenset[Line | None], str] = {}
    for finding in findings:
        lines = [user_line(places, access.frames) for access in finding.accesses]
        if frozenset(lines) in rows:
            continue
        if len(lines) == 2:
            sides = [(one.thread, one.kind, line) for one, line in zip(finding.accesses, lines, strict=True)]
            text = _race(places, "", finding.block, sides)
        else:
            thread = finding.accesses[0].thread
            text = (
                f"{_problem(finding, extents)}, at {_spell(places, lines[0])}, block {finding.block}, thread {thread}."
            )
        rows[frozenset(lines)] = f"{name}: {text}"
    first = findings[0].accesses[0]
    return _fault(list(rows.values()), user_line(places, first.frames), findings[0].block, first.thread)


def simulated_races(kernel: Kernel, races: Sequence[Race]) -> KernelFault:
    places, rows = kernel._library._record.source_map, []
    for race in races:
        sides = list(zip(race.threads, race.accesses, race.lines, strict=True))
        rows.append(f"{kernel.name}: {_race(places, f' on byte {race.byte} of {race.variable},', race.block, sides)}")
    return _fault(rows, races[0].lines[0], races[0].block, races[0].threads[0])


def user_line(places: SourceMap, frames: Sequence[Frame]) -> Line | None:
    """The innermost line outside CUDA's headers."""
    for path, line in frames:
        if line and (name := places.user_file(path)):
            return name, line
    return None


def _fault(rows: Sequence[str], line: Line | None, block: Dim3 | None, thread: Dim3 | None) -> KernelFault:
    more = [f"And {len(rows) - _MAX_LISTED} more."] if len(rows) > _MAX_LISTED else []
    fault = KernelFault("\n".join([*rows[:_MAX_LISTED], *more, AFTERWARDS]), *(line or (None, None)))
    vars(fault).update(block=block, thread=thread)
    return fault


def _race(
    places: SourceMap, where: str, block: Dim3 | None, sides: Sequence[tuple[Dim3 | None, str, Line | None]]
) -> str:
    first, second = (f"thread {thread} {kind}s it at {_spell(places, line)}" for thread, kind, line in sides)
    return f"shared-memory race{where} in block {block}: {first} and {second}. {_RACE_CURE}"


def _problem(finding: Finding, extents: Sequence[Extent]) -> str:
    kind, address = finding.accesses[0].kind, finding.address
    if not kind or address is None:
        return finding.title.lower().replace(" :", ":")
    what = f"{(finding.problem or 'invalid').replace('out of bounds', 'out-of-bounds')} {kind}"
    if finding.space != "global":
        return f"{what} of {finding.size} bytes of {finding.space} memory"

    def distance(extent: Extent) -> int:
        return max(extent.span.start - address, address - extent.span.end + 1, 0)

    nearest = min(extents, key=distance, default=None)
    if nearest is None or distance(nearest) > max(_NEAR, nearest.span.size):
        null = " (a null pointer)" if address < _NEAR else ""
        return f"{what} of {finding.size} bytes at address {address:#x}{null}"
    count = nearest.span.size // nearest.item_size
    item = f"{nearest.name}[{(address - nearest.first) // nearest.item_size}]"
    width = "" if finding.size == nearest.item_size else f"{finding.size} bytes at "
    return f"{what} of {width}{item} ({nearest.name} has {count} element{'s' * (count != 1)})"


def _spell(places: SourceMap, line: Line | None) -> str:
    return places.place(*line) if line else "an unknown line"
