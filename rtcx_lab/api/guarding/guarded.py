"""`kernel.guarded` and `kernel.profile`: the forms in which they are launched."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from rtcx_lab.api.launch_forms import LaunchForms
from rtcx_lab.engine import defaults
from rtcx_lab.errors import LaunchError
from rtcx_lab.launch.records import LaunchShape

if TYPE_CHECKING:
    from rtcx_lab.api.guarding.profile import Profile
    from rtcx_lab.api.kernel import Kernel

Check = Literal["memcheck", "racecheck"]

_GUARD_SECONDS = 10.0
# Nsight Compute runs a kernel many times, and restores its memory in between.
_PROFILE_SECONDS = 60.0


class Guarded(LaunchForms[None]):
    """`k.guarded[grid, block](*args)`, or `k.guarded(timeout=5, check="memcheck")[grid, block](*args)`."""

    _attribute = "guarded"
    _options = "timeout= and check="

    def __init__(self, kernel: Kernel, timeout: float = _GUARD_SECONDS, check: Check | None = None) -> None:
        super().__init__(kernel, timeout)
        self._check = check

    def __call__(self, *launch: Any, timeout: float | None = None, check: Check | None = None, **named: Any) -> Any:
        """Sets the options. Given a grid, a block and arguments too, it launches as `cupy.RawKernel` does."""
        if check not in (None, "memcheck", "racecheck"):
            raise LaunchError(f'{self._kernel.name}: check takes "memcheck" or "racecheck", not {check!r}.')
        guarded = Guarded(self._kernel, self._seconds(timeout), check or self._check)
        return guarded._launch(*launch, **named) if launch or named else guarded

    def _run_no_threads(self, kernel: Kernel, args: Sequence[Any]) -> None:
        kernel._check_only(*args)

    def _run(self, kernel: Kernel, shape: LaunchShape, stream: Any, args: Sequence[Any]) -> None:
        from rtcx_lab.api.guarding.launch import guard, simulate

        if defaults.on_gpu():
            guard(kernel, shape, stream, args, self._timeout, self._check)
        else:
            simulate(kernel, shape, stream, args, self._timeout, self._check)


class Profiled(LaunchForms["Profile"]):
    """`k.profile[grid, block](*args)`, or `k.profile(timeout=120)[grid, block](*args)`."""

    _attribute = "profile"
    _options = "timeout="

    def __init__(self, kernel: Kernel, timeout: float = _PROFILE_SECONDS) -> None:
        super().__init__(kernel, timeout)

    def __call__(self, *launch: Any, timeout: float | None = None, **named: Any) -> Any:
        """Sets the timeout. Given a grid, a block and arguments too, it launches as `cupy.RawKernel` does."""
        profiled = Profiled(self._kernel, self._seconds(timeout))
        return profiled._launch(*launch, **named) if launch or named else profiled

    def forall(self, n: int, *, shared_mem: int = 0, stream: Any = None) -> Callable[..., Profile]:
        """As `Kernel.forall`, for at least one thread."""
        return lambda *args: self._launch(*self._choose(args)._covering(n, shared_mem), args, shared_mem, stream)

    def _choose(self, args: Sequence[Any]) -> Kernel:
        if not defaults.on_gpu():
            raise LaunchError(
                f"{self._kernel.name}: profiling needs a GPU, and none is in use. "
                ".simulate[grid, block](...) counts memory requests, bank conflicts and divergence by line without one."
            )
        return super()._choose(args)

    def _run(self, kernel: Kernel, shape: LaunchShape, stream: Any, args: Sequence[Any]) -> Profile:
        from rtcx_lab.api.guarding.profile_launch import profile

        return profile(kernel, shape, stream, args, self._timeout)
