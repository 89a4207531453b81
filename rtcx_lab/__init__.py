"""A Jupyter workbench for CUDA C++ kernels. In a notebook, start with `%load_ext rtcx_lab`.

The names in `__all__` are the public interface. So are `nvtx` and `algorithms`; the other modules are internal.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from rtcx_lab.errors import (
    AbiError,
    ArgumentError,
    BundleError,
    CompileError,
    CompileTimeout,
    Diagnostic,
    KernelFault,
    LaunchError,
    LinkError,
    RtcxError,
    RtcxWarning,
    ToolchainError,
    UnknownNameError,
)

if TYPE_CHECKING:
    from rtcx_lab import nvtx
    from rtcx_lab.api.bundle import Bundle, load
    from rtcx_lab.api.cache import Cache
    from rtcx_lab.api.fragment import Fragment
    from rtcx_lab.api.functions import compile, link, synchronize
    from rtcx_lab.api.kernel import Kernel
    from rtcx_lab.api.library import Library
    from rtcx_lab.api.matrix import compile_matrix
    from rtcx_lab.api.symbols import Param, Symbol, Type
    from rtcx_lab.backends.guard.profile import Profile
    from rtcx_lab.backends.simulator.machine.trace import Counters, Race, Trace, UnwrittenRead
    from rtcx_lab.engine.cache.records import CacheEntry, CacheStats
    from rtcx_lab.launch.arrays import pointer
    from rtcx_lab.measure.bench import Timing, bench
    from rtcx_lab.measure.compare.compare import compare
    from rtcx_lab.measure.compare.result import Comparison, ComparisonRow
    from rtcx_lab.measure.sweep.result import HeatMap, Sweep, SweepRow
    from rtcx_lab.measure.sweep.sweep import sweep
    from rtcx_lab.measure.timeline.event import Event
    from rtcx_lab.measure.timeline.timeline import Timeline, timeline
    from rtcx_lab.util.settings import settings

    cache: Cache
    xp: Any

__version__ = "0.1.0"
__all__ = [
    "AbiError",
    "ArgumentError",
    "Bundle",
    "BundleError",
    "Cache",
    "CacheEntry",
    "CacheStats",
    "Comparison",
    "ComparisonRow",
    "CompileError",
    "CompileTimeout",
    "Counters",
    "Diagnostic",
    "Event",
    "Fragment",
    "HeatMap",
    "Kernel",
    "KernelFault",
    "LaunchError",
    "Library",
    "LinkError",
    "Param",
    "Profile",
    "Race",
    "RtcxError",
    "RtcxWarning",
    "Sweep",
    "SweepRow",
    "Symbol",
    "Timeline",
    "Timing",
    "ToolchainError",
    "Trace",
    "Type",
    "UnknownNameError",
    "UnwrittenRead",
    "bench",
    "cache",
    "compare",
    "compile",
    "compile_matrix",
    "link",
    "load",
    "nvtx",
    "pointer",
    "settings",
    "sweep",
    "synchronize",
    "timeline",
    "xp",
]

# Loaded on first use: worker processes import this package too, and must start quickly.
_HOMES = {
    "Bundle": "api.bundle",
    "Cache": "api.cache",
    "CacheEntry": "engine.cache.records",
    "CacheStats": "engine.cache.records",
    "Comparison": "measure.compare.result",
    "ComparisonRow": "measure.compare.result",
    "Counters": "backends.simulator.machine.trace",
    "Event": "measure.timeline.event",
    "Fragment": "api.fragment",
    "HeatMap": "measure.sweep.result",
    "Kernel": "api.kernel",
    "Library": "api.library",
    "Param": "api.symbols",
    "Profile": "backends.guard.profile",
    "Race": "backends.simulator.machine.trace",
    "Sweep": "measure.sweep.result",
    "SweepRow": "measure.sweep.result",
    "Symbol": "api.symbols",
    "Timeline": "measure.timeline.timeline",
    "Timing": "measure.bench",
    "Trace": "backends.simulator.machine.trace",
    "Type": "api.symbols",
    "UnwrittenRead": "backends.simulator.machine.trace",
    "bench": "measure.bench",
    "compare": "measure.compare.compare",
    "compile": "api.functions",
    "compile_matrix": "api.matrix",
    "link": "api.functions",
    "load": "api.bundle",
    "pointer": "launch.arrays",
    "settings": "util.settings",
    "sweep": "measure.sweep.sweep",
    "synchronize": "api.functions",
    "timeline": "measure.timeline.timeline",
}
# Looked up each time, because they follow the settings.
_CURRENT = {"cache": ("api.cache", "default_handle"), "xp": ("backends.current", "array_module")}
# The one way up: what the lower layers call to display an object or to inspect it, and the module that has it.
_SERVICES = {
    "Inspector": "notebook.widgets.inspector",
    "card_bundle": "notebook.widgets.cards",
    "comparison_html": "views.bench",
    "heat_map_html": "views.sweep",
    "sweep_html": "views.sweep",
    "timeline_html": "views.timeline",
    "timing_html": "views.bench",
}


def _service(name: str) -> Any:
    """Return the function or class registered under this name, importing its module on first use."""
    return getattr(importlib.import_module(f"rtcx_lab.{_SERVICES[name]}"), name)


def __getattr__(name: str) -> Any:
    if name in _CURRENT:
        module, function = _CURRENT[name]
        return getattr(importlib.import_module(f"rtcx_lab.{module}"), function)()
    if name == "nvtx":
        return importlib.import_module("rtcx_lab.nvtx")
    if name not in _HOMES:
        raise AttributeError(f"module 'rtcx_lab' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"rtcx_lab.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*__all__, "__version__", "load_ipython_extension", "unload_ipython_extension"})


def load_ipython_extension(shell: Any) -> None:
    from rtcx_lab.notebook.extension import load

    load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from rtcx_lab.notebook.extension import unload

    unload(shell)
