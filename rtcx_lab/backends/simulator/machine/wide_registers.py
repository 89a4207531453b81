"""Rewrites 128-bit registers, for which NumPy has no integer, as pairs of 64-bit ones."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from rtcx_lab.formats.ptx.syntax import Compound, Instruction, Name, Operand, Scope, Statement, Variable

_HALVES = ("low$", "high$")
_OPCODES = ("mov", "ld", "ldu", "st", "atom")


def split_wide_registers(statements: list[Statement]) -> list[Statement]:
    """`.b128` becomes `.v2.b64`, so `ld.b128 %q, [a]` becomes `ld.v2.b64 {low$%q, high$%q}, [a]`."""
    registers = [each for each in statements if isinstance(each, Variable) and each.space == "reg"]
    wide = {(each.scope, each.name) for each in registers if each.type == "b128"}
    return [part for each in statements for part in _split(each, wide)] if wide else statements


def _split(statement: Statement, wide: set[tuple[Scope, str]]) -> Iterator[Statement]:
    if isinstance(statement, Variable) and (statement.scope, statement.name) in wide:
        for half in _HALVES:
            yield replace(statement, name=half + statement.name, type="b64", element_size=8)
    elif isinstance(statement, Instruction) and statement.opcode in _OPCODES and "b128" in statement.modifiers:
        modifiers = (*(each for each in statement.modifiers if each != "b128"), "v2", "b64")
        yield replace(statement, modifiers=modifiers, operands=tuple(map(_halves, statement.operands)))
    else:
        yield statement


def _halves(operand: Operand) -> Operand:
    if not isinstance(operand, Name):
        return operand
    return Compound(tuple(operand if operand.text == "_" else Name(half + operand.text) for half in _HALVES))
