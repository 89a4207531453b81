"""The temporary file of a cache entry. The process that locks it builds the entry, and the others wait.

The lock is `flock` on the draft itself, so it is released however its process ends. The next builder of that key then
reuses the draft, or a sweep removes it.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import secrets
import stat
import time
from collections.abc import Iterator

from rtcx_lab.util.waiting import pass_time

SUFFIX = ".tmp"
_OPEN_FLAGS = os.O_NONBLOCK | os.O_NOFOLLOW
"""Never block on a pipe, or follow a symbolic link, that has an entry's name."""
_MAX_SLEEP_SECONDS = 0.02
_ABANDONED_AFTER_SECONDS = 86400

_open_drafts: set[Draft] = set()


class Draft:
    def __init__(self, path: str, descriptor: int) -> None:
        self._path: str | None = path
        self._descriptor: int | None = descriptor
        _open_drafts.add(self)

    @staticmethod
    def claim(stem: str, mode: int, timeout: float) -> Draft:
        """Lock an entry's draft, waiting for its holder. After `timeout` seconds, return an unshared draft."""
        path, deadline, pause = stem + SUFFIX, time.monotonic() + timeout, 0.001
        while True:
            try:
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT | _OPEN_FLAGS, mode)
            except OSError as error:
                # With no folder yet, a draft that is there now is a faster builder's, and must be waited for.
                if error.errno == errno.ENOENT or not os.path.lexists(path):
                    raise
                break
            try:
                locked = try_lock(descriptor)
                status = _status_if_at(descriptor, path) if locked else None
                if status and stat.S_ISREG(status.st_mode):
                    _prepare(descriptor, status, mode)
                    return Draft(path, descriptor)
                gives_up = status or locked is None or (not locked and _holder_is_suspended(descriptor))
            except BaseException:
                os.close(descriptor)
                raise
            os.close(descriptor)
            if gives_up or time.monotonic() >= deadline:
                break
            pass_time()
            time.sleep(pause)
            pause = min(pause * 2, _MAX_SLEEP_SECONDS)
        return Draft.unshared(stem, mode)

    @staticmethod
    def unshared(stem: str, mode: int) -> Draft:
        path = f"{stem}.{secrets.token_hex(8)}{SUFFIX}"
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        try_lock(descriptor)
        _prepare(descriptor, os.fstat(descriptor), mode)
        return Draft(path, descriptor)

    def write_pid(self) -> None:
        """Record the holder, so that waiting processes can tell if it is suspended."""
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.pwrite(self._descriptor, b"%d\n" % os.getpid(), 0)

    def publish(self, content: bytes, destination: str) -> None:
        """Write the content and rename the draft. No fsync is needed: the checksum finds a partial write."""
        assert self._descriptor is not None and self._path is not None
        written, view = 0, memoryview(content)
        while written < len(content):
            written += os.pwrite(self._descriptor, view[written:], written)
        # From here on the name may be another builder's, so it is not removed even if this is interrupted.
        path, self._path = self._path, None
        try:
            os.replace(path, destination)
        except OSError as error:
            self._path = path
            if error.errno != errno.EISDIR:
                raise
            os.rmdir(destination)
            self.publish(content, destination)

    def close_inherited(self) -> None:
        """Close a forked child's descriptor, and leave the file to the parent."""
        self._path = None
        self.close()

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        _open_drafts.discard(self)
        if descriptor is not None:
            try:
                if self._path is not None:
                    with contextlib.suppress(OSError):
                        os.unlink(self._path)
            finally:
                with contextlib.suppress(OSError):
                    os.close(descriptor)


def try_lock(descriptor: int) -> bool | None:
    """Try to lock without waiting. Return None if the file system has no locks."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


@contextlib.contextmanager
def opened(path: str, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags | _OPEN_FLAGS)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def remove_if_abandoned(path: str) -> None:
    with contextlib.suppress(OSError), opened(path, os.O_RDWR) as descriptor:
        locked, status = try_lock(descriptor), _status_if_at(descriptor, path)
        if status and (locked or (locked is None and time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS)):
            os.unlink(path)


def _status_if_at(descriptor: int, path: str) -> os.stat_result | None:
    """Return the file's status, or None if its last holder renamed or removed it before we got the lock."""
    status = os.fstat(descriptor)
    try:
        return status if os.path.samestat(status, os.stat(path)) else None
    except FileNotFoundError:
        return None


def _prepare(descriptor: int, status: os.stat_result, mode: int) -> None:
    if status.st_size:
        os.ftruncate(descriptor, 0)
    if stat.S_IMODE(status.st_mode) != mode:
        with contextlib.suppress(OSError):
            os.fchmod(descriptor, mode)


def _holder_is_suspended(descriptor: int) -> bool:
    """Check for Ctrl-Z. If the PID is another machine's, a wrong answer only costs one more compile."""
    try:
        with open(f"/proc/{int(os.pread(descriptor, 16, 0))}/stat", "rb") as file:
            return file.read().rpartition(b") ")[2][:1] in (b"T", b"t")
    except (OSError, ValueError):
        return False


def _drop_parents_drafts() -> None:
    # A child's copy of the descriptor would hold the lock after the parent is done.
    for draft in list(_open_drafts):
        draft.close_inherited()


os.register_at_fork(after_in_child=_drop_parents_drafts)
