"""Builds a draft in a copy of the workspace, with the code that builds a cell when it is run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from rtcx_lab.api.handles import executable_of, image_of, linked_library, record_of
from rtcx_lab.api.library import Library
from rtcx_lab.backends.current import why_no_gpu
from rtcx_lab.backends.simulator.backend import simulated_ptx
from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook.drafts.cell_text import FirstLine, MagicCall
from rtcx_lab.notebook.magics import nvcc4jupyter
from rtcx_lab.notebook.magics.definitions import (
    UNNAMED,
    fragment_request,
    header_named,
    lines_above,
    link_words,
    program_definition,
)
from rtcx_lab.notebook.magics.line import leading_name, parse_line
from rtcx_lab.notebook.magics.link_inputs import link_input
from rtcx_lab.notebook.magics.program_line import parse_program_line, program_name
from rtcx_lab.notebook.session.cell import BuildCell
from rtcx_lab.notebook.session.fragment_cell import FragmentCell
from rtcx_lab.notebook.session.link_cell import LinkCell, LinkDefinition
from rtcx_lab.notebook.session.program_cell import ProgramCell
from rtcx_lab.notebook.session.workspace import Workspace
from rtcx_lab.programs.program import Program, linked_device_code
from rtcx_lab.util.text import clean_source


class DraftBuild:
    def __init__(self, shell: Any, workspace: Workspace, cell_id: str, text: str, call: MagicCall) -> None:
        self._shell, self._call = shell, call
        self._variables: Mapping[str, Any] = shell.user_ns
        self._last_run = workspace.cell_texts.get(cell_id), workspace.magic_lines.get(cell_id)
        self._copy, self.originals = workspace.copy()
        self._copy.running_cell, self._copy.running_text = cell_id, text
        workspace.drafted_text = self._copy.drafted_text = text
        self._lines_above = lines_above(text)
        self.names: set[str] = set()
        """Those of all that it builds."""

    def cells(self) -> Iterator[BuildCell]:
        """Yield each cell that the draft changes, once it has been built or has failed. Raises for a bad first line."""
        self._copy.disown(self._copy.running_cell)
        define = getattr(self, f"_define_{self._call.magic}")
        for cell in define(FirstLine(self._call, *self._last_run)):
            with suppress(RtcxError):  # its status has the error
                cell.current()
                if library := library_in(cell):
                    _ = library.diagnostics
            yield cell

    def _named(self, *cells: BuildCell) -> tuple[BuildCell, ...]:
        self.names = self.names | {cell.name for cell in cells}
        return cells

    def _define_cuda_fragment(self, line: FirstLine) -> Iterator[BuildCell]:
        name, parsed = leading_name(line.text), parse_line(line.text)
        _refuse_stray(parsed.words[bool(name) :])
        line.check_options(parsed.options)
        cell = FragmentCell(self._copy, name or UNNAMED)
        cell = self._copy.fragments.setdefault(name, cell) if name else cell
        users = self._named(cell, *self._copy.libraries_of(cell))
        request = fragment_request(cell.name, parsed, self._call.body)
        with suppress(RtcxError), cell.redefining():
            cell.define(request, parsed.timeout, self._lines_above)
        yield from [cell] if cell.failure else users

    def _define_cuda(self, line: FirstLine) -> Iterator[BuildCell]:
        name, parsed = program_name(line.text), parse_program_line(line.text, nvcc4jupyter.default_words())
        _refuse_stray(parsed.build.words[bool(name) :])
        line.check_options(parsed.build.options)
        cell = ProgramCell(self._copy, name or UNNAMED, is_named=bool(name))
        cell = self._copy.programs.setdefault(name, cell) if name else cell
        definition = program_definition(self._shell, cell, parsed, self._call.body, self._lines_above)
        self._named(cell)
        with suppress(RtcxError), cell.redefining():
            cell.define(definition)
        yield cell

    def _define_link(self, line: FirstLine) -> Iterator[BuildCell]:
        if (name := leading_name(line.text)) is None:
            raise RtcxError("The library needs a name.")
        parsed = parse_line(line.text)
        line.check_options(parsed.options)
        cell = self._copy.libraries.setdefault(name, LinkCell(self._copy, name))
        self._named(cell)
        with suppress(RtcxError), cell.redefining():
            found = (
                link_input(self._copy, word, self._variables) for word in link_words(name, parsed, self._call.body)
            )
            inputs = (self._copy.fragments[item.name] if isinstance(item, FragmentCell) else item for item in found)
            cell.define(LinkDefinition(tuple(inputs), tuple(parsed.options), parsed.timeout))
        yield cell

    def _define_cuda_header(self, line: FirstLine) -> Iterator[BuildCell]:
        name, copy = header_named(parse_line(line.text)), self._copy
        copy.set_header(name, clean_source(self._call.body, name), self._lines_above)
        fragments = [cell for cell in copy.fragments.values() if _may_include(cell, name)]
        programs = [cell for cell in copy.programs.values() if _may_include(cell, name)]
        yield from self._named(*fragments, *copy.libraries_of(*fragments), *programs)


def library_in(cell: BuildCell) -> Library | None:
    """Return the kernels of the cell's last good build, if it has any of its own."""
    if isinstance(build := cell.latest, Program):
        return build.library
    return build and linked_library(build)


def last_linked(cell: BuildCell | None) -> Library | None:
    """Like `library_in`, but it never links."""
    if cell is None or (build := cell.latest) is None:
        return None
    return linked_device_code(build) if isinstance(build, Program) else linked_library(build)


def prepare_launch(library: Library) -> None:
    """Build what the first launch of its kernels would wait for."""
    with suppress(RtcxError):  # the launch meets it again
        for kernel in executable_of(library).kernels:
            _ = kernel.signature, kernel.syncs_the_grid
        if why_no_gpu():
            simulated_ptx(image_of(library))


def _may_include(cell: FragmentCell | ProgramCell, header: str) -> bool:
    build = cell.latest
    texts = {} if build is None else (build.record if isinstance(build, Program) else record_of(build)).texts
    return header in texts or any(header in text for text in (cell.source, *texts.values()))


def _refuse_stray(words: list[str]) -> None:
    if words:
        raise RtcxError(f"Unexpected {words[0]!r} on the first line.")
