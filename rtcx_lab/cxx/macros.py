"""Lists a program's macros, and sorts them by what they may expand to."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rtcx_lab.cxx.directives import Macro, directives, macro_name
from rtcx_lab.cxx.lexer import WORD
from rtcx_lab.cxx.syntax import QUALIFIER
from rtcx_lab.util.graphs import reachable

_TYPE_QUERIES = ("sizeof", "alignof", "__alignof__", "decltype", "typeof", "__typeof__")
UNEVALUATED = (*_TYPE_QUERIES, "noexcept", "requires", "concept")
VIRTUAL = ("virtual", "override", "final")
LASTING_PRAGMAS = ("pack", "push_macro", "pop_macro")
DEVICE_WORDS = frozenset(("__global__", "__device__", "__constant__", "__managed__", "__shared__"))
_SPECIFIERS = re.compile(r'\b(?:static|inline|extern|constexpr|__inline__|__declspec\s*\(.{0,200}\))|"[^"]*"')


class Macros(NamedTuple):
    """The macros of all the user's files. Every definition counts, since any branch may be the live one."""

    bodies: Mapping[str, str]
    device: frozenset[str]
    """Those that expand to a device qualifier."""
    constexpr: frozenset[str]
    declaring: frozenset[str]
    """Those that expand to whole declarations or statements."""
    specifiers: frozenset[str]
    """Those that expand to qualifiers or to nothing."""
    typedef: frozenset[str]
    virtual: frozenset[str]
    pragmas: frozenset[str]
    """Those that expand to `_Pragma` operators alone."""
    packing: frozenset[str]
    """Those that may expand to a pragma which lasts beyond the function that it stands in."""
    asking: frozenset[str]
    """Those that may ask the compiler about their arguments."""


def macro_definitions(texts: Iterable[str], defines: Iterable[str] = ()) -> list[Macro]:
    """Returns every definition in the texts, and then those of the `-D` values."""
    options = (f"#define {define.replace('=', ' ', 1)}" for define in defines)
    return [found.macro for text in (*texts, *options) for found in directives(text) if found.macro]


def find_macros(texts: Iterable[str], defines: Iterable[str]) -> Macros:
    found = [(name, body) for name, _, body in macro_definitions(texts, defines)]
    grouped: dict[str, list[str]] = {}
    users: dict[str, set[str]] = {}
    for name, body in found:
        grouped.setdefault(name, []).append(body)
        for word in WORD.findall(body):
            users.setdefault(word, set()).add(name)

    def expanding_to(words: Iterable[str]) -> frozenset[str]:
        direct = (name for word in words for name in users.get(word, ()))
        return frozenset(reachable(direct, lambda name: users.get(name, ())))

    whole = {name for name, body in found if body.endswith(("}", ";", "{"))}
    lone = {name for name, body in found if macro_name(body) in whole}
    bare = {name for name, body in found if not _SPECIFIERS.sub("", QUALIFIER.sub("", body)).strip()}
    specifiers = bare | DEVICE_WORDS
    bare |= {name for name, body in found if specifiers.issuperset(body.split())}
    bodies = {name: "\n".join(parts) for name, parts in grouped.items()}
    pragmas = expanding_to(["_Pragma"])
    operators = pragmas | {"_Pragma", "__pragma"}
    mixed = {name for name in pragmas if not operators.issuperset(_outside_brackets(bodies[name]).split())}
    return Macros(
        bodies,
        device=expanding_to(DEVICE_WORDS),
        constexpr=expanding_to(["constexpr"]),
        declaring=frozenset(whole | lone),
        specifiers=frozenset(bare),
        typedef=expanding_to(["typedef"]) - whole,
        virtual=expanding_to(VIRTUAL),
        pragmas=pragmas - mixed - expanding_to(mixed),
        packing=expanding_to(LASTING_PRAGMAS),
        asking=expanding_to([*UNEVALUATED, "template"]),
    )


def _outside_brackets(text: str) -> str:
    kept, depth = [], 0
    for piece in re.split("([()])", text):
        depth += (piece == "(") - (piece == ")")
        kept.append(piece if depth == 0 and piece != ")" else " ")
    return "".join(kept)
