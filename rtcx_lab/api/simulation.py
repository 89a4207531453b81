"""`kernel.simulate`: checks a launch as for a GPU, and runs it on the simulator."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rtcx_lab.api.launch_forms import LaunchForms
from rtcx_lab.backends.cuda.faults import earlier_fault
from rtcx_lab.backends.cuda.streams import stream_handle
from rtcx_lab.backends.memories import HostMemory
from rtcx_lab.engine import defaults
from rtcx_lab.engine.advice.occupancy import multiprocessor
from rtcx_lab.errors import KernelFault
from rtcx_lab.launch.arrays import note_writes
from rtcx_lab.launch.records import LaunchShape
from rtcx_lab.launch.shapes import check_shared

if TYPE_CHECKING:
    from rtcx_lab.api.kernel import Kernel
    from rtcx_lab.backends.simulator.machine.trace import Trace

Progress = Callable[[float], None]
_DEFAULT_SECONDS = 60.0

progress_display: Callable[[str], AbstractContextManager[Progress | None]] = lambda name: nullcontext()  # noqa: E731
notice_display: Callable[[str], None] = lambda text: print(text, file=sys.stderr)  # noqa: E731
"""The notebook puts its own in these two."""


class Simulation(LaunchForms["Trace"]):
    """`k.simulate[grid, block](*args)`, or `k.simulate(timeout=5)[grid, block](*args)`."""

    _attribute = "simulate"
    _options = "timeout="

    def __init__(self, kernel: Kernel, timeout: float = _DEFAULT_SECONDS) -> None:
        super().__init__(kernel, timeout)

    def __call__(self, *launch: Any, timeout: float | None = None, **named: Any) -> Any:
        """Sets the timeout. Given a grid, a block and arguments too, it launches as `cupy.RawKernel` does."""
        simulation = Simulation(self._kernel, self._seconds(timeout))
        return simulation._launch(*launch, **named) if launch or named else simulation

    def _run_no_threads(self, kernel: Kernel, args: Sequence[Any]) -> Trace:
        from rtcx_lab.backends.simulator.machine.trace import Trace

        kernel._signature.pack(args, HostMemory())
        return Trace(kernel.name)

    def _choose(self, args: Sequence[Any]) -> Kernel:
        return self._kernel._snapshot()._choose(args, on_gpu=False)

    def _run(self, kernel: Kernel, shape: LaunchShape, stream: Any, args: Sequence[Any]) -> Trace:
        return replace(run_simulated(kernel, shape, stream, args, self._timeout, counters=True), _kernel=kernel)


def run_simulated(
    kernel: Kernel,
    shape: LaunchShape,
    stream: Any,
    args: Sequence[Any],
    timeout: float = _DEFAULT_SECONDS,
    counters: bool = False,
) -> Trace:
    from rtcx_lab.api.simulated_memory import simulated_memory

    if stream is not None:
        stream_handle(kernel.name, stream)  # refused as on a GPU, and otherwise unused
    library, arch = kernel._library, kernel._library._record.code.arch
    check_shared(kernel.name, kernel._code, shape, multiprocessor(arch).max_block_shared, str(arch))
    memory = HostMemory()
    packed = kernel._checked_signature.pack(args, memory)
    in_variables = None if defaults.on_gpu() and earlier_fault() else kernel._variable_arrays(memory)
    program = library._program()
    try:
        with simulated_memory(library, packed) as arguments, progress_display(kernel.name) as progress:
            trace = program.launch(
                kernel._code.symbol,
                shape,
                arguments,
                name=kernel.name,
                counters=counters,
                timeout=timeout,
                progress=progress,
                place=library._record.source_map.place,
            )
    except KernelFault as fault:
        sys.stdout.write(getattr(fault, "output", ""))
        raise
    finally:
        note_writes([*packed.written, *(in_variables or ())])
    sys.stdout.write(trace.output)
    return trace


@functools.cache
def tell_once() -> None:
    reason = defaults.why_no_gpu()
    notice_display(f"Kernels run on the CPU simulator, because {reason}. Its speed says nothing of a GPU's.")
