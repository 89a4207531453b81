"""Profiles a launch: with Nsight Compute where it can read the counters, and else by timing and simulating it."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rtcx_lab.backends.cuda import faults
from rtcx_lab.backends.cuda.backend import CUDA
from rtcx_lab.backends.cuda.device_output import device_output
from rtcx_lab.backends.cuda.driver import enter_current_device, heap_users
from rtcx_lab.backends.cuda.saved_memory import SavedMemory
from rtcx_lab.backends.guard.backend import Profiled
from rtcx_lab.backends.guard.job import Footprint, footprint, launch_in_subprocess
from rtcx_lab.backends.guard.messages import raise_failure
from rtcx_lab.backends.guard.profiler import MORE_TIME, NoCounters, run_profiler
from rtcx_lab.backends.simulator.backend import Sampled
from rtcx_lab.errors import KernelFault, LaunchError, ToolchainError
from rtcx_lab.launch.kernel import LinkedKernel
from rtcx_lab.launch.records import LaunchShape
from rtcx_lab.measure.bench import timings
from rtcx_lab.measure.peaks import peaks_of
from rtcx_lab.measure.profile.estimated import estimated_evidence
from rtcx_lab.measure.profile.evidence import Evidence
from rtcx_lab.measure.profile.measured import measured_evidence
from rtcx_lab.measure.profile.profile import Profile
from rtcx_lab.measure.session import Subject, measuring
from rtcx_lab.measure.statistics import StoppingRule
from rtcx_lab.tracing.ranges import span
from rtcx_lab.util.amounts import size_text

# The simulator holds each array three times.
_SHARE_OF_HOST_MEMORY = 1 / 5
_SHORTEST = 1e-7


def profile_launch(
    options: Profiled, kernel: LinkedKernel, shape: LaunchShape, stream: Any, args: Sequence[Any]
) -> Profile:
    launch = _Launch(options, kernel, shape, stream, args, footprint(kernel, shape, stream, args))
    with span("launch", kernel.name, "profiled"):
        if not options.counters:
            return Profile(launch.estimated("That was asked for, with counters=False."))
        # Nsight Compute runs the kernel even when it is refused the counters.
        saved = None
        with suppress(LaunchError):  # with no room for copies, it can still measure
            saved = None if options.metrics else launch.saved()
        try:
            return Profile(launch.measured())
        except NoCounters as error:
            if saved is None:
                raise
            launch.restore(saved)
            reason = error.reason
        return Profile(launch.estimated(reason, saved))


@dataclass
class _Launch:
    options: Profiled
    kernel: LinkedKernel
    shape: LaunchShape
    stream: Any
    args: Sequence[Any]
    footprint: Footprint

    def saved(self) -> SavedMemory:
        saved = SavedMemory(self.footprint.stream)
        for each in self.footprint.writable:
            saved.add(each)
        return saved

    def restore(self, saved: SavedMemory) -> None:
        saved.restore()
        faults.wait_for_stream(self.footprint.stream)

    def measured(self) -> Evidence:
        options = self.options
        measured, report = run_profiler(
            self.kernel, self.shape, self.stream, self.args, options.timeout, options.metrics
        )
        return measured_evidence(self._linked(), self.shape, peaks_of(enter_current_device()), measured, report)

    def estimated(self, reason: str, saved: SavedMemory | None = None) -> Evidence:
        """The arrays, the variables and the output end up as after one launch."""
        self._check_can_estimate(reason)
        saved = self.saved() if saved is None else saved
        self._run_guarded()  # so that a kernel that faults or never ends does no harm
        self.restore(saved)
        try:
            simulator = Sampled(self.options.timeout, beside_gpu=True)
            sample = simulator.sample(self.kernel, self.shape, self.stream, self.args)
        except (LaunchError, KernelFault) as error:
            raise self._cannot_estimate(reason, f"the simulator cannot run it. {error}") from None
        duration = self._time(saved)
        sys.stdout.write(self._run_guarded())
        peaks = peaks_of(enter_current_device())
        return estimated_evidence(self._linked(), self.shape, peaks, duration, sample, reason)

    def _check_can_estimate(self, reason: str) -> None:
        most = int(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * _SHARE_OF_HOST_MEMORY)
        if self.footprint.array_bytes > most:
            raise self._cannot_estimate(reason, f"the simulator has room for only {size_text(most)} of arrays.")
        if self.kernel.name in heap_users:
            raise self._cannot_estimate(reason, "its library calls malloc or new, so that it cannot be repeated.")

    def _cannot_estimate(self, reason: str, obstacle: str) -> ToolchainError:
        return ToolchainError(
            f"{self.kernel.name} cannot be profiled without counters, because {obstacle}\n{reason}\n"
            "Its arrays are unchanged. rtcx.bench can time it."
        )

    def _run_guarded(self) -> str:
        outcome = launch_in_subprocess(self.kernel, self.shape, self.stream, self.args, self.options.timeout)
        raise_failure(self.kernel, outcome, self.options.timeout, MORE_TIME)
        return outcome.output

    def _time(self, saved: SavedMemory) -> float:
        image = CUDA.load(self.kernel.executable)
        with device_output.discarding(), measuring(flush=True) as session:
            subject = Subject(
                lambda: image.launch(self.kernel, self.shape, None, self.args), lambda: self.restore(saved)
            )
            try:
                session.run(subject.work)
                (timing,) = timings(session, [subject], StoppingRule(max_noise=0.01, max_time=0.1))
            finally:
                session.drain()
                self.restore(saved)
        return max(timing.median, _SHORTEST)

    def _linked(self) -> LinkedKernel:
        """On a GPU of another architecture, the code that ran is that of a relink."""
        linked = CUDA.load(self.kernel.executable).placed()[0]
        return next(kernel for kernel in linked.kernels if kernel.code.symbol == self.kernel.code.symbol)
