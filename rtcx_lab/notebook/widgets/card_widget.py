"""The live form of a card: it turns stale, follows a rebuild, and opens into the inspector."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import anywidget
import traitlets

from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook.session.cells import Cell
from rtcx_lab.notebook.widgets.widget import FollowingWidget, static_text
from rtcx_lab.views.card import Card
from rtcx_lab.views.card_forms import as_html, as_text

Describe = Callable[[bool], Card]
"""Returns the current card, with or without the advisory notes."""


class CardWidget(FollowingWidget):
    _esm = static_text("card.js")
    _css = static_text("card.css")

    html = traitlets.Unicode().tag(sync=True)
    can_open = traitlets.Bool().tag(sync=True)
    problem = traitlets.Unicode().tag(sync=True)
    inspector = anywidget.WidgetTrait().tag(sync=True)

    def __init__(self, subject: Any, describe: Describe, cell: Cell[Any] | None) -> None:
        self._subject, self._describe, self._cell = subject, describe, cell
        self._state = self._cell_state()
        self.card = describe(True)
        super().__init__(cell.workspace if cell else None, html=as_html(self.card), can_open=not self.card.failed)

    def refresh(self, notes: bool = True) -> None:
        build_was, self._state = self._state[0], self._cell_state()
        self.card = self._describe(notes)
        with self.hold_sync():
            self.html, self.can_open, self.outdated = as_html(self.card), not self.card.failed, not notes
        # An open inspector follows a new build. After a failed one it stays, marked out of date.
        if self.inspector and build_was is not self._state[0] and not self.card.failed:
            self.inspector.refresh()

    def close(self) -> None:
        if self.inspector:
            self.inspector.close()
        super().close()

    def _follow(self) -> None:
        if (state := self._cell_state()) != self._state:
            # Some notes take another link, which must not hold up the launch that relinked.
            self.refresh(notes=state[0] is self._state[0] and not self.outdated)

    def _cell_state(self) -> tuple[object, ...]:
        return (self._cell.latest, self._cell.failure, self._cell.stale()) if self._cell else (None,)

    def _do_toggle(self, message: dict[str, Any]) -> None:
        from rtcx_lab.notebook.widgets.inspector import Inspector

        was_open, self.inspector, self.problem = self.inspector, None, ""
        if was_open:
            was_open.close()
            return
        try:
            self.inspector = Inspector(self._subject).kept()
        except RtcxError as error:
            self.problem = str(error)
        if self._cell:
            self._state = self._cell_state()  # opening a stale card builds it
            self._cell.workspace.announce()

    def as_text(self) -> str:
        return as_text(self.card)

    def as_html(self) -> str:
        return self.html
