"""The simulator back end: checks a launch as for a GPU, and runs its PTX on the CPU."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from rtcx_lab.backends.cuda.backend import CUDA
from rtcx_lab.backends.cuda.faults import earlier_fault
from rtcx_lab.backends.cuda.host_arrays import HostMemory
from rtcx_lab.backends.cuda.streams import stream_handle
from rtcx_lab.engine.advice.occupancy import multiprocessor
from rtcx_lab.engine.compiler.debug_build import has_source, no_source_error
from rtcx_lab.engine.compiler.marks import needs_marks
from rtcx_lab.engine.linker.image import LinkedImage, ptx_modules
from rtcx_lab.engine.linker.variants import marked_ptx
from rtcx_lab.engine.parallel import map_over_cores
from rtcx_lab.errors import KernelFault, LaunchError, LinkError
from rtcx_lab.launch.arrays import note_writes
from rtcx_lab.launch.backend import Backend, GeneralImage
from rtcx_lab.launch.executable import Executable
from rtcx_lab.launch.kernel import LinkedKernel
from rtcx_lab.launch.records import LaunchShape, PackedArguments
from rtcx_lab.launch.shapes import check_shared

if TYPE_CHECKING:  # the simulator itself is imported by its first launch
    from rtcx_lab.backends.simulator.machine.symbols import Allocator
    from rtcx_lab.backends.simulator.machine.trace import Trace
    from rtcx_lab.backends.simulator.program import Program
    from rtcx_lab.backends.simulator.sample import Sample

Progress = Callable[[float], None]

progress_display: Callable[[str], AbstractContextManager[Progress | None]] = lambda name: nullcontext()  # noqa: E731
notice_display: Callable[[str], None] = lambda text: print(text, file=sys.stderr)  # noqa: E731
"""The notebook replaces these two."""
_NOTICE = "Kernels run on the CPU simulator, because {}. Its speed says nothing of a GPU's."
_notice_shown = threading.Event()


@dataclass(frozen=True)
class Simulator:
    timeout: float = 60.0
    counters: bool = False
    """Whether a launch counts what it does, and returns a `Trace`."""
    beside_gpu: bool = False
    """Whether a GPU is in use too. The device variables are then the GPU's, and a launch borrows them."""
    reason: str | None = None
    """Why it stands in for a GPU, if it does. The user is told once."""
    warns_of_findings: bool = True
    """If not, races and unset values are only in the trace."""
    on_gpu = False

    def device(self) -> None:
        return None

    def memory(self, stream: Any = None) -> HostMemory:
        return HostMemory()

    def load(self, executable: Executable) -> GeneralImage:
        return GeneralImage(lambda: self._program(executable), self.launch)

    def empty_result(self, kernel: LinkedKernel) -> Trace | None:
        from rtcx_lab.backends.simulator.machine.trace import Trace

        return Trace(kernel.name) if self.counters else None

    def synchronize(self) -> None:
        """Does nothing: a simulated launch has finished when it returns."""

    def launch(self, kernel: LinkedKernel, shape: LaunchShape, stream: Any, args: Sequence[Any]) -> Trace | None:
        trace = self._run(kernel, shape, stream, args)
        return replace(trace, launched=kernel.public) if self.counters else None

    def announce(self) -> None:
        """Says why it stands in for a GPU, the first time that it does."""
        if self.reason and not _notice_shown.is_set():
            _notice_shown.set()
            notice_display(_NOTICE.format(self.reason))

    @property
    def _home(self) -> Backend:
        """The back end that has the device variables between launches."""
        return CUDA if self.beside_gpu else self

    def _program(self, executable: Executable) -> Program:
        program = executable.state(load_program)
        executable.set_starting_values(self._home)
        return program

    @contextmanager
    def _entered(
        self, kernel: LinkedKernel, shape: LaunchShape, stream: Any, args: Sequence[Any], writes: bool = True
    ) -> Iterator[tuple[Program, PackedArguments]]:
        """Checks a launch, and lends the simulator its arrays and variables."""
        from rtcx_lab.backends.simulator.transfer import simulated_memory

        if stream is not None:
            stream_handle(kernel.name, stream)  # refused as on a GPU, and otherwise unused
        arch, memory = kernel.image.code.arch, HostMemory()
        check_shared(kernel.name, kernel.code, shape, multiprocessor(arch).max_block_shared, str(arch))
        packed = kernel.launch_signature.pack(args, memory)
        home = None if self.beside_gpu and earlier_fault() else self._home
        in_variables = kernel.variable_arrays(home, memory) if home else None
        kernel.textures(packed, home)  # refused as on a GPU
        program = self._program(kernel.executable)
        try:
            with simulated_memory(kernel.executable, program, home, packed) as arguments:
                yield program, arguments
        finally:
            note_writes([*packed.written, *(in_variables or ())] if writes else ())

    def _run(self, kernel: LinkedKernel, shape: LaunchShape, stream: Any, args: Sequence[Any], **options: Any) -> Trace:
        """`options` are those of `Run`."""
        from rtcx_lab.backends.simulator.launch_start import Recorder

        self.announce()
        with self._entered(kernel, shape, stream, args) as (program, arguments):
            recorder = Recorder(kernel, program, shape, arguments)
            try:
                with progress_display(kernel.name) as progress:
                    options.update(counters=self.counters, timeout=self.timeout, progress=progress)
                    report = recorder.warn if self.warns_of_findings else recorder.warn_unless_traced
                    options.update(on_start=recorder.keep, report=report)
                    trace = program.launch(kernel.code.symbol, shape, arguments, name=kernel.name, **options)
            except (KernelFault, KeyboardInterrupt) as error:
                if fault := fault_of(error):
                    sys.stdout.write(fault.output)
                    recorder.explain(fault)
                raise
        recorder.tie_findings()
        sys.stdout.write(trace.output)
        return trace


