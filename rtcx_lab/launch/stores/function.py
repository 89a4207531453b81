"""Follows addresses through one PTX function, to find those that it may store through.

It ignores the order of instructions and every branch, so it errs towards "may store". An address that is written to
memory, or passed to code that can't be seen, is not followed any further: anything it leads to may be stored to.
"""

from __future__ import annotations

import functools
import operator
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rtcx_lab.formats.ptx.operands import IDENTIFIER
from rtcx_lab.formats.ptx.syntax import (
    Address,
    Compound,
    Function,
    Instruction,
    Integer,
    Name,
    Opaque,
    Operand,
    Scope,
    Statement,
    Variable,
)
from rtcx_lab.launch.stores.origins import LEVELS, UNRELATED, UNSET, Origins, Value, exactly, mix_of

WORD = 8
_TYPE = re.compile(r"(?:[bsuf]|bf)(8|16|32|64|128)(x2)?")
_ONLY_READS = re.compile(r"(?:ld|ldu|ldmatrix|prefetchu?|wmma\.load|multimem\.ld_reduce|cp\.async\.bulk\.prefetch)\b")
_READS_THROUGH_MAP = re.compile(r"cp\.async\.bulk\.(?:prefetch\.tensor|tensor\.\dd\.shared)|fence\.proxy\.tensormap")
_NO_ARRAY_SPACES = ("shared", "local")
_NO_ADDRESS_RESULTS = ("setp", "set", "testp", "isspacep")
_FROM_THE_DRIVER = ("vprintf", "__assertfail", "malloc", "free")
# What is left of an address after `& 15` or `% 128` is its alignment.
_LARGEST_ALIGNMENT = 1 << 16

Cell = tuple[Scope, str]


class Parameter(NamedTuple):
    """As the root of an origin. The root of a variable is its symbol."""

    number: int


@dataclass
class Effects:
    """What a function and its callees do, in terms of its own parameters and the variables."""

    visible: int = 0
    """The origins that a store's address is plainly an offset from."""
    possible: int = 0
    result: dict[int, Value] = field(default_factory=dict)
    """By word."""
    calls_unknown_code: bool = False


def callees(statements: Iterable[Statement]) -> list[str]:
    calls = (each for each in statements if isinstance(each, Instruction) and each.opcode == "call")
    return [_call_parts(call)[1] for call in calls]


