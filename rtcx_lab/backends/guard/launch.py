"""One launch in a guard process: the one kept for its GPU, or a new one under a tool."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from rtcx_lab.backends.cuda.driver import DriverError, api, call, heap_users
from rtcx_lab.backends.cuda.faults import FATAL
from rtcx_lab.backends.cuda.launch_block import driver_library
from rtcx_lab.backends.guard.layout import Layout
from rtcx_lab.backends.guard.memory import CallerMemory
from rtcx_lab.backends.guard.process import GuardFailure, GuardProcess, GuardRefusal, GuardTimeout
from rtcx_lab.backends.guard.transfer import DeviceVariable, Extent, MemoryTransfer
from rtcx_lab.engine.linker.image import LinkedImage
from rtcx_lab.launch.arguments import Signature
from rtcx_lab.launch.records import LaunchShape, PackedArguments

_LIMITS = ("STACK_SIZE", "PRINTF_FIFO_SIZE", "MALLOC_HEAP_SIZE", "DEV_RUNTIME_PENDING_LAUNCH_COUNT")

# Launches take turns, or two of them would each copy a library's variables, and one's changes would be lost.
_turn = threading.RLock()
_warm: dict[int, tuple[GuardProcess, dict[int, int]]] = {}


@dataclass(frozen=True)
class Job:
    image: LinkedImage
    symbol: str
    signature: Signature
    shape: LaunchShape
    arguments: PackedArguments
    variables: Sequence[DeviceVariable]
    device: int
    stream: int
    timeout: float
    tool: Sequence[str] = ()
    exact: bool = False
    """Whether each array gets an allocation of its own size, so that the tool sees its bounds."""


@dataclass
class Outcome:
    launched: bool = False
    status: int = 0
    """The status that the driver returned for the kernel."""
    timed_out: bool = False
    interrupted: bool = False
    failure: str = ""
    """What went wrong with the guard process itself."""
    output: str = ""
    errors: str = ""
    report: str = ""
    """What the tool printed."""
    extents: list[Extent] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)

    @property
    def completed(self) -> bool:
        return not (self.status or self.timed_out or self.interrupted or self.failure)


def run(job: Job) -> Outcome:
    """Runs the job in a guard process. The work before it on its stream must have finished."""
    outcome = Outcome()
    with _turn:
        transfer = MemoryTransfer(job.signature, job.arguments, job.variables, CallerMemory(job.stream))
        layout = transfer.layout(job.exact)
        try:
            warm = None if job.tool else warm_process(job.device)
            if heap_users:
                transfer.check_heap_pointers(warm.own_addresses if warm else ())
            process = warm or _start(job.device, _limits(), job.tool)
        except GuardFailure as failure:
            return Outcome(failure=str(failure))
        is_idle = False
        try:
            is_idle = _attempt(process, job, transfer, layout, outcome)
        finally:
            if is_idle and job.tool:
                process.finish()
            elif not (is_idle and outcome.completed):
                process.stop()
        outcome.report = process.report
        if outcome.launched and not outcome.completed and not job.tool:
            warm_process(job.device)  # it starts while the user reads the error
    return outcome


def _attempt(process: GuardProcess, job: Job, transfer: MemoryTransfer, layout: Layout, outcome: Outcome) -> bool:
    """Launches, fills in `outcome`, and returns whether the process is still ready for a request."""
    try:
        _launch(process, job, transfer, layout, outcome)
        return True
    except GuardRefusal as refusal:
        outcome.failure = refusal.what if refusal.code is None else str(DriverError(refusal.what, refusal.code))
        return True
    except GuardFailure as failure:
        outcome.failure = str(failure)
    except KeyboardInterrupt:
        outcome.interrupted = True
    finally:
        outcome.output, outcome.errors = process.take_printed()
    return False


def _launch(process: GuardProcess, job: Job, transfer: MemoryTransfer, layout: Layout, outcome: Outcome) -> None:
    module = process.module(job.image.key, job.image.cubin)
    function = process.ask("prepare", module, job.symbol, job.shape)
    offsets = job.signature.offsets
    # A copy cannot both start an allocation and be as misaligned as its view. So the first is tried, and thrown away.
    has_trial = job.exact and any(copy.lead and copy.has_one_start for copy in layout.copies)
    for is_trial in (True, False)[not has_trial :]:
        parameters = transfer.send(process, module, layout, aligned=not is_trial)
        outcome.extents = transfer.extents_there() if job.exact else []
        outcome.launched = True
        process.take_printed()
        try:
            outcome.status = process.ask("launch", function, offsets, job.shape, parameters, seconds=job.timeout)
        except GuardTimeout:
            outcome.timed_out = True
            raise
        if outcome.status:
            outcome.launched = outcome.status in FATAL
            return
        if not is_trial:
            outcome.strays = transfer.bring_back(process)
        process.ask("release")


def start_guard(device: int) -> None:
    """Starts a GPU's guard process without waiting for it. The first launch reports any failure."""
    with suppress(GuardFailure), _turn:
        warm_process(device)


def warm_process(device: int) -> GuardProcess:
    """Returns the process that serves the GPU's launches with no tool, and starts it if need be."""
    limits = _limits()
    if device in _warm:
        process, its_limits = _warm[device]
        # The heap and the printf buffer cannot be resized once they have been used.
        if process.alive and its_limits == limits:
            return process
        process.stop()
    _warm[device] = _start(device, limits), limits
    return _warm[device][0]


def _start(device: int, limits: dict[int, int], tool: Sequence[str] = ()) -> GuardProcess:
    process = GuardProcess(tool)
    process.tell("start", _uuid(device), limits)
    return process


def _limits() -> dict[int, int]:
    kinds = (getattr(api().CUlimit, f"CU_LIMIT_{name}") for name in _LIMITS)
    answers = {int(kind): api().cuCtxGetLimit(kind) for kind in kinds}
    return {kind: int(value) for kind, (status, value) in answers.items() if not status}


@functools.cache
def _uuid(device: int) -> bytes:
    found = ctypes.create_string_buffer(16)
    driver_library().cuDeviceGetUuid_v2(found, int(call("cuDeviceGet", device)))
    return found.raw
