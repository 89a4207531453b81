"""The errors that the device runtime can give, with their names and texts in the simulator's memory."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rtcx_lab.backends.simulator.machine.memory import ERROR_TEXT_REGION, Region


class Error(NamedTuple):
    name: str
    text: str


SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONFIGURATION = 0, 1, 2, 9
_ERRORS = {
    SUCCESS: Error("cudaSuccess", "no error"),
    INVALID_VALUE: Error("cudaErrorInvalidValue", "invalid argument"),
    OUT_OF_MEMORY: Error("cudaErrorMemoryAllocation", "out of memory"),
    INVALID_CONFIGURATION: Error("cudaErrorInvalidConfiguration", "invalid configuration argument"),
}
_UNKNOWN = Error("unrecognized error code", "unrecognized error code")
_TEXTS = b"".join(f"{text}\0".encode() for error in (*_ERRORS.values(), _UNKNOWN) for text in error)

ERROR_TEXTS = Region.holding(ERROR_TEXT_REGION, "the runtime's error texts", len(_TEXTS), writable=False)
ERROR_TEXTS.storage.bytes[: len(_TEXTS)] = np.frombuffer(_TEXTS, np.uint8)


def error_of(code: int) -> Error:
    return _ERRORS.get(code, _UNKNOWN)


def text_address(text: str) -> int:
    return ERROR_TEXTS.origin + _TEXTS.index(f"{text}\0".encode())
