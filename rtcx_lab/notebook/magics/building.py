"""`%%cuda_fragment`, `%%link`, `%%cuda` and `%%cuda_header`."""

from __future__ import annotations

import builtins
import keyword
import os
import re
from collections import ChainMap
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from IPython.core.magic import Magics, cell_magic, line_cell_magic, magics_class, needs_local_scope

from rtcx_lab.api.fragment import Fragment
from rtcx_lab.engine.bundles.reading import split_reference
from rtcx_lab.errors import CompileError, Diagnostic, LinkError, RtcxError
from rtcx_lab.notebook.hooks import tracebacks
from rtcx_lab.notebook.magics import nvcc4jupyter
from rtcx_lab.notebook.magics.definitions import (
    UNNAMED,
    fragment_request,
    header_named,
    lines_above,
    link_words,
    program_definition,
)
from rtcx_lab.notebook.magics.line import MagicLine, leading_name, parse_line
from rtcx_lab.notebook.magics.link_inputs import error_at_input, link_input
from rtcx_lab.notebook.magics.program_line import ProgramLine, parse_program_line, program_name
from rtcx_lab.notebook.magics.running import run_main
from rtcx_lab.notebook.session.cell import BuildCell
from rtcx_lab.notebook.session.fragment_cell import FragmentCell
from rtcx_lab.notebook.session.link_cell import LinkCell, LinkDefinition
from rtcx_lab.notebook.session.live import cell_of, live
from rtcx_lab.notebook.session.program_cell import ProgramCell
from rtcx_lab.notebook.session.workspace import Workspace
from rtcx_lab.notebook.widgets.cards import Cards, show_static
from rtcx_lab.notebook.widgets.display import show
from rtcx_lab.util.text import clean_source
from rtcx_lab.views import html
from rtcx_lab.views.card import build_card, warnings_card

_FAILED_HEADER = '#error "this header\'s cell failed: fix it, and run it again"\n'
_PYTHON_NAME = re.compile(r"[{$]([^\W\d]\w*)")


