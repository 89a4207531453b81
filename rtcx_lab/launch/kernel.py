"""One kernel of an executable, as the back ends see it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rtcx_lab.cxx.type_text import parse_function
from rtcx_lab.engine.advice import occupancy
from rtcx_lab.engine.compiler.views import may_sync_grid
from rtcx_lab.engine.linker.image import ptx_modules, sass
from rtcx_lab.engine.linker.link import link_ptx_early_for
from rtcx_lab.engine.toolchain.listings import ptx_of_kernel, sass_of_kernel
from rtcx_lab.errors import ArgumentError, LinkError, warn_user
from rtcx_lab.formats.cubin import KernelCode
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.launch.addresses import Spans
from rtcx_lab.launch.arguments import Signature
from rtcx_lab.launch.arrays import ArrayView, Memory
from rtcx_lab.launch.backend import Backend
from rtcx_lab.launch.records import ArrayArgument, LaunchShape, PackedArguments
from rtcx_lab.launch.shapes import launch_shape, whole_number
from rtcx_lab.launch.signatures import kernel_signature
from rtcx_lab.launch.stores.kinds import Store
from rtcx_lab.launch.texture_layout import TextureHandle

if TYPE_CHECKING:
    from rtcx_lab.launch.executable import Executable

# A cooperative launch passes the grid barrier's address in these registers.
_READS_GRID_BARRIER = re.compile(r"%envreg[12]\b")
_TEXTURE_PTX = re.compile(r"(?:^|[\s{;])(?:tex|tld4|txq|suld|sust|sured|suq)\.")
_TEXTURE_SASS = re.compile(r"\s(?:TEX|TLD4?|TXD|TXQ|SULD|SUST|SUATOM|SURED)[.\s]")


class LinkedKernel:
    def __init__(self, executable: Executable, code: KernelCode) -> None:
        self.executable = executable
        self.image = executable.image
        self.code = code
        self.identity = demangle(code.symbol)
        self.name = parse_function(self.identity).name
        self.public: Any = None
        """The object that the user holds. A launch only passes it on, in its result."""

    @cached_property
    def quick_signature(self) -> Signature:
        """Costs no compile, so a struct may be known by its name alone."""
        return kernel_signature(self.code, self.image.fragments, layouts=False)

    @cached_property
    def signature(self) -> Signature:
        return replace(kernel_signature(self.code, self.image.fragments), stores=self._store_through)

    @cached_property
    def launch_signature(self) -> Signature:
        """The signature. Its first use warns of any parameter that cannot be checked."""
        unknown = [str(number) for number, slot in enumerate(self.signature.slots, 1) if slot.type.kind == "opaque"]
        if unknown:
            warn_user(
                f"{self.name}: the type of parameter {', '.join(unknown)} is unknown, so only sizes are checked. "
                "Pass NumPy scalars, and arrays of the right dtype."
            )
        return self.signature

    @cached_property
    def ptx(self) -> str:
        return ptx_of_kernel(ptx_modules(self.image), self.code.symbol)

    @cached_property
    def sass(self) -> str:
        return sass_of_kernel(sass(self.image), self.code.symbol)

    @cached_property
    def best_block(self) -> int:
        """The block size with the best occupancy."""
        return occupancy.best_block(self.code, self.image.code.arch)

    @cached_property
    def syncs_the_grid(self) -> bool:
        fragments = self.image.fragments
        if len(fragments) == len(self.image.parts) and not any(map(may_sync_grid, fragments)):
            return False
        try:
            return bool(_READS_GRID_BARRIER.search(self.ptx))
        except LinkError:
            return False

    @cached_property
    def has_texture_instructions(self) -> bool:
        try:
            return bool(_TEXTURE_PTX.search(self.ptx))
        except LinkError:
            return bool(_TEXTURE_SASS.search(self.sass))

    def shape(self, grid: Any, block: Any, shared: Any, cluster: Any = None, cooperative: bool = False) -> LaunchShape:
        """Checks a launch's configuration against the kernel."""
        return launch_shape(self.name, self.code, grid, block, shared, cluster, cooperative or self.syncs_the_grid)

    def covering_shape(self, threads: Any, shared: Any) -> LaunchShape | None:
        """Returns the shape for `forall`, or None for no threads."""
        count, block = whole_number(self.name, "number of threads", threads, 0), self.best_block
        if shared:
            dynamic = whole_number(self.name, "dynamic shared memory", shared, 0)
            block = occupancy.best_block(self.code, self.image.code.arch, dynamic)
        return self.shape(-(-count // block), block, shared) if count else None

    def variable_arrays(self, backend: Backend, memory: Memory) -> list[ArrayView] | None:
        """Reads again the other libraries' arrays that variables point to, and returns those that it can write.

        Returns None if variables point to no such array.
        """
        if not (assigned := self.executable.root.variables.foreign_arrays(backend, memory)):
            return None
        return [array.array for name, array in assigned if array.array.note_write and self._can_write(name, array)]

    def textures(self, arguments: PackedArguments, backend: Backend | None) -> list[TextureHandle]:
        """Returns the textures and surfaces in the arguments and the variables, each once."""
        arrays, variables = arguments.arrays, self.executable.root.variables
        if backend and variables.has_held_arrays:
            arrays += tuple(array for held in variables.assigned(backend).values() for array in held)
        handles = {array.texture: array for array in arrays if array.texture}
        for handle, surface in handles.items():
            if handle.layout.is_surface:
                self._check_unshared(surface, arrays)
        return list(handles)

    def _check_unshared(self, surface: ArrayArgument, arrays: Sequence[ArrayArgument]) -> None:
        """On a GPU a surface is a copy, which would hide writes to its array, and then overwrite them."""
        own = Spans([surface.array.bounds])
        for other in arrays:
            reads_a_copy = other.texture and other.is_const and not other.texture.layout.is_fetched
            if other.texture != surface.texture and not reads_a_copy and own.overlap(other.array.bounds):
                raise ArgumentError(
                    f"{self.name}: the surface {surface.name} and {other.name} share memory, and a write to one "
                    "would not show in the other. Pass a copy for one of them.",
                    symbol=self.name,
                )

    def _can_write(self, variable: str, array: ArrayArgument) -> bool:
        if array.texture:
            return not array.is_const
        if not (symbols := self.executable.variables.symbols.get(variable)):
            return False
        store = self.executable.stores.through_variable(self.code.symbol, symbols[0], array.offset or 0, array.depth)
        return store.counts(array.is_const)

    def _store_through(self, parameter: int, offset: int, depth: int) -> Store:
        link_ptx_early_for(self.name)
        return self.executable.stores.through_parameter(self.code.symbol, parameter, offset, depth)
