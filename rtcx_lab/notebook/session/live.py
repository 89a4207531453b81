"""Fragments, libraries and kernels that follow the notebook's edits. Each stands in for the plain one of the moment."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

from rtcx_lab import _service
from rtcx_lab.api.copying import CopiedAsItself
from rtcx_lab.api.fragment import Fragment
from rtcx_lab.api.globals import ByName
from rtcx_lab.api.handles import linked_kernels
from rtcx_lab.api.kernel import Kernel
from rtcx_lab.api.library import Library
from rtcx_lab.backends.launch_syntax import Launchable, Resolved
from rtcx_lab.errors import RtcxError, UnknownNameError
from rtcx_lab.notebook.session.cells import FragmentCell, LinkCell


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


class LiveKernel(_Live, Launchable):
    """The kernel of this name in a live fragment or library."""

    _plain_type = Kernel

    def __init__(self, cell: FragmentCell | LinkCell, name: str) -> None:
        super().__init__(cell)
        self._key = name
        Launchable.__init__(self, name, self._resolved)

    def snapshot(self) -> Kernel:
        """The plain kernel of this moment. Later edits leave it alone."""
        return self._cell.ready()[self._key]

    _snapshot = snapshot
    inspect = _Live._inspect

    @property
    def previous(self) -> Kernel:
        """The plain kernel from before the last change."""
        return self._cell.ready_previous()[self._key]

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

    def _resolved(self) -> Resolved:
        with self._cell.workspace.lock:
            return Resolved(linked_kernels(self.snapshot()), self._cell.workspace.token, self._cell.expired)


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
