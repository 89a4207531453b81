"""A Jupyter workbench for CUDA C++ kernels. In a notebook, start with `%load_ext rtcx_lab`.

The names in `__all__` are the public interface. Every module whose name starts with an underscore is internal.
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
    from rtcx_lab._api import compile, link, synchronize
    from rtcx_lab._bundle import Bundle, load
    from rtcx_lab._fragment import Fragment
    from rtcx_lab._guarding._profile import Profile
    from rtcx_lab._kernel import Kernel
    from rtcx_lab._library import Library
    from rtcx_lab._matrix import compile_matrix
    from rtcx_lab._measuring._bench import Timing, bench
    from rtcx_lab._measuring._compare import Comparison, compare
    from rtcx_lab._measuring._sweep import Sweep, sweep
    from rtcx_lab._memories import pointer
    from rtcx_lab._settings import settings
    from rtcx_lab._symbols import Param, Symbol, Type
    from rtcx_lab._timelines._timeline import Timeline, timeline
    from rtcx_lab.engine._cache import Cache
    from rtcx_lab.simulator._trace import Trace

    cache: Cache
    xp: Any

__version__ = "0.1.0"
__all__ = [
    "AbiError",
    "ArgumentError",
    "Bundle",
    "BundleError",
    "Cache",
    "Comparison",
    "CompileError",
    "CompileTimeout",
    "Diagnostic",
    "Fragment",
    "Kernel",
    "KernelFault",
    "LaunchError",
    "Library",
    "LinkError",
    "Param",
    "Profile",
    "RtcxError",
    "RtcxWarning",
    "Sweep",
    "Symbol",
    "Timeline",
    "Timing",
    "ToolchainError",
    "Trace",
    "Type",
    "UnknownNameError",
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
    "Bundle": "_bundle",
    "Cache": "engine._cache",
    "Comparison": "_measuring._compare",
    "Fragment": "_fragment",
    "Kernel": "_kernel",
    "Library": "_library",
    "Param": "_symbols",
    "Profile": "_guarding._profile",
    "Sweep": "_measuring._sweep",
    "Symbol": "_symbols",
    "Timeline": "_timelines._timeline",
    "Timing": "_measuring._bench",
    "Trace": "simulator._trace",
    "Type": "_symbols",
    "bench": "_measuring._bench",
    "compare": "_measuring._compare",
    "compile": "_api",
    "compile_matrix": "_matrix",
    "link": "_api",
    "load": "_bundle",
    "pointer": "_memories",
    "settings": "_settings",
    "sweep": "_measuring._sweep",
    "synchronize": "_api",
    "timeline": "_timelines._timeline",
}
# Looked up each time, because they follow the settings.
_CURRENT = {"cache": "default_cache", "xp": "array_module"}


def __getattr__(name: str) -> Any:
    if name in _CURRENT:
        return getattr(importlib.import_module("rtcx_lab._defaults"), _CURRENT[name])()
    if name == "nvtx":
        return importlib.import_module("rtcx_lab.nvtx")
    if name not in _HOMES:
        raise AttributeError(f"module 'rtcx_lab' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"rtcx_lab.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*__all__, "__version__", "load_ipython_extension", "unload_ipython_extension"})


def load_ipython_extension(shell: Any) -> None:
    from rtcx_lab.notebook._extension import load

    load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from rtcx_lab.notebook._extension import unload

    unload(shell)
