"""Detects changes to files through inotify, so that checking many files takes one system call."""

from __future__ import annotations

import ctypes
import functools
import os
import select
import struct
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence

_MODIFIED, _ATTRIBUTES, _CLOSED_AFTER_WRITING, _MOVED_OUT, _MOVED_IN = 0x2, 0x4, 0x8, 0x40, 0x80
_CREATED, _DELETED = 0x100, 0x200
_DELETED_ITSELF, _MOVED_ITSELF, _DONT_FOLLOW, _ADD_TO_MASK = 0x400, 0x800, 0x02000000, 0x20000000
_REPLACED = _DELETED_ITSELF | _MOVED_ITSELF
# A file that is replaced while it is open only loses a link, which is a change of attributes.
_EDITED = _REPLACED | _MODIFIED | _ATTRIBUTES | _CLOSED_AFTER_WRITING
_NEW_ENTRY = _CREATED | _MOVED_IN
_ANY_CHANGE = _REPLACED | _MODIFIED | _ATTRIBUTES | _NEW_ENTRY | _MOVED_OUT | _DELETED
_EVENT = struct.Struct("iIII")
_MAX_LINKS = 40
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
        masks = {**dict.fromkeys(above | folders, _REPLACED), **dict.fromkeys(paths, _ANY_CHANGE)}
        if all(_is_local(libc, folder) for folder in folders) and all(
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


def _is_local(libc: ctypes.CDLL, folder: str) -> bool:
    status = (ctypes.c_ulong * 32)()  # a `struct statfs`, which starts with the type
    return libc.statfs(os.fsencode(folder), status) == 0 and status[0] & 0xFFFFFFFF in _LOCAL_FILE_SYSTEMS


class PathEvents:
    """Counts the events that may change what a path leads to. Use `path_events()`: inotify instances are few."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._count = 0
        self._open()
        os.register_at_fork(after_in_child=self._reopen)

    def count(self) -> int:
        """Returns a number that rises with each event on a watched path. While it stays, this is one system call."""
        with self._lock:
            while self._poller.poll(0):
                # It rises first, so that Ctrl-C cannot lose an event that has been read.
                self._count += 1
                if not any(self._relevant(os.read(self._descriptor, 1 << 16))):
                    self._count -= 1
            return self._count

    def watch(self, paths: Iterable[str]) -> bool:
        """Watches absolute paths, present or not, until their next event. Returns False if one cannot be watched."""
        folders: dict[str, str | None] = {"/": "/"}
        try:
            with self._lock:
                for path in paths:
                    self._follow(path, folders, 0)
        except (OSError, ValueError):
            return False
        return True

    def _open(self) -> None:
        self._lock = threading.Lock()
        self._missing: set[tuple[int, bytes]] = set()
        """Each name that is missing from a folder, with that folder's watch."""
        self._poller = select.poll()
        self._descriptor = self._libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK)
        if self._descriptor >= 0:
            self._poller.register(self._descriptor, select.POLLIN)

    def _reopen(self) -> None:
        """Gives a forked child its own queue, or it and its parent would take each other's events."""
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._open()
        self._count += 1

    def _follow(self, path: str, known: dict[str, str | None], links: int) -> str | None:
        """Watches each folder and symbolic link on the way. Returns the real path, or None if there is none."""
        if path not in known:
            parent, name = os.path.split(path)
            folder = self._follow(parent, known, links) if parent != path else "/"
            if folder is None or not os.path.isdir(folder):
                known[path] = None
            else:
                known[path] = self._enter(folder, name, known, links)
        return known[path]

    def _enter(self, folder: str, name: str, known: dict[str, str | None], links: int) -> str | None:
        path = os.path.normpath(os.path.join(folder, name))
        if name in ("", ".", ".."):
            return path
        if not os.path.lexists(path):
            self._missing.add((self._add(folder, _NEW_ENTRY), os.fsencode(name)))
            if not os.path.lexists(path):  # or it came before the watch did
                return None
        if not os.path.islink(path):
            self._add(path, _REPLACED if os.path.isdir(path) else _EDITED)
            return path
        self._add(path, _EDITED, on=folder)
        if links == _MAX_LINKS:
            raise OSError(f"{path} is a loop of symbolic links")
        return self._follow(os.path.join(folder, os.readlink(path)), known, links + 1)

    def _add(self, path: str, events: int, on: str | None = None) -> int:
        """`on` is a path on the same file system, for a link that may lead to another."""
        mask = events | _DONT_FOLLOW | _ADD_TO_MASK
        watch: int = self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), mask)
        if watch < 0 or not _is_local(self._libc, on or path):
            raise OSError(f"{path} cannot be watched")
        return watch

    def _relevant(self, events: bytes) -> Iterator[bool]:
        """Yield whether each event counts. Creating a file that no watched path names does not."""
        start = 0
        while start < len(events):
            watch, mask, _, length = _EVENT.unpack_from(events, start)
            start += _EVENT.size + length
            yield not mask & _NEW_ENTRY or (watch, events[start - length : start].rstrip(b"\0")) in self._missing


@functools.cache
def path_events() -> PathEvents:
    return PathEvents()
