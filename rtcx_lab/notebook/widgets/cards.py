"""Shows cards under cells. Each name keeps one widget, however often its cell is run."""

from __future__ import annotations

import secrets
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from IPython.display import publish_display_data

from rtcx_lab.api.fragment import Fragment
from rtcx_lab.api.kernel import Kernel
from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook.session.cells import BuildCell, FragmentCell
from rtcx_lab.notebook.session.live import live, origin_of
from rtcx_lab.notebook.widgets.display import bundle, has_front_end
from rtcx_lab.notebook.widgets.squiggles import squiggles
from rtcx_lab.views.card import Card, build_card, failure_card, kernel_card, warnings_card
from rtcx_lab.views.card_forms import as_html, as_text

if TYPE_CHECKING:
    from rtcx_lab.notebook.widgets.card_widget import CardWidget, Describe

_just_shown: weakref.WeakSet[Fragment] = weakref.WeakSet()


@dataclass
class _Output:
    display_id: str
    cell_id: str | None
    card: Card


class Cards:
    def __init__(self) -> None:
        self._widgets: dict[tuple[type, str], CardWidget] = {}
        self._outputs: dict[tuple[type, str], _Output] = {}

    def show(self, cell: BuildCell, quiet: bool) -> None:
        if quiet or not has_front_end():
            card = warnings_card(cell.current()) if quiet else _describe(cell, None, True)
            self._publish(cell, card, None)
            return
        from rtcx_lab.notebook.widgets.card_widget import CardWidget

        if (widget := self._widgets.get(_key(cell))) and widget.comm:
            widget.refresh()
        else:
            widget = self._widgets[_key(cell)] = CardWidget(live(cell), partial(_describe, cell, None), cell).kept()
        self._publish(cell, widget.card, widget)

    def show_unnamed(self, cell: FragmentCell, quiet: bool) -> None:
        """Show the card of an unnamed fragment. It is also the cell's result, which then shows as one line."""
        fragment = cell.current()
        if card := warnings_card(fragment) if quiet else build_card(fragment):
            publish_display_data(_bundle(fragment, lambda _: card, None, squiggles(card.messages, cell)))
        _just_shown.add(fragment)

    def show_failure(self, cell: BuildCell, error: RtcxError) -> bool:
        """Show the error's diagnostics as a card, and return whether it did. A terminal has them in the traceback."""
        has_messages = bool(getattr(error, "diagnostics", ()))
        card = failure_card(cell.name, error, traceback_follows=True) if has_messages and has_front_end() else None
        self._publish(cell, card, None)
        return card is not None

    def close(self) -> None:
        while self._widgets:
            self._widgets.popitem()[1].close()

    def _publish(self, cell: BuildCell, card: Card | None, widget: CardWidget | None) -> None:
        earlier = self._outputs.pop(_key(cell), None)
        if earlier and (earlier.cell_id is None or earlier.cell_id != cell.cell_id):
            # Another cell has taken the name, and the widget with it.
            old = replace(earlier.card, facts=(*earlier.card.facts, "since replaced"))
            data = bundle(as_text(old), as_html(old))
            publish_display_data(data, transient={"display_id": earlier.display_id}, update=True)
        if card is None:
            return
        data = bundle(as_text(card), widget.html if widget else as_html(card), widget, squiggles(card.messages, cell))
        if widget is None:
            publish_display_data(data)
        else:
            output = self._outputs[_key(cell)] = _Output(secrets.token_hex(8), cell.cell_id, card)
            publish_display_data(data, transient={"display_id": output.display_id})


def card_bundle(subject: Any) -> dict[str, Any]:
    """Return the MIME bundle of a fragment, a library or a kernel, plain or live."""
    if subject in _just_shown:
        _just_shown.remove(subject)
        return {"text/plain": repr(subject)}
    if (origin := origin_of(subject)) is None:
        card = kernel_card(subject) if isinstance(subject, Kernel) else build_card(subject)
        return _bundle(subject, lambda _: card, None)
    cell, kernel = origin
    try:
        cell.current()
    except RtcxError as error:
        failure = failure_card(cell.name, error)
        return bundle(as_text(failure), as_html(failure))
    return _bundle(subject, partial(_describe, cell, kernel), cell)


def _bundle(subject: Any, describe: Describe, cell: BuildCell | None, marks: Sequence[Any] = ()) -> dict[str, Any]:
    if not has_front_end():
        card = describe(True)
        return bundle(as_text(card), as_html(card))
    from rtcx_lab.notebook.widgets.card_widget import CardWidget

    widget = CardWidget(subject, describe, cell)
    return bundle(as_text(widget.card), widget.html, widget, marks)


def _describe(cell: BuildCell, kernel: str | None, notes: bool) -> Card:
    """Return a live object's card. A stale build is marked as such, and not rebuilt."""
    if cell.failure or cell.latest is None:
        return replace(failure_card(cell.name, cell.failure), stale=cell.stale())
    try:
        card = (
            kernel_card(cell.latest[kernel], cell.previous) if kernel else build_card(cell.latest, cell.previous, notes)
        )
    except RtcxError as error:  # the kernel was edited away
        return failure_card(kernel or cell.name, error)
    return replace(card, stale=reason) if (reason := cell.stale()) else card


def _key(cell: BuildCell) -> tuple[type, str]:
    return type(cell), cell.name
