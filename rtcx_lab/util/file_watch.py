"""Checks with one system call, through inotify, that none of many files has changed."""

from __future__ import annotations

import ctypes
import os
import select
import weakref
from collections.abc import Sequence

# Modified, attributes or link count changed, moved, created or deleted: the file itself, or one in the folder.
_ANY_CHANGE = 0x2 | 0x4 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800
# Another machine's writes to a network file system raise no event here.
# These are ext4, XFS, Btrfs, tmpfs, overlay, ZFS, F2FS and SquashFS.
_LOCAL_FILE_SYSTEMS = {0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0x2FC12FC1, 0xF2F52010, 0x73717368}


class FileWatch:
    """`quiet` is true until a path changes. It is always false if the paths could not be watched."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._poller: select.poll | None = None
        libc = ctypes.CDLL(None)
        if (descriptor := libc.inotify_init1(os.O_CLOEXEC)) < 0:
            return
        close = weakref.finalize(self, os.close, descriptor)
        # Renaming a folder further up replaces all below it.
        folders = {os.path.dirname(path) for path in paths}
        above = {folder[:index] for folder in folders for index in range(1, len(folder)) if folder[index] == "/"}
        masks = {**dict.fromkeys(above | folders, 0x400 | 0x800), **dict.fromkeys(paths, _ANY_CHANGE)}
        if all(is_local(libc, folder) for folder in folders) and all(
            libc.inotify_add_watch(descriptor, os.fsencode(path), mask) >= 0 for path, mask in masks.items()
        ):
            self._poller = select.poll()
            self._poller.register(descriptor, select.POLLIN)
        else:
            close()

    @property
    def possible(self) -> bool:
        return self._poller is not None

    @property
    def quiet(self) -> bool:
        # Events are never read, so a forked child that shares the descriptor cannot take them away.
        try:
            return self._poller is not None and not self._poller.poll(0)
        except RuntimeError:  # another thread is polling
            return False


def is_local(libc: ctypes.CDLL, folder: str) -> bool:
    status = (ctypes.c_ulong * 32)()  # a `struct statfs`, which starts with the type
    return libc.statfs(os.fsencode(folder), status) == 0 and status[0] & 0xFFFFFFFF in _LOCAL_FILE_SYSTEMS
