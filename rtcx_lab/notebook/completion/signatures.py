"""Writes what Shift-Tab shows: each declaration of a name, then its comment."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from rtcx_lab.cxx.editor.names import Name

_MAX_OVERLOADS = 24
_COMMENT_MARKS = re.compile(r"^[ \t]*(?://[/!]?<?|/\*[*!]?<?|\*(?!/))? ?|\s*\*+/$", re.MULTILINE)
_DOXYGEN = (
    (re.compile(r"[\\@]internal\b.*?[\\@]endinternal", re.DOTALL), ""),
    (
        re.compile(r"^(?:[\\@](?:ingroup|note_\w+|rowmajor|blocked|smemreuse)\b.*|[\\@](?:end)?rst)\n?", re.MULTILINE),
        "",
    ),
    (re.compile(r"\s*\\cuda_math_formula\s*(.*?)\s*\\end_cuda_math_formula\s*", re.DOTALL), r" \1 "),
    (re.compile(r"\\pm\s*"), "±"),
    (re.compile(r"\\infty\b"), "∞"),
    (re.compile(r"\\(?:times|cdot)\b"), "·"),
    (re.compile(r"\\pi\b"), "π"),
    (re.compile(r"(?<=\() +| +(?=[).,](?:\s|$))"), ""),
    (re.compile(r"[\\@](?:brief|details|[pcab])\s+"), ""),
    (re.compile(r"[\\@]t?param(?:\[[\w, ]*\])? +(\w+)(?: -)?"), r"\1:"),
    (re.compile(r"[\\@]returns?\b(?: +Returns\b)?"), "Returns"),
    (re.compile(r"[\\@]see\b"), "See"),
    (re.compile(r"[\\@]note\b"), "Note:"),
    (re.compile(r"[ \t]+$", re.MULTILINE), ""),
    (re.compile(r"\n{3,}"), "\n\n"),
)
_PARAMETER_NAME = re.compile(r"(?<=[\w*&>]) ?\b(?!(?:int|long|char|short|double)\b)\w+(?=[,)])")


def signatures(names: Sequence[Name]) -> list[str]:
    """Return each overload once, in its most telling spelling: a prototype often leaves out the parameters' names."""
    best: dict[str, str] = {}
    for name in names:
        types = "".join(_PARAMETER_NAME.sub("", name.declaration).split())
        best[types] = max(best.get(types, ""), name.declaration, key=len)
    found = list(best.values())
    return (
        found if len(found) <= _MAX_OVERLOADS else [*found[:_MAX_OVERLOADS], f"and {len(found) - _MAX_OVERLOADS} more"]
    )


def comment(names: Sequence[Name]) -> str:
    """Return the first comment as plain text. It names the header that it is from."""
    source = next((name for name in names if name.comment), names[0])
    text = _COMMENT_MARKS.sub("", source.comment)
    if re.search(r"[\\@](?:brief|param|return)", text):
        for pattern, replacement in _DOXYGEN:
            text = pattern.sub(replacement, text)
    place = f"From {source.file}" if source.file not in ("", "CUDA") else ""
    return "\n\n".join(filter(None, [textwrap.dedent(text).strip(), place]))
