"""The headers that a source can reach, and what each of its includes resolves to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rtcx_lab.cxx.directives import IncludeSite
from rtcx_lab.engine.headers.snapshot import Snapshot, Text
from rtcx_lab.engine.headers.toolkit import ToolkitHeaders
from rtcx_lab.util.digest import digest, digest_json
from rtcx_lab.util.graphs import reachable

MAIN = ""
"""Stands for the source itself, wherever texts are listed by file."""
PRELUDE = "__rtcx_prelude.h"
"""An in-memory header of this name is read before the source."""


@dataclass(frozen=True)
class SearchPath:
    base: str
    """Where the source's own quoted includes are looked for first."""
    memory: Mapping[str, str]
    user_dirs: tuple[str, ...]
    toolkit_dirs: tuple[str, ...]
    bundled: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The headers in `memory` that come from a bundle, each with the folders that precede that bundle."""


class Target(NamedTuple):
    """The header that a name finds."""

    name: str
    """One of the user's files, or else the name of a system header: the toolkit's, or a stand-in."""
    is_system: bool = False


@dataclass
class Includes:
    search: SearchPath
    snapshot: Snapshot
    files: dict[str, Text] = field(default_factory=dict)
    """The source, and the user's headers by in-memory name or absolute path."""
    links: dict[str, dict[IncludeSite, str]] = field(default_factory=dict)
    """For each of those files, the user's file that each site names."""
    system_sites: set[tuple[str, IncludeSite]] = field(default_factory=set)
    """The sites, by file, that name a system header."""
    computed: dict[tuple[str, IncludeSite], list[tuple[str, Target | None]]] = field(default_factory=dict)
    """For each `#include MACRO`, the names in `snapshot.named` with what they find."""
    aliases: dict[str, Target] = field(default_factory=dict)
    """What the compiler must find under a name that no rewritten site spells."""
    absent: set[str] = field(default_factory=set)
    """The names that `__has_include` asks about through a macro, and must not find."""
    unlinked: set[str] = field(default_factory=set)
    """The files that are reached some other way than through `links`."""
    cccl: set[str] = field(default_factory=set)
    """The files that are the user's own copy of CCCL, which must be treated as the toolkit's is."""
    toolkit: ToolkitHeaders | None = None
    toolkit_paths: dict[str, str] = field(default_factory=dict)
    """The included names that the toolkit has a file for."""
    stand_ins: dict[str, str | None] = field(default_factory=dict)
    """The included names that have a stand-in, each with the toolkit's file that it replaces, if any."""

    @property
    def searched(self) -> frozenset[str]:
        """Every path outside the toolkit at which a header was looked for, whether or not one was there."""
        return frozenset(self.snapshot.paths)

    @property
    def has_no_includes(self) -> bool:
        """Whether no header, wherever it is added, can change what the source compiles to."""
        return len(self.files) == 1 and not (self.files[MAIN].sites or self.toolkit or self.snapshot.named)

    def resolution(self) -> str | None:
        """Hashes which header each include finds. The same headers give other code if that changes."""
        if len(self.files) == 1 and not self.snapshot.named:
            return None
        links = {name: [(site.start, target) for site, target in found.items()] for name, found in self.links.items()}
        return digest_json([links, list(self.computed.values()), self.aliases, sorted(self.absent)])

    def digests(self) -> dict[str, str]:
        return {name: file.digest for name, file in self.files.items() if name != MAIN}

    def reached_from(self, sites: Iterable[IncludeSite]) -> set[str]:
        """The user's files that may have been read once these sites of the source are."""
        direct = (self.links[MAIN][site] for site in sites if site in self.links[MAIN])
        return reachable([*self.unlinked, *direct], lambda name: self.links[name].values())

    def reaches_toolkit(self, site: IncludeSite) -> bool:
        files = self.reached_from([site]) - self.unlinked
        return any(file in files or (file, one) == (MAIN, site) for file, one in (*self.system_sites, *self.computed))


def computed_sites(file: str, text: Text) -> dict[IncludeSite, str]:
    """An identifier for each `#include MACRO` in a file, which an edit elsewhere in it does not change."""
    sites = [site for site in text.sites if site.form == "macro" and site.directive == "include"]
    return {site: f"__rtcx_site_{digest(file)[:12]}_{number}" for number, site in enumerate(sites)}
