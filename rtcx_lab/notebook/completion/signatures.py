"""Writes what Shift-Tab shows: each declaration of a name, then its comment."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from rtcx_lab.cxx.editor.names import Name
from rtcx_lab.notebook.completion.toolkit import BUILT_IN

_MAX_OVERLOADS = 24
_COMMENT_MARKS = re.compile(r"^[ \t]*(?://[/!]?<?|/\*[*!]?<?|\*(?!/))? ?|\s*\*+/$", re.MULTILINE)
_DOXYGEN = (
    (re.compile(r"^(?:Snippet|Overview)\n\+{3}.*?(?=@endrst|\Z)", re.MULTILINE | re.DOTALL), ""),
    (re.compile(r"^(?:- @\w+|\.\. image::.*(?:\n +:.*)*)\n", re.MULTILINE), ""),
    (re.compile(r"(?:\\ )?:(?:ref|su[bp]):`([^`<]*?) ?(?:<[^`]*)?`"), r"\1"),
    (re.compile(r"[\\@]internal\b.*?[\\@]endinternal", re.DOTALL), ""),
    (
        re.compile(r"^(?:[\\@](?:ingroup|note_\w+)\b.*|[\\@](?:end)?rst)\n?", re.MULTILINE),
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
_PARAMETER_NAME = re.compile(r"(?<=[\w*&>])(?<!const) ?\b(?!(?:int|long|char|short|double)\b)\w+(?=[,)])")


def describe(names: Sequence[Name]) -> tuple[list[str], str]:
    """Return the signatures, and the text below them. Where overloads have different comments, each gets its start."""
    overloads = _overloads(names)
    comments = list(dict.fromkeys(filter(None, overloads.values())))
    rows = []
    for declaration, comment in list(overloads.items())[:_MAX_OVERLOADS]:
        summary = textwrap.indent(comment.partition("\n\n")[0], "    ") if len(comments) > 1 else ""
        rows.append(f"{declaration}\n{summary}".rstrip())
    if len(overloads) > _MAX_OVERLOADS:
        rows.append(f"and {len(overloads) - _MAX_OVERLOADS} more")
    files = ", ".join(dict.fromkeys(name.file for name in names if name.file not in ("", BUILT_IN)))
    return rows, "\n\n".join(filter(None, [comments[0] if len(comments) == 1 else "", files and f"From {files}"]))


def _overloads(names: Sequence[Name]) -> dict[str, str]:
    """Return each overload's comment, under its fullest spelling: a prototype may leave out the parameters' names."""
    alike: dict[str, list[Name]] = {}
    for name in names:
        alike.setdefault("".join(_PARAMETER_NAME.sub("", name.declaration).split()), []).append(name)
    return {
        max((name.declaration for name in same), key=len): _plain(max((name.comment for name in same), key=len))
        for same in alike.values()
    }


def _plain(comment: str) -> str:
    text = _COMMENT_MARKS.sub("", comment)
    if re.search(r"[\\@](?:brief|param|return|rst)", text):
        for pattern, replacement in _DOXYGEN:
            text = pattern.sub(replacement, text)
    return textwrap.dedent(text).strip()
