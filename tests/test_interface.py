"""Pins what programs are written against. Lines may be added to interface.txt, but never changed or removed."""

import argparse
import dataclasses
import inspect
from pathlib import Path

import rtcx_lab as rtcx
from rtcx_lab import algorithms
from rtcx_lab.api.guarding.guarded import Guarded, Profiled
from rtcx_lab.api.simulation import Simulation
from rtcx_lab.backends.simulator.trace import Counters, Race
from rtcx_lab.cli.main import _parser
from rtcx_lab.engine.cache.records import CacheEntry
from rtcx_lab.engine.toolchain.nvcc_options import BY_NAME
from rtcx_lab.measure.compare.result import ComparisonRow
from rtcx_lab.measure.sweep.result import SweepRow
from rtcx_lab.measure.timeline.event import Event
from rtcx_lab.notebook.magics import bench
from rtcx_lab.notebook.magics.building import CudaMagics
from rtcx_lab.notebook.magics.views import ViewMagics
from rtcx_lab.notebook.session.live import LiveFragment, LiveKernel
from rtcx_lab.notebook.widgets.inspector import Inspector

PINNED = Path(__file__).parent / "interface.txt"
# What public calls give, by the way to reach it.
RESULTS = {
    "Kernel.guarded": Guarded,
    "Kernel.profile": Profiled,
    "Kernel.simulate": Simulation,
    "Cache.entries()[]": CacheEntry,
    "Comparison.rows[]": ComparisonRow,
    "Sweep.rows[]": SweepRow,
    "Timeline.events[]": Event,
    "Trace.races[]": Race,
    "Trace.total": Counters,
}


def arguments(owner, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if parameter.kind >= parameter.KEYWORD_ONLY else position
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        if parameter.name != "self":
            yield f"{owner}({parameter.name}{default}) {where}"


def members(name, kind):
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    own = (base for base in kind.__mro__ if base.__module__.startswith("rtcx_lab"))
    for member in {*fields, *(member for base in own for member in vars(base))}:
        if not member.startswith("_") or member in ("__call__", "__getitem__"):
            yield f"{name}.{member}"
            if inspect.isroutine(value := getattr(kind, member, None)) and callable(value):
                yield from arguments(f"{name}.{member}", value)
    if issubclass(kind, BaseException):
        yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:-3] if base.__name__[0] != "_")


def exported(module, prefix=""):
    for name in module.__all__:
        yield prefix + name
        value = getattr(module, name)
        if inspect.isfunction(value):
            yield from arguments(prefix + name, value)
        elif inspect.isclass(value):
            yield from members(prefix + name, value)


def interface():
    yield from exported(rtcx)
    yield from exported(rtcx.nvtx, "nvtx.")
    yield from exported(algorithms, "algorithms.")
    yield from arguments("algorithms.SegmentedReduce", algorithms.SegmentedReduce)
    yield from arguments("nvtx.range", rtcx.nvtx.range)
    for name, kind in RESULTS.items():
        yield from members(name, kind)
    yield from arguments("inspect().export", Inspector.export)
    yield from arguments("Cache", rtcx.Cache)
    for live in (LiveFragment, LiveKernel):
        yield from (f"live.{member}" for member in ("snapshot", "previous") if hasattr(live, member))
    yield from (f"setting {name}" for name in rtcx.settings.trait_names(config=True))
    for magics in (CudaMagics, ViewMagics, bench.BenchMagics):
        yield from (f"{kind} magic {name}" for kind, names in magics.magics.items() for name in names)
    yield from (f"%cuda_bench {flag}" for flag in (*bench._WITH_VALUES, "--no-flush"))
    yield from (f"option {name}" for name in BY_NAME)
    (commands,) = (action for action in _parser()._actions if isinstance(action, argparse._SubParsersAction))
    for name, command in commands.choices.items():
        yield from (f"rtcx-lab {name} {flag}" for action in command._actions for flag in action.option_strings)


def test_nothing_public_has_changed_and_nothing_is_public_by_accident():
    assert sorted(set(interface())) == PINNED.read_text().splitlines()
