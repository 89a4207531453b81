"""Shows an rtcx-lab error with the user's own lines of Python, and none of the package's."""

from __future__ import annotations

import os
import traceback
import weakref
from functools import partial
from typing import Any

import IPython
from IPython.core.getipython import get_ipython

import rtcx_lab

_HIDDEN_FOLDERS = tuple(os.path.dirname(package.__file__ or "") + os.sep for package in (rtcx_lab, IPython))
_RED, _PLAIN = "\x1b[31m", "\x1b[0m"
_shown_in_cards: weakref.WeakSet[BaseException] = weakref.WeakSet()


def leave_out_messages(error: BaseException) -> None:
    """Leave the error's diagnostics out of its next traceback, because a card has just shown them."""
    _shown_in_cards.add(error)


def shorten(interrupt: KeyboardInterrupt) -> None:
    """Hide the package's own frames in the traceback of an interrupted build or simulation."""
    interrupt._render_traceback_ = partial(render, get_ipython(), interrupt)  # type: ignore[attr-defined]


def render(shell: Any, error: BaseException) -> list[str]:
    rows = []
    frames = traceback.extract_tb(error.__traceback__)
    # An interrupt lands in whatever the package had called, such as NumPy or a wait on a pipe.
    while isinstance(error, KeyboardInterrupt) and frames and not frames[-1].filename.startswith(_HIDDEN_FOLDERS):
        frames.pop()
    for frame in frames:
        line = frame.line or ""
        if frame.filename.startswith((*_HIDDEN_FOLDERS, "<rtcx")) or line.startswith("get_ipython().run_"):
            continue
        label = shell.compile.format_code_name(frame.filename)
        rows.append(f"{' '.join(label) if label else frame.filename}, line {frame.lineno}\n    {line}")
    message = str(error)
    if error in _shown_in_cards:
        _shown_in_cards.remove(error)  # `%tb` then shows it in full
        message = error.args[0]
    return [*rows, f"{_RED}{type(error).__name__}{_PLAIN}: {message}".removesuffix(": ")]
