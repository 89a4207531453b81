"""What a fragment declares and defines, as the compiler sees it, and its stored form."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

from rtcx_lab.cxx.types import CType, Member

Kind = Literal["kernel", "function", "variable"]


@dataclass(frozen=True)
class Declaration:
    name: str
    """Qualified, with template arguments."""
    identity: str
    """The demangled symbol. Unlike `mangled`, it is the same before and after a link."""
    mangled: str
    kind: Kind
    type: CType
    param_names: tuple[str, ...] = ()
    defined: bool = True
    exported: bool = True
    """False for what is `static`, `inline` or in an anonymous namespace."""
    file: str | None = None
    line: int | None = None

    @property
    def is_typed(self) -> bool:
        """False if all that is known of it is its symbol."""
        return "auto" not in (self.type.name, self.type.element and self.type.element.name)

    @property
    def signature(self) -> str:
        if self.type.kind != "function":
            return self.type.declare(self.name)
        names = self.param_names or ("",) * len(self.type.params)
        params = ", ".join(param.declare(name) for param, name in zip(self.type.params, names, strict=False))
        return self.type.target.declare(f"{self.name}({params})")


@dataclass(frozen=True)
class Interface:
    declarations: tuple[Declaration, ...] = ()
    """One for each symbol that is defined here, or is used here and defined elsewhere."""
    complete: bool = False
    """False if a macro, or code that could not be parsed, may hide more declarations."""
    kernel_params: dict[str, list[list[str]]] = field(default_factory=dict)
    """The parameter names of each kernel in the text, by the kernel's name without template arguments."""
    templates: tuple[str, ...] = ()
    """The kernels that are templates."""
    instances: dict[str, str] = field(default_factory=dict)
    """The identity of each template instance that was asked for, by the spelling it was asked for in."""
    definitions: Mapping[str, Mapping[str, Sequence[Any]]] | None = None
    """What `shared_definitions` gave. The first release stored no digest of the layout, and also listed functions."""

    @cached_property
    def by_identity(self) -> dict[str, Declaration]:
        return {declaration.identity: declaration for declaration in self.declarations}

    @cached_property
    def resolved(self) -> bool:
        """Whether every symbol is listed, with every layout."""
        return self.complete and all(declaration.type.resolved for declaration in self.declarations)

    def to_json(self) -> dict[str, Any]:
        table = _TypeTable()
        declarations = [{**vars(item), "type": table.add(item.type)} for item in self.declarations]
        rest = {part.name: getattr(self, part.name) for part in fields(self) if part.name != "declarations"}
        return {"types": table.rows, "declarations": declarations, **rest}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> Interface:
        types: list[CType] = []
        for row in stored["types"]:
            types.append(_type_from_row(row, types))
        declarations = tuple(
            Declaration(**{**row, "type": types[row["type"]], "param_names": tuple(row["param_names"])})
            for row in stored["declarations"]
        )
        templates = tuple(stored["templates"])
        rest = (stored["kernel_params"], templates, stored["instances"], stored.get("definitions"))
        return Interface(declarations, stored["complete"], *rest)


class _TypeTable:
    """Types refer to earlier rows by number, so a struct that many others hold is stored once."""

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self._numbers: dict[CType, int] = {}

    def add(self, ctype: CType) -> int:
        if ctype not in self._numbers:
            row = {part.name: getattr(ctype, part.name) for part in fields(ctype)}
            row["element"] = None if ctype.element is None else self.add(ctype.element)
            row["params"] = [self.add(param) for param in ctype.params]
            row["members"] = [[m.name, self.add(m.type), m.offset, m.bits] for m in ctype.members]
            self._numbers[ctype] = len(self.rows)
            self.rows.append(row)
        return self._numbers[ctype]


def _type_from_row(row: dict[str, Any], types: list[CType]) -> CType:
    parts = {
        "element": None if row["element"] is None else types[row["element"]],
        "params": tuple(types[number] for number in row["params"]),
        "members": tuple(Member(n, types[t], offset, bits and tuple(bits)) for n, t, offset, bits in row["members"]),
        "enumerators": tuple((name, value) for name, value in row["enumerators"]),
    }
    return CType(**{**row, **parts})
