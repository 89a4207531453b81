"""Counts, sizes and times as text."""

from __future__ import annotations

import math


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def size_text(size: int) -> str:
    units = ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"))
    return next((f"{size / scale:,.1f} {unit}" for scale, unit in units if size >= scale), f"{size} B")


def time_text(seconds: float, sign: str = "") -> str:
    size = float(f"{abs(seconds):.4g}")
    scale, unit = (1.0, "s") if size >= 1 else (1e-3, "ms") if size >= 1e-3 else (1e-6, "µs")
    # Events tick in tens of nanoseconds at best.
    most = 2 if unit == "µs" else 3
    decimals = min(most, max(0, 3 - math.floor(math.log10(size / scale) + 1e-9))) if size else most
    return f"{round(seconds / scale, decimals) + 0.0:{sign}.{decimals}f} {unit}"
