"""One line under a cell, or in a widget: the progress of work that turns out to be long, or a notice."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from IPython.display import display

from rtcx_lab.measure.progress import bar_text
from rtcx_lab.notebook.hooks import tracebacks
from rtcx_lab.notebook.session.jobs import current_job
from rtcx_lab.notebook.widgets.display import show
from rtcx_lab.views import html

_QUIET_SECONDS = 1.0


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Yield a function that updates one line of output. The line appears after a second, and is cleared at the end."""
    started = time.monotonic()
    handle: Any = None
    shown = ""

    def update(text: str) -> None:
        nonlocal handle, shown
        seconds = time.monotonic() - started
        if seconds < _QUIET_SECONDS or (line := f"{text} · {seconds:.0f} s") == shown:
            return
        shown, bundle = line, {"text/plain": line}
        if job := current_job.get():
            job.show(line)
        elif handle is not None:
            handle.update(bundle, raw=True)
        elif threading.current_thread() is threading.main_thread():
            handle = display(bundle, raw=True, display_id=True)

    try:
        yield update
    except KeyboardInterrupt as interrupt:
        tracebacks.shorten(interrupt)
        raise
    finally:
        if handle is not None:
            handle.update({"text/plain": ""}, raw=True)


@contextmanager
def simulation_progress(kernel: str) -> Iterator[Callable[[float], None]]:
    with status_line() as update:
        yield lambda fraction: update(f"Simulating {kernel} {bar_text(fraction)} {fraction:.0%}")


def notice(text: str) -> None:
    """Show a remark under the cell. A notebook would show stderr as if it were an error."""
    show(text, html.frame(html.muted(text)))
