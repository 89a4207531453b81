"""Notes for a fragment that may have failed only because another cell has not been run."""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from rtcx_lab.errors import CompileError, Diagnostic

_PYTHON_NAME = re.compile(r"[{$]([^\W\d]\w*)")


@contextmanager
def order_notes(line: str, variables: Collection[str]) -> Iterator[None]:
    try:
        yield
    except CompileError as error:
        error.diagnostics += tuple(Diagnostic("note", text) for text in _notes(error, line, variables))
        raise


def _notes(error: CompileError, line: str, variables: Collection[str]) -> Iterator[str]:
    # IPython says nothing when it cannot expand a magic's line.
    for name in dict.fromkeys(_PYTHON_NAME.findall(line.partition(" #")[0])):
        if name not in variables and not keyword.iskeyword(name) and not hasattr(builtins, name):
            yield f"Python has no variable {name}, so the first line was not expanded: run the cell that sets it"
    for diagnostic in error.diagnostics:
        if diagnostic.kind == "missing header" and f'"{diagnostic.symbol}"' in (diagnostic.source_line or ""):
            yield f"if {diagnostic.symbol} is a %%cuda_header cell, run that cell first"
