"""Reads the CUDA cells of a saved notebook. It runs nothing."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import NamedTuple

from rtcx_lab._magic_line import MagicLine, leading_name, parse_line
from rtcx_lab.engine._text import clean_source, decode
from rtcx_lab.errors import RtcxError

_MAGIC_CELL = re.compile(r"\s*%%cuda_(fragment|header)(?=\s|$)([^\n]*)\n?(.*)", re.DOTALL)
_PYTHON_VALUE = re.compile(r"\{[^{}]+\}|\$[A-Za-z_]\w*")


class FragmentCell(NamedTuple):
    line: MagicLine
    source: str


def read_cells(path: Path) -> tuple[dict[str, FragmentCell], dict[str, str]]:
    """The named fragments and the headers. Of two cells with one name the later wins, as after Run All."""
    lines: dict[tuple[str, str], tuple[int, str, str]] = {}
    for number, text in _code_cells(path):
        if cell := _MAGIC_CELL.fullmatch(text.removeprefix("\ufeff").replace("\r\n", "\n")):
            kind, line, source = cell.groups()
            name = leading_name(line) if kind == "fragment" else next(iter(parse_line(line).words), None)
            if name is not None:
                lines[kind, name] = number, line, source
    fragments, headers = {}, {}
    for (kind, name), (number, line, source) in lines.items():
        if value := _PYTHON_VALUE.search(re.sub(r"\s#.*", "", line)):
            raise RtcxError(
                f"{path}, cell {number}: {value[0]} is a Python value, and a build runs no Python. "
                "Write the value in the cell, or give the macro with -D or --matrix."
            )
        if kind == "header":
            headers[name] = clean_source(source, name)
        else:
            fragments[name] = FragmentCell(parse_line(line), source)
    if not fragments and not headers:
        raise RtcxError(f"{path} has no %%cuda_fragment cell with a name, and no %%cuda_header cell.")
    return fragments, headers


def _code_cells(path: Path) -> list[tuple[int, str]]:
    try:
        cells = json.loads(decode(path.read_bytes()).removeprefix("\ufeff"))["cells"]
        return [(number, "".join(c["source"])) for number, c in enumerate(cells, 1) if c["cell_type"] == "code"]
    except OSError as error:
        raise RtcxError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise RtcxError(f"{path} is not a Jupyter notebook of format 4.") from None
