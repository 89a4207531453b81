"""Makes a fatbin, and lists and unpacks the images in one."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass

from rtcx_lab.formats.arch import Arch
from rtcx_lab.formats.elf import MalformedInput

MAGIC = b"\x50\xed\x55\xba"
_HEADER = struct.Struct("<4sHHQ")
# kind, header size, padded size, packed size, architecture, flags, unpacked size
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_KINDS = {1: "ptx", 2: "cubin", 8: "ltoir"}
_LZ4, _ZSTD, _ACCELERATED, _FAMILY = 0x2000, 0x8000, 0x100000, 0x200000
_MAX_UNPACKED_BYTES = 2**30


@dataclass(frozen=True)
class Image:
    kind: str
    arch: Arch
    _payload: bytes
    _flags: int
    _unpacked_size: int

    def unpack(self) -> bytes:
        """Decompresses PTX or a cubin. Only the linker can unpack LTO-IR."""
        if not self._flags & (_LZ4 | _ZSTD):
            return self._payload
        if self._unpacked_size > _MAX_UNPACKED_BYTES:
            raise MalformedInput("it holds an image larger than 1 GiB")
        import lz4.block
        import zstandard

        try:
            if self._flags & _ZSTD:
                return zstandard.ZstdDecompressor().stream_reader(self._payload).read(self._unpacked_size)
            return bytes(lz4.block.decompress(self._payload, uncompressed_size=self._unpacked_size))
        except (zstandard.ZstdError, lz4.block.LZ4BlockError):
            raise MalformedInput("a compressed image in it is damaged") from None


def split_fatbins(data: bytes) -> Iterator[bytes]:
    """Yields each fatbin in an object's section, which can hold several."""
    offset = 0
    while (offset := data.find(MAGIC, offset)) >= 0:
        if offset + _HEADER.size > len(data):
            raise MalformedInput("it is cut short")
        _, _, header_size, size = _HEADER.unpack_from(data, offset)
        end = offset + max(header_size, _HEADER.size) + size
        if end > len(data):
            raise MalformedInput("it is cut short")
        yield data[offset:end]
        offset = end


def images(fatbin: bytes) -> list[Image]:
    found = []
    offset = _HEADER.unpack_from(fatbin)[2]
    while offset + _ENTRY.size <= len(fatbin):
        kind, header_size, size, packed_size, number, flags, unpacked_size = _ENTRY.unpack_from(fatbin, offset)
        start = offset + header_size
        if header_size < _ENTRY.size or start + size > len(fatbin):
            raise MalformedInput("its table of images is damaged")
        if kind in _KINDS:
            arch = Arch(number, "a" if flags & _ACCELERATED else "f" if flags & _FAMILY else "")
            found.append(Image(_KINDS[kind], arch, fatbin[start : start + (packed_size or size)], flags, unpacked_size))
        offset = start + size
    return found
