"""The state behind one name in a notebook: its latest build, the one before, or why it has none."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from rtcx_lab.api import functions
from rtcx_lab.api.fragment import Fragment
from rtcx_lab.api.handles import library_of, link_if_complete, link_messages, record_of, reuse_work
from rtcx_lab.api.library import Library
from rtcx_lab.api.requests import with_bundle_headers
from rtcx_lab.engine import defaults
from rtcx_lab.engine.bundles.archive import SUFFIX
from rtcx_lab.engine.bundles.reading import split_reference
from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.engine.cache.recipe import explain_miss
from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.compiler.fragment import compile_fragment
from rtcx_lab.engine.compiler.request import CompileRequest
from rtcx_lab.engine.compiler.unit import Unit, resolve
from rtcx_lab.errors import CompileError, CompileTimeout, Diagnostic, LaunchError, LinkError, RtcxError
from rtcx_lab.notebook.session.assignments import Assignments
from rtcx_lab.notebook.session.watched_files import Expiry, WatchedFiles, expiry
from rtcx_lab.util.build_ban import may_build
from rtcx_lab.util.stamps import settled, stamp

if TYPE_CHECKING:
    from rtcx_lab.notebook.session.workspace import Workspace

Build = TypeVar("Build", Fragment, Library)


class Cell(Generic[Build]):
    def __init__(self, workspace: Workspace, name: str) -> None:
        self.workspace = workspace
        self.name = name
        self.cell_id: str | None = None
        """The notebook's cell that last defined it."""
        self.text = ""
        """That cell's text at the time."""
        self.latest: Build | None = None
        """The last good build. It may be stale: only `current` may be launched."""
        self.previous: Build | None = None
        self.keys_built: set[str] = set()
        self.failure: BaseException | None = None
        self.is_building = False
        self.assignments = Assignments(name)
        self.inputs_seen: Any = None
        """What the last attempt was made from. A failed one is repeated only once this has changed."""
        self.files = WatchedFiles()
        """The files that the last attempt read or looked for."""
        self.expired: list[bool] | Expiry = [True]
        """False for as long as the last attempt is known to be up to date."""

    @property
    def problem(self) -> BaseException | None:
        """Why its kernels cannot be launched."""
        return self.failure

    @property
    def was_interrupted(self) -> bool:
        """Whether the user stopped a build that its next use would start again."""
        return isinstance(self.problem, KeyboardInterrupt)

    def current(self) -> Build:
        """Return the build that a launch runs. Where builds are banned, that is the last one, even if it is stale."""
        if not may_build():
            return self._last_built()
        with self.workspace.lock:
            if self.expired:
                self.refresh()
            return self._last_built()

    def _last_built(self) -> Build:
        if self.failure is not None or self.latest is None:
            raise _build_failed_error(self.name, self.failure)
        return self.latest

    def ready(self) -> Build:
        """Return the current build, with the user's assignments to its globals applied."""
        with self.workspace.lock if may_build() else nullcontext():
            return self._with_assignments(self.current())

    def ready_previous(self) -> Build:
        with self.workspace.lock if may_build() else nullcontext():
            self.current()
            if self.previous is None:
                raise RtcxError(f"'{self.name}' has no previous build: it has not changed since it was first built.")
            return self._with_assignments(self.previous)

    def assign(self, name: str, value: Any) -> None:
        with self.workspace.lock:
            self.assignments.assign(library_of(self.current()), name, value)

    def _with_assignments(self, build: Build) -> Build:
        if self.assignments.made and may_build():
            self.assignments.apply(library_of(build))
        return build

    def refresh(self) -> None:
        """Build again if an input has changed, and renew `expired`."""
        raise NotImplementedError

    def stale(self) -> str | None:
        """Return why the next use would build again, or None. This never builds."""
        raise NotImplementedError

    def forget_definition(self) -> None:
        raise NotImplementedError

    @contextmanager
    def redefining(self) -> Iterator[None]:
        """Drop the earlier definition first, so that its code cannot run even if the new one fails."""
        with self.workspace.lock:
            self.workspace.edited()
            self.forget_definition()
            self.inputs_seen, self.cell_id = None, self.workspace.running_cell
            self.text = self.workspace.running_text
            self.workspace.note_definition()
            with self.attempt():
                yield

    @contextmanager
    def attempt(self) -> Iterator[None]:
        was_building, self.is_building = self.is_building, True
        try:
            yield
        except BaseException as error:
            self.failure = error
            if not isinstance(error, RtcxError):
                self.inputs_seen = None  # an interrupted build says nothing about its inputs
            raise
        finally:
            self.is_building = was_building

    def accept(self, build: Build) -> None:
        if self.latest is not None and record_of(self.latest).key != record_of(build).key:
            self.previous = self.latest
        self.latest, self.failure = build, None
        self.keys_built.add(record_of(build).key)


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

    @property
    def problem(self) -> BaseException | None:
        return self.failure or self._link_failure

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
                raise _build_failed_error(self.name, self._link_failure)
            return fragment

    def link_alone(self) -> None:
        """Link the latest fragment once, if it needs no other. Some errors are found only when code is generated."""
        with self.workspace.lock:
            if self.failure or self.latest is None or self.latest is self._linked_alone:
                return
            self._linked_alone, self._link_failure, self.is_building = self.latest, None, True
            try:
                link_if_complete(self.latest)
            except BaseException as error:
                self._link_failure = error
                raise
            finally:
                self.is_building = False

    @property
    def source(self) -> str:
        return self._request.source if self._request else ""

    def forget_definition(self) -> None:
        self._request, self._has_no_includes = None, False
        self._linked_alone = self._link_failure = None

    def define(self, request: CompileRequest, timeout: float | None, lines_above: int) -> None:
        self._request, self._timeout, self._lines_above = request, timeout, lines_above
        self.refresh()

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
            return Fragment(compile_fragment(builder, started=started)), builder.unit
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


