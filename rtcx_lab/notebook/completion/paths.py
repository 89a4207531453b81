"""Completes the path of a file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from rtcx_lab.notebook.completion.request import Choice


def paths(typed: str, folders: Iterable[str], suffixes: tuple[str, ...]) -> Iterator[Choice]:
    """Yield the subfolders, and the files with one of the suffixes, that continue `typed` in any of the folders."""
    parent, slash, start = typed.rpartition("/")
    for folder in folders:
        try:
            entries = list(os.scandir(os.path.join(folder, os.path.expanduser(parent + slash))))
        except (OSError, ValueError):
            continue
        for entry in entries:
            if entry.name.startswith(start) and (start or not entry.name.startswith((".", "__"))):
                if os.path.isdir(entry):
                    yield Choice(f"{parent}{slash}{entry.name}/", "path")
                elif os.path.splitext(entry.name)[1] in suffixes:
                    yield Choice(f"{parent}{slash}{entry.name}", "path")
