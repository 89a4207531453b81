"""Finds NVIDIA's wheels where a .pth file, PYTHONPATH or `uv run --with` has put them."""

from __future__ import annotations

import os
import site
import sys


def wheel_folders() -> list[str]:
    """The folders on the import path that hold some."""
    folders = (entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry))
    return [folder for folder in folders if os.path.isdir(os.path.join(folder, "nvidia"))]


def show_wheels_to_pathfinder() -> None:
    """`cuda.pathfinder` looks only in the folders that `site` lists. This changes `site`, so it is for workers."""
    folders = list(dict.fromkeys([*site.getsitepackages(), *wheel_folders()]))
    site.getsitepackages = lambda prefixes=None: folders
