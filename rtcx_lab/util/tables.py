"""Tables as text, Markdown and CSV. `views.html.table` draws one as HTML."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Container, Sequence
from typing import NamedTuple

FORMAT_VERSION = 1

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
