"""Turns the outcome of a guarded launch into the error that the user sees."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial

from rtcx_lab.backends.cuda import faults
from rtcx_lab.backends.cuda.driver import DriverError
from rtcx_lab.backends.guard.launch import Outcome
from rtcx_lab.backends.guard.source_lines import SourceLines
from rtcx_lab.backends.guard.tools import INSTALL_SANITIZER
from rtcx_lab.backends.guard.transfer import Extent, refusal
from rtcx_lab.backends.simulator.machine.trace import Line, Race, describe_race, race_text, spell_line
from rtcx_lab.engine.source_map import SourceMap
from rtcx_lab.errors import KernelFault, ToolchainError
from rtcx_lab.formats.rows import Chain, Dim3
from rtcx_lab.formats.sanitizer_report import Finding, SanitizerReport
from rtcx_lab.launch.kernel import LinkedKernel

AFTERWARDS = "The launch was guarded, so nothing needs a restart. Its arrays may be partly written."
_MAX_LISTED = 5
_NEAR = 1 << 20


def raise_failure(
    kernel: LinkedKernel, outcome: Outcome, seconds: float, more_time: str, was_checked: bool = False
) -> None:
    """Raises unless the kernel ran to its end."""
    if outcome.interrupted:
        raise interrupted(kernel)
    if outcome.timed_out:
        raise timed_out(kernel.name, seconds, more_time)
    if outcome.status in faults.FATAL:
        fault = faults.explain(outcome.status, [faults.KernelTag(kernel.name, kernel.image.source_map)], outcome.errors)
        advice = "" if fault.line or was_checked else f" {faults.FIND_THE_LINE}"
        fault.args = (f"{fault}{advice}\n{AFTERWARDS}",)
        raise fault
    if outcome.status:
        raise DriverError(f"to launch {kernel.name}", outcome.status)
    if outcome.failure and outcome.launched:
        raise KernelFault(
            f"The guard process failed while it ran {kernel.name}: {outcome.failure}\n{AFTERWARDS}", symbol=kernel.name
        )
    if outcome.failure:
        raise refusal(
            f"{kernel.name} was not launched, because the guard process failed: {outcome.failure.rstrip('.')}. "
            "It needs GPU memory of its own, and a GPU that is not in exclusive-process mode."
        )


def raise_findings(kernel: LinkedKernel, outcome: Outcome, report: SanitizerReport, tool: str) -> None:
    """Raises if the sanitizer found something, or could not check the kernel."""
    if report.findings and outcome.status != faults.ASSERT_FAILED:
        line_of = cache(SourceLines(kernel).of_frames)
        raise found_by_sanitizer(kernel.name, kernel.image.source_map, report.findings, outcome.extents, line_of)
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


def timed_out(name: str, seconds: float, more_time: str) -> KernelFault:
    message = (
        f"Kernel {name} timed out after {seconds:g} s, and was stopped. "
        f"Look for an endless loop, or allow more time with {more_time}.\n{AFTERWARDS}"
    )
    return KernelFault(message, kind="timeout", symbol=name)


def interrupted(kernel: LinkedKernel, simulated: KernelFault | None = None) -> KernelFault:
    """`simulated` says where the simulator was. A GPU does not say."""
    fault = simulated or KernelFault("", kind="interrupted", symbol=kernel.name)
    rows = f"Kernel {kernel.name} was interrupted, and has been stopped.", str(fault), AFTERWARDS
    fault.args = ("\n".join(filter(None, rows)),)
    return fault


def found_by_sanitizer(
    name: str,
    source_map: SourceMap,
    findings: Sequence[Finding],
    extents: Sequence[Extent],
    line_of: Callable[[Chain], Line | None],
) -> KernelFault:
    """Returns a fault with one row for each line, or pair of lines, in the findings."""
    rows: dict[frozenset[Line | None], str] = {}
    for finding in findings:
        lines = [line_of(access.frames) for access in finding.accesses]
        if frozenset(lines) in rows:
            continue
        if len(lines) == 2:
            sides = [(a.thread, a.kind, _spell(source_map, at)) for a, at in zip(finding.accesses, lines, strict=True)]
            text = race_text(finding.block, sides)
        else:
            thread = finding.accesses[0].thread
            where = f"{_spell(source_map, lines[0])}, block {finding.block}, thread {thread}"
            text = f"{_problem(finding, extents)}, at {where}."
        rows[frozenset(lines)] = f"{name}: {text}"
    first, *others = findings[0].accesses
    kind = "race" if others else "fault"
    return _fault(name, kind, list(rows.values()), line_of(first.frames), findings[0].block, first.thread)


def simulated_races(kernel: LinkedKernel, races: Sequence[Race]) -> KernelFault:
    rows = [describe_race(kernel.name, race, partial(_spell, kernel.image.source_map)) for race in races]
    return _fault(kernel.name, "race", rows, races[0].lines[0], races[0].block, races[0].threads[0])


def _fault(
    name: str, kind: str, rows: Sequence[str], line: Line | None, block: Dim3 | None, thread: Dim3 | None
) -> KernelFault:
    more = [f"And {len(rows) - _MAX_LISTED} more."] if len(rows) > _MAX_LISTED else []
    message = "\n".join([*rows[:_MAX_LISTED], *more, AFTERWARDS])
    return KernelFault(message, *(line or (None, None)), kind=kind, symbol=name, block=block, thread=thread)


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


def _spell(source_map: SourceMap, line: Line | None) -> str:
    return spell_line(line, source_map.place) if line else "an unknown line"
