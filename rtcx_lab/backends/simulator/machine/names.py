"""What each name means inside one function: a register, a place in its stack frame, or a symbol."""

from __future__ import annotations

import re
from typing import NamedTuple

from rtcx_lab.backends.simulator.machine.code import Slot
from rtcx_lab.backends.simulator.machine.registers import Register
from rtcx_lab.backends.simulator.machine.symbols import FunctionSymbol, Symbol, VariableSymbol
from rtcx_lab.backends.simulator.machine.types import DTYPES, Unsupported, align
from rtcx_lab.formats.ptx.syntax import Label, Scope, Variable

_NUMBERED = re.compile(r"(.*?)([0-9]+)")


class KernelParameter(NamedTuple):
    offset: int
    size: int


Meaning = Register | Slot | KernelParameter | Label | Symbol


class Names:
    """A device function's parameters, and those of the calls it makes, live in the stack frame."""

    def __init__(self, symbol: FunctionSymbol) -> None:
        self.symbol = symbol
        self.carry = Register(DTYPES["pred"])
        self.frame_bytes = 0
        self.frame_alignment = 16
        self._meanings: dict[tuple[Scope, str], Meaning] = {}
        self._registers: dict[tuple[Scope, str], Variable] = {}
        self._scope_ends: dict[Scope, int] = {}

        function = symbol.function
        self.parameters: tuple[Slot, ...] = ()
        if function.is_kernel:
            self._declare_kernel_parameters()
        else:
            self.parameters = tuple(map(self._declare_parameter, function.parameters))
        self.results = tuple(map(self._declare_parameter, function.results))

        variables = [statement for statement in symbol.statements if isinstance(statement, Variable)]
        for variable in (each for each in variables if each.space != "local"):
            self._declare(variable)
        # Local arrays go last, so that running off their end leaves the frame.
        self.arrays_start = self.frame_bytes
        for variable in (each for each in variables if each.space == "local"):
            self._declare(variable)
        for label in symbol.statements:
            if isinstance(label, Label):
                self._meanings[label.scope, label.name] = label

    def _declare_kernel_parameters(self) -> None:
        end = 0
        for parameter in self.symbol.function.parameters:
            offset = align(end, parameter.alignment)
            self._meanings[(), parameter.name] = KernelParameter(offset, parameter.size)
            end = offset + parameter.size

    def _declare(self, variable: Variable) -> None:
        if variable.space == "reg":
            self._registers[variable.scope, variable.name] = variable
        elif variable.space == "param":
            self._declare_parameter(variable)
        elif variable.space == "local":
            self._place(variable, self.frame_bytes)
        else:
            self._meanings[variable.scope, variable.name] = VariableSymbol(variable, self.symbol.unit)

    def _declare_parameter(self, variable: Variable) -> Slot:
        if variable.space != "param":
            raise Unsupported("parameters passed in registers")
        # Each call has a scope of its own, so the calls of a function reuse the same bytes.
        ends = (self._scope_ends.get(scope, 0) for scope in _outwards(variable.scope))
        slot = self._place(variable, max(ends))
        self._scope_ends[variable.scope] = slot.offset + slot.size
        return slot

    def _place(self, variable: Variable, after: int) -> Slot:
        slot = Slot(align(after, variable.alignment), variable.size)
        self._meanings[variable.scope, variable.name] = slot
        self.frame_bytes = max(self.frame_bytes, slot.offset + slot.size)
        self.frame_alignment = max(self.frame_alignment, variable.alignment)
        return slot

    def find(self, name: str, scope: Scope) -> Meaning | None:
        for level in _outwards(scope):
            if (level, name) in self._meanings:
                return self._meanings[level, name]
            if declaration := self._register_declaration(name, level):
                if declaration.type not in DTYPES or declaration.count != 1:
                    raise Unsupported(f"the register {name}")
                register = self._meanings[level, name] = Register(DTYPES[declaration.type])
                return register
        return self.symbol.unit.find(name)

    def _register_declaration(self, name: str, scope: Scope) -> Variable | None:
        single = self._registers.get((scope, name))
        if single and single.register_count is None:
            return single
        if (parts := _NUMBERED.fullmatch(name)) and (family := self._registers.get((scope, parts[1]))):
            return family if int(parts[2]) < (family.register_count or 0) else None
        return None


def _outwards(scope: Scope) -> list[Scope]:
    return [scope[:depth] for depth in range(len(scope), -1, -1)]
