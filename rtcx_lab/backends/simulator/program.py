"""The simulator's front door: a library's PTX, its variables, and launches of its kernels."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from rtcx_lab.backends.simulator.grid import run_grid
from rtcx_lab.backends.simulator.kernel import KernelDecoder
from rtcx_lab.backends.simulator.machine.code import DecodedKernel
from rtcx_lab.backends.simulator.machine.memory import Region
from rtcx_lab.backends.simulator.machine.run import Run
from rtcx_lab.backends.simulator.machine.shared import OFFSET_BITS
from rtcx_lab.backends.simulator.machine.symbols import FunctionSymbol, Symbols, VariableSymbol
from rtcx_lab.backends.simulator.machine.trace import Trace
from rtcx_lab.backends.simulator.machine.types import Array, Unsupported, align
from rtcx_lab.errors import ArgumentError, LaunchError, UnknownNameError
from rtcx_lab.formats.ptx.syntax import Function, PtxSyntaxError
from rtcx_lab.launch.records import LaunchShape, PackedArguments
from rtcx_lab.launch.warning import warn_user
from rtcx_lab.tracing.ranges import span


def _file_and_line(file: str, line: int) -> str:
    return f"{file}:{line}"


class Program:
    """One library on the CPU. Its launches take turns, as they would on one stream.

    `modules` is the linked PTX, or each input's relocatable PTX. `file_name` turns a path in a
    `.file` directive into the name that users see, or into None for one of CUDA's headers.
    """

    def __init__(self, modules: Sequence[str], file_name: Callable[[str], str | None] = str) -> None:
        self._modules = tuple(modules)
        self._file_name = file_name
        self._decoder = KernelDecoder()
        self._loaded: dict[str, tuple[Function, DecodedKernel]] = {}
        self.lock = threading.RLock()
        self.stands_in_for_lost_gpu = False

    @cached_property
    def _symbols(self) -> Symbols:
        return Symbols(self._modules, self._file_name)

    def launch(
        self,
        entry: str,
        shape: LaunchShape,
        arguments: PackedArguments,
        *,
        name: str,
        counters: bool,
        timeout: float = 60.0,
        progress: Callable[[float], None] | None = None,
        place: Callable[[str, int], str] = _file_and_line,
        attribute: str = "simulate",
        warn_of_races: bool = True,
    ) -> Trace:
        """Runs the kernel with the mangled name `entry`, changing its arrays in place.

        `progress` receives the fraction of threads done, a few times a second. `place` spells a
        source position in messages, and `attribute` is the kernel's attribute that takes `timeout=`.
        """
        with self.lock, np.errstate(all="ignore"):
            if entry not in self._loaded:
                with span("load", name, "simulated"):
                    self._loaded[entry] = self._load(entry, name, place)
            function, kernel = self._loaded[entry]
            _check_launch(function, shape, arguments, name)
            run = Run(
                kernel,
                shape,
                arguments,
                self._symbols.regions,
                name=name,
                counters=counters,
                timeout=timeout,
                attribute=attribute,
                progress=progress,
                place=place,
            )
            if run.shared.size >= 1 << OFFSET_BITS:
                raise LaunchError(f"{name}: no GPU has {run.shared.size} bytes of shared memory for a block.")
            with span("launch", name, "simulated") as launched:
                launched.details.update(grid=shape.grid, block=shape.block, shared_bytes=shape.shared_bytes)
                run_grid(run)
        for message in _findings(run, warn_of_races):
            warn_user(message)
        return Trace(
            kernel=name,
            output=run.output.text(),
            races=tuple(run.races.values()),
            unwritten_reads=tuple(run.unwritten_reads.values()),
            lines=run.tally.lines() if run.tally is not None else {},
        )

    def variable(self, mangled: str) -> tuple[int, int]:
        """Its simulated address and its size."""
        (extent,) = self._region(mangled).extents
        return extent.start, extent.end - extent.start

    def variable_bytes(self, mangled: str) -> Array:
        """Its own memory, to be used while `lock` is held."""
        return self._region(mangled).storage.bytes[: self.variable(mangled)[1]]

    def read_global(self, mangled: str) -> bytes:
        with self.lock:
            return self.variable_bytes(mangled).tobytes()

    def write_global(self, mangled: str, data: bytes) -> None:
        with self.lock:
            target = self.variable_bytes(mangled)
            if len(data) != len(target):
                raise ArgumentError(f"{mangled} has {len(target)} bytes, and the new value has {len(data)}.")
            target[:] = np.frombuffer(data, np.uint8)

    def _load(self, entry: str, name: str, place: Callable[[str, int], str]) -> tuple[Function, DecodedKernel]:
        try:
            symbol = self._symbols.find(entry)
            if not isinstance(symbol, FunctionSymbol) or not symbol.function.is_kernel:
                raise LaunchError(f"{name}: the library's PTX has no kernel {entry} to simulate.")
            return symbol.function, self._decoder.decode(symbol, name, place)
        except PtxSyntaxError as error:
            raise LaunchError(f"{name}: the simulator cannot read the library's PTX. {error}") from None

    def _region(self, mangled: str) -> Region:
        symbol = self._symbols.find(mangled)
        if not isinstance(symbol, VariableSymbol):
            raise UnknownNameError(f"The library's PTX has no variable {mangled}.")
        try:
            return self._symbols.region_of(symbol)
        except Unsupported as part:
            raise LaunchError(f"The simulator cannot hold {mangled}: it lacks {part}.") from None


def _check_launch(function: Function, shape: LaunchShape, arguments: PackedArguments, name: str) -> None:
    """The limits that the PTX itself declares."""
    size = 0
    for parameter in function.parameters:
        size = align(size, parameter.alignment) + parameter.size
    if len(arguments.data) < size:
        raise ArgumentError(f"{name}: its parameters take {size} bytes, and got {len(arguments.data)}.")
    threads = math.prod(shape.block)
    if (most := function.directives.get("maxntid")) and threads > math.prod(most):
        raise LaunchError(f"{name}: its launch bounds allow {math.prod(most)} threads in a block, not {threads}.")
    if (required := function.directives.get("reqntid")) and (*required, 1, 1)[:3] != tuple(shape.block):
        raise LaunchError(f"{name}: it needs blocks of {required} threads, not {shape.block}.")


def _findings(run: Run, races: bool) -> Iterator[str]:
    for race in run.races.values() if races else ():
        first, second = (
            f"thread {thread} {access}s it at {run.spell(line)}"
            for thread, access, line in zip(race.threads, race.accesses, race.lines, strict=True)
        )
        yield (
            f"{run.name}: shared-memory race on byte {race.byte} of {race.variable}, "
            f"in block {race.block}: {first} and {second}. "
            "Put a __syncthreads() between them, or use atomics."
        )
    for read in run.unwritten_reads.values():
        yield (
            f"{run.name}: read of shared memory that was never written "
            f"(byte {read.byte} of {read.variable}), "
            f"at {run.spell(read.line)}, block {read.block}, thread {read.thread}. "
            "On a GPU it holds whatever was there before."
        )
