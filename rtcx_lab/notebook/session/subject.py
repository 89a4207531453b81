"""Resolves what the user asked to inspect, plain or live, to a build, and notices when that is out of date."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from rtcx_lab.api.handles import record_of
from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook.session.cells import Cell
from rtcx_lab.notebook.session.live import origin_of
from rtcx_lab.views.inspector.inspection import Plain


class Subject:
    """An object's current build. A stale live object is rebuilt first, which raises if the build fails."""

    def __init__(self, given: Any) -> None:
        origin = origin_of(given)
        self.cell: Cell[Any] | None = origin.cell if origin else None
        self.previous: Plain | None = None
        if self.cell is None:
            if not isinstance(given, Plain):
                kind = type(given).__name__
                raise RtcxError(
                    f"The inspector shows a fragment, a library, a kernel, a trace or a profile, not {kind}."
                )
            self.plain: Plain = given
            return
        with self.cell.workspace.lock:
            self._build, self.previous = self.cell.current(), self.cell.previous
        self.plain = self._build
        if origin and (kernel := origin.kernel):
            self.plain = self._build[kernel]
            with suppress(RtcxError):  # the kernel is new
                self.previous = self.cell.previous and self.cell.previous[kernel]

    def outdated(self) -> str:
        """Return why a launch would no longer run this build, or an empty string. This never builds."""
        cell = self.cell
        if cell is None:
            return ""
        if cell.failure is not None or cell.latest is None:
            return f"the last build of {cell.name} failed"
        if record_of(cell.latest).key != record_of(self._build).key:
            return f"{cell.name} was built again"
        return cell.stale() or ""
