"""Warnings about a launch."""

from __future__ import annotations

import inspect
import warnings

from rtcx_lab.errors import RtcxWarning


def warn_user(message: str) -> None:
    """Issues a warning that points at the user's line, however deep in the package the call is."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("rtcx_lab."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, RtcxWarning, stacklevel=level)
