"""Asks the compiler what debug information leaves out of a fragment's signatures.

That is the type of a function that is only declared, the members of a class that is only pointed to, any alignment,
and the sign of an enum. Each question is an explicit instantiation, in which C++ checks no access.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rtcx_lab.cxx.interface import Declaration, Interface
from rtcx_lab.cxx.type_text import split_arguments
from rtcx_lab.cxx.types import CType, types_within

_FILE = "__rtcx_questions"
_BLAMED_LINE = re.compile(rf"^{_FILE}\((\d+)\): error|at line (\d+) of {_FILE}", re.MULTILINE)
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")

Question = tuple[str, ...]
"""Alternative spellings of a constant pointer whose type is wanted, the best first."""


class _Place(NamedTuple):
    type: CType
    value: str | None
    """An expression of that type."""
    is_member: bool = False
    """The layout of the class around it then shows its alignment."""


def questions_text(expressions: Sequence[str], first_number: int) -> str:
    """Text to append. Question N is on line N + 1, and `__rtcx_sample<first_number + N>` has its answer."""
    lines = (f"template struct __rtcx::note<{first_number + n}, ({text})>;" for n, text in enumerate(expressions))
    return "\n".join([f'\n\n#line 1 "{_FILE}"', *lines, ""])


def refused_questions(log: str) -> set[int]:
    return {int(first or second) - 1 for first, second in _BLAMED_LINE.findall(log)}


def declaration_question(declaration: Declaration) -> Question:
    """Asks for the type of a symbol that no probe saw. The last spelling gives only a function's parameters."""
    name, identity = declaration.name, declaration.identity
    if "(" not in identity:
        return (f"&{name}",)
    params = split_arguments(identity.partition(f"{name}(")[2].rpartition(")")[0])
    if "<" in name:  # a template's parameters may be mangled as expressions
        params = [param.spelling for param in declaration.type.params]
    listed, bare = ", ".join(params), name
    while (shorter := _TEMPLATE_ARGUMENTS.sub("", bare)) != bare:
        bare = shorter
    *scopes, word = bare.split("::")
    if scopes and word.removeprefix("~") == scopes[-1]:
        return (f"(void (*)({', '.join([name[: name.rindex('::' + word)] + '*', *params])}))nullptr",)
    arguments = ", ".join(f"__rtcx::value<{param}>()" for param in params)
    return (
        f"__rtcx::overload<void({listed})>::of(&{name})",
        f"(auto (*)({listed}) -> decltype({word}({arguments})))nullptr",  # a friend, which only its arguments find
        f"(__rtcx::unknown (*)({listed}))nullptr",
    )


def lacks_result(expression: str) -> bool:
    return expression.startswith("(__rtcx::unknown ")


def has_classes(declaration: Declaration) -> bool:
    return any(part.kind in ("record", "union") for part in types_within([declaration.type]))


def type_questions(interface: Interface, numbers: Mapping[str, int]) -> dict[CType, Question]:
    """Asks for missing layouts, alignments and enum signs. `numbers` maps an identity to its probe's number."""
    questions: dict[CType, Question] = {}
    for declaration in interface.declarations:
        number = numbers.get(declaration.identity)
        root = _Place(declaration.type, None if number is None else f"(*__rtcx::ask<{number}>(0))")
        # A kernel's arguments need layouts. The rest matters only where two fragments meet.
        is_compared = declaration.kind != "kernel"
        for ctype, value, is_member in _places(root) if declaration.exported else ():
            ways = [f"__rtcx::bare<decltype({value})>"] if value else []
            ways += [ctype.name] if ctype.name else []
            is_unread = ctype.kind == "opaque" and ctype.size is None and ctype.name not in ("", "auto")
            is_unaligned = ctype.kind in ("record", "union") and not (ctype.alignment_is_exact or is_member)
            if ctype.kind == "enum" and is_compared:
                questions.setdefault(ctype, tuple(f"(__underlying_type({way})*)nullptr" for way in ways))
            elif is_unread or (is_unaligned and is_compared):
                questions.setdefault(ctype, tuple(f"({way}*)nullptr" for way in ways))
    return questions


def with_answers(interface: Interface, answers: Mapping[CType, CType]) -> Interface:
    """Fills in each enum's underlying type and each class's alignment."""
    done: dict[CType, CType] = {}

    def answered(ctype: CType) -> CType:
        if ctype not in done:
            new = replace(
                ctype,
                element=ctype.element and answered(ctype.element),
                params=tuple(map(answered, ctype.params)),
                members=tuple(replace(member, type=answered(member.type)) for member in ctype.members),
            )
            answer = answers.get(ctype)
            if answer and ctype.kind == "enum" and answer.dtype is not None:
                new = replace(new, element=answer, is_signed=answer.dtype.kind == "i")
            elif answer and answer.alignment_is_exact and answer.size == ctype.size:
                new = replace(new, alignment=answer.alignment, alignment_is_exact=True)
            done[ctype] = new
        return done[ctype]

    if not answers:
        return interface
    return replace(interface, declarations=tuple(replace(d, type=answered(d.type)) for d in interface.declarations))


def _places(root: _Place) -> Iterator[_Place]:
    pending, seen = [root], set()
    for place in pending:
        ctype, value, is_member = place
        if ctype in seen:
            continue
        seen.add(ctype)
        yield place
        if ctype.kind in ("record", "union"):
            value = value or f"(*({ctype.name}*)nullptr)"
            pending += [_Place(m.type, f"{value}.{m.name}", True) for m in ctype.fields if m.name.isidentifier()]
        elif ctype.kind == "function":
            for index, part in enumerate((ctype.target, *ctype.params)):
                pending.append(_Place(part, value and f"__rtcx::part<{index}>({value})"))
        elif ctype.kind in ("pointer", "array"):
            pending.append(_Place(ctype.target, value and f"(*{value})", is_member and ctype.kind == "array"))
        elif ctype.kind == "reference":
            pending.append(_Place(ctype.target, value))