class FunctionStores:
    """`effects_of` gives None for a callee that can't be followed."""

    def __init__(
        self,
        function: Function,
        statements: Sequence[Statement],
        variables: Iterable[str],
        origins: Origins,
        effects_of: Callable[[str], Effects | None],
    ) -> None:
        self._origins, self._effects_of = origins, effects_of
        self._instructions = [each for each in statements if isinstance(each, Instruction)]
        declared = [*function.results, *(each for each in statements if isinstance(each, Variable))]
        self._declared = {(each.scope, each.name) for each in declared}
        self._families = {(each.scope, each.name) for each in declared if each.register_count}
        self._roots: dict[Cell, str | Parameter] = {((), name): name for name in variables}
        self._roots |= {((), each.name): Parameter(number) for number, each in enumerate(function.parameters)}
        self._roots = {cell: root for cell, root in self._roots.items() if cell not in self._declared}
        # The arguments and results of calls, and the function's own result.
        self._slots: dict[Cell, dict[int, Value]] = {(v.scope, v.name): {} for v in declared if v.space == "param"}
        self._registers: dict[Cell, Value] = {
            self._cell(name, each.scope): UNSET
            for each in self._instructions
            if each.operands and each.opcode != "call"
            for name in _names(each.operands[0])
        }
        self._readers: defaultdict[Cell, set[int]] = defaultdict(set)
        self._pending: deque[int] = deque()
        self._queued: set[int] = set()
        self._current = 0
        self._effects = Effects(result=self._slots.get(((), function.results[0].name), {}) if function.results else {})

    def effects(self) -> Effects:
        self._queue(range(len(self._instructions)))
        self._settle()
        # A register that is only ever computed from itself would cancel every sum that it is part of.
        for cell in [cell for cell, value in self._registers.items() if not value.zero]:
            self._assign(cell, UNRELATED)
        self._settle()
        return self._effects

    def _settle(self) -> None:
        while self._pending:
            self._current = self._pending.popleft()
            self._queued.remove(self._current)
            instruction = self._instructions[self._current]
            if instruction.opcode == "call":
                self._call(instruction)
            elif any(isinstance(operand, Address | Opaque) for operand in instruction.operands):
                self._access(instruction)
            elif instruction.operands:
                self._write(instruction.operands[0], self._computed(instruction))

    def _computed(self, instruction: Instruction) -> Value:
        opcode, operands = instruction.opcode, instruction.operands[1:]
        values = [self._read(operand) for operand in operands]
        constant = next((operand.value for operand in operands if isinstance(operand, Integer)), None)
        is_small = constant is not None and 0 <= constant <= _LARGEST_ALIGNMENT
        if opcode in _NO_ADDRESS_RESULTS:
            return UNRELATED
        if is_small and (opcode == "and" or (opcode == "rem" and operands[-1] == Integer(constant or 0))):
            return UNRELATED
        if isinstance(instruction.operands[0], Name) and (
            _size(instruction) == WORD or "wide" in instruction.modifiers
        ):
            match opcode, values:
                case "mov" | "cvta", [source]:
                    return source
                case "add", [left, right]:
                    return left.added(right)
                case "sub", [left, right]:
                    return left.added(right.negated())
                case "neg" | "not", [source]:
                    return source.negated()
                case "mad", [left, right, addend]:
                    return _mixed([left, right]).added(addend)
                case "selp" | "min" | "max", [left, right, *_]:
                    return left.either(right)
                case "and" | "or", [left, right] if constant is not None and abs(constant) <= _LARGEST_ALIGNMENT:
                    return left.added(right)
        return _mixed(values)

    def _access(self, instruction: Instruction) -> None:
        first, *rest = operands = instruction.operands
        if self._is_named_access(instruction) or _READS_THROUGH_MAP.match(instruction.mnemonic):
            return
        # An operand with a grammar of its own may be an address, a value or both.
        sources = [each for each in (operands if isinstance(first, Opaque) else rest) if not isinstance(each, Address)]
        self._escape(_mixed(map(self._read, sources)).origins)
        addresses = [self._read(Name(each.base or "")) for each in operands if isinstance(each, Address)]
        contents = self._origins.loaded(_mixed(addresses).origins)
        if not isinstance(first, Address | Opaque):
            self._write(first, mix_of(contents))
        if _ONLY_READS.match(instruction.mnemonic):
            return
        if instruction.opcode == "cp":
            self._escape(contents)
            addresses = addresses[:1] if isinstance(first, Address) else []
        space = next((word for word in instruction.modifiers if word.startswith(("global", *_NO_ARRAY_SPACES))), "")
        for address in () if space.startswith(_NO_ARRAY_SPACES) else addresses:
            self._effects.visible |= address.plus
            self._effects.possible |= address.origins

    def _is_named_access(self, instruction: Instruction) -> bool:
        """Follows a load or a store that names a parameter or a slot, or a load that names a variable."""
        if instruction.opcode not in ("ld", "ldu", "st") or len(instruction.operands) < 2:
            return False
        is_store = instruction.opcode == "st"
        data, address = instruction.operands[1::-1] if is_store else instruction.operands[:2]
        if not isinstance(address, Address) or not (size := _size(instruction)):
            return False
        cell = self._cell(address.base or "", instruction.scope)
        if cell not in self._slots and (is_store or cell not in self._roots):
            return False
        for number, item in enumerate(data.items if isinstance(data, Compound) else [data]):
            start = address.offset + number * size
            is_word = size == WORD and start % WORD == 0
            for word in words(start, size):
                if is_store:
                    self._fill(cell, word, self._read(item) if is_word else _mixed([self._read(item)]))
                else:
                    root = self._roots.get(cell)
                    value = self._slot(cell, word) if root is None else exactly(self._origins.bit(root, word, 1))
                    self._write(item, value if is_word else _mixed([value]))
        return True

    def _call(self, instruction: Instruction) -> None:
        results, name, arguments = _call_parts(instruction)
        callee, ours = self._effects_of(name), self._effects
        cells = [self._cell(each.text if isinstance(each, Name) else "", instruction.scope) for each in arguments]
        targets = [self._cell(each.text, instruction.scope) for each in results if isinstance(each, Name)]
        if callee is None or not all(cell in self._slots for cell in (*cells, *targets)):
            self._escape(_mixed(map(self._read, arguments)).origins)
            ours.calls_unknown_code |= name not in _FROM_THE_DRIVER
            return

        def translated(origins: int) -> Iterator[tuple[int, Value]]:
            for bit, root, word, level in self._origins.each(origins):
                if not isinstance(root, Parameter):
                    yield bit, exactly(bit)
                elif level and root.number < len(cells):
                    value = self._slot(cells[root.number], word)
                    loaded = self._origins.loaded(value.origins, level - 1)
                    loaded = self._origins.reachable(loaded) if level == LEVELS - 1 else loaded
                    yield bit, value if level == 1 else mix_of(loaded)

        ours.calls_unknown_code |= callee.calls_unknown_code
        for bit, value in translated(callee.possible):
            ours.possible |= value.origins
            ours.visible |= value.plus if bit & callee.visible else 0
        for word, returned in callee.result.items() if targets else ():
            total = UNRELATED
            for bit, value in translated(returned.origins):
                terms = zip(returned, (value, value.negated(), UNRELATED, _mixed([value])), strict=True)
                total = total.added(functools.reduce(Value.either, (term for has, term in terms if has & bit)))
            self._fill(targets[0], word, total)

    def _escape(self, origins: int) -> None:
        self._effects.possible |= self._origins.reachable(origins)

    def _read(self, operand: Operand) -> Value:
        if isinstance(operand, Compound):
            return _mixed(map(self._read, operand.items))
        if isinstance(operand, Opaque):
            return _mixed(self._read(Name(name)) for name in re.findall(IDENTIFIER, operand.text))
        if not isinstance(operand, Name):
            return UNRELATED
        cell = self._cell(operand.text, self._instructions[self._current].scope)
        if cell in self._slots:  # its address
            self._escape(self._slot(cell, None).origins)
        self._readers[cell].add(self._current)
        value = self._registers.get(cell, UNRELATED)
        return value.either(mix_of(self._origins.bit(self._roots[cell], None, 0))) if cell in self._roots else value

    def _write(self, operand: Operand, value: Value) -> None:
        for name in _names(operand):
            self._assign(self._cell(name, self._instructions[self._current].scope), value)

    def _assign(self, cell: Cell, value: Value) -> None:
        before = self._registers.get(cell, UNSET)
        if (after := before.either(value)) != before:
            self._registers[cell] = after
            self._queue(self._readers[cell])

    def _slot(self, cell: Cell, word: int | None) -> Value:
        self._readers[cell].add(self._current)
        return _mixed(self._slots[cell].values()) if word is None else self._slots[cell].get(word, UNRELATED)

    def _fill(self, cell: Cell, word: int, value: Value) -> None:
        before = self._slots[cell].get(word, UNSET)
        if (after := before.either(value)) != before:
            self._slots[cell][word] = after
            self._queue(self._readers[cell])

    def _queue(self, instructions: Iterable[int]) -> None:
        fresh = [number for number in instructions if number not in self._queued]
        self._queued.update(fresh)
        self._pending += fresh

    def _cell(self, name: str, scope: Scope) -> Cell:
        name = name.partition(".")[0]  # all the elements of a vector register
        while (
            scope and (scope, name) not in self._declared and (scope, name.rstrip("0123456789")) not in self._families
        ):
            scope = scope[:-1]
        return scope, name


def words(start: int, size: int) -> range:
    return range(start // WORD, (start + size - 1) // WORD + 1)


def _mixed(values: Iterable[Value]) -> Value:
    return mix_of(functools.reduce(operator.or_, (value.origins for value in values), 0))


def _size(instruction: Instruction) -> int:
    """The bytes of its type, or 0."""
    found = next(filter(None, map(_TYPE.fullmatch, reversed(instruction.modifiers))), None)
    return int(found[1]) // 8 * (2 if found[2] else 1) if found else 0


def _names(operand: Operand) -> list[str]:
    if isinstance(operand, Compound):
        return [name for item in operand.items for name in _names(item)]
    return [operand.text] if isinstance(operand, Name) else []


def _call_parts(call: Instruction) -> tuple[Sequence[Operand], str, Sequence[Operand]]:
    """Its results, its target and its arguments."""
    position = next((at for at, operand in enumerate(call.operands) if isinstance(operand, Name)), len(call.operands))
    before, after = (
        [item for each in part for item in (each.items if isinstance(each, Compound) else [each])]
        for part in (call.operands[:position], call.operands[position + 1 :])
    )
    return before, "".join(name for each in call.operands[position : position + 1] for name in _names(each)), after
