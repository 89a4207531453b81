"""Moves the parsing of a large text into a worker, where the build's limits on time and memory apply."""

from __future__ import annotations

import functools
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Concatenate, ParamSpec, TypeVar

from rtcx_lab.engine.toolchain import pool, stage
from rtcx_lab.engine.toolchain.jobs import PARSING, ParseJob
from rtcx_lab.engine.toolchain.worker import Limits, WorkerCrash, out_of_time
from rtcx_lab.errors import CompileError

Params = ParamSpec("Params")
Result = TypeVar("Result")
Parser = Callable[Concatenate[str, Params], Result]

# Up to these sizes, a text costs the caller no more than some megabytes and a fraction of a second.
SYNTAX_TREE, PATTERNS = 2**15, 2**19


@dataclass
class _Budget:
    limits: Limits
    what: str
    seconds_spent: float = 0.0


_budget: ContextVar[_Budget | None] = ContextVar("budget", default=None)


@contextmanager
def parsing_within(limits: Limits, name: str) -> Iterator[None]:
    token = _budget.set(_Budget(limits, f"Compiling '{name}'"))
    try:
        yield
    finally:
        _budget.reset(token)


def bounded(characters: int) -> Callable[[Parser[Params, Result]], Parser[Params, Result]]:
    """For a pure function of a text, at the top of its module. Its arguments and its result can be pickled."""

    def decorate(parse: Parser[Params, Result]) -> Parser[Params, Result]:
        @functools.wraps(parse)
        def run(text: str, /, *args: Params.args, **kwargs: Params.kwargs) -> Result:
            budget = _budget.get() or _Budget(Limits(), "Reading a source")
            started, spent = time.monotonic(), budget.seconds_spent
            if spent > budget.limits.seconds:
                raise out_of_time(budget.what, budget.limits, PARSING)
            try:
                if len(text) <= characters or stage.descriptor is not None:
                    return parse(text, *args, **kwargs)
                job = ParseJob(parse.__module__, parse.__name__, (text, *args), kwargs)
                result: Result = pickle.loads(pool.compilers.run(job, budget.limits, budget.what).data or b"")
                return result
            except WorkerCrash as crash:
                raise CompileError(f"{budget.what} failed: the parser crashed ({crash}).") from None
            finally:
                budget.seconds_spent = spent + time.monotonic() - started

        return run

    return decorate
