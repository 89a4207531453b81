"""Parses PTX operands and declarations."""

from __future__ import annotations

import math
import re
import struct
from functools import lru_cache

from rtcx_lab.formats.ptx.syntax import (
    Address,
    Compound,
    Float,
    Integer,
    Name,
    Opaque,
    Operand,
    PtxSyntaxError,
    Scope,
    Variable,
)

IDENTIFIER = r"[A-Za-z_$%][\w$]*"
_INTEGER = r"(?:0[xX][0-9a-fA-F]{1,32}|0[bB][01]{1,128}|0[0-7]{0,43}|[1-9][0-9]{0,39})U?"
_OFFSET = rf"(?:\+?(-?{_INTEGER}))?"

_NUMBER = re.compile(rf"-?{_INTEGER}")
_FLOAT_BITS = re.compile(r"(-?)0(?:[fF]([0-9a-fA-F]{8})|[dD]([0-9a-fA-F]{16}))")
_DECIMAL = re.compile(r"-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_NAME = re.compile(rf"(!?)(?:generic\(({IDENTIFIER})\)|({IDENTIFIER}(?:\.\w+)?)){_OFFSET}")
_MASKED = re.compile(rf"({_INTEGER})\(([^0-9].*)\)")
_ADDRESS = re.compile(rf"\[({IDENTIFIER})?{_OFFSET}\]")
_ITEM = re.compile(r"(?:[^,{(\[]|\{[^}]*\}|\((?:[^()]|\([^()]*\))*\)|\[[^\]]*\])+")

_QUALIFIER = re.compile(r"\s*\.(\w+)(?:\s*\((?:[^()]|\([^()]*\))*\)|\s+([0-9]{1,9})\b)?")
_DECLARATOR = re.compile(rf"({IDENTIFIER})(?:<([0-9]{{1,9}})>|((?:\[[0-9]{{0,18}}\])*))")
_SCALAR_TYPE = re.compile(r"(?:[bsuf]|bf)(8|16|32|64|128)(x2)?")
_SIZES = {"pred": 1, "texref": 8, "samplerref": 8, "surfref": 8}
_SPACES = ("reg", "param", "local", "shared", "const", "global", "tex")
LINKAGES = ("extern", "visible", "weak", "common")


def parse_operands(text: str) -> tuple[Operand, ...]:
    return tuple(map(_operand, _ITEM.findall("".join(text.split()))))


def _integer(text: str | None) -> int:
    digits = (text or "0").removesuffix("U")
    is_octal = re.match(r"-?0[0-7]", digits)
    return int(digits, 8 if is_octal else 0)


@lru_cache(maxsize=8192)
def _operand(text: str) -> Operand:
    if found := _NAME.fullmatch(text):
        return Name(found[2] or found[3], bool(found[1]), _integer(found[4]))
    if _NUMBER.fullmatch(text):
        return Integer(_integer(text))
    if found := _ADDRESS.fullmatch(text):
        return Address(found[1], _integer(found[2]))
    if found := _FLOAT_BITS.fullmatch(text):
        size = 4 if found[2] else 8
        return Float(int(found[2] or found[3], 16) ^ (bool(found[1]) << (8 * size - 1)), size)
    if _DECIMAL.fullmatch(text):
        return Float(int.from_bytes(struct.pack("<d", float(text)), "little"), 8)
    if text[:1] + text[-1:] in ("{}", "()"):
        return Compound(parse_operands(text[1:-1]))
    if text.count("|") == 1:
        return Compound(tuple(map(_operand, text.split("|"))))
    if (found := _MASKED.fullmatch(text)) and isinstance(name := _operand(found[2]), Name):
        return Name(name.text, offset=name.offset, byte_mask=_integer(found[1]))
    return Opaque(text)


def parse_declaration(text: str, scope: Scope = ()) -> list[Variable]:
    """Reads `.global .align 4 .b8 x[8] = {1, 2}` or `.reg .b32 a, b`, without the semicolon."""
    head, _, values = text.partition("=")
    qualifiers: dict[str, str | None] = {}
    position = 0
    while found := _QUALIFIER.match(head, position):
        qualifiers[found[1]] = found[2]
        position = found.end()
    space = next((word for word in qualifiers if word in _SPACES), None)
    type_ = next((word for word in qualifiers if _size_of(word)), None)
    declarators = [_DECLARATOR.fullmatch(name) for name in "".join(head[position:].split()).split(",")]
    if space is None or type_ is None or not all(declarators):
        raise PtxSyntaxError(f"cannot read the declaration `{' '.join(text.split())[:80]}`")

    size = _size_of(type_)
    width = next((int(word[1]) for word in qualifiers if word in ("v2", "v4", "v8")), 1)
    # After `.ptr`, an alignment describes what the parameter points to.
    alignment = None if "ptr" in qualifiers else qualifiers.get("align")
    initializer = parse_operands(values.replace("{", "").replace("}", ""))
    variables = []
    for declarator in filter(None, declarators):
        extents = [int(extent or 0) for extent in re.findall(r"\[([0-9]*)\]", declarator[3] or "")]
        variables.append(
            Variable(
                name=declarator[1],
                space=space,
                type=type_,
                element_size=size,
                count=width * math.prod(extents) or len(initializer),
                alignment=int(alignment or 0) or size * width,
                linkage=next((word for word in qualifiers if word in LINKAGES), None),
                initializer=initializer,
                register_count=int(declarator[2]) if declarator[2] else None,
                scope=scope,
            )
        )
    return variables


def _size_of(word: str) -> int:
    if found := _SCALAR_TYPE.fullmatch(word):
        return int(found[1]) // 8 * (2 if found[2] else 1)
    return _SIZES.get(word, 0)
