"""Finds every header that a source can reach, and takes a snapshot of the user's own.

NVRTC does not say what it read. So the user's headers are handed to it in memory, with each
`#include` rewritten to name its exact file: what it compiles is then what the cache key covers.
"""

from __future__ import annotations

import functools
import os
import posixpath
import re
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rtcx_lab.engine._cache import Cache
from rtcx_lab.engine._digest import digest, digest_json
from rtcx_lab.engine._directives import IncludeSite, defined_names, include_sites, macro_name, without_comments
from rtcx_lab.engine._macro_includes import Macros, Unknowable, macros_of, may_ask_indirectly
from rtcx_lab.engine._stamps import Stamp, settled, stamp
from rtcx_lab.engine._stand_ins import FOR_TOOLKIT, PARTS, parts_for, parts_used, stands_in
from rtcx_lab.engine._text import read_source
from rtcx_lab.engine._toolkit_headers import ToolkitHeaders, toolkit_headers
from rtcx_lab.errors import CompileError

MAIN = ""
"""Stands for the source itself, wherever texts are listed by file."""
PRELUDE = "__rtcx_prelude.h"
"""An in-memory header of this name is read before the source."""
_UNSPELLABLE = re.compile('["\n\ud800-\udfff]')


@dataclass(frozen=True)
class SearchPath:
    base: str
    """Where the source's own quoted includes are looked for first."""
    memory: Mapping[str, str]
    user_dirs: tuple[str, ...]
    toolkit_dirs: tuple[str, ...]


class Text(NamedTuple):
    text: str
    digest: str
    sites: tuple[IncludeSite, ...]
    macros: frozenset[str]


@dataclass(frozen=True)
class Includes:
    search: SearchPath
    files: dict[str, Text]
    """The source, and the user's headers by in-memory name or absolute path."""
    links: dict[str, dict[IncludeSite, str]]
    """For each of those files, the user's file that each site names."""
    toolkit: ToolkitHeaders | None
    toolkit_sites: set[tuple[str, IncludeSite]]
    """The sites, by file, that name a toolkit header or may do so."""
    unlinked: set[str]
    """The files that are reached some other way than through `links`."""
    from_disk: bool
    """Some include cannot be rewritten, so the compiler must find header files by itself."""
    unknowable: str | None
    """A random token if some include cannot be followed, so that no two builds share a key."""
    stand_ins: dict[str, str | None]
    """The included names that have a stand-in, each with the toolkit's file that it replaces, if any."""
    by_macro: dict[str, list[str]] = field(default_factory=dict)
    """The files, in the order of the search, that each name made by a macro finds."""
    searched: frozenset[str] = frozenset()
    """Every path outside the toolkit at which a header was looked for, whether or not one was there."""

    @property
    def are_none(self) -> bool:
        """Then no header, wherever it appears, can change what the source compiles to."""
        return len(self.files) == 1 and not (self.files[MAIN].sites or self.toolkit or self.from_disk)

    def resolution(self) -> str | None:
        """The same headers can give other code, if an include finds another one of them."""
        if len(self.files) == 1:
            return None
        links = {name: [(site.start, target) for site, target in found.items()] for name, found in self.links.items()}
        return digest_json([links, self.by_macro])

    def digests(self) -> dict[str, str]:
        return {name: file.digest for name, file in self.files.items() if name != MAIN}

    def texts(self) -> dict[str, str]:
        """What the compiler is given, for the source and for each header that it does not read from disk."""
        if not self.from_disk:
            return {name: _rewritten(file.text, self.links[name]) for name, file in self.files.items()}
        # The compiler finds an in-memory header only by its full name, and not as the neighbour of another.
        memory = self.search.memory
        return {
            name: _rewritten(file.text, {s: to for s, to in self.links[name].items() if to in memory and to != s.name})
            for name, file in self.files.items()
            if name == MAIN or name in memory
        }

    def asked_about(self) -> set[str]:
        """The names that the user's code tests with `__has_include`."""
        return {site.name for file in self.files.values() for site in file.sites if site.directive == "has_include"}

    def reached_from(self, sites: Iterable[IncludeSite]) -> set[str]:
        """The user's files that may have been read once these sites of the source are."""
        reached: set[str] = set()
        pending = [*self.unlinked, *(self.links[MAIN][site] for site in sites if site in self.links[MAIN])]
        while pending:
            if (name := pending.pop()) not in reached:
                reached.add(name)
                pending += self.links[name].values()
        return reached

    def reaches_toolkit(self, site: IncludeSite) -> bool:
        files = self.reached_from([site]) - self.unlinked
        return (MAIN, site) in self.toolkit_sites or any(file in files for file, _ in self.toolkit_sites)

    def changed_on_disk(self) -> str | None:
        """The first header that the compiler would now read differently from the snapshot."""
        if self.toolkit and self.toolkit.stamps and not self.toolkit.unchanged():
            return "a CUDA header"
        paths = (name for name in self.files if self.from_disk and name != MAIN and name not in self.search.memory)
        return next((path for path in paths if _read(path).digest != self.files[path].digest), None)


