"""A fragment's name: it compiles again when a header changes."""

from __future__ import annotations

import os
import time
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from rtcx_lab.api.fragment import Fragment
from rtcx_lab.api.handles import link_if_complete, linked_library, record_of, reuse_work
from rtcx_lab.api.requests import with_bundle_headers
from rtcx_lab.engine import defaults
from rtcx_lab.engine.bundles.archive import SUFFIX
from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.engine.cache.late_writes import writing_late
from rtcx_lab.engine.cache.recipe import explain_miss
from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.compiler.fragment import compile_fragment
from rtcx_lab.engine.compiler.request import CompileRequest
from rtcx_lab.engine.compiler.unit import Unit, resolve
from rtcx_lab.engine.linker.run import guess_link
from rtcx_lab.engine.toolchain import pool
from rtcx_lab.errors import CompileError, RtcxError
from rtcx_lab.notebook.session.cell import Cell, build_failed_error
from rtcx_lab.notebook.session.head_start import HeadStart
from rtcx_lab.notebook.session.watched_files import WatchedFiles, expiry
from rtcx_lab.util.build_ban import may_build
from rtcx_lab.util.stamps import settled, stamp

if TYPE_CHECKING:
    from rtcx_lab.notebook.session.workspace import Workspace


class FragmentCell(Cell[Fragment]):
    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self._request: CompileRequest | None = None
        self._timeout: float | None = None
        self._lines_above = 0
        self._header_edits = -1
        self._has_no_includes = False
        self._stale_reason: tuple[object, str | None] = None, None
        self._linked_alone: Fragment | None = None
        self._link_failure: BaseException | None = None
        self._head_start = HeadStart()

    @property
    def problem(self) -> BaseException | None:
        return self.failure or self._link_failure

    @property
    def good_key(self) -> str | None:
        """The latest fragment's key, or None if the last compile failed."""
        return self.latest.key if self.latest and not self.failure else None

    def defines(self, identity: str) -> bool:
        """Whether its last good compile exports this symbol."""
        declarations = record_of(self.latest).interface.declarations if self.latest else ()
        return any(each.identity == identity and each.defined and each.exported for each in declarations)

    def compiled(self) -> Fragment:
        """Return the current fragment as an input to a link, whether or not it links alone."""
        return super().current()

    def current(self) -> Fragment:
        if not may_build():
            return self.compiled()
        with self.workspace.lock:
            fragment = self.compiled()
            if self.was_interrupted:
                self._linked_alone = None
            self.link_alone()
            if self._link_failure is not None:
                raise build_failed_error(self.name, self._link_failure)
            return fragment

    def link_alone(self) -> None:
        """Link the latest fragment once, if it needs no other. Some errors are found only when code is generated."""
        with self.workspace.lock:
            if self.failure or self.latest is None or self.latest is self._linked_alone:
                return
            self._linked_alone, self._link_failure, self.is_building = self.latest, None, True
            try:
                with writing_late():
                    link_if_complete(self.latest)
            except BaseException as error:
                self._link_failure = error
                raise
            finally:
                self.is_building = False

    @property
    def source(self) -> str:
        return self._request.source if self._request else ""

    def copy_to(self, workspace: Workspace) -> FragmentCell:
        copy = FragmentCell(workspace, self.name)
        copy.take_last_build(self, self._request is not None)
        copy._request, copy._timeout, copy._lines_above = self._request, self._timeout, self._lines_above
        return copy

    def forget_definition(self) -> None:
        self._request, self._has_no_includes = None, False
        self._linked_alone = self._link_failure = None

    def define(self, request: CompileRequest, timeout: float | None, lines_above: int) -> None:
        self._request, self._timeout, self._lines_above = request, timeout, lines_above
        is_built = self.text == self.workspace.drafted_text or (self.latest and self.latest.source == request.source)
        with nullcontext() if is_built else self._head_start.compiling(request, self._guess_link):
            self.refresh()

    def _guess_link(self, code: bytes) -> None:
        """Start the link that is likely to follow this compile: its own, or else that of a library in use."""
        if (last := self.latest) is None:
            return
        in_use = (cell.latest for cell in self.workspace.libraries_of(self) if last.key in (cell.inputs_seen or ()))
        if library := linked_library(last) or next(filter(None, in_use), None):
            others = {name: cell.latest.data for name, cell in self.workspace.fragments.items() if cell.latest}
            guess_link(record_of(library).plan, {**others, self.name: code})

    def refresh(self) -> None:
        token = self.workspace.token
        if self._request is not None and not self._has_no_includes:
            with self.attempt():
                self._build_if_changed(self._request)
        self.expired = expiry(token, [self.files])

    def _build_if_changed(self, request: CompileRequest) -> None:
        workspace, is_new = self.workspace, self.inputs_seen is None
        if self.files.changed_paths():
            workspace.edited()
            self.files, self.inputs_seen = WatchedFiles(self.files.paths), None
        # Only the compiler knows every header, so after any edit the cache is asked, and not just the recipe.
        if self._header_edits != workspace.header_edits:
            self._header_edits, self.inputs_seen = workspace.header_edits, None
        # A file counts as read only if it was watched first, so each step that finds new ones is taken again.
        paths = {path for path in request.options.all("include-path") if path.endswith(SUFFIX)}
        bundles = {path for path in paths if not os.path.isdir(path)}
        self.files.add(bundles)
        while True:
            started = time.perf_counter()
            try:
                unit = self._resolve(request)
            except RtcxError:
                self.inputs_seen = None  # so that headers which come back unchanged end the failure
                raise
            if self.files.add(_paths_of(unit)):
                continue
            if (recipe := unit.recipe()) == self.inputs_seen:
                return
            self.inputs_seen, self._stale_reason = recipe, (None, None)
            fragment, built = self._compile(unit, started)
            if is_new or self.failure or self.latest is None or self.latest.key != fragment.key:
                self.accept(fragment)
            is_new = False
            self._has_no_includes = built.includes.has_no_includes
            needed = bundles | _paths_of(unit) | _paths_of(built)
            if not self.files.add(needed):
                self.files.keep_only(needed)
                return
            self.inputs_seen = None

    def _compile(self, unit: Unit, started: float) -> tuple[Fragment, Unit]:
        """Return the fragment, and its unit with any headers that only the compiler found."""
        lines_above = {name: header.lines_above for name, header in self.workspace.headers.items()}
        lines_above[self.name] = self._lines_above
        builder = FragmentBuilder(unit, default_cache(), defaults.limits(self._timeout), lines_above)
        try:
            with pool.compilers.precompiler.expecting_edits(builder.limits):
                compiled = compile_fragment(builder, started=started)
            builder.precompile_for_edits(compiled.built)
            return Fragment(compiled), builder.unit
        except CompileError as error:
            # The fault may lie in a header that only the compiler found.
            self.files.add({each.file for each in error.diagnostics if each.file and os.path.isabs(each.file)})
            raise

    def stale(self) -> str | None:
        request, seen = self._request, self.inputs_seen
        if request is None or (seen is None and not isinstance(self.failure, RtcxError)):
            return None
        changed, edits = sorted(self.files.changed_paths()), self.workspace.header_edits
        if not changed and edits == self._header_edits:
            return None
        states = edits, [_file_state(path) for path in changed]
        if states != self._stale_reason[0]:
            try:
                unit = self._resolve(request)
                if seen is None:
                    self._stale_reason = states, "its headers can now be read"
                elif (recipe := unit.recipe()) != seen:
                    self._stale_reason = states, explain_miss(seen, recipe)
                else:
                    unseen = [path for path in changed if path not in _paths_of(unit)]
                    self._stale_reason = states, f"header {unseen[0]} changed" if unseen else None
            except RtcxError:
                self._stale_reason = states, None if seen is None else "a header cannot be read"
        return self._stale_reason[1]

    def _resolve(self, request: CompileRequest) -> Unit:
        texts = {name: header.text for name, header in self.workspace.headers.items()}
        with_headers = with_bundle_headers(replace(request, headers=texts))
        return resolve(with_headers, default_cache(), limits=defaults.limits(self._timeout))

    def accept(self, build: Fragment) -> None:
        # A cell that is run again unchanged keeps its kernels loaded, and its globals as they are.
        latest = self.latest
        if latest and latest.key == build.key and record_of(latest).source_map == record_of(build).source_map:
            reuse_work(build, latest)
        self._link_failure = None
        super().accept(build)


def _paths_of(unit: Unit) -> set[str]:
    """Return the user's files that a compile reads, and the paths at which a new file would change it."""
    return {*unit.includes.searched, *filter(os.path.isabs, unit.includes.files)}


def _file_state(path: str) -> object:
    file_stamp = stamp(path)
    return file_stamp if settled(file_stamp) else object()
