"""Linked kernels, ready to launch."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from rtcx_lab.api.globals import Globals
from rtcx_lab.api.kernel import Kernel
from rtcx_lab.api.kernel_holder import KernelHolder, collision_notes
from rtcx_lab.api.kernel_table import KernelTable
from rtcx_lab.backends.cuda.driver import Device, enter_current_device
from rtcx_lab.backends.cuda.module import Module
from rtcx_lab.engine import defaults
from rtcx_lab.engine.linker.image import LinkedImage, ptx_modules, sass
from rtcx_lab.engine.linker.link import relink_for
from rtcx_lab.errors import Diagnostic, LaunchError, LinkError

if TYPE_CHECKING:
    from rtcx_lab.api.variable_values import VariableValues
    from rtcx_lab.backends.simulator.program import Program
    from rtcx_lab.launch.stores.analysis import Stores


class Library(KernelHolder):
    """Made by `rtcx.link`. Its code never changes; it has its own globals on each device."""

    _record: LinkedImage

    def __init__(self, image: LinkedImage, owner: Library | None = None, values: VariableValues | None = None) -> None:
        super().__init__(image)
        # A library made for one template instance works on the globals of the one it was asked of.
        self._owner = owner
        self._table = KernelTable(self)
        self._loaded: dict[int, tuple[Library, Module]] = {}
        self._simulated: Program | None = None
        self._starting_values = values
        self._started_on: set[int | None] = set()
        self._lock = threading.RLock()

    @property
    def arch(self) -> str:
        return str(self._record.arch)

    @property
    def kernels(self) -> Mapping[str, Kernel]:
        """By source name. Overloads share one entry."""
        return MappingProxyType(self._table.by_name)

    @cached_property
    def globals(self) -> Globals:
        """The `__device__` and `__constant__` variables, on the current device."""
        return Globals(self)

    @property
    def cubin(self) -> bytes:
        return self._record.cubin

    @property
    def ptx(self) -> str:
        return "\n".join(ptx_modules(self._record))

    @property
    def sass(self) -> str:
        return sass(self._record)

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """From the linker and the ABI check, and the notes on each kernel."""
        notes = (note for kernel in self._table.kernels for note in kernel.notes)
        return (*self._record.diagnostics, *collision_notes(self), *notes)

    @property
    def handle(self) -> Any:
        """The driver's `CUmodule` on the current device. It is valid while this library is alive."""
        self._require_gpu()
        return self._on(enter_current_device())[1].handle

    def __getitem__(self, name: str) -> Kernel:
        return self._table.find(name)

    def __repr__(self) -> str:
        return f"<Library {self.name}: {self._record.arch}, kernels {', '.join(self._kernel_names()) or 'none'}>"

    def _kernel_names(self) -> Collection[str]:
        return self._table.by_name

    def _require_gpu(self) -> None:
        if not defaults.on_gpu():
            raise LaunchError(f"'{self.name}' has no driver handle: there is no GPU in use.")

    @cached_property
    def _stores(self) -> Stores:
        from rtcx_lab.launch.stores.analysis import Stores

        try:
            return Stores(ptx_modules(self._record))
        except LinkError:
            return Stores([])

    def _program(self) -> Program:
        from rtcx_lab.backends.simulator.program import Program

        with self._lock:
            if self._simulated is None:
                try:
                    self._simulated = Program(ptx_modules(self._record), self._record.source_map.user_file)
                except LinkError as error:
                    raise LaunchError(f"The simulator runs PTX. {error}") from None
            self._set_starting_values()
            return self._simulated

    def _on(self, device: Device) -> tuple[Library, Module]:
        """This library, or its relink for another architecture, and that code loaded on the device."""
        with self._lock:
            if device.index not in self._loaded:
                library = self if self._record.arch.runs_on(device.arch) else self._relinked(device)
                self._loaded[device.index] = library, Module(self.name, library.cubin, device)
            self._set_starting_values()
            return self._loaded[device.index]

    def _set_starting_values(self) -> None:
        """An unpickled library gets its values on each device that it uses, so a worker can choose its GPU later."""
        if self._starting_values is None:
            return
        place = enter_current_device().index if defaults.on_gpu() else None
        with self._lock:
            if place not in self._started_on:
                self._started_on.add(place)
                try:
                    self._starting_values.write_to(self)
                except BaseException:
                    self._started_on.remove(place)
                    raise

    def _relinked(self, device: Device) -> Library:
        try:
            return Library(relink_for(self._record, device.arch))
        except LinkError as error:
            raise LaunchError(
                f"'{self.name}' was linked for {self._record.arch}, and {device.name} is {device.arch}. {error}"
            ) from None
