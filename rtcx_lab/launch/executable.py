"""A linked image, with the state that running it builds up."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from rtcx_lab.engine.linker.image import LinkedImage, ptx_modules
from rtcx_lab.errors import LinkError
from rtcx_lab.launch.backend import Backend
from rtcx_lab.launch.kernel import LinkedKernel
from rtcx_lab.launch.variables import Variables

if TYPE_CHECKING:
    from rtcx_lab.launch.stores.analysis import Stores

State = TypeVar("State")


class StartingValues(Protocol):
    def write_to(self, executable: Executable, backend: Backend) -> None: ...


class Executable:
    """Each one has its own device variables, unless it has an `owner`.

    An executable that was linked for a template instance works on the variables of the one that it was asked of.
    `wrap` makes the executable of a relink for another GPU.
    """

    def __init__(
        self,
        image: LinkedImage,
        wrap: Callable[[LinkedImage], Executable],
        owner: Executable | None = None,
        starting_values: StartingValues | None = None,
    ) -> None:
        self.image = image
        self.name = image.name
        self.wrap = wrap
        self.owner = owner
        self.root = owner or self
        """The executable whose variables its kernels use."""
        self.instances: list[Executable] = []
        self.kernels = sorted((LinkedKernel(self, code) for code in image.code.kernels), key=lambda k: k.identity)
        self.variables = Variables(self)
        self.starting_values = starting_values
        self.lock = threading.RLock()
        self._started_on: set[int | None] = set()
        self._states: dict[object, Any] = {}
        if owner:
            owner.instances.append(self)

    def state(self, make: Callable[[Executable], State]) -> State:
        """Returns a back end's own state for this executable. `make` is called once."""
        with self.lock:
            if make not in self._states:
                self._states[make] = make(self)
            state: State = self._states[make]
            return state

    def has_state(self, make: Callable[[Executable], object]) -> bool:
        return make in self._states

    def set_starting_values(self, backend: Backend) -> None:
        """Writes an unpickled library's values, once on each device, so that a worker can choose its GPU later."""
        if self.starting_values is None:
            return
        device = backend.device()
        with self.lock:
            if device not in self._started_on:
                self._started_on.add(device)
                try:
                    self.starting_values.write_to(self, backend)
                except BaseException:
                    self._started_on.remove(device)
                    raise

    @cached_property
    def stores(self) -> Stores:
        """Tells which pointers its kernels can store through."""
        from rtcx_lab.launch.stores.analysis import Stores

        try:
            return Stores(ptx_modules(self.image))
        except LinkError:
            return Stores([])
