"""Tables as text, Markdown and CSV, and the other parts of an export. `views.html.table` draws one as HTML."""

from __future__ import annotations

import csv
import io
import json
import os
import re
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rtcx_lab.errors import RtcxError

FORMAT_VERSION = 1
ExportPath = str | os.PathLike[str] | None

_MARKDOWN_MARKS = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


class Table(NamedTuple):
    heading: Sequence[object]
    rows: Sequence[Sequence[object]]
    text_columns: Container[int] = ()
    """The indices of the columns that are aligned left. The others hold numbers."""

    def text(self) -> str:
        """Return aligned columns, with no rules and no final newline."""
        return "\n".join("  ".join(cells).rstrip() for cells in self._padded(0))

    def pipes(self) -> str:
        """Return aligned columns between `|` marks, with a rule under the heading."""
        heading, *rows = self._padded(3)
        rule = ["-" * (len(cell) - 1) + ("-" if i in self.text_columns else ":") for i, cell in enumerate(heading)]
        return "".join(f"| {' | '.join(cells)} |\n" for cells in (heading, rule, *rows))

    def markdown(self) -> str:
        """Return `pipes()`, with Markdown's marks in the cells escaped."""
        heading, *rows = ([_MARKDOWN_MARKS.sub(r"\\\g<0>", cell) for cell in row] for row in self._cells())
        return Table(heading, rows, self.text_columns).pipes()

    def csv(self) -> str:
        """Return CSV, with the format's version as the last column."""
        text = io.StringIO()
        lines = [[*self.heading, "format_version"], *([*row, FORMAT_VERSION] for row in self.rows)]
        csv.writer(text, lineterminator="\n").writerows(lines)
        return text.getvalue()

    def _cells(self) -> list[list[str]]:
        return [list(map(str, row)) for row in (self.heading, *self.rows)]

    def _padded(self, min_width: int) -> list[list[str]]:
        rows = self._cells()
        widths = [max(min_width, *map(len, column)) for column in zip(*rows, strict=True)]
        pads = [str.ljust if i in self.text_columns else str.rjust for i in range(len(widths))]
        return [[pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)] for row in rows]


def json_text(kind: str, content: Mapping[str, Any]) -> str:
    """Return a JSON export, which starts with its format's name and version."""
    document = {"format": f"rtcx-lab {kind}", "version": FORMAT_VERSION, **content}
    return json.dumps(document, ensure_ascii=False, allow_nan=False) + "\n"


def exported(text: str, path: ExportPath) -> str:
    """Return the text, after writing it to `path` if there is one."""
    if path is not None:
        try:
            Path(os.path.expanduser(path)).write_text(text, encoding="utf-8")
        except OSError as error:
            raise RtcxError(f"Cannot write {os.fspath(path)}: {error.strerror}.") from None
    return text
