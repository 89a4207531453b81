"""The base classes of the widgets. Each also has a text and an HTML form, and is closed with its cell's output."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from pathlib import Path
from typing import Any, TypeVar

import anywidget
import traitlets
from IPython.core.getipython import get_ipython

from rtcx_lab.notebook.session.workspace import Workspace
from rtcx_lab.notebook.widgets.display import bundle

# A kernel is not told that an output was cleared, so past this many the oldest fall back to their HTML.
_MAX_OPEN = 128

Widget = TypeVar("Widget", bound="LabWidget")

_owners: dict[LabWidget, tuple[Hashable, Hashable]] = {}
_lock = threading.RLock()


def static_text(name: str) -> str:
    """Read a file of `static/`. Its scripts and styles are built from labextension/widgets."""
    return (Path(__file__).parent / "static" / name).read_text(encoding="utf-8")


class LabWidget(anywidget.AnyWidget):
    """Subclasses set `_esm` and `_css`, and implement `as_text` and `as_html`.

    A widget that a cell made is closed when a later run of that cell makes one. If it was made in reply to the browser,
    or is `kept()`, the code that made it must close it.
    """

    # A layout would be a second widget, with a comm of its own.
    layout = traitlets.Any(None).tag(sync=True)

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        if owner := _running_cell():
            with _lock:
                outdated = [other for other, (cell, run) in _owners.items() if cell == owner[0] and run != owner[1]]
                _owners[self] = owner
                outdated += list(_owners)[:-_MAX_OPEN]
            for widget in outdated:
                widget.close()

    def kept(self: Widget) -> Widget:
        """Keep the widget open until the caller closes it, and return it."""
        with _lock:
            _owners.pop(self, None)
        return self

    def close(self) -> None:
        self.kept()
        super().close()
        self.__dict__.pop("_repr_mimebundle_", None)  # ipywidgets hides it, but the static forms still serve

    def as_text(self) -> str:
        raise NotImplementedError

    def as_html(self) -> str:
        raise NotImplementedError

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:  # type: ignore[override]
        return bundle(self.as_text(), self.as_html(), self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


def _running_cell() -> tuple[Hashable, Hashable] | None:
    """Identify the running cell and this run of it. If the front end gives no cell ids, the cell's text serves."""
    shell = get_ipython()
    if shell is None:
        return "a script", None
    if not hasattr(shell, "kernel"):
        return shell.history_manager.input_hist_raw[-1] if shell.history_manager else "", shell.execution_count
    request = shell.kernel.get_parent("shell")
    if request.get("header", {}).get("msg_type") != "execute_request":
        return None
    return request.get("metadata", {}).get("cellId") or request["content"]["code"], request["header"]["msg_id"]


class ListeningWidget(LabWidget):
    """Until it is closed, `_follow` is called after each cell, and after a widget has built something."""

    _listeners = traitlets.Any(())  # `__del__` also calls `close` after a failed `__init__`

    def __init__(self, workspace: Workspace | None, **values: Any) -> None:
        self._listeners = workspace.listeners if workspace else []
        super().__init__(**values)
        self._listeners.append(self._follow)

    def close(self) -> None:
        if self._follow in self._listeners:
            self._listeners.remove(self._follow)
        super().close()

    def _follow(self) -> None:
        raise NotImplementedError


class FollowingWidget(ListeningWidget):
    """A widget that is marked `outdated` after each cell, and leaves slow work to `refresh`.

    The browser asks for a refresh once the widget is in view. A message `{"do": "x"}` first calls `_do_x(message)`.
    """

    outdated = traitlets.Bool().tag(sync=True)

    def __init__(self, workspace: Workspace | None, **values: Any) -> None:
        super().__init__(workspace, **values)
        self.on_msg(lambda _, message, buffers: self.act(message))

    def _follow(self) -> None:
        self.outdated = True

    def refresh(self) -> None:
        raise NotImplementedError

    def act(self, message: dict[str, Any]) -> None:
        if action := getattr(self, f"_do_{message.get('do')}", None):
            action(message)
        with self.hold_sync():
            self.outdated = False
            self.refresh()
