"""Tab completion of fragment names, options and header cells, inside the magics."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, context_matcher

from rtcx_lab.engine.toolchain.options import option_spellings
from rtcx_lab.notebook.session.workspace import Workspace

_OWN_OPTIONS = ("--quiet", "--timeout")


def make_matcher(workspace: Workspace) -> Callable[..., Any]:
    def matcher(context: CompletionContext) -> Any:
        first_line = context.full_text.lstrip().partition("\n")[0]
        names, kind = _candidates(workspace, first_line, context.text_until_cursor)
        found = [SimpleCompletion(name, type=kind) for name in sorted(names) if name.startswith(context.token)]
        return {"completions": found, "suppress": bool(found)}

    registered: Callable[..., Any] = context_matcher(priority=10, identifier="rtcx_lab")(matcher)
    return registered


def _candidates(workspace: Workspace, first_line: str, before_cursor: str) -> tuple[list[str], str]:
    magic = re.match(r"\s*%%?(link|cuda_fragment)\s", before_cursor)
    if magic and re.search(r"\s-[\w-]*$", before_cursor):
        if magic[1] == "link":
            return [*option_spellings("link"), *_OWN_OPTIONS], "option"
        return [*option_spellings("compile"), *_OWN_OPTIONS, "--instantiate"], "option"
    if magic or (first_line.startswith("%%link") and not before_cursor.lstrip().startswith("%")):
        return list(workspace.fragments), "fragment"
    if first_line.startswith("%%cuda_") and re.match(r'\s*#\s*include\s*"[^"]*$', before_cursor):
        return list(workspace.headers), "header"
    return [], ""
