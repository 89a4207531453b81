"""Follows a source's includes, in every branch, to a first guess of the headers that the compiler will need."""

from __future__ import annotations

import functools
import os
import posixpath
from collections.abc import Iterable, Iterator

from rtcx_lab.cxx.directives import IncludeSite, header_name
from rtcx_lab.engine.cache.cache import BuildCache
from rtcx_lab.engine.headers.includes import MAIN, PRELUDE, Includes, SearchPath, Target, computed_sites
from rtcx_lab.engine.headers.snapshot import Snapshot, Text, scanned
from rtcx_lab.engine.headers.stand_ins import FOR_TOOLKIT, PARTS, is_on_every_system, parts_for, parts_used, stands_in
from rtcx_lab.engine.headers.toolkit import ToolkitHeaders, toolkit_headers
from rtcx_lab.errors import CompileError

TOOLKIT = "<toolkit>"
"""Stands for any system header, as the file that includes another."""
_CCCL = ("cub/", "cuda/", "nv/", "thrust/")


def find_includes(
    source: str, search: SearchPath, macros: Iterable[str], snapshot: Snapshot, cache: BuildCache
) -> Includes:
    """Resolves a source's includes. `macros` are the `-D` values, and `snapshot` gains each file that is looked at."""
    return _Walk(Includes(search, snapshot), list(macros), cache).run(source)


