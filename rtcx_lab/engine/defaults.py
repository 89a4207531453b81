"""What a call falls back on: the device, its architecture, the cache and the limits."""

from __future__ import annotations

import functools
import numbers
import os
from types import ModuleType
from typing import Literal

import numpy as np
import platformdirs

from rtcx_lab.backends.cuda import driver
from rtcx_lab.engine.cache.cache import NO_CACHE, Cache
from rtcx_lab.engine.toolchain.worker import Limits
from rtcx_lab.errors import ToolchainError
from rtcx_lab.formats.arch import Arch
from rtcx_lab.util.settings import settings

CacheChoice = Cache | Literal[False] | None
ARCH_WITHOUT_GPU = Arch(80)


def on_gpu() -> bool:
    """Whether an ordinary launch runs on a GPU, and not on the simulator."""
    if settings.device == "cpu":
        return False
    reason = driver.no_gpu_reason()
    if reason and settings.device == "gpu":
        raise ToolchainError(f"The device setting (RTCX_DEVICE) is gpu, but {reason}. Run `rtcx-lab doctor`.")
    return reason is None


def why_no_gpu() -> str | None:
    return "the device setting (RTCX_DEVICE) is cpu" if settings.device == "cpu" else driver.no_gpu_reason()


def gpu_arch() -> Arch | None:
    return None if why_no_gpu() else driver.current_device().arch


def array_module() -> ModuleType:
    module: ModuleType = driver.cupy() if on_gpu() else np
    return module


def cache_folder() -> str:
    return os.path.abspath(os.path.expanduser(settings.cache_dir or platformdirs.user_cache_dir("rtcx-lab")))


def default_cache() -> Cache:
    return _cache_for(settings.cache_dir, settings.cache_limit_mb)


def chosen_cache(cache: CacheChoice) -> Cache:
    if cache is None or cache is True:  # type: ignore[comparison-overlap]
        return default_cache()
    if cache is not False and not isinstance(cache, Cache):
        raise TypeError(f"cache takes an rtcx.Cache, None for the default one or False for none, not {cache!r}.")
    return cache or NO_CACHE


def limits(timeout: float | None) -> Limits:
    if timeout is not None and not (isinstance(timeout, numbers.Real) and float(timeout) > 0):
        raise ValueError(f"timeout takes a positive number of seconds, not {timeout!r}.")
    return Limits(float(timeout or settings.timeout), settings.memory_limit_mb << 20)


@functools.cache
def _cache_for(setting: str, limit_mb: int) -> Cache:
    return Cache(cache_folder(), max_disk_bytes=limit_mb << 20)
