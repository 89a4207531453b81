"""Explains an unknown name whose header has only an empty stand-in."""

from __future__ import annotations

import re
from collections.abc import Iterable

from rtcx_lab.engine.headers.stand_ins import is_host_only
from rtcx_lab.errors import Diagnostic
from rtcx_lab.formats.logs import parse_log

_FOLDERS = {
    "thrust": ("thrust/",),
    "cub": ("cub/",),
    "torch": ("torch/",),
    "at": ("ATen/", "torch/"),
    "cv": ("opencv2/",),
}
_NO_MEMBER = re.compile(r'namespace "(\w+)[^"]*" has no member "(\w+)"')
_NO_NAMESPACE = re.compile(r"name (?:followed by \"::\" )?must be a (?:class or )?namespace name")
_QUALIFIED = re.compile(r"(\w+)(?:\s*::\s*(\w+))?")
_MAX_NAMED = 3


def empty_header_note(log: str, stand_ins: Iterable[str]) -> str:
    """A line to add to the log of a failed compile, or nothing."""
    if not (empty := list(filter(is_host_only, stand_ins))):
        return ""
    for namespace, member in filter(None, map(_missed_name, parse_log(log))):
        library = [name for name in empty if name.startswith(_FOLDERS.get(namespace, ()))]
        exact = [name for name in library if name.endswith(f"/{member}.h")]
        if headers := [member] if namespace == "std" and member in empty else exact or library:
            listed = ", ".join(f"<{name}>" for name in headers[:_MAX_NAMED]) + ", ..." * (len(headers) > _MAX_NAMED)
            return (
                f"\nnote: device code cannot use what {listed} would declare: "
                "NVRTC cannot compile such a header, so it is left empty\n"
            )
    return ""


def _missed_name(diagnostic: Diagnostic) -> tuple[str, str] | None:
    """Its namespace, and its member if the error shows one."""
    match = _NO_MEMBER.match(diagnostic.message)
    if _NO_NAMESPACE.match(diagnostic.message):
        match = _QUALIFIED.match(diagnostic.source_line or "", (diagnostic.column or 1) - 1)
    return (match[1], match[2] or "") if match else None
