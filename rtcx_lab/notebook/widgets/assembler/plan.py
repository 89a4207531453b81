"""The user's choices, completed with defaults, and the cells that do the same."""

from __future__ import annotations

import ast
import json
import keyword
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

from rtcx_lab.api.library import Library
from rtcx_lab.backends.current import current_backend
from rtcx_lab.cxx.interface import Declaration
from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook.session.expressions import parsed_expression
from rtcx_lab.notebook.session.live import LiveLibrary
from rtcx_lab.notebook.widgets.assembler import parts as _parts
from rtcx_lab.notebook.widgets.assembler.arguments import Argument, arguments, size_expression
from rtcx_lab.notebook.widgets.assembler.parts import Need, Part

_BLOCK = "256"


@dataclass(frozen=True)
class Plan:
    name: str
    """The library's name."""
    key: str
    kernel: Declaration
    inputs: dict[str, Part]
    needs: list[Need]
    arguments: list[Argument]
    shape: dict[str, str]
    """Python expressions for the grid, the block and the bytes of dynamic shared memory."""
    guarded: bool

    @property
    def link_cell(self) -> str:
        return "\n".join([f"%%link {self.name}", *self.inputs])

    @property
    def launch_line(self) -> str:
        name = self.kernel.name
        by_attribute = name.isidentifier() and not keyword.iskeyword(name) and name[0] != "_"
        hidden = hasattr(Library, name) or hasattr(LiveLibrary, name)
        kernel = f".{name}" if by_attribute and not hidden else f"[{json.dumps(name, ensure_ascii=False)}]"
        grid, block, shared = map(_operand, self.shape.values())
        shape = ", ".join([grid, block] if shared in ("0", "...") else [grid, block, shared])
        values = ", ".join(_operand(argument.value) for argument in self.arguments)
        return f"{self.name}{kernel}{'.guarded' if self.guarded else ''}[{shape}]({values})"

    def check(self) -> None:
        """Raise unless each field holds one expression."""
        fields = {**self.shape, **{argument.label: argument.value for argument in self.arguments}}
        for label, text in fields.items():
            if not text and label != "shared":
                raise RtcxError(f"Nothing was launched: {label} needs a value.")
            if text and parsed_expression(text) is None:
                raise RtcxError(f"Nothing was launched: {text!r} is not a valid Python expression for {label}.")


def make_plan(parts: Mapping[str, Part], variables: Mapping[str, Any], choices: Mapping[str, Any]) -> Plan | None:
    if not (kernels := _parts.kernels(parts)):
        return None
    key = _chosen_kernel(kernels, choices.get("kernel", ""))
    first, kernel = kernels[key]
    needs = _parts.needs(parts, first, choices)
    inputs = {name: parts[name] for name in (first, *(need.chosen for need in needs if need.chosen))}
    given = arguments(kernel, variables, choices)
    block = choices.get("block", _BLOCK)
    array = next((argument.value for argument in given if argument.arrays and argument.value not in ("", "None")), "")
    threads = int(block) if re.fullmatch("[0-9]{1,9}", block) else 0
    covering = f"({size_expression(array, variables)} + {threads - 1}) // {threads}" if array and threads else "1"
    shape = {"grid": choices.get("grid", covering), "block": block, "shared": choices.get("shared", "0")}
    names = ("assembled" + (str(number) if number > 1 else "") for number in count(1))
    name = next(one for one in names if one not in variables or type(variables[one]) is LiveLibrary)
    # A wrong pick is likely here, and on a GPU one bad address would end the notebook's work.
    return Plan(name, key, kernel, inputs, needs, given, shape, choices.get("guarded", current_backend().on_gpu))


def _chosen_kernel(kernels: Mapping[str, Any], wanted: str) -> str:
    """Return the chosen kernel; or one of the same name, if its parameters were edited; or else the last."""
    namesakes = (key for key in kernels if wanted and key.startswith(wanted.partition("(")[0]))
    return wanted if wanted in kernels else next(namesakes, list(kernels)[-1])


def _operand(text: str) -> str:
    """Return the text as one item of a list: `4, 4` gets brackets, and a comment is dropped."""
    node = parsed_expression(text)
    if node is None:
        return text or "..."
    return ast.unparse(node) if isinstance(node, ast.Tuple) or "#" in text else text
