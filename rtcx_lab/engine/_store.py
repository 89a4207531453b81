"""The cache's files: written whole or not at all, and checked when read."""

from __future__ import annotations

import contextlib
import json
import os
import struct
import tempfile
import warnings
from dataclasses import dataclass
from typing import Any

from rtcx_lab.engine._digest import digest
from rtcx_lab.errors import RtcxWarning

FORMAT_VERSION = 1
_MAGIC = b"RTCXLABC"
# magic, format version, checksum of the key and of all that follows, bytes of JSON
_HEADER = struct.Struct("<8sI32sQ")


@dataclass(frozen=True)
class Artifact:
    data: bytes
    meta: dict[str, Any]
    """Plain JSON data, opaque to the cache."""


class Store:
    def __init__(self, directory: str) -> None:
        self.root = os.path.join(directory, f"v{FORMAT_VERSION}")
        self._warned = False

    def path(self, kind: str, key: str) -> str:
        return os.path.join(self.root, kind, key)

    def read(self, kind: str, key: str) -> Artifact | None:
        """None for an entry that is missing, damaged, or not what its name says."""
        try:
            with open(self.path(kind, key), "rb") as file:
                magic, version, checksum, meta_size = _HEADER.unpack(file.read(_HEADER.size))
                body = file.read()
            if (magic, version, checksum) != (_MAGIC, FORMAT_VERSION, _checksum(key, meta_size, body)):
                return None
            return Artifact(body[meta_size:], json.loads(body[:meta_size]))
        except (OSError, struct.error, ValueError):
            return None

    def write(self, kind: str, key: str, artifact: Artifact) -> None:
        meta = json.dumps(artifact.meta).encode()
        body = meta + artifact.data
        header = _HEADER.pack(_MAGIC, FORMAT_VERSION, _checksum(key, len(meta), body), len(meta))
        self.write_file(self.path(kind, key), header + body)

    def write_file(self, path: str, content: bytes) -> None:
        """A disk that is full or read-only gives one warning."""
        try:
            _make_private_folders(os.path.dirname(path))
            _replace(path, content)
        except OSError as error:
            if not self._warned:
                self._warned = True
                message = f"Cannot write to the cache in {self.root} ({error.strerror}): builds stay in memory only."
                warnings.warn(message, RtcxWarning, stacklevel=2)


def _checksum(key: str, meta_size: int, body: bytes) -> bytes:
    return digest(f"{key} {meta_size} {digest(body)}").encode()


def _make_private_folders(folder: str) -> None:
    if not os.path.isdir(folder):
        _make_private_folders(os.path.dirname(folder))
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder, 0o700)


def _replace(path: str, content: bytes) -> None:
    descriptor, temporary = tempfile.mkstemp(".tmp", dir=os.path.dirname(path))
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
