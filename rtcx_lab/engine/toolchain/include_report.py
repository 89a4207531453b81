"""Makes the compiler report the headers that it reads or tests for, and parses that report.

The front end lists the files that it reads. A `#pragma message` prints each header name that comes from a macro.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field

LIST_HEADERS = "-Xcudafe=-H"
HAS_INCLUDE = "__rtcx_has_include"
"""Takes the place of a `__has_include` whose operand is not a literal name."""
REPORTING_MACROS = f"""\
#pragma nv_diag_remark 20200
#define __RTCX_QUOTED(...) #__VA_ARGS__
#define __RTCX_EXPANDED(...) __RTCX_QUOTED(__VA_ARGS__)
#define __RTCX_REPORT(...) _Pragma(__RTCX_EXPANDED(message(__RTCX_EXPANDED(__rtcx_names __VA_ARGS__))))
#define {HAS_INCLUDE}(...) (__RTCX_REPORT(asked __VA_ARGS__) __has_include(__VA_ARGS__))
"""
_REMARK = re.compile(
    r'^(.*)\(\d+\): remark[^:\n]*: #pragma message: "__rtcx_names (\w+) ?(.*)"\n(?:  .*\n *\^\n)?\n?', re.MULTILINE
)
_BUILT_IN = ("__nv_nvrtc_builtin_header.h", "__nv_name_map")

Lookup = tuple[str, str]
"""The including file, and the header's name with its `"` or `<`."""


@dataclass(frozen=True)
class Named:
    """Headers that the compiler reported and a scan of the source cannot find. Each compile checks them again."""

    computed: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """What each `#include MACRO` names, each time it is reached. The last name holds from then on."""
    asked: tuple[Lookup, ...] = ()
    """Tested by `__has_include`, through a macro."""
    included: tuple[Lookup, ...] = ()
    """Included by a directive that the scan missed, or by the toolkit."""

    def __bool__(self) -> bool:
        return bool(self.computed or self.asked or self.included)


@dataclass(frozen=True)
class IncludeReport:
    from_disk: dict[str, str] = field(default_factory=dict)
    """Each file that the compiler read from disk, with the first header to include it. That is "" for the source."""
    names: tuple[tuple[str, str, str], ...] = ()
    """The file, the site (or "asked") and the name, in the order reached."""

    def __add__(self, later: IncludeReport) -> IncludeReport:
        return IncludeReport({**later.from_disk, **self.from_disk}, self.names + later.names)


def split_report(log: str, listing: str, handed: Collection[str]) -> tuple[str, IncludeReport]:
    """Takes the report out of a log. `listing` has a line for each header read, indented by its depth."""
    from_disk: dict[str, str] = {}
    open_files = [""]
    for line in listing.split("\n"):
        if path := line.lstrip(" "):
            open_files[len(line) - len(path) + 1 :] = [path]
            if path not in handed and path not in _BUILT_IN:
                from_disk.setdefault(path, open_files[-2])
    if "__rtcx_names" not in log:
        return log, IncludeReport(from_disk)
    return _REMARK.sub("", log), IncludeReport(from_disk, tuple(_REMARK.findall(log)))


def is_listed_header(line: str) -> bool:
    return line.lstrip().startswith(("/", "__nv", "__rtcx")) or len(line.split()) == 1
