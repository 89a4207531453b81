"""Reads the user's headers, and remembers each look at the disk so that it can be repeated without the disk."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from urllib.parse import quote
from weakref import WeakValueDictionary

from rtcx_lab.cxx.directives import IncludeSite, include_sites
from rtcx_lab.cxx.index import ANY_SIZE, Index, index_of, view
from rtcx_lab.engine.toolchain.include_report import Named
from rtcx_lab.errors import CompileError
from rtcx_lab.util.digest import digest
from rtcx_lab.util.stamps import Stamp, settled, stamp
from rtcx_lab.util.text import read_source

_UNSPELLABLE = re.compile('["\n\ud800-\udfff]')
# An unchanged file is not read again while its text has an index.
_files: WeakValueDictionary[tuple[str, Stamp | None], Index] = WeakValueDictionary()


class Text(NamedTuple):
    text: str
    digest: str
    sites: tuple[IncludeSite, ...]


@dataclass(frozen=True)
class Snapshot:
    """The files and folders that a compile looked at, outside the toolkit. It can be pickled."""

    paths: dict[str, str | None] = field(default_factory=dict)
    """For each path that was tried, the name of the file there, or None."""
    texts: dict[str, Text] = field(default_factory=dict)
    listings: dict[str, list[str]] = field(default_factory=dict)
    named: Named = field(default_factory=Named)
    sealed: bool = False
    """If set, the disk is not read again: a file that it does not hold counts as absent."""

    def extended(self, named: Named) -> Snapshot:
        return Snapshot(dict(self.paths), dict(self.texts), dict(self.listings), named, self.sealed)

    def as_sealed(self) -> Snapshot:
        return replace(self, sealed=True)

    def file_at(self, path: str) -> str | None:
        """The name under which `texts` has that file."""
        if path not in self.paths:
            self.paths[path] = name = _one_name(path) if not self.sealed and os.path.isfile(path) else None
            if name and name not in self.texts:
                self.texts[name] = _read(path)
        return self.paths[path]

    def entries(self, folder: str) -> list[str]:
        if folder not in self.listings:
            try:
                self.listings[folder] = [] if self.sealed else os.listdir(folder)
            except OSError:
                self.listings[folder] = []
        return self.listings[folder]


@view(ANY_SIZE)
def scanned(text: str) -> Text:
    return Text(text, digest(text), include_sites(text))


def _one_name(path: str) -> str:
    """Returns a file's one name, which `#pragma once` needs. A symbolic link keeps its own folder."""
    name = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    return _UNSPELLABLE.sub(lambda match: quote(os.fsencode(match[0])), name)


def _read(path: str) -> Text:
    file_stamp = stamp(path)
    if not settled(file_stamp):
        return _read_now(path)
    if (index := _files.get((path, file_stamp))) is None:
        index = _files[path, file_stamp] = index_of(_read_now(path).text)
    return scanned(index.text)


def _read_now(path: str) -> Text:
    try:
        return scanned(read_source(path))
    except CompileError as error:
        # The include may sit in a branch that is never taken, so the compiler decides whether it matters.
        return scanned("#error " + " ".join(str(error).split()))
