"""What the PTX parser yields: plain records that mirror the text."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from rtcx_lab.errors import RtcxError


class PtxSyntaxError(RtcxError):
    """The text is not PTX that the parser knows."""


@dataclass(frozen=True)
class Name:
    """A register, label, variable or function: `%r1`, `!%p1`, `table+8`, `generic(table)`."""

    text: str
    negated: bool = False
    offset: int = 0
    byte_mask: int | None = None
    """In an initializer, `0xFF00(name)` stands for one byte of the address."""


@dataclass(frozen=True)
class Integer:
    value: int


@dataclass(frozen=True)
class Float:
    """A literal as its IEEE bits, which keeps a NaN's payload. `size` is 4 or 8 bytes."""

    bits: int
    size: int


@dataclass(frozen=True)
class Address:
    """`[base+offset]`. An absolute address has no base."""

    base: str | None
    offset: int


@dataclass(frozen=True)
class Compound:
    """`{a, b}`, `(a, b)` or `a|b`."""

    items: tuple[Operand, ...]


@dataclass(frozen=True)
class Opaque:
    """An operand with a grammar of its own, such as a texture coordinate."""

    text: str


Operand = Name | Integer | Float | Address | Compound | Opaque

Scope = tuple[int, ...]
"""The `{ }` blocks around a statement, outermost first. A function's own level is `()`."""


class Location(NamedTuple):
    """A `.loc` directive. `file` is a key of `Module.files`."""

    file: int
    line: int
    column: int
    inlined_at: Location | None = None
    """The call that it was inlined at: the likeliest one, if there are `callers`."""
    callers: tuple[Location, ...] = ()
    """Every call that it may have been inlined at, where the PTX leaves more than one."""
    assumed_by_ptxas: Location | None = None
    """The call that the SASS's line information names, if that is not `inlined_at`."""


@dataclass(frozen=True)
class Variable:
    """A declaration in any state space. `%r<4>` has the name `%r` and a `register_count` of 4."""

    name: str
    space: str
    type: str
    element_size: int
    count: int
    """How many elements it holds: 0 for an array of unknown size."""
    alignment: int
    linkage: str | None = None
    initializer: tuple[Operand, ...] = ()
    register_count: int | None = None
    scope: Scope = ()

    @property
    def size(self) -> int:
        return self.element_size * self.count


@dataclass(frozen=True)
class Label:
    name: str
    scope: Scope
    targets: tuple[str, ...] = ()
    """The labels of a `.branchtargets` table."""


@dataclass(frozen=True)
class Instruction:
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    guard: Name | None
    scope: Scope
    location: Location | None
    text_line: int
    """Where it starts in the PTX text, counting from 1."""

    @property
    def mnemonic(self) -> str:
        return ".".join((self.opcode, *self.modifiers))


Statement = Variable | Label | Instruction


@dataclass(frozen=True)
class Function:
    """A kernel or a device function. `parse_body` reads its statements."""

    name: str
    is_kernel: bool
    linkage: str | None
    parameters: tuple[Variable, ...]
    results: tuple[Variable, ...]
    directives: Mapping[str, tuple[int, ...]]
    """Such as `maxntid`, each with its numbers."""
    body: str | None
    """The text between the braces, less comments. A declaration has none."""
    body_line: int
    first_line: int
    """Where its header starts."""

    @property
    def last_line(self) -> int:
        return self.body_line + (self.body or "").count("\n")


@dataclass(frozen=True)
class Module:
    version: str
    target: str
    files: Mapping[int, str]
    variables: Mapping[str, Variable]
    functions: Mapping[str, Function]
    aliases: Mapping[str, str]
