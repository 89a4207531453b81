"""What fragments and libraries share: how they were built, and finding a kernel by attribute."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from rtcx_lab import _service
from rtcx_lab.api.copying import CopiedAsItself
from rtcx_lab.engine.cache.cache import Built, CacheState
from rtcx_lab.errors import Diagnostic, LinkError, UnknownNameError

if TYPE_CHECKING:
    from rtcx_lab.api.kernel import Kernel

Value = TypeVar("Value")


class unless_kernel(Generic[Value]):
    """A property that yields to a kernel of its name, so that adding it breaks no program."""

    def __init__(self, getter: Callable[[Any], Value]) -> None:
        self._getter = getter
        self.__doc__ = getter.__doc__

    def __get__(self, holder: KernelHolder | None, owner: type | None = None) -> Value:
        name = self._getter.__name__
        found: Any = (
            self if holder is None else holder[name] if name in holder._kernel_names() else self._getter(holder)
        )
        return found  # type: ignore[no-any-return]


class KernelHolder(CopiedAsItself):
    _built: Built
    _meta: dict[str, Any]
    _seconds: float

    @property
    def cache_state(self) -> CacheState:
        return self._built.state

    @unless_kernel
    def cache_reason(self) -> str | None:
        """Why the cache missed. None on a hit."""
        return self._built.reason

    @cached_property
    def timings(self) -> Mapping[str, float]:
        """Seconds: the `total` of the call that made this object and, on a miss, each stage."""
        stages = self._meta["timings"] if self._built.state == "miss" else {}
        return MappingProxyType({**stages, "total": self._seconds})

    @unless_kernel
    def inspect(self) -> Callable[..., Any]:
        """`inspect()` gives the inspector, and `inspect(other)` opens it on the difference from `other`."""
        return partial(_service("Inspector"), self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return dict(_service("card_bundle")(self))

    def __getitem__(self, name: str) -> Kernel:
        raise NotImplementedError

    def _kernel_names(self) -> Collection[str]:
        """Cheap to find, and perhaps not all."""
        raise NotImplementedError

    def __getattr__(self, name: str) -> Kernel:
        # IPython and NumPy probe for many names, and none of them may start a link.
        if hasattr(type(self), name):
            found: Kernel = object.__getattribute__(self, name)
            return found
        if name.startswith("_") and (name.startswith("__") or not vars(self) or name not in self._kernel_names()):
            raise AttributeError(name)
        try:
            kernel = vars(self)[name] = self[name]
        except LinkError as error:
            if name in self._kernel_names():
                raise
            known = ", ".join(self._kernel_names()) or "none"
            raise UnknownNameError(f"{self!r} has no attribute or kernel {name!r}. Its kernels: {known}.") from error
        return kernel

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(
                f"A {type(self).__name__} cannot be changed. Device variables are in .globals[{name!r}]."
            )
        object.__setattr__(self, name, value)

    def __contains__(self, name: object) -> bool:
        return name in self.kernels  # type: ignore[operator]

    # Without this, `__getitem__` would make Python try the indices 0, 1, 2...
    __iter__ = None

    def __dir__(self) -> Iterable[str]:
        return {*super().__dir__(), *filter(str.isidentifier, self._kernel_names())}

    def _ipython_key_completions_(self) -> list[str]:
        return list(self._kernel_names())


def collision_notes(holder_type: type, label: str, names: Iterable[str]) -> list[Diagnostic]:
    hidden = (n for n in names if hasattr(holder_type, n) and not isinstance(getattr(holder_type, n), unless_kernel))
    return [Diagnostic("note", f'{label}.{name} is an attribute: the kernel is {label}["{name}"]') for name in hidden]
