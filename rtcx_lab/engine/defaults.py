"""What a call falls back on: the device, its architecture and the limits."""

from __future__ import annotations

import numbers
from types import ModuleType

import numpy as np

from rtcx_lab.backends.cuda import driver
from rtcx_lab.engine.toolchain.worker import Limits
from rtcx_lab.errors import ToolchainError
from rtcx_lab.formats.arch import Arch
from rtcx_lab.util.settings import settings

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


def limits(timeout: float | None) -> Limits:
    if timeout is not None and not (isinstance(timeout, numbers.Real) and float(timeout) > 0):
        raise ValueError(f"timeout takes a positive number of seconds, not {timeout!r}.")
    return Limits(float(timeout or settings.timeout), settings.memory_limit_mb << 20)
