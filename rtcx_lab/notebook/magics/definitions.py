"""Turns a magic's line and body into what its cell is built from, for a run and for a draft alike."""

from __future__ import annotations

from typing import Any

from rtcx_lab.api.requests import compile_request, header_name
from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.engine.compiler.request import CompileRequest
from rtcx_lab.engine.linker.link import MAX_INPUTS
from rtcx_lab.errors import LinkError, RtcxError
from rtcx_lab.notebook.magics import nvcc4jupyter
from rtcx_lab.notebook.magics.line import MagicLine, parse_inputs
from rtcx_lab.notebook.magics.program_line import ProgramLine
from rtcx_lab.notebook.session.program_cell import ProgramCell, ProgramDefinition
from rtcx_lab.programs.requests import program_request
from rtcx_lab.util.settings import settings

UNNAMED = "cell"


def lines_above(raw_cell: str) -> int:
    """Count the editor's lines above the code: the magic's, and any blank lines or `%%time` before it."""
    above, found, _ = raw_cell.partition("%%cuda")
    is_its_cell = found and all(line.startswith("%%") for line in map(str.strip, above.split("\n")) if line)
    return 1 + (above.count("\n") if is_its_cell else 0)


def fragment_request(name: str, parsed: MagicLine, cell: str) -> CompileRequest:
    return compile_request(
        cell, name=name, options=parsed.options, instantiate=parsed.instantiate, cache=default_cache()
    )


def header_named(parsed: MagicLine) -> str:
    if len(parsed.words) != 1 or parsed.options or parsed.instantiate or parsed.timeout:
        raise RtcxError("Write %%cuda_header NAME.cuh, with one name and no options: a header is not compiled alone.")
    return header_name(parsed.words[0])


def program_definition(shell: Any, state: ProgramCell, parsed: ProgramLine, cell: str, above: int) -> ProgramDefinition:
    fragments = state.workspace.fragments
    for name in parsed.link:
        if name not in fragments:
            known = ", ".join(fragments) or "none"
            raise LinkError(f"--link {name}: no %%cuda_fragment cell of that name has been run. So far: {known}.")
    options = [*parsed.build.options, *nvcc4jupyter.shared_group(shell)]
    request = program_request(
        cell, name=state.name, options=options, instantiate=parsed.build.instantiate, cache=default_cache()
    )
    # A short limit is meant for the program, and must not stop its build.
    timeout = max(parsed.build.timeout or 0, settings.timeout)
    return ProgramDefinition(request, tuple(fragments[name] for name in parsed.link), above, timeout)


def link_words(name: str, parsed: MagicLine, cell: str) -> list[str]:
    """Return the inputs that a link lists, on its line and below it."""
    if parsed.instantiate:
        raise RtcxError(f'--instantiate belongs to a fragment\'s cell. Or ask for {name}["{parsed.instantiate[0]}"].')
    words = [*(item for word in parsed.words[1:] for item in parse_inputs(word)), *parse_inputs(cell)]
    if not 1 <= len(words) <= MAX_INPUTS:
        raise LinkError(f"'{name}' lists {len(words):,} inputs, and a link takes 1 to {MAX_INPUTS:,}.")
    return words
