"""A scratch file in memory, which needs no cleaning up and no room on disk."""

import ctypes
import os

_CLOSE_ON_EXEC = 1


def nameless_file() -> int:
    """Return a file descriptor, which the caller closes."""
    # From the C library: some builds of Python have no `os.memfd_create`.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"rtcx-lab", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
