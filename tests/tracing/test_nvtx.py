"""`rtcx.nvtx` with no profiler, seen through the timeline."""

import asyncio
import contextlib
import functools
import inspect
import pickle
import threading

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab import nvtx
from rtcx_lab.tracing import ranges


@pytest.fixture
def recorded():
    """Gives the user's ranges so far."""
    with rtcx.timeline() as timeline:
        yield lambda: [event for event in timeline.events if event.kind in ("range", "mark")]


def test_a_decorator_keeps_the_function_and_takes_its_name(recorded):
    unnamed = nvtx.range(color="green")

    @unnamed
    def factorial(n, *, one=1):
        """Recursive."""
        return n * factorial(n - 1) if n else one

    class Model:
        @unnamed
        def method(self):
            return self

        @nvtx.range
        @classmethod
        def make(cls):
            return cls()

        @nvtx.range("named")
        @staticmethod
        def static(x):
            return x

    assert factorial(2) == 2 and Model.make().method().static(5) == 5
    assert unnamed(functools.partial(max, 1))(2) == 2
    assert (factorial.__doc__, str(inspect.signature(factorial))) == ("Recursive.", "(n, *, one=1)")
    assert [event.name for event in recorded()] == [*["factorial"] * 3, "make", "method", "named", "max"]
    assert recorded()[0].seconds > recorded()[1].seconds > recorded()[2].seconds


def test_a_block_or_a_mark_with_no_message_takes_the_callers_name(recorded):
    with nvtx.range():
        nvtx.mark()
    assert [event.name for event in recorded()] == [inspect.currentframe().f_code.co_name] * 2


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_closes_it_and_goes_on(recorded, error):
    with pytest.raises(error), nvtx.range("failing"):
        raise error
    assert [event.details for event in recorded()] == [{"error": error.__name__}]


def test_a_generators_range_lasts_from_its_first_item_to_its_end(recorded):
    @nvtx.range
    def echo():
        try:
            yield (yield "first")
        except KeyError:
            return "result"

    running = echo()
    assert inspect.isgeneratorfunction(echo) and recorded() == []
    assert (next(running), running.send("sent")) == ("first", "sent")
    assert recorded()[0].details == {"open": True}
    with pytest.raises(StopIteration, match="result"):
        running.throw(KeyError())
    next(echo())  # dropped half-way
    assert [event.details for event in recorded()] == [{}, {}]


def test_coroutines_and_async_generators_work_as_before(recorded):
    cleaned = []

    @nvtx.range
    async def items():
        try:
            yield (yield 1)
        except KeyError:
            yield "caught"
        finally:
            cleaned.append(True)

    @nvtx.range
    async def main():
        stream = items()
        found = [await anext(stream), await stream.asend(2), await stream.athrow(KeyError())]
        await stream.aclose()
        return found + [item async for item in items()]

    assert inspect.iscoroutinefunction(main) and inspect.isasyncgenfunction(items)
    assert asyncio.run(main()) == [1, 2, "caught", 1, None] and cleaned == [True, True]
    assert [(event.name, event.details) for event in recorded()] == [("main", {}), ("items", {}), ("items", {})]


def test_tasks_that_share_a_range_each_close_their_own(recorded):
    shared = nvtx.range("task")

    async def task(steps):
        with shared:
            for _ in range(steps):
                await asyncio.sleep(0)

    async def main():
        await asyncio.gather(task(1), task(3))

    asyncio.run(main())
    first, second = recorded()
    assert second.start < first.start + first.seconds < second.start + second.seconds


def test_it_can_be_entered_by_hand_and_pickled(recorded):
    stack = contextlib.ExitStack()
    stack.enter_context(pickle.loads(pickle.dumps(nvtx.range("copy", payload=3))))
    thread = threading.Thread(target=stack.close)
    thread.start()
    thread.join()
    assert [(event.name, event.details) for event in recorded()] == [("copy", {"payload": 3})]


@pytest.mark.parametrize(
    ("given", "kept"),
    [(True, 1), (np.uint8(7), 7), (np.float16(0.5), 0.5), (-(2**63), -(2**63)), ([1, 2], (1, 2)), (np.eye(1), (1.0,))],
)
def test_payloads_are_plain_numbers(recorded, given, kept):
    nvtx.mark("value", payload=given)
    assert repr(recorded()[0].details["payload"]) == repr(kept)


BAD = {
    "message": [5, b"bytes"],
    "domain": [5],
    "color": ["grene", "#12345", "", -1, 2**32, 0.5, (1, 0, 0), True],
    "category": [-1, 2**32, 1.5],
    "payload": ["text", 2**63, 10**5000, 1j, {}, [[1], 2], ["a"], range(10**9), np.zeros(257), np.uint64(2**63)],
}


@pytest.mark.parametrize("function", [nvtx.range, nvtx.mark, nvtx.start_range])
@pytest.mark.parametrize("name", BAD)
def test_bad_arguments_are_refused_with_no_profiler_too(recorded, function, name):
    for value in BAD[name]:
        with pytest.raises(rtcx.ArgumentError, match=f"An NVTX {name} is .*, not "):
            function(**{name: value})
    assert recorded() == []


def test_misuse_is_explained():
    with pytest.raises(rtcx.ArgumentError, match=r"takes what nvtx\.start_range gave, not int"):
        nvtx.end_range(3)
    with pytest.raises(rtcx.ArgumentError, match="decorates a function or a method"):
        nvtx.range("class")(dict)


def test_the_history_is_bounded_and_a_loop_does_not_push_builds_out():
    rtcx.compile("__device__ int survivor;", name="survivor", cache=False)
    for step in range(ranges.MAX_HISTORY + 10):
        nvtx.mark(f"{step} " + "long" * 1000)
    timeline = rtcx.timeline()
    marks = [event for event in timeline.events if event.kind == "mark"]
    assert len(marks) == ranges.MAX_HISTORY and max(len(event.name) for event in marks) == 1000
    assert ("compile", "survivor") in [(event.kind, event.name) for event in timeline.events]
    assert "The oldest events may be gone" in repr(timeline)
