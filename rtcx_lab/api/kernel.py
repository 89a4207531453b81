"""One `__global__` function: what it takes, what it uses, and how to launch it."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rtcx_lab import _service
from rtcx_lab.api.copying import CopiedAsItself
from rtcx_lab.api.guarding.guarded import Guarded, Profiled
from rtcx_lab.api.simulation import Simulation, run_simulated, tell_once
from rtcx_lab.api.symbols import Param, public_type
from rtcx_lab.backends.cuda.driver import Device, heap_users
from rtcx_lab.backends.cuda.faults import KernelTag
from rtcx_lab.backends.cuda.gpu_kernel import GpuKernel, Placement
from rtcx_lab.backends.memories import memory_for
from rtcx_lab.cxx.type_text import parse_function
from rtcx_lab.engine import defaults
from rtcx_lab.engine.advice import occupancy as _occupancy
from rtcx_lab.engine.advice.kernel_notes import kernel_notes
from rtcx_lab.engine.compiler.views import may_sync_grid
from rtcx_lab.engine.linker.image import ptx_modules
from rtcx_lab.engine.linker.link import link_ptx_early_for
from rtcx_lab.engine.toolchain.listings import ptx_of_kernel, sass_of_kernel
from rtcx_lab.errors import ArgumentError, Diagnostic, LaunchError, LinkError, RtcxWarning
from rtcx_lab.formats.cubin import KernelCode
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.launch import signatures
from rtcx_lab.launch.arguments import Signature
from rtcx_lab.launch.arrays import ArrayView, Memory
from rtcx_lab.launch.records import ArrayArgument, LaunchShape
from rtcx_lab.launch.shapes import dimensions, launch_shape, split_config, whole_number
from rtcx_lab.launch.stores.kinds import Store
from rtcx_lab.util.settings import settings

if TYPE_CHECKING:
    from rtcx_lab.api.library import Library

Launcher = Callable[..., None]

_MAX_LAUNCHERS = 256
# A cooperative launch passes the grid barrier's address in these registers.
_READS_GRID_BARRIER = re.compile(r"%envreg[12]\b")

# Launchers are made for the GPU or for the simulator, and a change of device retires them.
_device_epoch = [0]
settings.observe(lambda _: _device_epoch.__setitem__(0, _device_epoch[0] + 1), "device")
# Not empty while every launch is guarded. Generated launch code tests it, so a launcher that was kept obeys too.
_guarding = [True] * settings.guard
settings.observe(lambda change: _guarding.__setitem__(slice(None), [True] * change.new), "guard")


class Kernel(CopiedAsItself):
    """Launch it as `k[grid, block](*args)`, `k(grid, block, args)` or `k.forall(n)(*args)`."""

    def __init__(self, library: Library, code: KernelCode) -> None:
        self._library = library
        self._code = code
        self._identity = demangle(code.symbol)
        self._name = parse_function(self._identity).name
        self._launchers: dict[Any, Launcher] = {}
        self._epoch = _device_epoch[0]

    @property
    def name(self) -> str:
        return self._name

    @cached_property
    def params(self) -> tuple[Param, ...]:
        return tuple(Param(s.name, public_type(s.type), s.size, s.offset) for s in self._signature.slots)

    @property
    def registers(self) -> int:
        """For each thread."""
        return self._code.registers

    @property
    def shared_bytes(self) -> int:
        """Static shared memory, for each block."""
        return self._code.shared_bytes

    @property
    def stack_bytes(self) -> int:
        """Local memory, for each thread."""
        return self._code.stack_bytes

    @property
    def spill_bytes(self) -> int | None:
        """Bytes of spill stores. None for a prebuilt cubin that has a stack: it does not say why."""
        return self._library._record.spill_bytes(self._code)

    @cached_property
    def ptx(self) -> str:
        """This kernel and the functions that it calls."""
        return ptx_of_kernel(ptx_modules(self._library._record), self._code.symbol)

    @cached_property
    def sass(self) -> str:
        """This kernel and the functions that it calls."""
        return sass_of_kernel(self._library.sass, self._code.symbol)

    @cached_property
    def notes(self) -> tuple[Diagnostic, ...]:
        """What may cost speed: spills, arrays in local memory, doubles, calls not inlined, low occupancy."""
        return kernel_notes(self._library._record, self._code, self.name, str(self._quick_signature))

    @property
    def handle(self) -> Any:
        """The driver's `CUfunction` on the current device. It is valid while this kernel is alive."""
        self._library._require_gpu()
        return self._gpu.handle()

    @property
    def simulate(self) -> Simulation:
        """`k.simulate[grid, block](*args)` runs it on the CPU, and gives a `Trace`."""
        return Simulation(self)

    @property
    def guarded(self) -> Guarded:
        """`k.guarded[grid, block](*args)` runs it in another process, where a fault or an endless loop does no harm."""
        return Guarded(self)

    @property
    def profile(self) -> Profiled:
        """`k.profile[grid, block](*args)` runs it under Nsight Compute, and gives a `Profile`."""
        return Profiled(self)

    def occupancy(self, block: int | Sequence[int], shared: int = 0) -> float:
        """The share of a multiprocessor's warps, from 0 to 1, that blocks of this size can fill."""
        threads = math.prod(dimensions(self.name, "block", block))
        dynamic = whole_number(self.name, "dynamic shared memory", shared, 0)
        return _occupancy.occupancy(self._code, self._library._record.code.arch, threads, dynamic).fraction

    def inspect(self, other: Any = None) -> Any:
        """The inspector, on this kernel or on its difference from `other`."""
        return _service("Inspector")(self, other)

    def __getitem__(self, config: Any) -> Launcher:
        """`[grid, block]`, `[grid, block, shared]` or `[grid, block, shared, stream]`, as in `<<< >>>`."""
        try:
            if self._epoch == _device_epoch[0]:
                return self._launchers[config]
            self._launchers, self._epoch = {}, _device_epoch[0]
        except KeyError:
            pass
        except TypeError:  # a list in it
            return self._bind(*split_config(self.name, config))
        if len(self._launchers) >= _MAX_LAUNCHERS:
            self._launchers = {}
        launcher = self._launchers[config] = self._bind(*split_config(self.name, config))
        return launcher

    def __call__(
        self,
        grid: Any = None,
        block: Any = None,
        args: Any = None,
        shared_mem: int = 0,
        stream: Any = None,
        cluster: Any = None,
        cooperative: bool = False,
    ) -> None:
        """As `cupy.RawKernel` is called."""
        if not isinstance(args, tuple | list):
            raise ArgumentError(
                f"{self.name}: a launch needs a grid, a block and arguments. "
                f"Write {self.name}[grid, block](x, ...) or {self.name}(grid, block, (x, ...))."
            )
        if cluster is None and not cooperative:
            return self[grid, block, shared_mem, stream](*args)
        return self._bind(grid, block, shared_mem, stream, cluster, cooperative)(*args)

    def forall(self, n: int, *, shared_mem: int = 0, stream: Any = None) -> Launcher:
        """At least `n` threads, in blocks of the size with the best occupancy. The kernel must check its index."""
        grid, block = self._covering(n, shared_mem)
        return self[grid, block, shared_mem, stream] if grid else self._check_only

    def __repr__(self) -> str:
        return f"<Kernel {self._quick_signature}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return dict(_service("card_bundle")(self))

    def _snapshot(self) -> Kernel:
        return self

    def _choose(self, args: Sequence[Any], on_gpu: bool) -> Kernel:
        return self

    def _shape(self, grid: Any, block: Any, shared: Any, cluster: Any = None, cooperative: bool = False) -> LaunchShape:
        return launch_shape(self.name, self._code, grid, block, shared, cluster, cooperative or self._syncs_the_grid)

    def _bind(
        self, grid: Any, block: Any, shared: Any, stream: Any, cluster: Any = None, cooperative: bool = False
    ) -> Launcher:
        shape = self._shape(grid, block, shared, cluster, cooperative)
        if defaults.on_gpu():
            unguarded = self._gpu._launch

            def general(*args: Any) -> None:
                if _guarding:
                    return self.guarded._run(self, shape, stream, args)
                return unguarded(shape, stream, *args)

            return self._gpu.bind(shape, stream, _guarding, general)

        def launch(*args: Any) -> None:
            tell_once()
            run_simulated(self, shape, stream, args)

        return launch

    def _until(self, config: Any, expired: object, afterwards: Launcher) -> Launcher:
        """A launcher that hands over to `afterwards` once `expired` is true, or at once if that is as fast."""
        if _guarding or not defaults.on_gpu():
            return afterwards
        grid, block, shared, stream = split_config(self.name, config)
        return self._gpu.bind(self._shape(grid, block, shared), stream, expired, afterwards)

    def _covering(self, n: int, shared: int) -> tuple[int, int]:
        """The grid and the block of `forall`."""
        count = n if type(n) is int and n > 0 else whole_number(self.name, "number of threads", n, 0)
        block = self._best_block_with(shared) if shared else self._best_block
        return -(-count // block), block

    def _best_block_with(self, shared: int) -> int:
        dynamic = whole_number(self.name, "dynamic shared memory", shared, 0)
        return _occupancy.best_block(self._code, self._library._record.code.arch, dynamic)

    def _check_only(self, *args: Any) -> None:
        self._choose(args, defaults.on_gpu())._signature.pack(args, memory_for(defaults.on_gpu()))

    @cached_property
    def _best_block(self) -> int:
        return _occupancy.best_block(self._code, self._library._record.code.arch)

    @cached_property
    def _quick_signature(self) -> Signature:
        return signatures.kernel_signature(self._code, self._library._record.fragments, layouts=False)

    @cached_property
    def _signature(self) -> Signature:
        signature = signatures.kernel_signature(self._code, self._library._record.fragments)
        return replace(signature, stores=self._store_through)

    def _store_through(self, parameter: int, offset: int, depth: int) -> Store:
        if defaults.on_gpu():
            link_ptx_early_for(self.name)
        return self._library._stores.through_parameter(self._code.symbol, parameter, offset, depth)

    def _variable_arrays(self, memory: Memory) -> list[ArrayView] | None:
        """Reads again the other libraries' arrays that variables point to, and gives those that it can write.

        None if there are no such arrays.
        """
        library = self._library
        if not (assigned := (library._owner or library).globals._foreign_arrays(memory)):
            return None
        return [
            array.array
            for name, array in assigned
            if array.array.note_write and name in library.globals and self._can_write(name, array)
        ]

    def _can_write(self, variable: str, array: ArrayArgument) -> bool:
        symbol = self._library.globals._symbols[variable][0]
        store = self._library._stores.through_variable(self._code.symbol, symbol, array.offset or 0, array.depth)
        return store.counts(array.is_const)

    @cached_property
    def _checked_signature(self) -> Signature:
        """The signature, for a launch. The user is told once of what it cannot check."""
        unknown = [str(number) for number, slot in enumerate(self._signature.slots, 1) if slot.type.kind == "opaque"]
        if unknown:
            message = (
                f"{self.name}: the type of parameter {', '.join(unknown)} is unknown, so only sizes are checked. "
                "Pass NumPy scalars, and arrays of the right dtype."
            )
            warnings.warn(message, RtcxWarning, stacklevel=2)
        return self._signature

    @cached_property
    def _syncs_the_grid(self) -> bool:
        image = self._library._record
        if len(image.fragments) == len(image.parts) and not any(map(may_sync_grid, image.fragments)):
            return False
        try:
            return bool(_READS_GRID_BARRIER.search(self.ptx))
        except LinkError:
            return False

    @cached_property
    def _gpu(self) -> GpuKernel:
        places = self._library._record.source_map
        if "malloc" in self._library._record.code.functions:
            heap_users.add(self.name)
        tag = KernelTag(self.name, places.file_name, places.place)
        gpu = GpuKernel(
            self._checked_signature, tag, self._library._record.code.prints, self._place_on, self._variable_arrays
        )
        self._library.globals._on_foreign_array.append(gpu.leave_fast_path)
        return gpu

    def _place_on(self, device: Device) -> Placement:
        library, module = self._library._on(device)
        code = next((code for code in library._record.code.kernels if code.symbol == self._code.symbol), None)
        if code is None or code.params != self._code.params:
            raise LaunchError(f"{self.name} is missing, or has other parameters, when linked for {device.arch}.")
        borrowed = []
        if owner := self._library._owner:
            theirs = owner._on(device)[1]
            for variable, twin in owner.globals._twins(self._library):
                borrowed.append((theirs.variable(variable.symbol)[0], *module.variable(twin.symbol)))
        return Placement(module, code, tuple(borrowed))
