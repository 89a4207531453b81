"""A measured time as text."""

from __future__ import annotations

import math


def time_text(seconds: float, sign: str = "") -> str:
    size = float(f"{abs(seconds):.4g}")
    scale, unit = (1.0, "s") if size >= 1 else (1e-3, "ms") if size >= 1e-3 else (1e-6, "µs")
    # Events tick in tens of nanoseconds at best.
    most = 2 if unit == "µs" else 3
    decimals = min(most, max(0, 3 - math.floor(math.log10(size / scale) + 1e-9))) if size else most
    return f"{round(seconds / scale, decimals) + 0.0:{sign}.{decimals}f} {unit}"
