"""The user's files as one plain record, with what each of their includes finds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from rtcx_lab.cxx.directives import header_name
from rtcx_lab.util.graphs import reachable

_NAMED_BY_A_MACRO = "__rtcx_site_"


@dataclass(frozen=True)
class Sources:
    texts: Mapping[str, str]
    """What the compiler is given. Every line is where the user wrote it."""
    unread: Mapping[str, str]
    """The user's files from which no host code is taken."""
    links: Mapping[str, Mapping[str, str]]
    """For each file, the user's file that each included name finds."""
    unlinked: frozenset[str]
    """The files that are reached in some other way."""
    defines: tuple[str, ...]
    instances: tuple[str, ...]
    default_device: bool
    name: str = ""
    """What messages call the source itself."""

    def included(self, file: str, operand: str) -> list[str]:
        """The user's files that `#include operand` may bring in."""
        if (header := header_name(operand)) is None or header[0].startswith(_NAMED_BY_A_MACRO):
            return sorted(self.unlinked)
        target = self.links.get(file, {}).get(header[0])
        return [] if target is None else [target]

    def with_included(self, files: Iterable[str]) -> set[str]:
        """Returns these files and all that they include."""
        return reachable(files, lambda name: self.links.get(name, {}).values())
