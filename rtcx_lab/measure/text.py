"""Measurements and axis values as text."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def percent_text(fraction: float, sign: str = "") -> str:
    return f"{round(fraction, 4) + 0.0:{sign}.2%}"


def rate_text(rate: float, unit: str) -> str:
    power = min(5, max(0, math.floor(math.log10(float(f"{rate:.4g}")) / 3))) if rate > 0 else 0
    return f"{rate / 1000**power:.4g} {' kMGTP'[power].strip()}{unit}/s"


def label(value: object) -> str:
    """Returns an axis value as one line of text."""
    if isinstance(value, tuple) and value and all(isinstance(size, int | np.integer) for size in value):
        return "×".join(map(str, value))
    return " ".join(str(getattr(value, "__name__", value) if callable(value) else value).split())


def point_text(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={label(value)}" for name, value in values.items())


def json_value(value: object) -> Any:
    """Converts an axis value to a type that JSON has."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, tuple | list):
        return [json_value(item) for item in value]
    is_plain = value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else label(value)
