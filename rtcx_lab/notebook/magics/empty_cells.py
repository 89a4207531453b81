"""Lets a magic's cell be empty. IPython would reject it before the magic ran, leaving the earlier code in use."""

from __future__ import annotations

import re

_EMPTY_CELL = re.compile(r"(get_ipython\(\)\.run_cell_magic\('(?:cuda_fragment|cuda_header|link)', .*, )''\)\n?")


def with_blank_body(lines: list[str]) -> list[str]:
    """Give an empty magic cell a blank line, after IPython has turned it into Python."""
    # A blank line in the typed text would end the input at a terminal's prompt.
    match = _EMPTY_CELL.fullmatch(lines[0]) if len(lines) == 1 else None
    return [f"{match[1]}'\\n')\n"] if match else lines
