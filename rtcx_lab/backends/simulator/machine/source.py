"""Chooses the source line that a user expects for an instruction."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from rtcx_lab.backends.simulator.machine.trace import Line
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.ptx.syntax import Location

UNKNOWN_LINE: Line = ("<no line information>", 0)


@dataclass(eq=False)
class Site:
    """One instruction's place in the source."""

    line: Line | None
    """The innermost line outside CUDA's headers. Without one, the call that led here stands in."""
    in_library: bool = False
    origins: frozenset[int] = frozenset()
    """For an access, the offsets of the kernel parameters that its address is computed from."""


def site_of(location: Location | None, user_files: Mapping[int, str], previous: Site) -> Site:
    in_library = location is not None and location.file not in user_files
    while location is not None and location.file not in user_files:
        location = location.inlined_at
    # The compiler gives line 0 to code that it merged from several lines.
    line = (user_files[location.file], location.line) if location and location.line else previous.line
    return Site(line, in_library)


def source_name(symbol: str) -> str:
    """`tile` for `_ZZ6matmulPfE4tile`."""
    start = symbol.rfind("$_Z") + 1
    return demangle(symbol[start:]).partition("_$")[0].rpartition("::")[2]