@magics_class
class CudaMagics(Magics):
    def __init__(self, shell: Any, workspace: Workspace) -> None:
        super().__init__(shell)
        self.workspace = workspace
        self.raw_cell = ""
        self.cards = Cards()
        self._variables: dict[str, Any] = shell.user_ns

    @cell_magic
    def cuda_fragment(self, line: str, cell: str) -> Fragment | None:
        """Compile the cell as CUDA C++, and bind it to NAME.

        Usage: ``%%cuda_fragment [NAME] [options]``::

            %%cuda_fragment scale --use_fast_math -DFACTOR={factor}
            __global__ void scale(float* x) { x[threadIdx.x] *= FACTOR; }

        Launch its kernels with ``scale.scale[1, 32](x)``, or list it in a ``%%link`` cell.
        Run the cell again, and all that uses NAME follows. With no NAME, the fragment is the cell's result.

        Options, spelled as for nvcc:
          -arch=sm_90  -DNAME=VALUE  -IFOLDER  -std=c++20  --use_fast_math  --fmad=false  -maxrregcount=32  -G

        And:
          --instantiate stamp<float, 3>   build this instance of a template kernel; can be repeated
          --timeout SECONDS               stop the compiler after this long
          --quiet                         show warnings and errors only

        ``{expression}`` and ``$name`` are expanded on the first line, never in the code.
        """
        self.workspace.note_magic_line(line)
        name = leading_name(line)
        state = FragmentCell(self.workspace, name or UNNAMED)
        if name:
            state = self.workspace.fragments.setdefault(name, state)
            self._bind(state)
        else:
            self.workspace.unnamed[self.workspace.running_cell] = state
        with self._failure_shown(state, bool(name)):
            with state.redefining():
                parsed = self._define_fragment(state, line, cell, bool(name))
            state.current()  # links it, if it can stand alone
        if name:
            self.cards.show(state, parsed.quiet)
            return None
        self.cards.show_unnamed(state, parsed.quiet)
        return state.current()

    def _define_fragment(self, state: FragmentCell, line: str, cell: str, is_named: bool) -> MagicLine:
        parsed = parse_line(line)
        if stray := parsed.words[is_named:]:
            # A name after the options was still meant to replace its earlier code.
            meant = None if is_named else self.workspace.fragments.get(stray[0])
            with meant.redefining() if meant else nullcontext():
                raise RtcxError(f"Unexpected {stray[0]!r}: write %%cuda_fragment NAME [options], with the name first.")
        request = fragment_request(state.name, parsed, cell)
        with _with_order_notes(line, self._variables):
            state.define(request, parsed.timeout, lines_above(self.raw_cell))
        return parsed

    @cell_magic
    def cuda(self, line: str, cell: str) -> None:
        """Build the cell with nvcc, host code included, bind it to NAME, and run its main if it has one.

        Usage: ``%%cuda [NAME] [options]``::

            %%cuda demo -O3 -lcublas --args "1024 fast"

        Use it again with ``demo.run(...)``, ``demo.functions["solve"](...)`` and ``demo.library.kernel[1, 32](...)``.
        These follow edits of the cell, of its headers, and of the fragments that its device code calls.

        Options are nvcc's, with further source, object and library files. And:
          --args "A B"                    main's arguments
          --stdin TEXT                    its standard input; \\n is a line break
          --timeout SECONDS               stop the program after this long
          --no-run                        only build it
          --link a,b                      link these fragments; one that alone defines a function is found unasked
          --instantiate stamp<float, 3>   build this instance of a template kernel; can be repeated
          --quiet                         show no card, only warnings and errors

        As in nvcc4jupyter:
          -c, --compiler-args "..."   more options for nvcc
          -t, --timeit                show the time of a whole run, in place of the output
          -p, --profile               run it under a profiler
          -l, --profiler ncu|nsys     which one; any other -l names a library
          -a, --profiler-args "..."   options for the profiler

        ``{expression}`` and ``$name`` are expanded on the first line, never in the code.
        """
        self.workspace.note_magic_line(line)
        name = program_name(line)
        state = ProgramCell(self.workspace, name or UNNAMED, is_named=bool(name))
        if name:
            state = self.workspace.programs.setdefault(name, state)
            self._bind(state)
        else:
            self.workspace.unnamed[self.workspace.running_cell] = state
        with self._failure_shown(state, bool(name)), state.redefining():
            parsed = self._define_program(state, line, cell, bool(name))
        program = state.current()
        runs = parsed.runs and program.has_main
        if name:
            self.cards.show(state, parsed.build.quiet, may_link=not runs)
        elif card := warnings_card(program) if runs or parsed.build.quiet else build_card(program):
            show_static(card, state)
        if runs:
            try:
                run_main(self.shell, state, parsed)
            except RtcxError:
                self.cards.complete(state)
                raise
            self.cards.complete(state)

    def _define_program(self, state: ProgramCell, line: str, cell: str, is_named: bool) -> ProgramLine:
        parsed = parse_program_line(line, nvcc4jupyter.default_words())
        if stray := parsed.build.words[is_named:]:
            meant = None if is_named else self.workspace.programs.get(stray[0])
            with meant.redefining() if meant else nullcontext():
                raise RtcxError(
                    f"Unexpected {stray[0]!r}: write %%cuda NAME [options], with the name first. "
                    'The arguments of main go in --args "...".'
                )
        definition = program_definition(self.shell, state, parsed, cell, lines_above(self.raw_cell))
        with _with_order_notes(line, self._variables):
            state.define(definition)
        return parsed

    @needs_local_scope
    @line_cell_magic
    def link(self, line: str, cell: str = "", local_ns: dict[str, Any] | None = None) -> None:
        """Link fragments and files into a library, and bind it to NAME.

        Usage: ``%%link NAME [options]``, or ``%link NAME INPUT... [options]``::

            %%link prog
            body, op            # fragments, by name
            "my libs/extra.o"   # .ltoir, .ptx, .cubin, .fatbin, .o or .a
            kernels.rtcx:scan   # from a bundle

        Launch its kernels with ``prog.apply[4, 256](x, y, n)``. After a fragment or a header is
        edited, the next launch relinks. ``prog.snapshot()`` stays as it is; ``prog.previous`` is the build before.

        Options, which override the fragments' own:
          -arch=sm_90  --use_fast_math  --fmad=false  -maxrregcount=32

        And:
          --timeout SECONDS   stop the linker after this long
          --quiet             show warnings and errors only
        """
        self.workspace.note_magic_line(line)
        if (name := leading_name(line)) is None:
            raise RtcxError("The library needs a name: write %%link NAME, and list the inputs below it.")
        state = self.workspace.libraries.setdefault(name, LinkCell(self.workspace, name))
        try:
            with self._failure_shown(state, True), state.redefining():
                parsed = parse_line(line)
                words = link_words(name, parsed, cell)
                variables = ChainMap(local_ns or {}, self._variables)
                inputs = tuple(link_input(self.workspace, word, variables) for word in words)
                try:
                    state.define(LinkDefinition(inputs, tuple(parsed.options), parsed.timeout))
                except LinkError as error:
                    for word, item in zip(words, inputs, strict=True):
                        if isinstance(item, str) and not os.path.exists(split_reference(item)[0]):
                            error.diagnostics += error_at_input(self.workspace, word, "there is no such file")
                    raise
        finally:
            self._bind(state)
        self.cards.show(state, parsed.quiet)

    @cell_magic
    def cuda_header(self, line: str, cell: str) -> None:
        """Make the cell a header that other cells can include.

        Usage: ``%%cuda_header NAME.cuh [--quiet]``::

            %%cuda_header point.cuh
            struct Point { float x, y; };

        Fragments and programs that include it are built again when they are next used. No file is written.
        """
        self.workspace.note_magic_line(line)
        try:
            parsed = parse_line(line)
            name = header_named(parsed)
            self.workspace.set_header(name, clean_source(cell, name), lines_above(self.raw_cell))
        except RtcxError:
            # Replace the header with an `#error`, so that its earlier text is no longer used.
            words = (word.strip("\"'") for word in line.split())
            known = {*self.workspace.headers, *self.workspace.withdrawn_headers}
            if named := next((word for word in words if word in known), None):
                self.workspace.set_header(named, _FAILED_HEADER, lines_above(self.raw_cell))
            raise
        if not parsed.quiet:
            include = f'#include "{name}"'
            markup = html.frame(html.tag("b", name), " ", html.muted("use it with "), html.mono(include))
            show(f"{name} · use it with {include}", markup)

    @contextmanager
    def _failure_shown(self, state: BuildCell, is_named: bool) -> Iterator[None]:
        self.cards.make_way(state)
        try:
            yield
        except (RtcxError, KeyboardInterrupt) as error:
            if self.cards.show_failure(state, error, is_named) and isinstance(error, RtcxError):
                tracebacks.leave_out_messages(error)
            raise

    def _bind(self, cell: BuildCell) -> None:
        if cell_of(self._variables.get(cell.name)) is not cell:
            self._variables[cell.name] = live(cell)


@contextmanager
def _with_order_notes(line: str, variables: Collection[str]) -> Iterator[None]:
    try:
        yield
    except CompileError as error:
        error.diagnostics += tuple(Diagnostic("note", text) for text in _order_notes(error, line, variables))
        raise


def _order_notes(error: CompileError, line: str, variables: Collection[str]) -> Iterator[str]:
    """Yield notes for a source that may have failed only because another cell has not been run."""
    # IPython says nothing when it cannot expand a magic's line.
    for name in dict.fromkeys(_PYTHON_NAME.findall(line.partition(" #")[0])):
        if name not in variables and not keyword.iskeyword(name) and not hasattr(builtins, name):
            yield f"Python has no variable {name}, so the first line was not expanded: run the cell that sets it"
    for diagnostic in error.diagnostics:
        if diagnostic.kind == "missing header" and f'"{diagnostic.symbol}"' in (diagnostic.source_line or ""):
            yield f"if {diagnostic.symbol} is a %%cuda_header cell, run that cell first"
