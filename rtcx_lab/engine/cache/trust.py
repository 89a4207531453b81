"""Checks whether other users could have put files in a cache's folder."""

from __future__ import annotations

import os
import stat
from pathlib import Path

SHARED_FOLDER = stat.S_ISGID | stat.S_IWGRP


def distrust(*folders: str) -> str | None:
    """Return why one of the folders is unsafe, or None. A missing folder is safe: it will be created private."""
    for folder in folders:
        try:
            status = os.stat(folder)
            if status.st_mode & stat.S_IWOTH:
                return f"anyone may write to {folder}"
            if not _is_ours(status) and (open_to_all := _open_parent(folder)):
                return f"{folder} is another user's, and anyone could have made it in {open_to_all}"
        except (OSError, ValueError):
            return None
    return None


def _is_ours(status: os.stat_result) -> bool:
    if status.st_uid in (os.geteuid(), 0):
        return True
    return status.st_mode & SHARED_FOLDER == SHARED_FOLDER and status.st_gid in (os.getegid(), *os.getgroups())


def _open_parent(folder: str) -> Path | None:
    """Return a world-writable ancestor in which another user could have created this path, if there is one."""
    for path in (Path(folder), *Path(folder).parents):
        if path.parent.stat().st_mode & stat.S_IWOTH and not _is_ours(path.stat()):
            return path.parent
    return None
