"""Reads the Python expressions on a magic's line or in a widget's field."""

from __future__ import annotations

import ast
import re

from rtcx_lab.errors import RtcxError

_PIECE = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s,#])+[\s,]*|#.*""")


def split_expressions(line: str) -> list[str]:
    """Split a line at the spaces and commas that are outside brackets and quotes."""
    found, pending = [], ""
    for piece in _PIECE.findall(line):
        pending += "" if piece.startswith("#") else piece
        if pending and parsed_expression(text := pending.rstrip().rstrip(",").rstrip()):
            found.append(text)
            pending = ""
    if pending:
        raise RtcxError(f"Cannot read {pending.strip()!r}: write a name, such as prog or prog.apply.")
    return found


def parsed_expression(text: str) -> ast.expr | None:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        return None
