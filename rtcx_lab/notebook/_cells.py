"""The state behind one name in a notebook: its latest build, the one before, or why it has none."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from rtcx_lab import _api, _defaults
from rtcx_lab._bundle import split_reference
from rtcx_lab._fragment import Fragment
from rtcx_lab._fragment_builder import FragmentBuilder
from rtcx_lab._library import Library
from rtcx_lab._link_messages import NEEDS
from rtcx_lab._requests import with_bundle_headers
from rtcx_lab.engine._compile import CompileRequest, Unit, resolve
from rtcx_lab.engine._recipe import explain_miss
from rtcx_lab.engine._stamps import Stamp, settled, stamp
from rtcx_lab.errors import CompileError, CompileTimeout, Diagnostic, LaunchError, LinkError, RtcxError
from rtcx_lab.notebook._assignments import Assignments

if TYPE_CHECKING:
    from rtcx_lab.notebook._workspace import Workspace

Build = TypeVar("Build", Fragment, Library)
_KEPT_BY_A_RERUN = ("_alone", "_interface", "_debug_interface")


class Cell(Generic[Build]):
    def __init__(self, workspace: Workspace, name: str) -> None:
        self.workspace = workspace
        self.name = name
        self.cell_id: str | None = None
        """The notebook's cell that last defined it."""
        self.latest: Build | None = None
        """The last good build. It may be stale: only `current` may be launched."""
        self.previous: Build | None = None
        self.failure: BaseException | None = None
        self.assignments = Assignments(name)
        self.inputs_seen: Any = None
        """What the last attempt was made from. A failed one is repeated only once this has changed."""

    def current(self) -> Build:
        with self.workspace.lock:
            self.refresh()
            if self.failure is not None or self.latest is None:
                raise _refusal(self.name, self.failure)
            return self.latest

    def ready(self) -> Build:
        """The current build, with the globals that the user assigned."""
        with self.workspace.lock:
            return self._with_assignments(self.current())

    def ready_previous(self) -> Build:
        with self.workspace.lock:
            self.current()
            if self.previous is None:
                raise RtcxError(f"'{self.name}' has no previous build: it has not changed since it was first built.")
            return self._with_assignments(self.previous)

    def assign(self, name: str, value: Any) -> None:
        with self.workspace.lock:
            self.assignments.assign(_library_of(self.current()), name, value)

    def _with_assignments(self, build: Build) -> Build:
        if self.assignments:
            self.assignments.apply(_library_of(build))
        return build

    def refresh(self) -> None:
        raise NotImplementedError

    def stale(self) -> str | None:
        """Why the next use would build again. It builds nothing."""
        raise NotImplementedError

    def forget_definition(self) -> None:
        raise NotImplementedError

    @contextmanager
    def redefining(self) -> Iterator[None]:
        """From here on the earlier code is out, whether or not the new code gets built."""
        with self.workspace.lock:
            self.workspace.edited()
            self.forget_definition()
            self.inputs_seen, self.cell_id = None, self.workspace.running_cell
            with self.attempt():
                yield

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.failure = error
            if not isinstance(error, RtcxError):
                self.inputs_seen = None  # an interrupted build says nothing about its inputs
            raise

    def accept(self, build: Build) -> None:
        if self.latest is not None and self.latest._built.key != build._built.key:
            self.previous = self.latest
        self.latest, self.failure = build, None


