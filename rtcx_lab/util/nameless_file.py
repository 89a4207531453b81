"""A scratch file that needs no cleaning up."""

import os
import tempfile


def nameless_file() -> int:
    """A descriptor, for the caller to close. In memory where it can be, so that a full disk is no obstacle."""
    if hasattr(os, "memfd_create"):  # some builds of Python lack it
        return os.memfd_create("rtcx-lab")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
