"""Runs many builds at once. The threads only wait: the work is done in worker processes."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import TypeVar

from rtcx_lab.engine.toolchain import pool
from rtcx_lab.util.cores import cores
from rtcx_lab.util.waiting import cancel_waits_on, pass_time

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_over_cores(
    work: Callable[[Item], Result], items: Sequence[Item], progress: Callable[[], object] = lambda: None
) -> list[Result]:
    """Returns `work(item)` for each item, in order. The first error, or Ctrl-C, stops all that is still running."""
    if len(items) == 1:
        result = work(items[0])
        progress()
        return [result]
    with started_over_cores(work, items) as futures:
        finished: SimpleQueue[Future[Result]] = SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        for _ in futures:
            _next(finished).result()
            progress()
        return [future.result() for future in futures]


@contextlib.contextmanager
def started_over_cores(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[list[Future[Result]]]:
    """Starts `work` on each item, in order. Leaving the block stops all that is still running."""
    go, stop = threading.Event(), threading.Event()

    def start_thread() -> None:
        cancel_waits_on(stop)
        # Ctrl-C while a thread is being started hides it from the executor, which then would not wait for its work.
        go.wait()

    executor = ThreadPoolExecutor(cores(), "rtcx-lab", start_thread)
    try:
        futures = [executor.submit(work, item) for item in items]
        go.set()
        yield futures
    finally:
        stop.set()
        executor.shutdown(wait=False, cancel_futures=True)
        go.set()
        executor.shutdown()
        pool.compilers.shrink_soon()


def _next(queue: SimpleQueue[Item]) -> Item:
    # A signal that lands on another thread does not end a wait, so each is short.
    while True:
        pass_time()
        with contextlib.suppress(Empty):
            return queue.get(timeout=0.1)