@dataclass(frozen=True)
class LinkDefinition:
    inputs: tuple[FragmentCell | Fragment | str, ...]
    options: tuple[str, ...]
    timeout: float | None


class LinkCell(Cell[Library]):
    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self.definition: LinkDefinition | None = None
        self._is_relink = False

    @property
    def was_interrupted(self) -> bool:
        inputs = self.definition.inputs if self.definition else ()
        failures = (item.failure for item in inputs if isinstance(item, FragmentCell))
        return any(isinstance(failure, KeyboardInterrupt) for failure in (self.failure, *failures))

    def forget_definition(self) -> None:
        self.definition, self._is_relink, self.files = None, False, WatchedFiles()

    def define(self, definition: LinkDefinition) -> None:
        self.definition = definition
        self.files = WatchedFiles(split_reference(item)[0] for item in definition.inputs if isinstance(item, str))
        self.refresh()

    def refresh(self) -> None:
        if (definition := self.definition) is None:
            return
        token = self.workspace.token
        try:
            parts = [item.compiled() if isinstance(item, FragmentCell) else item for item in definition.inputs]
        except RtcxError:
            if self.inputs_seen is None:  # so that `stale` can tell when the input is mended
                self.inputs_seen = list(map(_input_key, definition.inputs))
            raise
        if self.files.changed_paths():
            self.workspace.edited()
            self.files, self.inputs_seen = WatchedFiles(self.files.paths), None
        seen = list(map(_input_key, parts))
        if seen != self.inputs_seen:
            with self.attempt():
                self.inputs_seen = seen
                library = self._link(definition, parts)
                # A file that was only touched must not cost the library its globals.
                is_same = self.latest is not None and record_of(self.latest).key == record_of(library).key
                if not (self._is_relink and is_same) or self.failure:
                    self.accept(library)
        files = [item.files for item in definition.inputs if isinstance(item, FragmentCell)]
        self._is_relink, self.expired = True, expiry(token, [self.files, *files])

    def stale(self) -> str | None:
        definition, seen, changed = self.definition, self.inputs_seen, self.files.changed_paths()
        for item, was in zip(definition.inputs, seen, strict=False) if definition and seen else ():
            if isinstance(item, FragmentCell):
                if item.is_building:
                    return f"{item.name} is being built"
                if (key := _input_key(item)) != was:
                    return f"{item.name} changed" if key else item.stale() or f"{item.name} did not compile"
                if reason := item.stale():
                    return reason
            elif isinstance(item, str) and split_reference(item)[0] in changed:
                return f"{os.path.basename(item)} changed"
        return None

    def _link(self, definition: LinkDefinition, parts: list[Fragment | str]) -> Library:
        try:
            library = functions.link(parts, name=self.name, options=definition.options, timeout=definition.timeout)
        except LinkError as error:
            error.diagnostics += tuple(self._providers(error))
            raise
        # A relink shows no summary, so what it newly warns of is printed.
        known = link_messages(self.latest) if self.latest else ()
        for message in link_messages(library) if self._is_relink else ():
            if message.severity == "warning" and message not in known:
                print(message, file=sys.stderr)
        return library

    def _providers(self, error: LinkError) -> Iterator[Diagnostic]:
        """Yield a note for each of the notebook's fragments that defines a missing symbol."""
        missing = {diagnostic.symbol for diagnostic in error.diagnostics if diagnostic.kind == "undefined"}
        for name, cell in self.workspace.fragments.items():
            declarations = record_of(cell.latest).interface.declarations if cell.latest and not cell.failure else ()
            for declaration in declarations:
                if declaration.identity in missing and declaration.defined and declaration.exported:
                    yield Diagnostic("note", f"the fragment {name} provides {declaration.identity}: add it to the link")


BuildCell = FragmentCell | LinkCell


def _input_key(item: FragmentCell | Fragment | str) -> str | None:
    """Return what identifies a link's input, or None if it did not compile."""
    if isinstance(item, FragmentCell):
        return item.latest.key if item.latest and not item.failure else None
    return item if isinstance(item, str) else item.key


def _paths_of(unit: Unit) -> set[str]:
    """Return the user's files that a compile reads, and the paths at which a new file would change it."""
    return {*unit.includes.searched, *filter(os.path.isabs, unit.includes.files)}


def _file_state(path: str) -> object:
    file_stamp = stamp(path)
    return file_stamp if settled(file_stamp) else object()


def _build_failed_error(name: str, failure: BaseException | None) -> RtcxError:
    opening = f"'{name}' has no code to run, because its last build failed. Fix its cell and run that again."
    if isinstance(failure, CompileError | LinkError):
        return type(failure)(f"{opening}\n{failure.args[0]}", failure.diagnostics)
    kind = CompileTimeout if isinstance(failure, CompileTimeout) else LaunchError
    return kind(f"{opening}\n{'It was interrupted.' if isinstance(failure, KeyboardInterrupt) else failure}")
