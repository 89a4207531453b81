"""How many cores this process may use."""

from __future__ import annotations

import os
from pathlib import Path

_CPU_QUOTA = "/sys/fs/cgroup/cpu.max"


def cores() -> int:
    """A container sees all the host's, but may have a quota."""
    allowed = len(os.sched_getaffinity(0))
    try:
        quota, period = Path(_CPU_QUOTA).read_text().split()
        return min(allowed, -(-int(quota) // int(period)))
    except (OSError, ValueError):  # it is "max" where there is none
        return allowed
