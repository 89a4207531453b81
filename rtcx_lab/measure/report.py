"""The exports that a comparison and a sweep share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from rtcx_lab.util.tables import ExportPath, Table, exported, json_text


class Report(ABC):
    def to_markdown(self, path: ExportPath = None) -> str:
        """Returns the table as Markdown. Like the other exports, it also writes it to `path` if one is given."""
        return exported("\n".join([self._table().markdown(), *self._footer()]) + "\n", path)

    def to_csv(self, path: ExportPath = None) -> str:
        """Returns the table as CSV, with times in seconds and percentages as fractions."""
        return exported(self._numbers().csv(), path)

    def to_json(self, path: ExportPath = None) -> str:
        """Returns the results as JSON, with every sample."""
        return exported(json_text(type(self).__name__.lower(), self._document()), path)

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
