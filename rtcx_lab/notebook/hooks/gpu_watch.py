"""Waits for a cell's kernels when it ends, and shows their output, their fault, or that they are still running."""

from __future__ import annotations

import sys
from typing import Any

from rtcx_lab.backends.cuda import faults
from rtcx_lab.backends.cuda.device_output import device_output
from rtcx_lab.errors import KernelFault

_GRACE_SECONDS = 0.05


class GpuWatch:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._depth = 0

    def cell_started(self) -> None:
        self._depth += 1
        # In a terminal, the driver's output already goes to the right place.
        device_output.wanted = hasattr(self._shell, "kernel")

    def cell_ended(self, result: Any) -> None:
        earlier = result and result.error_in_exec
        try:
            failure = self._wait(interrupted=isinstance(earlier, KeyboardInterrupt))
            show_device_output()
        finally:
            self._depth = max(0, self._depth - 1)
            device_output.wanted = device_output.wanted and self._depth > 0
            device_output.stop()
        if failure is not None and result is not None:
            # The cell counts as failed, so Run All stops here.
            result.error_in_exec = failure
            self._shell.last_execution_succeeded = False
            try:
                raise failure  # IPython shows only the exception that is being handled
            except (KernelFault, KeyboardInterrupt):
                self._shell.showtraceback(exception_only=isinstance(failure, KeyboardInterrupt))
        elif earlier and (fault := faults.earlier_fault()) and _is_from_cuda(earlier):
            print(f"{fault} That was earlier. {faults.RESTART}", file=sys.stderr)

    def _wait(self, interrupted: bool) -> BaseException | None:
        try:
            if not (faults.wait_for_launches(_GRACE_SECONDS) if interrupted else faults.wait_for_launches()):
                _say_still_running()
        except KernelFault as fault:
            return fault.with_traceback(None)
        except KeyboardInterrupt as interrupt:
            _say_still_running()
            return interrupt.with_traceback(None)
        return None


def show_device_output() -> None:
    for text, stream in ((device_output.take_output(), sys.stdout), (device_output.take_errors(), sys.stderr)):
        if text:
            stream.write(text)
            stream.flush()


def _say_still_running() -> None:
    print(
        f"The GPU is still busy with {', '.join(faults.abandon_launches())}: a running kernel cannot be interrupted. "
        "Further GPU work waits for it. Let it finish, or restart the notebook kernel to stop it.\n"
        f"{faults.GUARD_NEXT_TIME}",
        file=sys.stderr,
    )


def _is_from_cuda(error: BaseException) -> bool:
    return not isinstance(error, KernelFault) and "cuda" in f"{type(error).__name__} {error}".lower()
