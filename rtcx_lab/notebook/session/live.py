"""Fragments, libraries and kernels that follow the notebook's edits. Each stands in for the plain one of the moment."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from rtcx_lab import _service
from rtcx_lab.api.copying import CopiedAsItself
from rtcx_lab.api.fragment import Fragment
from rtcx_lab.api.globals import ByName
from rtcx_lab.api.guarding.guarded import Guarded, Profiled
from rtcx_lab.api.kernel import Kernel, Launcher
from rtcx_lab.api.library import Library
from rtcx_lab.api.simulation import Simulation
from rtcx_lab.errors import RtcxError, UnknownNameError
from rtcx_lab.notebook.session.cells import FragmentCell, LinkCell
from rtcx_lab.util.settings import settings

if TYPE_CHECKING:
    from rtcx_lab.notebook.session.workspace import Workspace

_MAX_LAUNCHERS = 256


class _Live(CopiedAsItself):
    _plain_type: type

    def __init__(self, cell: FragmentCell | LinkCell) -> None:
        self._cell = cell

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` takes it for the plain kind."""
        return self._plain_type

    def __reduce__(self) -> tuple[Any, ...]:
        """As the plain object of this moment: another process has no cell to follow."""
        return copy.copy, (self.snapshot(),)  # type: ignore[attr-defined]

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return dict(_service("card_bundle")(self))

    def _inspect(self, other: Any = None) -> Any:
        return _service("Inspector")(self, other)


class _LiveHolder(_Live):
    def snapshot(self) -> Any:
        """The plain object of this moment. Later edits leave it alone."""
        return self._cell.ready()

    @property
    def previous(self) -> Any:
        """The plain object from before the last change."""
        return self._cell.ready_previous()

    @property
    def kernels(self) -> Mapping[str, LiveKernel]:
        return MappingProxyType({name: self[name] for name in self._cell.current().kernels})

    @property
    def globals(self) -> LiveGlobals:
        return LiveGlobals(self._cell)

    inspect = _Live._inspect

    def __getitem__(self, name: str) -> LiveKernel:
        self._cell.current()[name]
        kernels: dict[str, LiveKernel] = vars(self).setdefault("_kernels", {})
        return kernels.get(name) or kernels.setdefault(name, LiveKernel(self._cell, name))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and (name.startswith("__") or name not in self._kernel_names()):
            raise AttributeError(name)
        value = getattr(self.snapshot() if name == "handle" else self._cell.current(), name)
        if isinstance(value, Kernel):
            value = vars(self)[name] = self[name]
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            setattr(self._cell.current(), name, value)  # refuses, and says why
        object.__setattr__(self, name, value)

    def __contains__(self, name: object) -> bool:
        return name in self._cell.current()

    __iter__ = None

    def __dir__(self) -> Iterable[str]:
        return {*dir(self._cell.latest or self._plain_type), "snapshot", "previous"}

    def __repr__(self) -> str:
        try:
            return f"<live {repr(self._cell.current())[1:]}"
        except RtcxError:
            return f"<live {self._plain_type.__name__} {self._cell.name}: its last build failed>"

    def _snapshot(self) -> Any:
        return self._cell.current()

    def _kernel_names(self) -> list[str]:
        return list(self._cell.latest._kernel_names()) if self._cell.latest else []

    _ipython_key_completions_ = _kernel_names


class LiveFragment(_LiveHolder):
    """The fragment of a `%%cuda_fragment` cell, as that cell and its headers are now."""

    _plain_type = Fragment


class LiveLibrary(_LiveHolder):
    """The library of a `%%link` cell. It relinks when it is next used after an input has changed."""

    _plain_type = Library


class LiveKernel(_Live):
    """The kernel of this name in a live fragment or library."""

    _plain_type = Kernel

    def __init__(self, cell: FragmentCell | LinkCell, name: str) -> None:
        super().__init__(cell)
        self._key = name
        self._launchers: dict[Any, Launcher] = {}
        _retire_launchers_when_guarded(cell.workspace)

    def snapshot(self) -> Kernel:
        """The plain kernel of this moment. Later edits leave it alone."""
        return self._cell.ready()[self._key]

    _snapshot = snapshot
    inspect = _Live._inspect

    @property
    def previous(self) -> Kernel:
        """The plain kernel from before the last change."""
        return self._cell.ready_previous()[self._key]

    @property
    def simulate(self) -> Simulation:
        return Simulation(self)  # type: ignore[arg-type]

    @property
    def guarded(self) -> Guarded:
        return Guarded(self)  # type: ignore[arg-type]

    @property
    def profile(self) -> Profiled:
        return Profiled(self)  # type: ignore[arg-type]

    def __getitem__(self, config: Any) -> Launcher:
        try:
            return self._launchers[config]
        except KeyError:
            pass
        except TypeError:  # a list in it
            return self._following("__getitem__", config)
        workspace = self._cell.workspace
        with workspace.lock:
            following = self._following("__getitem__", config)
            launcher = self.snapshot()._until(config, self._cell.expired, following)
            if len(self._launchers) >= _MAX_LAUNCHERS:
                self._launchers.clear()
            elif not self._launchers:
                workspace.launcher_caches.append(self._launchers)
            self._launchers[config] = launcher
        return launcher

    def __call__(self, *args: Any, **named: Any) -> None:
        if named.keys() <= {"shared_mem", "stream"} and len(args) == 3 and isinstance(args[2], tuple):
            return self[args[0], args[1], named.get("shared_mem", 0), named.get("stream")](*args[2])
        return self.snapshot()(*args, **named)

    def forall(self, n: int, **named: Any) -> Launcher:
        return self._following("forall", n, **named)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.snapshot() if name == "handle" else self._cell.current()[self._key], name)

    def __dir__(self) -> Iterable[str]:
        return {*dir(Kernel), "snapshot", "previous"}

    def __repr__(self) -> str:
        try:
            return f"<live {repr(self._cell.current()[self._key])[1:]}"
        except RtcxError:
            return f"<live Kernel {self._key}: not in the last build of {self._cell.name}>"

    def _following(self, method: str, *config: Any, **named: Any) -> Launcher:
        """A launcher that can be kept: it looks for edits each time it is called."""

        def bind() -> tuple[Launcher, object]:
            with self._cell.workspace.lock:
                return getattr(self.snapshot(), method)(*config, **named), self._cell.expired

        plain, expired = bind()

        def launch(*args: Any) -> None:
            nonlocal plain, expired
            if expired:
                plain, expired = bind()
            plain(*args)

        return launch


@functools.cache
def _retire_launchers_when_guarded(workspace: Workspace) -> None:
    settings.observe(lambda _: workspace.edited(), "guard")


class LiveGlobals(ByName):
    """What is assigned here is assigned again after each relink, until it is deleted."""

    def __init__(self, cell: FragmentCell | LinkCell) -> None:
        self._cell = cell

    def __getitem__(self, name: str) -> Any:
        return self._cell.ready().globals[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._cell.assign(name, value)

    def __delitem__(self, name: str) -> None:
        try:
            self._cell.assignments.forget(name)
        except KeyError:
            raise UnknownNameError(f"{self._cell.name}.globals[{name!r}] was never assigned.") from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._cell.current().globals)

    def __len__(self) -> int:
        return len(self._cell.current().globals)

    def __repr__(self) -> str:
        return repr(self._cell.current().globals)

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)
