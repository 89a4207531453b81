"""Puts an NVTX range around each cell that builds, launches or annotates something."""

from __future__ import annotations

import threading
from typing import Any

from rtcx_lab.tracing import ranges as _tracing

_MAX_CODE = 80


class CellRanges(threading.local):
    """Holds the running cell's range. It is per thread, because subshells run cells on their own threads."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._cell: _tracing.Cell | None = None
        self._info: Any = None

    def cell_started(self, info: Any) -> None:
        # Magics such as %%capture run their body as a cell within the cell.
        if self._info is not None and not info.store_history:
            return
        self.close()
        self._info = info
        first_line = (info.raw_cell or "").lstrip()[:_MAX_CODE].partition("\n")[0].rstrip() if info else ""
        self._cell = _tracing.Cell(lambda: str(self._shell.displayhook.prompt_count), first_line)

    def cell_ended(self, result: Any) -> None:
        if result is None:
            self.close()
        elif self._info is None or result.info is self._info or result.info is None:
            self.close(result.error_before_exec or result.error_in_exec)

    def close(self, error: BaseException | None = None) -> None:
        cell, self._cell, self._info = self._cell, None, None
        if cell:
            cell.close(error)
