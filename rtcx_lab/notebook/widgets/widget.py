"""The base classes of the widgets. Each also has a text and an HTML form, and is closed with its cell's output."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import anywidget
import traitlets
from IPython.core.getipython import get_ipython

from rtcx_lab.notebook.session.jobs import JobQueue, current_job
from rtcx_lab.notebook.session.workspace import Workspace
from rtcx_lab.notebook.widgets.display import bundle, update_output

# A kernel is not told that an output was cleared, so past this many the oldest fall back to their HTML.
_MAX_OPEN = 128

Widget = TypeVar("Widget", bound="LabWidget")


class CellRun(NamedTuple):
    cell: Hashable
    run: Hashable


_owners: dict[LabWidget, CellRun] = {}
_displayed: set[LabWidget] = set()
_lock = threading.RLock()


def static_text(name: str) -> str:
    """Read a file of `static/`. Its scripts and styles are built from labextension/widgets."""
    return (Path(__file__).parent / "static" / name).read_text(encoding="utf-8")


class LabWidget(anywidget.AnyWidget):
    """Subclasses set `_esm` and `_css`, and implement `as_text` and `as_html`, which describe what is on screen.

    A message `{"do": "x"}` from the browser calls `_do_x(message)`, as a job that `{"do": "stop"}` interrupts.

    A widget that a cell made is closed when a later run of that cell makes one. If it was made in reply to the browser,
    or is `kept()`, the code that made it must close it.
    """

    # A layout would be a second widget, with a comm of its own.
    layout = traitlets.Any(None).tag(sync=True)
    _ipython_display_ = None  # that of ipywidgets 7 would leave out the HTML form

    busy = traitlets.Unicode().tag(sync=True)
    """What its jobs are doing, or an empty text."""
    saved = traitlets.Dict()
    """The output that the notebook stores for it."""

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        self._jobs = JobQueue(lambda text: setattr(self, "busy", text))
        self._has_changed = False
        self.on_msg(lambda _, message, buffers: self._receive(message))
        self.observe(lambda _: setattr(self, "_has_changed", True), [name for name in self.keys if name != "busy"])
        self.give_to(running_cell())

    def give_to(self, owner: CellRun | None) -> None:
        """Let a later run of this cell close the widget."""
        if owner:
            with _lock:
                outdated = [other for other, (cell, run) in _owners.items() if cell == owner.cell and run != owner.run]
                _owners[self] = owner
                outdated += list(_owners)[:-_MAX_OPEN]
            for widget in outdated:
                widget.close()

    def _receive(self, message: dict[str, Any]) -> None:
        if message.get("do") == "stop":
            self._jobs.stop()
        else:
            self.start(partial(self.act, message))

    def start(self, work: Callable[[], object]) -> None:
        """Run `work` as a job, which the widget shows and can stop."""

        def job() -> None:
            try:
                work()
            finally:
                self.save_output()

        self._jobs.submit(job)

    def act(self, message: dict[str, Any]) -> None:
        if action := getattr(self, f"_do_{message.get('do')}", None):
            action(message)

    @property
    def display_id(self) -> str | None:
        """The display id of its output, if it loses nothing by being drawn again."""
        return None

    def output(self) -> dict[str, Any]:
        """Return the MIME bundle that shows the widget."""
        return bundle(self.as_text(), self.as_html(), self)

    def new_output(self) -> dict[str, Any]:
        """Return the MIME bundle for an output that will follow the widget."""
        if self.comm is None:
            return self.output()
        self.save_output()
        _displayed.add(self)
        return dict(self.saved)

    def save_output(self) -> None:
        """Make the notebook's stored output what is now on screen."""
        if self.comm is None:
            return
        before, self.saved, self._has_changed = self.saved, self.output(), False
        if self in _displayed and self.saved != before:
            update_output(self.saved, self.display_id)

    def kept(self: Widget) -> Widget:
        """Keep the widget open until the caller closes it, and return it."""
        with _lock:
            _owners.pop(self, None)
        return self

    def close(self) -> None:
        self.kept()
        _displayed.discard(self)
        super().close()
        self.__dict__.pop("_repr_mimebundle_", None)  # ipywidgets hides it, but the static forms still serve

    def as_text(self) -> str:
        raise NotImplementedError

    def as_html(self) -> str:
        raise NotImplementedError

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:  # type: ignore[override]
        return self.new_output()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


def resend_outputs() -> None:
    """Bring a page that was reloaded, or not connected, up to date."""
    for widget in list(_displayed):
        update_output(widget.saved, None)


def running_cell() -> CellRun | None:
    """Identify the running cell and this run of it. If the front end gives no cell ids, the cell's text serves."""
    shell = get_ipython()
    if shell is None:
        return CellRun("a script", None)
    if current_job.get():
        return None
    if not hasattr(shell, "kernel"):
        history = shell.history_manager
        return CellRun(history.input_hist_raw[-1] if history else "", shell.execution_count)
    request = shell.kernel.get_parent("shell")
    if request.get("header", {}).get("msg_type") != "execute_request":
        return None
    return CellRun(request.get("metadata", {}).get("cellId") or request["content"]["code"], request["header"]["msg_id"])


class ListeningWidget(LabWidget):
    """Until it is closed, `_follow` is called after each cell, and after a widget has built something."""

    _listeners = traitlets.Any(())  # `__del__` also calls `close` after a failed `__init__`

    def __init__(self, workspace: Workspace | None, **values: Any) -> None:
        self._listeners = workspace.listeners if workspace else []
        super().__init__(**values)
        self._listeners.append(self._follow_and_save)

    def close(self) -> None:
        if self._follow_and_save in self._listeners:
            self._listeners.remove(self._follow_and_save)
        super().close()

    def _follow_and_save(self) -> None:
        self._follow()
        if self._has_changed:
            self.save_output()

    def _follow(self) -> None:
        raise NotImplementedError


class FollowingWidget(ListeningWidget):
    """A widget that is marked `outdated` after each cell, and leaves slow work to `refresh`.

    The browser asks for a refresh once the widget is in view. Every other message also ends in one.
    """

    outdated = traitlets.Bool().tag(sync=True)

    def _follow(self) -> None:
        self.outdated = True

    def refresh(self) -> None:
        raise NotImplementedError

    def act(self, message: dict[str, Any]) -> None:
        try:
            super().act(message)
        finally:
            # Cleared first, so that the browser does not ask again for a refresh that the user stopped.
            self.outdated = False
            self.refresh()
