"""Runs many builds at once. The threads only wait: the work is done in worker processes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from rtcx_lab.engine import _pool
from rtcx_lab.engine._waiting import give_up_when

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_over_cores(
    work: Callable[[Item], Result], items: Sequence[Item], progress: Callable[[], object] = lambda: None
) -> list[Result]:
    """Results are in the order of `items`. The first error, or Ctrl-C, stops all that is still running."""
    if len(items) == 1:
        result = work(items[0])
        progress()
        return [result]
    stop = threading.Event()
    executor = ThreadPoolExecutor(_pool.cores(), "rtcx-lab", give_up_when, (stop,))
    try:
        futures = [executor.submit(work, item) for item in items]
        for future in as_completed(futures):
            future.result()
            progress()
        return [future.result() for future in futures]
    finally:
        stop.set()
        executor.shutdown(cancel_futures=True)
        _pool.compilers.shrink_soon()