@dataclass(frozen=True)
class Debugged(Simulator):
    """Its launches return a `Debugger`."""

    def empty_result(self, kernel: LinkedKernel) -> NoReturn:
        raise LaunchError(f"{kernel.name}: a launch of no threads has nothing to debug.")

    def launch(self, kernel: LinkedKernel, shape: LaunchShape, stream: Any, args: Sequence[Any]) -> Any:
        from rtcx_lab.backends.simulator.launch_start import LaunchStart
        from rtcx_lab.backends.simulator.twins import MemoryCopy

        if not any(map(has_source, kernel.image.fragments)):
            raise no_source_error(kernel.name)
        with self._entered(kernel, shape, stream, args, writes=False) as (program, arguments):
            run = program.prepare(kernel.code.symbol, shape, arguments, name=kernel.name, counters=False)
            start = LaunchStart.of(kernel, program, shape, arguments, MemoryCopy.of(run))
        return start.debug()


@dataclass(frozen=True)
class Sampled(Simulator):
    """Counts what some blocks of a launch do, and changes nothing."""

    def sample(self, kernel: LinkedKernel, shape: LaunchShape, stream: Any, args: Sequence[Any]) -> Sample:
        from rtcx_lab.backends.simulator.sample import sample_grid
        from rtcx_lab.backends.simulator.twins import MemoryCopy

        with self._entered(kernel, shape, stream, args, writes=False) as (program, arguments):
            prepare = partial(program.prepare, kernel.code.symbol, shape, arguments, name=kernel.name, counters=False)
            original = prepare()
            if program.launches_children(kernel.code.symbol):
                raise LaunchError(f"{kernel.name} launches kernels of its own, which a sample would leave out.")
            on_copies = partial(prepare, finds_races=False, timeout_option="kernel.profile(timeout=...)")
            return sample_grid(lambda: on_copies(copies=MemoryCopy.of(original), timeout=self.timeout))


def fault_of(error: KernelFault | KeyboardInterrupt) -> KernelFault | None:
    """Returns where a launch stopped and what it had printed, or None if it was interrupted before it ran."""
    return error if isinstance(error, KernelFault) else getattr(error, "fault", None)


def load_program(executable: Executable) -> Program:
    return load_image(executable.image)


def simulated_ptx(image: LinkedImage) -> list[list[str]]:
    """Returns the image's PTX modules, and those with unset locals marked, if it has any."""
    if any(map(needs_marks, image.fragments)):
        return map_over_cores(lambda view: view(image), [ptx_modules, marked_ptx])
    return [ptx_modules(image), []]


def load_image(image: LinkedImage, allocate: Allocator | None = None) -> Program:
    from rtcx_lab.backends.simulator.program import Program

    try:
        ptx, marked = simulated_ptx(image)
        return Program(ptx, image.source_map, image.code, marked, allocate)
    except LinkError as error:
        raise LaunchError(f"The simulator runs PTX. {error}", kind="unsupported") from None
