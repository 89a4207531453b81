"""Writes a user's file atomically, and never over a file of another kind."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rtcx_lab.errors import RtcxError

FilePath = str | os.PathLike[str]
_HEAD_BYTES = 2**16


@dataclass(frozen=True)
class FileKind:
    name: str
    """With its article, for messages."""
    opening: bytes
    """A regular expression for how such a file starts."""
    suffix: str | None = None
    """A suffix that only this kind uses. A file that has it can be replaced even if it is damaged."""
    error: type[RtcxError] = RtcxError


def check_replaceable(path: FilePath, kind: FileKind) -> None:
    """Raises unless the path is free, or holds an empty file or one of this kind. A link counts as its target."""
    with _reported(path, kind):
        real = os.path.realpath(os.path.expanduser(path))
        if not os.path.isdir(os.path.dirname(real)):
            raise OSError(0, f"there is no folder {os.path.dirname(path) or os.path.dirname(real)}")
        if not os.path.lexists(real):
            return
        if not stat.S_ISREG(os.stat(real).st_mode):
            raise OSError(0, "it is not a regular file")
        if kind.suffix and real.lower().endswith(kind.suffix):
            return
        with open(real, "rb") as file:
            head = file.read(_HEAD_BYTES)
    if head and not re.match(kind.opening, head, re.DOTALL):
        raise kind.error(
            f"{path} exists and is not {kind.name}, so it is left alone. Choose another name, or delete it."
        )


def save(path: FilePath, kind: FileKind, pieces: Iterable[bytes]) -> None:
    """Writes a file of this kind, unless `check_replaceable` refuses."""
    with _reported(path, kind):
        check_replaceable(path, kind)
        replace_file(os.path.realpath(os.path.expanduser(path)), pieces)


def replace_file(path: str, pieces: Iterable[bytes]) -> None:
    """Writes beside the file and renames. The new file has the old one's owner, mode and access list."""
    temporary = os.path.join(os.path.dirname(path), f".rtcx-{secrets.token_hex(8)}.tmp")
    exists = os.path.exists(path)
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if exists else 0o666), "wb") as file:
            if exists:
                _copy_access(path, temporary)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def _copy_access(old: str, new: str) -> None:
    status = os.stat(old)
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.chown(new, owner, group)
    # Some file systems have no modes, and refuse to set one.
    with contextlib.suppress(PermissionError):
        shutil.copystat(old, new)
        if os.stat(new).st_gid != status.st_gid:
            os.chmod(new, stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)


@contextlib.contextmanager
def _reported(path: FilePath, kind: FileKind) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError) as error:
        raise kind.error(
            f"Cannot write {str(path)[:300]}: {str(getattr(error, 'strerror', error)).rstrip('.')}."
        ) from None
