"""Widgets that keep up with the notebook without slowing its cells."""

from __future__ import annotations

from typing import Any

import traitlets

from rtcx_lab.notebook.session.workspace import Workspace
from rtcx_lab.notebook.widgets.widget import LabWidget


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
