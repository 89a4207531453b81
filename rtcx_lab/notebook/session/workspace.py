"""One notebook's named fragments, headers and libraries."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import NamedTuple

from rtcx_lab.launch.token import Token
from rtcx_lab.notebook.session.cells import BuildCell, FragmentCell, LinkCell


class Header(NamedTuple):
    text: str
    lines_above: int
    cell_id: str | None


class Workspace:
    def __init__(self) -> None:
        self.fragments: dict[str, FragmentCell] = {}
        self.libraries: dict[str, LinkCell] = {}
        self._definitions: dict[str, list[Header]] = {}
        """For each header's name, its definition in each cell's last run. The last one is used."""
        self.withdrawn_headers: set[str] = set()
        """The headers that the running cell defined in its previous run."""
        self.running_cell: str | None = None
        """The front end's id for the cell that is running, if it gives one."""
        self.is_running = False
        """Whether a cell is running. A widget's messages can arrive meanwhile, on another thread."""
        self.listeners: list[Callable[[], None]] = []
        """Called after each cell, and after a widget has built something."""
        self.lock = threading.RLock()
        self.header_edits = 0
        self._token = Token()

    @property
    def token(self) -> Token:
        """The token that launchers test. It is retired whenever a build may have gone stale."""
        with self.lock:
            self._token = self._token.renewed()
            return self._token

    @property
    def headers(self) -> dict[str, Header]:
        return {name: made[-1] for name, made in self._definitions.items()}

    def edited(self) -> None:
        """Retire the token, so that each build checks its inputs when it is next used."""
        with self.lock:
            self._token.retire()

    def disown(self, cell_id: str | None) -> None:
        """Forget what a cell defined, before it runs again: its fragment or header may have been renamed."""
        cells: list[BuildCell] = [*self.fragments.values(), *self.libraries.values()]
        for cell in cells:
            if cell.cell_id == cell_id:
                cell.cell_id = None
        self.withdrawn_headers = self.withdraw_headers(cell_id) if cell_id is not None else set()

    def withdraw_headers(self, cell_id: str) -> set[str]:
        """Forget a cell's headers, so that they no longer hide files, and return their names."""
        with self.lock:
            names = {name for name, made in self._definitions.items() if any(h.cell_id == cell_id for h in made)}
            for name in names:
                self._replace_definitions(name, cell_id)
            return names

    def announce(self) -> None:
        for listener in list(self.listeners):
            listener()

    def set_header(self, name: str, text: str, lines_above: int) -> None:
        with self.lock:
            self._replace_definitions(name, self.running_cell, Header(text, lines_above, self.running_cell))

    def _replace_definitions(self, name: str, cell_id: str | None, *new: Header) -> None:
        others = [header for header in self._definitions.get(name, ()) if header.cell_id != cell_id]
        definitions = {**self._definitions, name: [*others, *new]}
        self._definitions = {name: made for name, made in definitions.items() if made}
        self.header_edits += 1
        self.edited()
