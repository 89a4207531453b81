"""Measurements as text: quantities with units, and tables in Markdown, CSV and JSON."""

from __future__ import annotations

import csv
import io
import json
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rtcx_lab.errors import RtcxError

FORMAT_VERSION = 1
ExportPath = str | os.PathLike[str] | None

_MARKDOWN_MARKS = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def percent_text(fraction: float, sign: str = "") -> str:
    return f"{round(fraction, 4) + 0.0:{sign}.2%}"


def rate_text(rate: float, unit: str) -> str:
    power = min(5, max(0, math.floor(math.log10(float(f"{rate:.4g}")) / 3))) if rate > 0 else 0
    return f"{rate / 1000**power:.4g} {' kMGTP'[power].strip()}{unit}/s"


def label(value: object) -> str:
    """An axis value on one line."""
    if isinstance(value, tuple) and value and all(isinstance(size, int | np.integer) for size in value):
        return "×".join(map(str, value))
    return " ".join(str(getattr(value, "__name__", value) if callable(value) else value).split())


def point_text(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={label(value)}" for name, value in values.items())


def plain(value: object) -> Any:
    """An axis value as JSON can hold it."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    is_plain = value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else label(value)


def markdown(rows: Sequence[Sequence[str]], text_columns: Iterable[int] = ()) -> str:
    """The first row is the heading. Columns are padded, so that it also reads as plain text."""
    return pipe_table([[_MARKDOWN_MARKS.sub(r"\\\g<0>", cell) for cell in row] for row in rows], text_columns)


def pipe_table(rows: Sequence[Sequence[str]], text_columns: Iterable[int] = ()) -> str:
    left = set(text_columns)
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * width if i in left else "-" * (width - 1) + ":" for i, width in enumerate(widths)]
    padded = (
        [(cell.ljust if i in left else cell.rjust)(widths[i]) for i, cell in enumerate(row)]
        for row in [rows[0], rule, *rows[1:]]
    )
    return "".join(f"| {' | '.join(cells)} |\n" for cells in padded)


def csv_text(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [[*heading, "format_version"], *([*row, FORMAT_VERSION] for row in rows)]
    )
    return text.getvalue()


def json_text(kind: str, content: Mapping[str, Any]) -> str:
    document = {"format": f"rtcx-lab {kind}", "version": FORMAT_VERSION, **content}
    return json.dumps(document, ensure_ascii=False, allow_nan=False) + "\n"


def exported(text: str, path: ExportPath) -> str:
    if path is not None:
        try:
            Path(os.path.expanduser(path)).write_text(text, encoding="utf-8")
        except OSError as error:
            raise RtcxError(f"Cannot write {os.fspath(path)}: {error.strerror}.") from None
    return text
