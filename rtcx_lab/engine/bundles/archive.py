"""The container of a `.rtcx` file: an index, and compressed blobs that are read when asked for.

docs/bundles.md has the format.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import stat
import struct
import weakref
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import zstandard

from rtcx_lab.errors import BundleError
from rtcx_lab.util.saving import FileKind, check_replaceable, save

FORMAT_VERSION = 1
MAGIC = b"\x89RTCX\r\n\x1a"
SUFFIX = ".rtcx"
# It may be cut short, or have damage in its first bytes.
BUNDLE = FileKind("a bundle", rb"\x89(RTCX|R?T?C?\Z)|.{1,3}RTCX\r?\n\x1a|\x89.{4}\r\n\x1a", SUFFIX, BundleError)
MAX_UNPACKED_BYTES = 2**30
MAX_INDEX_BYTES = 16 * 2**20
# magic, format version, bytes of the index as stored and unpacked, SHA-256 of the index as stored
_HEADER = struct.Struct("<8sIII32s")
_LEVEL = 12


def is_bundle(path: str | os.PathLike[str]) -> bool:
    """Whether the file starts as a bundle does. It may still be damaged."""
    try:
        descriptor = os.open(os.path.expanduser(path), os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.pread(descriptor, len(MAGIC), 0) == MAGIC
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return False


def json_bytes(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


class ArchiveWriter:
    def __init__(self, path: str) -> None:
        check_replaceable(path, BUNDLE)  # before the compiles that fill it
        self._path = path
        self._numbers: dict[bytes, int] = {}
        self._unpacked = 0

    def add(self, content: bytes) -> int:
        """Adds a blob and returns its number. Equal contents share one."""
        self._unpacked += len(content)
        if self._unpacked > MAX_UNPACKED_BYTES:
            raise _too_large(self._path)
        return self._numbers.setdefault(content, len(self._numbers))

    def write(self, index: dict[str, Any]) -> None:
        compress = zstandard.ZstdCompressor(_LEVEL).compress
        blobs = [compress(content) for content in self._numbers]
        rows = [
            {"stored": len(blob), "size": len(content), "sha256": hashlib.sha256(blob).hexdigest()}
            for blob, content in zip(blobs, self._numbers, strict=True)
        ]
        text = json_bytes({**index, "blobs": rows})
        if len(text) > MAX_INDEX_BYTES:
            raise _too_large(self._path)
        stored = compress(text)
        header = _HEADER.pack(MAGIC, FORMAT_VERSION, len(stored), len(text), hashlib.sha256(stored).digest())
        save(self._path, BUNDLE, [header, stored, *blobs])


class Archive:
    """Keeps its file open, so it goes on reading the same bytes after the file is replaced or removed."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except (OSError, ValueError) as error:
            raise BundleError(f"Cannot read {path[:300]}: {getattr(error, 'strerror', error)}.") from None
        close = weakref.finalize(self, os.close, self._descriptor)
        try:
            with self.parsing():
                self._read_index()
        except BundleError:
            close()
            raise

    def blob(self, number: int) -> bytes:
        with self.parsing():
            row = self.index["blobs"][number]
            return self._unpack(self._offsets[number], row["stored"], row["size"], row["sha256"])

    @contextlib.contextmanager
    def parsing(self) -> Iterator[None]:
        """Turns errors from malformed content, which may still match its checksum, into BundleError."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError, zstandard.ZstdError) as error:
            raise self.damaged(f"its content is malformed ({str(error)[:200]})") from None
        except OSError as error:
            raise BundleError(f"Cannot read {self.path}: {error.strerror}.") from None

    def damaged(self, how: str) -> BundleError:
        return BundleError(f"{self.path} is damaged: {how}. Copy or build it again.")

    def _read_index(self) -> None:
        status = os.fstat(self._descriptor)
        head = os.pread(self._descriptor, _HEADER.size, 0) if stat.S_ISREG(status.st_mode) else b""
        if not head.startswith(MAGIC):
            raise BundleError(f"{self.path} is not a bundle or a saved fragment, or its first bytes are damaged.")
        if len(head) < _HEADER.size:
            raise self.damaged("it is cut short")
        _, version, stored, size, checksum = _HEADER.unpack(head)
        if version > FORMAT_VERSION:
            raise BundleError(
                f"{self.path} is too new: it has format version {version}, "
                f"and this rtcx-lab reads version {FORMAT_VERSION}. Upgrade rtcx-lab."
            )
        if version == 0 or _HEADER.size + stored > status.st_size:
            raise self.damaged("it is cut short, or its header is wrong")
        if max(size, stored) > MAX_INDEX_BYTES:
            raise _too_large(self.path)
        self.index: dict[str, Any] = json.loads(self._unpack(_HEADER.size, stored, size, checksum.hex()))
        rows = self.index["blobs"]
        if not all(type(row[part]) is int and row[part] >= 0 for row in rows for part in ("stored", "size")):
            raise self.damaged("a size in its index is wrong")
        if sum(max(row["size"], row["stored"]) for row in rows) > MAX_UNPACKED_BYTES:
            raise _too_large(self.path)
        self._offsets = list(accumulate((row["stored"] for row in rows), initial=_HEADER.size + stored))
        if self._offsets[-1] != status.st_size:
            raise self.damaged(f"it has {status.st_size:,} bytes, and should have {self._offsets[-1]:,}")

    def check_total(self, numbers: list[int]) -> None:
        """Checks the unpacked size of these blobs, counting each use."""
        if not all(type(number) is int and number >= 0 for number in numbers):
            raise self.damaged("a blob's number in its index is wrong")
        if sum(self.index["blobs"][number]["size"] for number in numbers) > MAX_UNPACKED_BYTES:
            raise _too_large(self.path)

    def _unpack(self, offset: int, stored: int, size: int, checksum: str) -> bytes:
        packed = os.pread(self._descriptor, stored, offset)
        if hashlib.sha256(packed).hexdigest() != checksum:
            raise self.damaged("a checksum does not match")
        # Read as a stream, because the size that the frame itself states has no limit.
        content = zstandard.ZstdDecompressor().stream_reader(packed).read(size + 1)
        if len(content) != size:
            raise self.damaged("a part does not have the size that the index gives")
        return content


def _too_large(path: str) -> BundleError:
    return BundleError(
        f"{path} is past the limit for one bundle: {MAX_UNPACKED_BYTES >> 20:,} MiB unpacked, "
        f"with an index of {MAX_INDEX_BYTES >> 20} MiB. Split it into several."
    )