def find_includes(source: str, search: SearchPath, macros: Iterable[str], cache: Cache) -> Includes:
    """`macros` are the `-D` values, which may name headers."""
    macros = list(macros)
    walk = _Walk(search)
    toolkit = walk.run(source, macros, cache)
    if walk.from_disk and search.base not in search.user_dirs:
        # The compiler can only be told about the base folder as an include folder.
        search = SearchPath(search.base, search.memory, (search.base, *search.user_dirs), search.toolkit_dirs)
        walk = _Walk(search, from_disk=True)
        toolkit = walk.run(source, macros, cache)
    unknowable = secrets.token_hex(8) if walk.unknowable else None
    return Includes(
        search,
        walk.files,
        walk.links,
        toolkit,
        walk.toolkit_sites,
        walk.unlinked,
        walk.from_disk,
        unknowable,
        walk.stand_ins,
        walk.by_macro,
        frozenset(walk.searched),
    )


@dataclass
class _Walk:
    search: SearchPath
    from_disk: bool = False
    unknowable: bool = False
    files: dict[str, Text] = field(default_factory=dict)
    links: dict[str, dict[IncludeSite, str]] = field(default_factory=dict)
    roots: set[str] = field(default_factory=set)
    toolkit_sites: set[tuple[str, IncludeSite]] = field(default_factory=set)
    unlinked: set[str] = field(default_factory=set)
    computed: list[tuple[str, IncludeSite]] = field(default_factory=list)
    stand_ins: dict[str, str | None] = field(default_factory=dict)
    by_macro: dict[str, list[str]] = field(default_factory=dict)
    searched: set[str] = field(default_factory=set)
    not_macros: set[str] = field(default_factory=set)
    """The words in those names that were taken as they stand."""

    def run(self, source: str, macros: list[str], cache: Cache) -> ToolkitHeaders | None:
        self._visit(MAIN, _scanned(source))
        if PRELUDE in self.search.memory:
            self._visit_unlinked(PRELUDE)
        while True:
            known = len(self.files)
            self._follow_macros(macros)
            self._reach_stand_ins(macros)
            toolkit = toolkit_headers(frozenset(self.roots), self.search.toolkit_dirs, cache) if self.roots else None
            for name in self._shadowing(toolkit) if toolkit else ():
                self.from_disk = self.from_disk or name not in self.search.memory
                self._visit_unlinked(name)
            if len(self.files) == known:
                if toolkit and self._steers(toolkit, macros):
                    self.from_disk = self.unknowable = True
                if toolkit and self.not_macros and not self.not_macros.isdisjoint(macros_of(toolkit)):
                    self.unknowable = True
                return toolkit

    def _reach_stand_ins(self, macros: list[str]) -> None:
        """The key covers each part of a stand-in that any attempt to compile this source may read."""
        used = parts_used([*macros, *(file.text for file in self.files.values())], self.stand_ins)
        if used or self.stand_ins or self.roots:
            names = (*self.stand_ins, *FOR_TOOLKIT)
            for key in used.union(*(parts_for(name, used) for name in names)):
                self.roots.update(filter(None, [_part_header(key, self.search.toolkit_dirs)]))

    def _visit_unlinked(self, name: str) -> None:
        self.unlinked.add(name)
        self._visit(name)

    def _visit(self, first: str, text: Text | None = None) -> None:
        pending = [first]
        while pending:
            name = pending.pop()
            if name in self.files:
                continue
            memory = self.search.memory
            file = text if text and name == first else _scanned(memory[name]) if name in memory else _read(name)
            self.files[name] = file
            self.links[name] = {}
            for site in file.sites:
                if site.form == "macro":
                    self.from_disk = True
                    self.computed.append((name, site))
                    self.toolkit_sites.add((name, site))
                    continue
                self.from_disk = self.from_disk or site.directive not in ("include", "has_include")
                targets = self._resolve(site.name, site.form, name, every=site.directive == "include_next")
                if targets:
                    self.from_disk = self.from_disk or bool(_UNSPELLABLE.search(targets[0]))
                    self.links[name][site] = targets[0]
                    self.unlinked.update(targets[1:])
                    pending += targets
                else:
                    self.toolkit_sites.add((name, site))

    def _resolve(self, name: str, form: str, includer: str, every: bool = False) -> list[str]:
        """The user's files that `name` finds. A toolkit header becomes a root instead."""
        memory = self.search.memory
        if includer in memory and form == '"' and not every:
            beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), name))
            if beside in memory:
                return [beside]
        found = [name] if name in memory else []
        on_disk = includer != MAIN and includer not in memory
        first = (os.path.dirname(includer) if on_disk else self.search.base,) if form == '"' else ()
        for folder in (*first, *self.search.user_dirs):
            if found and not every:
                break
            is_users = folder not in self.search.toolkit_dirs or os.path.isabs(name)
            if is_users:
                self.searched.add(path := os.path.join(folder, name))
                found += [_one_name(path)] if os.path.isfile(path) else []
        if not found and os.path.isabs(name):
            return [_one_name(name)] if os.path.isfile(name) else []
        if every or not found:
            real = _in_folders(name, self.search.toolkit_dirs)
            if stands_in(name, in_toolkit=real is not None) and not found:
                self.stand_ins[name] = real
            if real and (name not in self.stand_ins or name == "cuda.h"):
                self.roots.add(real)
        return found

    def _follow_macros(self, options: list[str]) -> None:
        """Follows `#include MACRO` and `__has_include(MACRO)` to every header that they can name."""
        texts = {name: file.text for name, file in self.files.items()}
        asks = any(map(may_ask_indirectly, [*options, *texts.values()]))
        if not self.computed and not asks:
            return
        self.from_disk = True
        macros = Macros.defined_in(texts.values(), options)
        try:
            named = [(name, macros.included_by(_operand(texts[name], site))) for name, site in self.computed]
            if asks:
                named += [(name, macros.asked_about_in(text)) for name, text in texts.items()]
        except Unknowable:
            self.unknowable = True
            return
        self.not_macros |= macros.assumed
        for includer, headers in named:
            for header in headers:
                if targets := self._resolve(*header, includer, every=True):
                    self.by_macro[f"{includer} {header}"] = targets
                for target in targets:
                    self._visit_unlinked(target)

    def _steers(self, toolkit: ToolkitHeaders, options: list[str]) -> bool:
        """Whether a macro of the user's may go into the name of a file that a toolkit header includes."""
        if not toolkit.steering:
            return False
        defined = [map(macro_name, options), *(file.macros for file in self.files.values())]
        words = {word for names in defined for word in toolkit.steering.intersection(names)}
        # A word in lower case, such as `h`, is a piece of a relative path: only a search on disk can find another file.
        return any(self.from_disk or not word.islower() for word in words)

    def _shadowing(self, toolkit: ToolkitHeaders) -> list[str]:
        groups = toolkit.names_by_top_folder
        found = [name for name in self.search.memory if name in groups.get(name.partition("/")[0], ())]
        for folder in self.search.user_dirs:
            try:
                entries = os.listdir(folder)
            except OSError:
                continue
            paths = (os.path.join(folder, name) for entry in entries for name in groups.get(entry, ()))
            found += filter(os.path.isfile, paths)
        return found


