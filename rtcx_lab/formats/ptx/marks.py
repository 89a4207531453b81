"""An instruction of our own, `unset.b32`, whose result stands for a local variable that has no value yet."""

from __future__ import annotations

from typing import NamedTuple

MARK = "unset.b32"


class Mark(NamedTuple):
    """A variable's name, and where it is declared."""

    name: str
    file: str
    line: int

    def instruction(self, register: str) -> str:
        """The operand is in hexadecimal, since a name may hold any character."""
        return f"{MARK} {register}, x{f'{self.line} {self.name} {self.file}'.encode(errors='replace').hex()};"

    @staticmethod
    def from_operand(operand: str) -> Mark:
        line, name, file = bytes.fromhex(operand[1:]).decode().split(" ", 2)
        return Mark(name, file, int(line))
