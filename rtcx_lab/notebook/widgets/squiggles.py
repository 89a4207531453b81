"""Finds the cell and line of each diagnostic, for the editor to underline."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from rtcx_lab.errors import Diagnostic
from rtcx_lab.notebook.session.cells import Cell, FragmentCell


def squiggles(messages: Iterable[Diagnostic], shown_under: Cell[Any]) -> list[dict[str, Any]]:
    found = []
    lines: dict[str, list[str]] = {}
    for message in messages:
        if not (message.file and message.line and (home := _home(message.file, shown_under))):
            continue
        cell_id, source = home
        if message.file not in lines:
            lines[message.file] = source.split("\n")
        found += [
            {
                "severity": message.severity,
                "message": message.shown_message,
                "line": message.shown_line,
                "column": message.column,
                "text": text,
                "cell": cell_id,
            }
            for text in lines[message.file][message.line - 1 : message.line]
        ]
    return found


def _home(file: str, shown_under: Cell[Any]) -> tuple[str | None, str] | None:
    """Return the id of the cell that holds the file (None for the output's own cell), and the file's text."""
    workspace = shown_under.workspace
    if isinstance(shown_under, FragmentCell) and file == shown_under.name:
        return None, shown_under.source
    if (fragment := workspace.fragments.get(file)) and fragment.cell_id:
        return fragment.cell_id, fragment.source
    if (header := workspace.headers.get(file)) and header.cell_id:
        return header.cell_id, header.text
    return None