class FragmentCell(Cell[Fragment]):
    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace, name)
        self._request: CompileRequest | None = None
        self._timeout: float | None = None
        self._lines_above = 0
        self._checked: tuple[int, int] | None = None
        self._stands_alone = False
        self._header_files: list[str] = []
        self._verdict: tuple[object, str | None] = None, None

    @property
    def source(self) -> str:
        return self._request.source if self._request else ""

    def forget_definition(self) -> None:
        self._request = self._checked = None

    def define(self, request: CompileRequest, timeout: float | None, lines_above: int) -> None:
        self._request, self._timeout, self._lines_above = request, timeout, lines_above
        self.refresh()

    def refresh(self) -> None:
        workspace = self.workspace
        moment = (workspace.runs, workspace.header_edits)
        if self._request is None or self._checked == moment or (self._checked and self._stands_alone):
            return
        started, cache = time.perf_counter(), _defaults.default_cache()
        with self.attempt():
            try:
                unit = self._resolve(self._request)
            except RtcxError:
                self.inputs_seen = None  # so that headers which come back unchanged end the failure
                raise
            self._header_files = [name for name in unit.includes.files if os.path.isabs(name)]
            self._verdict = self._header_states(), None
            self._stands_alone = unit.includes.are_none
            if (recipe := unit.recipe()) != self.inputs_seen:
                self.inputs_seen = recipe
                lines_above = {**workspace.header_lines_above, self.name: self._lines_above}
                self.accept(
                    Fragment(FragmentBuilder(unit, cache, _defaults.limits(self._timeout), lines_above), started)
                )
        self._checked = moment

    def stale(self) -> str | None:
        request, seen, states = self._request, self.inputs_seen, self._header_states()
        if request is None or seen is None or "unknowable" in seen:
            return None
        if states != self._verdict[0]:
            try:
                recipe = self._resolve(request).recipe()
                self._verdict = states, None if recipe == seen else explain_miss(seen, recipe)
            except RtcxError:
                self._verdict = states, "a header cannot be read"
        return self._verdict[1]

    def _resolve(self, request: CompileRequest) -> Unit:
        with_headers = with_bundle_headers(replace(request, headers=dict(self.workspace.headers)))
        return resolve(with_headers, _defaults.default_cache())

    def _header_states(self) -> object:
        return self.workspace.header_edits, [_file_state(path) for path in self._header_files]

    def accept(self, build: Fragment) -> None:
        # A cell that is run again unchanged keeps its kernels loaded, and its globals as they are.
        if self.latest is not None and self.latest.key == build.key and self.latest._places == build._places:
            vars(build).update({name: value for name, value in vars(self.latest).items() if name in _KEPT_BY_A_RERUN})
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
        self._checked = -1
        self._stamps: dict[str, Stamp | None] = {}

    def forget_definition(self) -> None:
        self.definition, self._checked = None, -1

    def define(self, definition: LinkDefinition) -> None:
        self.definition = definition
        self.refresh()

    def refresh(self) -> None:
        definition, epoch = self.definition, self.workspace.epoch
        if definition is None or self._checked == epoch:
            return
        parts = [item.current() if isinstance(item, FragmentCell) else item for item in definition.inputs]
        seen = [_file_state(part) if isinstance(part, str) else part.key for part in parts]
        if seen != self.inputs_seen:
            with self.attempt():
                self.inputs_seen = seen
                self._stamps = {part: stamp(split_reference(part)[0]) for part in parts if isinstance(part, str)}
                library = self._link(definition, parts)
                # A file that was only touched must not cost the library its globals.
                if self._checked < 0 or self.failure or not self.latest or self.latest._built.key != library._built.key:
                    self.accept(library)
        self._checked = epoch

    def stale(self) -> str | None:
        definition, seen = self.definition, self.inputs_seen
        for item, was in zip(definition.inputs, seen, strict=False) if definition and seen else ():
            if isinstance(item, FragmentCell):
                if item.failure or item.latest is None:
                    return f"{item.name} did not compile"
                if reason := (f"{item.name} changed" if item.latest.key != was else item.stale()):
                    return reason
            elif isinstance(item, str) and stamp(split_reference(item)[0]) != self._stamps.get(item):
                return f"{os.path.basename(item)} changed"
        return None

    def _link(self, definition: LinkDefinition, parts: list[Fragment | str]) -> Library:
        try:
            library = _api.link(parts, name=self.name, options=definition.options, timeout=definition.timeout)
        except LinkError as error:
            error.diagnostics += tuple(self._providers(error))
            raise
        # A relink shows no summary, so what it newly warns of is printed.
        known = self.latest._messages if self.latest else ()
        for message in library._messages if self._checked >= 0 else ():
            if message.severity == "warning" and message not in known:
                print(message, file=sys.stderr)
        return library

    def _providers(self, error: LinkError) -> Iterator[Diagnostic]:
        """The notebook's other fragments that define what the link lacks."""
        missing = {match[1] for diagnostic in error.diagnostics if (match := NEEDS.match(diagnostic.message))}
        for name, cell in self.workspace.fragments.items():
            for declaration in cell.latest._interface.declarations if cell.latest and not cell.failure else ():
                if declaration.identity in missing and declaration.defined and declaration.exported:
                    yield Diagnostic("note", f"the fragment {name} provides {declaration.identity}: add it to the link")


def _library_of(build: Fragment | Library) -> Library:
    return build._library if isinstance(build, Fragment) else build


def _file_state(path: str) -> object:
    file_stamp = stamp(split_reference(path)[0])
    return file_stamp if settled(file_stamp) else object()


def _refusal(name: str, failure: BaseException | None) -> RtcxError:
    opening = f"'{name}' has no code to run, because its last build failed. Fix its cell and run that again."
    if isinstance(failure, CompileError | LinkError):
        return type(failure)(f"{opening}\n{failure.args[0]}", failure.diagnostics)
    kind = CompileTimeout if isinstance(failure, CompileTimeout) else LaunchError
    return kind(f"{opening}\n{'It was interrupted.' if isinstance(failure, KeyboardInterrupt) else failure}")
