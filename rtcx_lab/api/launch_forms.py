"""The ways to write a launch that `kernel.simulate`, `kernel.guarded` and `kernel.profile` share."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from rtcx_lab.engine import defaults
from rtcx_lab.errors import ArgumentError, LaunchError
from rtcx_lab.launch.records import LaunchShape
from rtcx_lab.launch.shapes import split_config

if TYPE_CHECKING:
    from rtcx_lab.api.kernel import Kernel

Result = TypeVar("Result")


class LaunchForms(Generic[Result]):
    """A live kernel is looked up anew for each launch."""

    _attribute: str
    _options: str

    def __init__(self, kernel: Kernel, timeout: float) -> None:
        self._kernel = kernel
        self._timeout = timeout

    def __getitem__(self, config: Any) -> Callable[..., Result]:
        """`[grid, block]`, `[grid, block, shared]` or `[grid, block, shared, stream]`."""
        grid, block, shared, stream = split_config(self._kernel.name, config)
        return lambda *args: self._launch(grid, block, args, shared, stream)

    def forall(self, n: int, *, shared_mem: int = 0, stream: Any = None) -> Callable[..., Result]:
        """As `Kernel.forall`."""

        def launch(*args: Any) -> Result:
            kernel = self._choose(args)
            grid, block = kernel._covering(n, shared_mem)
            if not grid:
                return self._run_no_threads(kernel, args)
            return self._run(kernel, kernel._shape(grid, block, shared_mem), stream, args)

        return launch

    def __repr__(self) -> str:
        return f"<{self._kernel.name}.{self._attribute}: launch it with [grid, block](...)>"

    def _launch(
        self,
        grid: Any = None,
        block: Any = None,
        args: Any = None,
        shared_mem: int = 0,
        stream: Any = None,
        cluster: Any = None,
        cooperative: bool = False,
        **unknown: Any,
    ) -> Result:
        name = f"{self._kernel.name}.{self._attribute}"
        if unknown:
            raise ArgumentError(f"{name} has no option {next(iter(unknown))!r}. It takes {self._options}.")
        if not isinstance(args, tuple | list):
            raise ArgumentError(
                f"{name}: a launch needs a grid, a block and arguments. Write {name}[grid, block](x, ...), "
                f"{name}(timeout=5)[grid, block](x, ...) or {name}(grid, block, (x, ...))."
            )
        kernel = self._choose(args)
        return self._run(kernel, kernel._shape(grid, block, shared_mem, cluster, cooperative), stream, args)

    def _choose(self, args: Sequence[Any]) -> Kernel:
        return self._kernel._snapshot()._choose(args, defaults.on_gpu())

    def _seconds(self, timeout: Any) -> float:
        if timeout is None:
            return self._timeout
        if isinstance(timeout, bool) or not isinstance(timeout, numbers.Real) or not 0 < float(timeout) <= math.inf:
            raise LaunchError(f"{self._kernel.name}: timeout takes a positive number of seconds, not {timeout!r}.")
        return float(timeout)

    def _run(self, kernel: Kernel, shape: LaunchShape, stream: Any, args: Sequence[Any]) -> Result:
        raise NotImplementedError

    def _run_no_threads(self, kernel: Kernel, args: Sequence[Any]) -> Result:
        """The arguments are checked all the same."""
        raise NotImplementedError
