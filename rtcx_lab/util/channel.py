"""Pickled messages between a parent and its child. Importing multiprocessing's would be a fifth of a worker's start."""

from __future__ import annotations

import os
import pickle
from typing import Any

_SIZE_BYTES = 8


class Channel:
    """Owns a descriptor. It reads nothing ahead, so polling it tells whether a message is waiting."""

    def __init__(self, descriptor: int) -> None:
        # After `socket.setdefaulttimeout`, every new socket is made non-blocking.
        os.set_blocking(descriptor, True)
        self._descriptor = descriptor

    def fileno(self) -> int:
        return self._descriptor

    def send(self, message: object) -> None:
        self.send_pickled(pickle.dumps(message))

    def send_pickled(self, data: bytes | memoryview) -> None:
        rest = memoryview(len(data).to_bytes(_SIZE_BYTES, "little") + data)
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]

    def receive(self) -> Any:
        """Raises `EOFError` once the other side is gone."""
        return pickle.loads(self._read(int.from_bytes(self._read(_SIZE_BYTES), "little")))

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def _read(self, size: int) -> bytearray:
        rest = memoryview(data := bytearray(size))
        while rest:
            if not (count := os.readv(self._descriptor, [rest])):
                raise EOFError
            rest = rest[count:]
        return data