def _operand(text: str, site: IncludeSite) -> str:
    """A `__has_include` site ends with the first word, which may be the start of a call."""
    if site.directive != "has_include":
        return site.name
    return re.split(r"(?<!\\)\n", without_comments(text)[site.start :], maxsplit=1)[0].replace("\\\n", "")


def _one_name(path: str) -> str:
    """One name for each file, or `#pragma once` would fail. A linked file keeps its own folder."""
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _in_folders(name: str, folders: Iterable[str]) -> str | None:
    paths = (os.path.join(folder, name) for folder in folders)
    return next((os.path.normpath(path) for path in paths if os.path.isfile(path)), None)


@functools.lru_cache(maxsize=256)
def _part_header(key: str, toolkit_dirs: tuple[str, ...]) -> str | None:
    """Like the toolkit itself, it is looked for once. Its contents are still checked for each build."""
    return _in_folders(PARTS[key].include, toolkit_dirs)


@functools.lru_cache(maxsize=32)
def _scanned(text: str) -> Text:
    return Text(text, digest(text), include_sites(text), defined_names(text))


def _read(path: str) -> Text:
    file_stamp = stamp(path)
    return _read_settled(path, file_stamp) if settled(file_stamp) else _read_now(path)


@functools.lru_cache(maxsize=4096)
def _read_settled(path: str, file_stamp: Stamp | None) -> Text:
    return _read_now(path)


def _read_now(path: str) -> Text:
    try:
        return _scanned(read_source(path))
    except CompileError as error:
        # The include may sit in a branch that is never taken, so the compiler decides whether it matters.
        return _scanned("#error " + " ".join(str(error).split()))


def _rewritten(text: str, links: dict[IncludeSite, str]) -> str:
    pieces, position = [], 0
    for site, target in links.items():
        continued = "\\\n" * text.count("\n", site.start, site.end)
        pieces += [text[position : site.start], f'{continued}"{target}"']
        position = site.end
    return "".join([*pieces, text[position:]])
