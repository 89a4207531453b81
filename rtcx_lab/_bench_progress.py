"""A progress bar for measuring: a line under the cell in a notebook, and tqdm elsewhere."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rtcx_lab import _slow_builds

_BAR_WIDTH = 24
_QUIET_SECONDS, _SECONDS_BETWEEN = 1.0, 0.1


def bar_text(fraction: float) -> str:
    filled = round(fraction * _BAR_WIDTH)
    return "█" * filled + "░" * (_BAR_WIDTH - filled)


@contextmanager
def progress_bar(what: str, total: int, shown: bool = True) -> Iterator[Callable[[str], None]]:
    """Gives a function to call after each step, with the name of the stage. Short work shows nothing."""
    if _slow_builds.status_display is _slow_builds._no_display or not shown:
        from tqdm import tqdm

        form = "{desc} {bar} {percentage:.0f}% · {elapsed}"
        with tqdm(total=total, desc=what, bar_format=form, delay=_QUIET_SECONDS, leave=False, disable=not shown) as bar:

            def advance(stage: str) -> None:
                bar.set_description_str(f"{what}: {stage}", refresh=False)
                bar.update()

            yield advance
        return
    done, last = 0, 0.0
    with _slow_builds.status_display() as show:

        def step(stage: str) -> None:
            nonlocal done, last
            done += 1
            if (now := time.monotonic()) - last >= _SECONDS_BETWEEN:
                last = now
                show(f"{what} {bar_text(done / total)} {stage}")

        yield step
