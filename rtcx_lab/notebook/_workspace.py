"""One notebook's named fragments, headers and libraries."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from rtcx_lab.notebook._cells import FragmentCell, LinkCell


class Workspace:
    def __init__(self) -> None:
        self.fragments: dict[str, FragmentCell] = {}
        self.libraries: dict[str, LinkCell] = {}
        self.headers: dict[str, str] = {}
        self.header_lines_above: dict[str, int] = {}
        self.header_cells: dict[str, str | None] = {}
        self.running_cell: str | None = None
        """The front end's id for the cell that is running, if it gives one."""
        self.is_running = False
        """Whether a cell is. A widget's messages can arrive meanwhile, on another thread."""
        self.listeners: list[Callable[[], None]] = []
        """Called after each cell, and after a widget has built something."""
        self.lock = threading.RLock()
        self.epoch = 0
        """Rises whenever a build may have gone stale. It is all that a launch has to check."""
        self.runs = 0
        """Header files are checked once for each value of this."""
        self.header_edits = 0
        self.expired: list[bool] = []
        """Empty until the epoch ends. Generated launch code tests it, which is quicker than comparing epochs."""
        self.launcher_caches: list[dict[Any, Any]] = []
        """Emptied when the epoch ends."""

    def edited(self) -> None:
        with self.lock:
            self.epoch += 1
            self.expired.append(True)
            for cache in self.launcher_caches:
                cache.clear()
            self.expired, self.launcher_caches = [], []

    def cell_started(self) -> None:
        self.runs += 1
        self.edited()

    def disown(self, cell_id: str | None) -> None:
        """A cell that is run again defines only what it then defines: its fragment may have been renamed."""
        cells: list[FragmentCell | LinkCell] = [*self.fragments.values(), *self.libraries.values()]
        for cell in cells:
            if cell.cell_id == cell_id:
                cell.cell_id = None
        self.header_cells = {name: None if held == cell_id else held for name, held in self.header_cells.items()}

    def announce(self) -> None:
        for listener in list(self.listeners):
            listener()

    def fragment_cell(self, name: str) -> FragmentCell:
        return self.fragments.get(name) or self.fragments.setdefault(name, FragmentCell(self, name))

    def link_cell(self, name: str) -> LinkCell:
        return self.libraries.get(name) or self.libraries.setdefault(name, LinkCell(self, name))

    def set_header(self, name: str, text: str, lines_above: int) -> None:
        with self.lock:
            self.headers[name], self.header_lines_above[name] = text, lines_above
            self.header_cells[name] = self.running_cell
            self.header_edits += 1
            self.edited()
