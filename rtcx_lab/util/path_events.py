"""Counts, through inotify, the events that may change what a path leads to."""

from __future__ import annotations

import ctypes
import functools
import os
import select
import struct
import threading
from collections.abc import Iterable, Iterator

from rtcx_lab.util.file_watch import is_local

_MODIFIED, _ATTRIBUTES, _CLOSED_AFTER_WRITING, _MOVED_IN, _CREATED = 0x2, 0x4, 0x8, 0x80, 0x100
_DELETED_ITSELF, _MOVED_ITSELF, _DONT_FOLLOW, _ADD_TO_MASK = 0x400, 0x800, 0x02000000, 0x20000000
_REPLACED = _DELETED_ITSELF | _MOVED_ITSELF
# A file that is replaced while it is open only loses a link, which is a change of attributes.
_EDITED = _REPLACED | _MODIFIED | _ATTRIBUTES | _CLOSED_AFTER_WRITING
_NEW_ENTRY = _CREATED | _MOVED_IN
_EVENT = struct.Struct("iIII")
_MAX_LINKS = 40


class PathEvents:
    """Use `path_events()`: a user may have only so many inotify instances, and closing one takes milliseconds."""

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
        if watch < 0 or not is_local(self._libc, on or path):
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
