"""Finds NVIDIA's wheels where a .pth file, PYTHONPATH or `uv run --with` has put them."""

from __future__ import annotations

import os
import site
import sys


def wheel_folders() -> list[str]:
    """Return the folders on `sys.path` that hold NVIDIA's wheels."""
    folders = (entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry))
    return [folder for folder in folders if os.path.isdir(os.path.join(folder, "nvidia"))]


def show_wheels_to_pathfinder() -> None:
    """Make `cuda.pathfinder` search those folders too. It has no option for that, and only asks `site`.

    Call this only in a worker, since it changes `site`.
    """
    folders = list(dict.fromkeys([*site.getsitepackages(), *wheel_folders()]))
    site.getsitepackages = lambda prefixes=None: folders
