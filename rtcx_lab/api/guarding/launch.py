"""A guarded launch, on a GPU or on the simulator."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from rtcx_lab.api.guarding import messages
from rtcx_lab.api.guarding.job import launch_apart
from rtcx_lab.api.simulation import run_simulated, tell_once
from rtcx_lab.backends.guard.tools import sanitizer_command
from rtcx_lab.errors import KernelFault, RtcxWarning
from rtcx_lab.formats.sanitizer_report import read_sanitizer_report
from rtcx_lab.launch.records import LaunchShape
from rtcx_lab.tracing.ranges import span

if TYPE_CHECKING:
    from rtcx_lab.api.kernel import Kernel


def guard(
    kernel: Kernel, shape: LaunchShape, stream: Any, args: Sequence[Any], seconds: float, check: str | None
) -> None:
    tool = sanitizer_command(kernel.name, check) if check else []
    with span("launch", kernel.name, check or "guarded"):
        outcome = launch_apart(kernel, shape, stream, args, seconds, tool, exact=check == "memcheck")
        sys.stdout.write(outcome.output)
        if check:
            messages.judge_check(kernel, outcome, read_sanitizer_report(outcome.report), tool[0])
        options = f'check="{check}", ' if check else ""
        messages.judge(kernel, outcome, seconds, f".guarded({options}timeout=SECONDS)", bool(check))


def simulate(
    kernel: Kernel, shape: LaunchShape, stream: Any, args: Sequence[Any], seconds: float, check: str | None
) -> None:
    """The simulator checks every access anyway. It only warns of races, which `racecheck` makes a fault."""
    tell_once()
    try:
        with warnings.catch_warnings() if check == "racecheck" else nullcontext():
            if check == "racecheck":
                warnings.filterwarnings("ignore", ".*shared-memory race", RtcxWarning)
            trace = run_simulated(kernel, shape, stream, args, seconds)
    except KernelFault as fault:
        fault.args = (f"{str(fault).replace('.simulate(timeout', '.guarded(timeout')}\n{messages.AFTERWARDS}",)
        raise
    except KeyboardInterrupt:
        raise messages.interrupted(kernel) from None
    if check == "racecheck" and trace.races:
        raise messages.simulated_races(kernel, trace.races)
