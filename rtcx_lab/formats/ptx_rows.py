"""A PTX function as the rows of a listing, and the symbols that it uses."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property

from rtcx_lab.formats.attribution import IsUsers
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.ptx.parser import parse_body, parse_module
from rtcx_lab.formats.ptx.syntax import Float, Instruction, Integer, Location, Name, Operand
from rtcx_lab.formats.rows import Chain, Frame, Row
from rtcx_lab.formats.user_chains import UserChains

_WORD = re.compile(r"[\w$]+")
_LABEL = re.compile(r"([\w$]+):$")
_INLINED = re.compile(r"function_name\s+([\w$]+)")
_DEBUG_STRING = re.compile(r"^([\w$]+):\s*((?:\.b8[ \t][\d, \t]+\s*)+)", re.MULTILINE)
_NUMBER = re.compile(r"(?<![.\w])\d+")
_VALUES_IN_A_LINE = 8


class PtxModule:
    """Raises `PtxSyntaxError` on text that the parser does not know."""

    def __init__(self, text: str, is_users: IsUsers = lambda path: True) -> None:
        self._text = text
        self._module = parse_module(text)
        self._user_files = {number: path for number, path in self._module.files.items() if is_users(path)}
        self.functions = {name: item for name, item in self._module.functions.items() if item.body is not None}

    def rows(self, symbol: str) -> list[Row]:
        function = self.functions[symbol]
        starts: dict[int, Instruction] = {}
        targets: set[str] = set()
        chains: dict[int, Chain] = {}
        possible = UserChains(self._user_files)
        in_order = cache(lambda found: tuple(sorted(found)) if len(found) > 1 else ())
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
                text, candidates = " ".join(line.split()), in_order(possible.of(instruction.location))
                rows.append(Row(text, "instruction", number, instruction.mnemonic, frames, symbol, candidates))
            elif text := " ".join(line.split()):
                if not text.startswith(".loc"):
                    targets.update(() if _LABEL.match(text) else _WORD.findall(text))  # a table of branch targets
                rows.append(Row(text, "directive", number, symbol=symbol))
        return [
            row._replace(kind="label") if row.kind == "directive" and row.text[:-1] in targets else row for row in rows
        ]

    def assumed_and_possible(self, symbol: str) -> Iterator[tuple[Chain, frozenset[Chain]]]:
        """Yield, for each instruction, the frames that ptxas gives it and the user's chains that it may truly have."""
        chains: dict[int, Chain] = {}
        possible = UserChains(self._user_files)
        for statement in parse_body(self.functions[symbol]):
            if isinstance(statement, Instruction):
                yield self._frames_at(statement.location, chains, as_ptxas=True), possible.of(statement.location)

    def initial_values(self, symbol: str) -> list[str]:
        """Return a variable's declaration and initializer as short lines."""
        variable = self._module.variables[symbol]
        values = [_operand_text(item) for item in variable.initializer]
        starts = range(0, len(values), _VALUES_IN_A_LINE)
        lines = (f"{symbol}[{start}] = {', '.join(values[start : start + _VALUES_IN_A_LINE])}" for start in starts)
        return [f".{variable.space} .{variable.type} {symbol}[{variable.count}]", *lines]

    @property
    def variables(self) -> Collection[str]:
        return self._module.variables.keys()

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

    def _frames_at(self, location: Location | None, known: dict[int, Chain], as_ptxas: bool = False) -> Chain:
        """Where a template inlines itself, chains run to thousands. So they are known by `id`, and lose repeats."""
        unknown = []
        while location is not None and id(location) not in known:
            unknown.append(location)
            location = (location.assumed_by_ptxas if as_ptxas else None) or location.inlined_at
        frames = () if location is None else known[id(location)]
        for step in reversed(unknown):
            own = Frame(self._module.files.get(step.file, ""), step.line)
            frames = known[id(step)] = tuple(dict.fromkeys((own, *frames)))
        return frames


def chains_in_sass(modules: Sequence[PtxModule], symbol: str) -> dict[Chain, set[Chain]]:
    """Map the frames that ptxas gives to the code that a function reaches to the chains that it may truly have."""
    found: dict[Chain, set[Chain]] = defaultdict(set)
    for module, name in reached(modules, symbol):
        for frames, chains in set(module.assumed_and_possible(name)) if name in module.functions else ():
            found[frames] |= chains
    return found


def _operand_text(operand: Operand) -> str:
    match operand:
        case Integer(value):
            return str(value)
        case Float(bits, size):
            return f"0f{bits:08X}" if size == 4 else f"0d{bits:016X}"
        case Name(text, _, offset):
            return f"{text}+{offset}" if offset else text
    return str(operand)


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
