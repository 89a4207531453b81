"""A launch under Nsight Compute, in a guard process."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, TypeVar

from rtcx_lab.backends.cuda.backend import CUDA
from rtcx_lab.backends.cuda.faults import FATAL
from rtcx_lab.backends.guard.job import launch_in_subprocess
from rtcx_lab.backends.guard.launch import Outcome
from rtcx_lab.backends.guard.messages import raise_failure
from rtcx_lab.backends.guard.profile import Profile
from rtcx_lab.backends.guard.source_lines import SourceLines
from rtcx_lab.backends.guard.tools import profiler_command
from rtcx_lab.backends.simulator.machine.trace import UNKNOWN_LINE, Line, likeliest_of, other_lines
from rtcx_lab.errors import ToolchainError
from rtcx_lab.formats.profiler_report import Measurements, one_pass_of, profiler_errors, read_profiler_report
from rtcx_lab.launch.kernel import LinkedKernel
from rtcx_lab.launch.records import LaunchShape
from rtcx_lab.tracing.ranges import span

Key = TypeVar("Key")

_LAUNCH_FAILED = 719
# The cause for each phrase in the tool's error message.
_CAUSES = {
    "ERR_NVGPUCTRPERM": (
        "this user has no permission to read the GPU's performance counters. An administrator can allow it with "
        "`options nvidia NVreg_RestrictProfilingToAdminUsers=0` in a file under /etc/modprobe.d, and a reboot. "
        "A container needs --cap-add=SYS_ADMIN."
    ),
    "resource was unavailable": "another profiler, or a monitor such as DCGM, is using the GPU's counters.",
    "Failed to initialize the profiler": "it cannot reach the GPU's counters on this machine, as in some sandboxes.",
    "not supported": "it does not support this GPU or this driver. A newer Nsight Compute may.",
}


def profile(kernel: LinkedKernel, shape: LaunchShape, stream: Any, args: Sequence[Any], timeout: float) -> Profile:
    command = profiler_command(kernel.name)
    with span("launch", kernel.name, "profiled"):
        outcome = launch_in_subprocess(kernel, shape, stream, args, timeout, command)
        passes = 1
        try:
            measured = measurements(kernel, outcome, timeout)
            passes = measured.passes
        finally:
            sys.stdout.write(one_pass_of(outcome.output, passes))
    # On a GPU of another architecture, the code that ran is that of a relink.
    linked = CUDA.load(kernel.executable).placed()[0]
    return describe(next(k for k in linked.kernels if k.code.symbol == kernel.code.symbol), measured)


def measurements(kernel: LinkedKernel, outcome: Outcome, timeout: float) -> Measurements:
    errors = " ".join(profiler_errors(outcome.report))
    if errors and not (outcome.timed_out or outcome.interrupted or outcome.status in FATAL):
        cause = next((cause for sign, cause in _CAUSES.items() if sign in errors), None)
        if cause or not outcome.launched or "LaunchFailed" not in errors:
            raise _cannot_profile(kernel, cause or "it stopped with an error.", errors, outcome.launched)
        # The tool ends the process at a fault, and does not say which.
        outcome = replace(outcome, status=_LAUNCH_FAILED)
    raise_failure(kernel, outcome, timeout, ".profile(timeout=SECONDS)")
    try:
        return read_profiler_report(outcome.report)
    except ValueError as error:
        remarks = " ".join(row for row in outcome.report.splitlines() if row.startswith("=="))
        raise _cannot_profile(kernel, f"{error}.", remarks, launched=True) from None


def describe(kernel: LinkedKernel, measured: Measurements) -> Profile:
    source_map = kernel.image.source_map
    listings = SourceLines(kernel).by_offset()
    own = listings.pop(kernel.code.symbol)
    by_line: defaultdict[Line, Counter[str]] = defaultdict(Counter)
    others: defaultdict[Line, set[Line]] = defaultdict(set)
    for number, stalls in enumerate(measured.functions):
        # The report does not name the functions that the kernel calls, so only one that alone fits can be told.
        fitting = [lines for lines in listings.values() if stalls.keys() <= lines.keys()] if number else [own]
        lines = fitting[0] if len(fitting) == 1 else {}
        for offset, reasons in stalls.items():
            by_line[line := lines.get(offset, UNKNOWN_LINE)].update(reasons)
            others[line].update(other_lines(line))
    return Profile(
        kernel=kernel.name,
        duration=measured.duration,
        **measured.shares,
        stalls=_read_only({likeliest_of(line, others[line]): by_line[line] for line in sorted(by_line)}),
        stalls_by_offset=_read_only({at: each for at, each in sorted(measured.functions[0].items()) if at in own}),
        launched=kernel.public,
        _source_map=source_map,
    )


def _read_only(stalls: Mapping[Key, Mapping[str, int]]) -> Mapping[Key, Mapping[str, int]]:
    """Returns a read-only copy, with the commonest reason first."""
    return MappingProxyType({key: MappingProxyType(dict(Counter(each).most_common())) for key, each in stalls.items()})


def _cannot_profile(kernel: LinkedKernel, cause: str, said: str, launched: bool) -> ToolchainError:
    state = "The kernel may have run, and written its arrays." if launched else "Nothing was launched."
    return ToolchainError(
        f"Nsight Compute cannot profile {kernel.name}: {cause}\n{state} rtcx.bench times a kernel without counters."
        f"\nncu says: {said.strip() or 'nothing'}"
    )
