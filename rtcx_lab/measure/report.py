"""The exports that a comparison and a sweep share."""

from __future__ import annotations

import json
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from rtcx_lab.errors import RtcxError
from rtcx_lab.util.tables import FORMAT_VERSION, Table

ExportPath = str | os.PathLike[str] | None


class Report(ABC):
    def to_markdown(self, path: ExportPath = None) -> str:
        """Returns the table as Markdown. Like the other exports, it also writes it to `path` if one is given."""
        return _exported("\n".join([self._table().markdown(), *self._footer()]) + "\n", path)

    def to_csv(self, path: ExportPath = None) -> str:
        """Returns the table as CSV, with times in seconds and percentages as fractions."""
        return _exported(self._numbers().csv(), path)

    def to_json(self, path: ExportPath = None) -> str:
        """Returns the results as JSON, with every sample."""
        document = {"format": f"rtcx-lab {type(self).__name__.lower()}", "version": FORMAT_VERSION, **self._document()}
        return _exported(json.dumps(document, ensure_ascii=False, allow_nan=False) + "\n", path)

    @abstractmethod
    def _table(self) -> Table:
        """Returns the rows as people read them, with the status last."""

    @abstractmethod
    def _footer(self) -> list[str]:
        """Returns a line on the conditions, and then any warnings."""

    @abstractmethod
    def _numbers(self) -> Table: ...

    @abstractmethod
    def _document(self) -> dict[str, Any]: ...


def _exported(text: str, path: ExportPath) -> str:
    """Return the text, after writing it to `path` if there is one."""
    if path is not None:
        try:
            Path(os.path.expanduser(path)).write_text(text, encoding="utf-8")
        except OSError as error:
            raise RtcxError(f"Cannot write {os.fspath(path)}: {error.strerror}.") from None
    return text