class _Walk:
    def __init__(self, includes: Includes, macros: list[str], cache: BuildCache) -> None:
        self.includes, self.search, self.snapshot = includes, includes.search, includes.snapshot
        self.macros, self.cache = macros, cache
        self.roots: set[str] = set()
        self.pending: list[str] = []

    def run(self, source: str) -> Includes:
        includes, named = self.includes, self.snapshot.named
        self._visit(MAIN, scanned(source))
        if PRELUDE in self.search.memory:
            self._reach(Target(PRELUDE), unlinked=True)
        for includer, spelling in named.included:
            self._alias(spelling, includer)
        for includer, spelling in named.asked:
            self._alias(spelling, includer, asks=True)
        while True:
            while self.pending:
                if (name := self.pending.pop()) not in includes.files:
                    memory = self.search.memory
                    self._visit(name, scanned(memory[name]) if name in memory else self.snapshot.texts[name])
            self._reach_stand_ins()
            if self.roots:
                includes.toolkit = toolkit_headers(frozenset(self.roots), self.search.toolkit_dirs, self.cache)
                for name in self._shadowed(includes.toolkit):
                    self._alias(f"<{name}>", TOOLKIT)
            if includes.files.keys() >= set(self.pending):
                return includes

    def _visit(self, file: str, text: Text) -> None:
        includes = self.includes
        includes.files[file], includes.links[file] = text, {}
        for site in text.sites:
            if site.form != "macro" and (target := self._find_for(site, file)):
                self._reach(target)
                if target.is_system:
                    includes.system_sites.add((file, site))
                else:
                    includes.links[file][site] = target.name
                    if site.name.startswith(_CCCL) and (file in includes.cccl or self._is_in_toolkit(site.name)):
                        includes.cccl.add(target.name)
        for site, identifier in computed_sites(file, text).items():
            spellings = self.snapshot.named.computed.get(identifier, ())
            includes.computed[file, site] = [(one, self._find_spelled(one, file)) for one in spellings]
            for target in filter(None, (target for _, target in includes.computed[file, site])):
                self._reach(target, unlinked=True)

    def _reach(self, target: Target, unlinked: bool = False) -> None:
        includes, name = self.includes, target.name
        if not target.is_system:
            self.pending.append(name)
            if unlinked:
                includes.unlinked.add(name)
            return
        path = _in_folders(name, self.search.toolkit_dirs)
        if stands_in(name, in_toolkit=path is not None):
            includes.stand_ins[name] = path
        if path:
            includes.toolkit_paths[name] = path
            if name not in includes.stand_ins or name == "cuda.h":
                self.roots.add(path)

    def _alias(self, spelling: str, includer: str, asks: bool = False) -> None:
        name = spelling[1:-1]
        if target := self._find_spelled(spelling, includer, asks):
            self._reach(target, unlinked=True)
            if self.includes.aliases.setdefault(name, target) != target and not asks:
                raise CompileError(
                    f"{spelling} names one header in {includer or 'the source'} and another elsewhere, and one of "
                    "those includes cannot be followed. Write it as a plain #include, or rename a header."
                )
        elif asks:
            self.includes.absent.add(name)

    def _find_spelled(self, spelling: str, includer: str, asks: bool = False) -> Target | None:
        header = header_name(spelling)
        return next(self._candidates(*header, includer, asks), None) if header else None

    def _find_for(self, site: IncludeSite, includer: str) -> Target | None:
        asks = site.directive.startswith("has_include")
        if not site.directive.endswith("_next"):
            return next(self._candidates(site.name, site.form, includer, asks), None)
        # The search goes on after the folder that holds the including file.
        folders = self.search.user_dirs
        own = [at for at, folder in enumerate(folders) if includer.startswith(os.path.realpath(folder) + "/")]
        passed = {self.snapshot.file_at(os.path.join(f, site.name)) for f in (folders[: own[0] + 1] if own else ())}
        candidates = list(dict.fromkeys(self._candidates(site.name, "<", includer, asks)))
        if Target(includer) in candidates:
            passed = {target.name for target in candidates[: candidates.index(Target(includer)) + 1]}
        return next((target for target in candidates if target.is_system or target.name not in passed), None)

    def _candidates(self, name: str, form: str, includer: str, asks: bool) -> Iterator[Target]:
        """Every header of that name, in the order of the search."""
        search = self.search
        memory, bundled = search.memory, search.bundled
        if includer in memory and form == '"':
            beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), name))
            if beside in memory and (beside not in bundled or includer in bundled):
                yield Target(beside)
        if name in memory and name not in bundled:
            yield Target(name)
        if form == '"' and includer != TOOLKIT:
            on_disk = includer != MAIN and includer not in memory
            yield from self._files(name, [os.path.dirname(includer) if on_disk else search.base])
        if name in bundled:
            yield from self._files(name, bundled[name])
            yield Target(name)
        yield from self._files(name, ["/"] if os.path.isabs(name) else search.user_dirs)
        # A stand-in lets an #include pass. It does not mean that a library such as OpenCV is installed.
        if self._is_in_toolkit(name) or (is_on_every_system(name) if asks else stands_in(name, in_toolkit=False)):
            yield Target(name, is_system=True)

    def _is_in_toolkit(self, name: str) -> bool:
        return not os.path.isabs(name) and _in_folders(name, self.search.toolkit_dirs) is not None

    def _files(self, name: str, folders: Iterable[str]) -> Iterator[Target]:
        for folder in folders:
            is_users = folder not in self.search.toolkit_dirs or os.path.isabs(name)
            if is_users and (file := self.snapshot.file_at(os.path.join(folder, name))):
                yield Target(file)

    def _reach_stand_ins(self) -> None:
        """Adds to the roots each part of a stand-in that a compile may read, so that the cache key covers it."""
        includes = self.includes
        used = parts_used([*self.macros, *(file.text for file in includes.files.values())], includes.stand_ins)
        if used or includes.stand_ins or self.roots:
            names = (*includes.stand_ins, *FOR_TOOLKIT)
            for key in used.union(*(parts_for(name, used) for name in names)):
                self.roots.update(filter(None, [_part_header(key, self.search.toolkit_dirs)]))

    def _shadowed(self, toolkit: ToolkitHeaders) -> list[str]:
        """The names that the toolkit's headers include and that the user has a header for."""
        groups = toolkit.names_by_top_folder
        names = [name for name in self.search.memory if name in groups.get(name.partition("/")[0], ())]
        for folder in self.search.user_dirs:
            listed = (name for entry in self.snapshot.entries(folder) for name in groups.get(entry, ()))
            names += [name for name in listed if self.snapshot.file_at(os.path.join(folder, name))]
        return names


def _in_folders(name: str, folders: Iterable[str]) -> str | None:
    paths = (os.path.join(folder, name) for folder in folders)
    return next((os.path.normpath(path) for path in paths if os.path.isfile(path)), None)


@functools.lru_cache(maxsize=256)
def _part_header(key: str, toolkit_dirs: tuple[str, ...]) -> str | None:
    """Finds a part's header, once for each process. Its contents are still checked for each build."""
    return _in_folders(PARTS[key].include, toolkit_dirs)
