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
    from rtcx_lab._api import compile, link, synchronize
    from rtcx_lab._bundle import Bundle, load
    from rtcx_lab._fragment import Fragment
    from rtcx_lab._kernel import Kernel
    from rtcx_lab._library import Library
    from rtcx_lab._matrix import compile_matrix
    from rtcx_lab._memories import pointer
    from rtcx_lab._settings import settings
    from rtcx_lab._symbols import Param, Symbol, Type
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
    "RtcxError",
    "RtcxWarning",
    "Symbol",
    "ToolchainError",
    "Trace",
    "Type",
    "UnknownNameError",
    "cache",
    "compile",
    "compile_matrix",
    "link",
    "load",
    "pointer",
    "settings",
    "synchronize",
    "xp",
]

# Loaded on first use: worker processes import this package too, and must start quickly.
_HOMES = {
    "Bundle": "_bundle",
    "Cache": "engine._cache",
    "Fragment": "_fragment",
    "Kernel": "_kernel",
    "Library": "_library",
    "Param": "_symbols",
    "Symbol": "_symbols",
    "Trace": "simulator._trace",
    "Type": "_symbols",
    "compile": "_api",
    "compile_matrix": "_matrix",
    "link": "_api",
    "load": "_bundle",
    "pointer": "_memories",
    "settings": "_settings",
    "synchronize": "_api",
}
# Looked up each time, because they follow the settings.
_CURRENT = {"cache": "default_cache", "xp": "array_module"}


def __getattr__(name: str) -> Any:
    if name in _CURRENT:
        return getattr(importlib.import_module("rtcx_lab._defaults"), _CURRENT[name])()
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
