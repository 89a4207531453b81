"""Takes the code out of a learner's answer, and links it with the exercise's own."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, cast

import rtcx_lab as rtcx
from course._mistake import Mistake

_KERNELS = Path(__file__).with_name("kernels")
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def fragment_of(answer: Any) -> rtcx.Fragment:
    if not isinstance(answer, rtcx.Fragment):
        raise Mistake(
            f"The answer is a `{answer.__class__.__name__}`, and not a fragment.",
            "Pass the name that follows `%%cuda_fragment`. If a Python variable has taken it, run that cell again.",
        )
    # A cell's fragment is live, and only passes for a Fragment.
    return answer if type(answer) is rtcx.Fragment else cast(rtcx.Fragment, cast(Any, answer).snapshot())


def code_of(fragment: rtcx.Fragment) -> str:
    """Its source with no comments. Every line keeps its number."""
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n") or " ", fragment.source)


def supplied(file: str, **defines: object) -> rtcx.Fragment:
    """The exercise's own side of a link, from kernels/."""
    return rtcx.compile((_KERNELS / file).read_text(encoding="utf-8"), name="checker", defines=defines)


def linked(answer: rtcx.Fragment, other: rtcx.Fragment, hint: str) -> rtcx.Library:
    try:
        return rtcx.link([answer, other], name="exercise")
    except rtcx.LinkError as error:
        raise Mistake("Your fragment does not link with the checker's.", hint, str(error)) from None


def definition_hint(signature: str) -> str:
    return f"Define exactly `{signature}`: this name and these types, and neither `static` nor `__global__`."


def require_declared_only(fragment: rtcx.Fragment, function: str) -> None:
    """The answer must call a function that another fragment defines."""
    if any(symbol.name == function for symbol in fragment.provides):
        raise Mistake(
            f"Your fragment defines `{function}` itself.",
            "Only declare it: end the line with a semicolon, and give it no body. The body comes from the link.",
        )
    if not any(symbol.name == function for symbol in fragment.needs):
        raise Mistake(
            f"Your kernel never calls a `{function}` from another fragment.",
            f"`{function}` must be declared above the kernel, with no body. Then call it, and store what it gives.",
        )
