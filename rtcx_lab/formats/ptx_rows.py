"""A PTX function as the rows of a listing, and the symbols that it uses."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.ptx.parser import parse_body, parse_module
from rtcx_lab.formats.ptx.syntax import Instruction, Location
from rtcx_lab.formats.rows import Frame, Row

_WORD = re.compile(r"[\w$]+")
_LABEL = re.compile(r"([\w$]+):$")
_INLINED = re.compile(r"function_name\s+([\w$]+)")
_DEBUG_STRING = re.compile(r"^([\w$]+):\s*((?:\.b8[ \t][\d, \t]+\s*)+)", re.MULTILINE)
_NUMBER = re.compile(r"(?<![.\w])\d+")


class PtxModule:
    """Raises `PtxSyntaxError` on text that the parser does not know."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._module = parse_module(text)
        self.functions = {name: item for name, item in self._module.functions.items() if item.body is not None}

    def rows(self, symbol: str) -> list[Row]:
        function = self.functions[symbol]
        starts: dict[int, Instruction] = {}
        targets: set[str] = set()
        chains: dict[int, tuple[Frame, ...]] = {}
        for statement in parse_body(function):
            if isinstance(statement, Instruction):
                starts.setdefault(statement.text_line, statement)
        rows = [Row(demangle(symbol), "function", symbol=symbol)]
        lines = enumerate(self._lines[function.first_line - 1 : function.last_line], function.first_line)
        for number, line in lines:
            if instruction := starts.get(number):
                # A call's operands each have a line of their own.
                while ";" not in line and (following := next(lines, None)):
                    line = f"{line} {following[1]}"
                if instruction.opcode == "bra":
                    targets.update(_WORD.findall(line))
                frames = self._frames_at(instruction.location, chains)
                rows.append(Row(" ".join(line.split()), "instruction", number, instruction.mnemonic, frames, symbol))
            elif text := " ".join(line.split()):
                if not text.startswith(".loc"):
                    targets.update(() if _LABEL.match(text) else _WORD.findall(text))  # a table of branch targets
                rows.append(Row(text, "directive", number, symbol=symbol))
        return [
            row._replace(kind="label") if row.kind == "directive" and row.text[:-1] in targets else row for row in rows
        ]

    def mentions(self, symbol: str) -> list[str]:
        """The functions and variables that a function, or a variable's initializer, names."""
        if symbol in self.functions:
            text = self.functions[symbol].body or ""
        else:
            variable = self._module.variables.get(symbol)
            text = " ".join(getattr(item, "text", "") for item in variable.initializer) if variable else ""
        words = dict.fromkeys(_WORD.findall(text))
        return [word for word in words if word in self._module.functions or word in self._module.variables]

    def inlined(self, symbol: str) -> set[str]:
        """The functions whose code is in this one, as far as its line information says."""
        function = self.functions.get(symbol)
        labels = set(_INLINED.findall(function.body or "")) if function else set()
        return {self._debug_strings[label] for label in labels if label in self._debug_strings}

    def defines(self, symbol: str) -> bool:
        variable = self._module.variables.get(symbol)
        return symbol in self.functions or (variable is not None and variable.linkage != "extern")

    @cached_property
    def _lines(self) -> list[str]:
        return self._text.split("\n")

    @cached_property
    def _debug_strings(self) -> dict[str, str]:
        found = _DEBUG_STRING.findall(self._text.partition(".debug_str")[2])
        spelled = {label: bytes(int(byte) % 256 for byte in _NUMBER.findall(data)) for label, data in found}
        return {label: data.partition(b"\0")[0].decode(errors="replace") for label, data in spelled.items()}

    def _frames_at(self, location: Location | None, known: dict[int, tuple[Frame, ...]]) -> tuple[Frame, ...]:
        """Where a template inlines itself, chains run to thousands. So they are known by `id`, and lose repeats."""
        unknown = []
        while location is not None and id(location) not in known:
            unknown.append(location)
            location = location.inlined_at
        frames = () if location is None else known[id(location)]
        for step in reversed(unknown):
            own = Frame(self._module.files.get(step.file, ""), step.line)
            frames = known[id(step)] = tuple(dict.fromkeys((own, *frames)))
        return frames


def reached(modules: Sequence[PtxModule], symbol: str) -> Iterator[tuple[PtxModule, str]]:
    """A function, then every function and variable that it leads to, each with the module that defines it."""

    def home(name: str, nearest: Sequence[PtxModule]) -> PtxModule | None:
        return next((module for module in (*nearest, *modules) if module.defines(name)), None)

    queue = [(module, symbol)] if (module := home(symbol, ())) else []
    seen = set(queue)
    for module, name in queue:
        yield module, name
        for mentioned in module.mentions(name):
            if (owner := home(mentioned, (module,))) and (owner, mentioned) not in seen:
                seen.add((owner, mentioned))
                queue.append((owner, mentioned))
