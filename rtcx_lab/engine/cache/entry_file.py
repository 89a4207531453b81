"""The bytes of one cache entry: a header, a label, metadata as JSON, and the data."""

from __future__ import annotations

import json
import os
import struct
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

from rtcx_lab.util.digest import digest

FORMAT_VERSION = 1
_MAGIC = b"RTCXLABC"
# The one part that is rewritten in place. It holds the count twice, so that damage to it shows.
_HITS = struct.Struct("<II")
_HITS_OFFSET = 12
_MOST_HITS = 2**32 - 1
# magic, format version, hits, checksum of the key and of all that follows, CRC of the label, bytes of label and JSON
_HEADER = struct.Struct(f"<8sI{_HITS.size}s32sIII")
MAX_HEADING_BYTES = _HEADER.size + 2**16
DAMAGE = (struct.error, ValueError, TypeError)


@dataclass(frozen=True)
class Artifact:
    data: bytes
    meta: dict[str, Any]
    """Plain JSON data, opaque to the cache."""


class Label(NamedTuple):
    """What a listing shows of an entry. It can be read without reading the data."""

    name: str = ""
    target: str = ""
    seconds: float = 0.0
    """How long the build took."""


class Entry(NamedTuple):
    label: Label
    artifact: Artifact
    size: int


def encode(key: str, label: Label, artifact: Artifact) -> bytes:
    label_json = json.dumps(label._replace(name=label.name[:1024])).encode()
    meta = json.dumps(artifact.meta, separators=(",", ":")).encode()
    body = b"".join([label_json, meta, artifact.data])
    sizes = len(label_json), len(meta)
    checksum = _checksum(key, *sizes, body)
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, _packed_hits(0), checksum, zlib.crc32(label_json), *sizes) + body


def decode(key: str, content: bytes) -> Entry | None:
    """Parse an entry. Return None if it is damaged, has another format, or belongs to another key."""
    try:
        label, _ = heading(content)
        *_, checksum, _, label_size, meta_size = _HEADER.unpack_from(content)
        body = content[_HEADER.size :]
        if checksum != _checksum(key, label_size, meta_size, body):
            return None
        meta_end = label_size + meta_size
        return Entry(label, Artifact(body[meta_end:], json.loads(body[label_size:meta_end])), len(content))
    except DAMAGE:
        return None


def add_hits(descriptor: int, more: int) -> None:
    head = os.pread(descriptor, _HITS_OFFSET + _HITS.size, 0)
    if len(head) == _HITS_OFFSET + _HITS.size and head.startswith(_MAGIC):
        hits, _ = _HITS.unpack_from(head, _HITS_OFFSET)
        if head[_HITS_OFFSET:] == _packed_hits(hits):
            os.pwrite(descriptor, _packed_hits(min(hits + more, _MOST_HITS)), _HITS_OFFSET)


def heading(content: bytes) -> tuple[Label, int]:
    """Parse the label and the hit count. Raise one of `DAMAGE` if they are damaged."""
    magic, version, packed_hits, _, crc, size, _ = _HEADER.unpack_from(content)
    hits, _ = _HITS.unpack(packed_hits)
    label = content[_HEADER.size : _HEADER.size + size]
    if (magic, version, packed_hits, crc) != (_MAGIC, FORMAT_VERSION, _packed_hits(hits), zlib.crc32(label)):
        raise ValueError("not an entry")
    return Label(*json.loads(label)), hits


def _packed_hits(hits: int) -> bytes:
    return _HITS.pack(hits, hits ^ _MOST_HITS)


def _checksum(key: str, label_size: int, meta_size: int, body: bytes) -> bytes:
    return digest(f"{key} {label_size} {meta_size} {digest(body)}").encode()
