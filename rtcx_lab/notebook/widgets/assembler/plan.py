"""The form that the choices make, and the cells that do the same."""

from __future__ import annotations

import ast
import json
import keyword
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

from rtcx_lab.api.library import Library
from rtcx_lab.backends.current import current_backend
from rtcx_lab.cxx.interface import Declaration
from rtcx_lab.notebook.session.expressions import parsed_expression
from rtcx_lab.notebook.session.live import LiveLibrary
from rtcx_lab.notebook.widgets.assembler.arguments import Arguments, arguments
from rtcx_lab.notebook.widgets.assembler.choices import Choices
from rtcx_lab.notebook.widgets.assembler.fields import Field
from rtcx_lab.notebook.widgets.assembler.grid import covering_grid
from rtcx_lab.notebook.widgets.assembler.parts import Part

GUARDED = "guarded"
_BLOCK = "256"


@dataclass(frozen=True)
class Plan:
    name: str
    """The library's name."""
    kernel: Declaration | None
    """None if the chosen one is gone."""
    inputs: list[Part]
    link_fields: list[Field]
    arguments: Arguments
    shape: list[Field]
    """The grid, the block and the bytes of dynamic shared memory."""
    guarded: bool

    @property
    def launch_fields(self) -> list[Field]:
        return [*self.arguments.fields, *self.shape]

    @property
    def fields(self) -> list[Field]:
        return [*self.link_fields, *self.launch_fields]

    @property
    def values(self) -> dict[str, str]:
        """What the form's controls hold. A launch is refused unless the browser showed the same."""
        fields = {field.key: field.value for field in self.fields}
        return {**fields, GUARDED: "on" if self.guarded else ""}

    @property
    def link_cell(self) -> str:
        # A provider that cannot be used is listed too, so that the copied cell fails as the form does.
        chosen = (field.value.partition(" ")[0] or "..." for field in self.link_fields[1:])
        names = dict.fromkeys([*(part.name for part in self.inputs), *chosen])
        return "\n".join([f"%%link {self.name}", *names]) if self.kernel else ""

    @property
    def callee(self) -> str:
        assert self.kernel is not None
        name = self.kernel.name
        if sum(other.name == name for part in self.inputs for other in part.kernels) > 1:
            name = self.kernel.identity  # the name alone would let the arguments pick the overload
        by_attribute = name.isidentifier() and not keyword.iskeyword(name) and name[0] != "_"
        hidden = hasattr(Library, name) or hasattr(LiveLibrary, name)
        return self.name + (f".{name}" if by_attribute and not hidden else f"[{json.dumps(name, ensure_ascii=False)}]")

    @property
    def launch_line(self) -> str:
        if self.kernel is None:
            return ""
        grid, block, shared = (_operand(field.expression) for field in self.shape)
        shape = ", ".join([grid, block] if shared == "0" else [grid, block, shared])
        values = ", ".join(_operand(field.expression) for field in self.arguments.fields)
        return f"{self.callee}{'.guarded' if self.guarded else ''}[{shape}]({values})"

    def link_problem(self) -> str:
        """Return why these inputs cannot be linked as they were chosen, or ""."""
        for field in self.link_fields:
            if field.problem or not field.value:
                return field.problem or f"{field.label} needs a provider: {field.prompt}."
        return ""

    def launch_problem(self) -> str:
        for field in self.launch_fields:
            if field.problem:
                return field.problem
            if field.expression and parsed_expression(field.expression) is None:
                return f"{field.expression!r} is not a valid Python expression for {field.label}."
        # Last, since a suggestion may be missing only because another field is wrong.
        return next((f"{field.label} needs a value." for field in self.launch_fields if not field.expression), "")


def make_plan(parts: Mapping[str, Part], variables: Mapping[str, Any], choices: Choices) -> Plan | None:
    if (chosen := choices.kernel(parts)) is None:
        return None
    names = ("assembled" + (str(number) if number > 1 else "") for number in count(1))
    name = next(one for one in names if one not in variables or type(variables[one]) is LiveLibrary)
    values = choices.values
    # A wrong pick is likely here, and on a GPU one bad address would end the notebook's work.
    guarded = bool(values.setdefault(GUARDED, "on" if current_backend().on_gpu else ""))
    if (kernel := chosen.declaration) is None:
        home = [parts[chosen.source]] if chosen.source in parts else []
        return Plan(name, None, home, [chosen.field], Arguments([], [], None), [], guarded)
    needs, used = choices.providers(parts, chosen.source)
    given = arguments(kernel, variables, values)
    block = Field("block", "block", values.get("block", ""), suggestion=_BLOCK, is_code=False)
    covering = covering_grid(given.extent, block.expression, variables) if given.extent else ""
    shape = [
        Field("grid", "grid", values.get("grid", ""), suggestion=covering, prompt="how many blocks", is_code=False),
        block,
        Field("shared", "shared bytes", values.get("shared", ""), suggestion="0", is_code=False),
    ]
    return Plan(name, kernel, [parts[key] for key in used], [chosen.field, *needs], given, shape, guarded)


def _operand(text: str) -> str:
    """Return the text as one item of a list: `4, 4` gets brackets, and a comment is dropped."""
    node = parsed_expression(text)
    if node is None:
        return text or "..."
    return ast.unparse(node) if isinstance(node, ast.Tuple) or "#" in text else text
