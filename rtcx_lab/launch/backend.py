"""The interface that CUDA, the guard and the simulator implement."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from rtcx_lab.launch.arrays import Memory
from rtcx_lab.launch.records import LaunchShape

if TYPE_CHECKING:
    from rtcx_lab.launch.executable import Executable
    from rtcx_lab.launch.kernel import LinkedKernel

Launcher = Callable[..., Any]


class Backend(Protocol):
    @property
    def on_gpu(self) -> bool: ...

    def device(self) -> int | None:
        """Returns the current GPU's index, or None for the simulator. Each has its own device variables."""

    def memory(self, stream: Any = None) -> Memory:
        """Returns the reader of the arrays for one launch on `stream`."""

    def load(self, executable: Executable) -> LoadedImage:
        """Returns the executable on this back end. The code is loaded when it is first used."""

    def empty_result(self, kernel: LinkedKernel) -> Any:
        """Returns the result of a launch of no threads."""

    def synchronize(self) -> None:
        """Waits for the launches so far, and raises `KernelFault` if one failed."""


class VariableStorage(Protocol):
    def variable(self, symbol: str, /) -> tuple[int, int]:
        """Returns a variable's address and size."""

    def read_global(self, symbol: str, /) -> bytes: ...
    def write_global(self, symbol: str, data: bytes, /) -> None: ...


class LoadedImage(VariableStorage, Protocol):
    def bind(self, kernel: LinkedKernel, shape: LaunchShape, stream: Any) -> Launcher:
        """Returns a function that checks its arguments and launches the kernel."""


@dataclass
class GeneralImage:
    """A `LoadedImage` whose variables are in `storage()`, and whose launches call `launch`."""

    storage: Callable[[], VariableStorage]
    launch: Callable[[LinkedKernel, LaunchShape, Any, Sequence[Any]], Any]

    def bind(self, kernel: LinkedKernel, shape: LaunchShape, stream: Any) -> Launcher:
        return lambda *args: self.launch(kernel, shape, stream, args)

    def variable(self, symbol: str) -> tuple[int, int]:
        return self.storage().variable(symbol)

    def read_global(self, symbol: str) -> bytes:
        return self.storage().read_global(symbol)

    def write_global(self, symbol: str, data: bytes) -> None:
        self.storage().write_global(symbol, data)
