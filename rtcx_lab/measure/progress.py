"""A progress bar for measuring: a line under the cell in a notebook, and tqdm elsewhere."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rtcx_lab.engine.compiler import slow_builds

ProgressCallback = Callable[[float, str], None]

_BAR_WIDTH = 24
_QUIET_SECONDS, _SECONDS_BETWEEN = 1.0, 0.1


def bar_text(fraction: float) -> str:
    filled = round(fraction * _BAR_WIDTH)
    return "█" * filled + "░" * (_BAR_WIDTH - filled)


@contextmanager
def progress_bar(what: str, shown: bool) -> Iterator[ProgressCallback]:
    """Yields a function to call with the fraction done and the current stage. Short work shows nothing."""
    if not shown:
        yield lambda fraction, stage: None
    elif slow_builds.status_display is slow_builds.no_display:
        from tqdm import tqdm

        form = what + " {bar:24} {percentage:.0f}% {desc} · {elapsed}"
        with tqdm(total=1, bar_format=form, delay=_QUIET_SECONDS, miniters=0, leave=False) as bar:

            def advance(fraction: float, stage: str) -> None:
                bar.set_description_str(stage, refresh=False)
                bar.update(fraction - bar.n)

            yield advance
    else:
        with slow_builds.status_display() as show:
            last = 0.0

            def report(fraction: float, stage: str) -> None:
                nonlocal last
                if (now := time.monotonic()) - last >= _SECONDS_BETWEEN:
                    last = now
                    show(f"{what} {bar_text(fraction)} {fraction:.0%} {stage}")

            yield report
