"""Tells from a library's PTX which pointers, among a kernel's parameters and the variables, it can store through."""

from __future__ import annotations

import functools
import operator
import threading
from collections.abc import Hashable, Sequence

from rtcx_lab.formats.ptx.parser import parse_body, parse_module
from rtcx_lab.formats.ptx.syntax import Function, Name, PtxSyntaxError, Statement
from rtcx_lab.launch.stores.function import WORD, Effects, FunctionStores, Parameter, callees, words
from rtcx_lab.launch.stores.kinds import Store
from rtcx_lab.launch.stores.origins import Origins

_Key = tuple[int, str]
"""A module's number, and a function's symbol."""


class Stores:
    """Where there is no PTX, or none that can be read, every store is possible. `depth` counts tables in between."""

    def __init__(self, modules: Sequence[str]) -> None:
        try:
            self._modules = [parse_module(text) for text in modules]
        except PtxSyntaxError:
            self._modules = []
        self._functions: dict[_Key, Function] = {
            (number, name): function
            for number, module in enumerate(self._modules)
            for name, function in module.functions.items()
            if function.body is not None
        }
        self._exported = {key[1]: key for key, f in self._functions.items() if f.linkage or f.is_kernel}
        self._origins = Origins()
        self._effects: dict[_Key, Effects | None] = {}
        self._lock = threading.RLock()

    def through_parameter(self, kernel: str, number: int, offset: int, depth: int) -> Store:
        """For the pointer at `offset` in the parameter."""
        with self._lock:
            effects = self._of_kernel(kernel)
            return self._store(effects, Parameter(number), offset, depth) if effects else Store.POSSIBLE

    def through_variable(self, kernel: str, symbol: str, offset: int, depth: int) -> Store:
        with self._lock:
            effects = self._of_kernel(kernel)
            if effects is None:
                return Store.POSSIBLE
            store = self._store(effects, symbol, offset, depth)
            # An earlier kernel may have copied the pointer into a variable that this one stores through.
            roots = {root for _, root, _, level in self._origins.each(effects.possible) if level}
            may_be_copy = any(isinstance(root, str) and self.can_change(root) for root in roots)
            if effects.calls_unknown_code or may_be_copy or symbol in self._in_initializers:
                anywhere = self._anywhere
                return max(store, self._store(anywhere, symbol, offset, depth) if anywhere else Store.POSSIBLE)
            return store

    def can_change(self, symbol: str) -> bool:
        """Whether any function can store to the variable itself."""
        with self._lock:
            return self._anywhere is None or bool(self._anywhere.possible & self._origins.addresses_in(symbol))

    def _store(self, effects: Effects, root: Hashable, offset: int, depth: int) -> Store:
        bits = sum(self._origins.bit(root, word, depth + 1) for word in (None, *words(offset, WORD)))
        return Store.VISIBLE if effects.visible & bits else Store.POSSIBLE if effects.possible & bits else Store.NEVER

    @functools.cached_property
    def _in_initializers(self) -> set[str]:
        operands = (each for module in self._modules for v in module.variables.values() for each in v.initializer)
        return {operand.text for operand in operands if isinstance(operand, Name)}

    @functools.cached_property
    def _anywhere(self) -> Effects | None:
        """What all functions together may do to variables, however they are called."""
        each = [effects for key in self._functions if (effects := self._of(key))]
        if not each or len(each) < len(self._functions):
            return None
        # Nothing is known of what becomes of a result when the call is through a pointer.
        leaked = [value.origins for effects in each for value in effects.result.values()]
        leaked += [self._origins.bit(symbol, None, 0) for symbol in self._in_initializers]
        possible = self._origins.reachable(functools.reduce(operator.or_, leaked, 0))
        return Effects(possible=functools.reduce(operator.or_, (effects.possible for effects in each), possible))

    def _of_kernel(self, symbol: str) -> Effects | None:
        return self._of(self._exported[symbol]) if symbol in self._exported else None

    def _of(self, first: _Key) -> Effects | None:
        """Callees come before their callers. A recursive call is one to unknown code."""
        started: dict[_Key, list[Statement]] = {}
        stack = [first]
        while stack:
            if (key := stack[-1]) in self._effects:
                stack.pop()
            elif key in started:
                self._effects[key] = self._analyse(key, started.pop(key))
            else:
                try:
                    started[key] = parse_body(self._functions[key])
                except PtxSyntaxError:
                    self._effects[key] = None
                    continue
                found = (self._find(key[0], name) for name in callees(started[key]))
                stack += [callee for callee in found if callee and callee not in started]
        return self._effects[first]

    def _analyse(self, key: _Key, statements: list[Statement]) -> Effects | None:
        function = self._functions[key]
        if any(each.space != "param" for each in (*function.parameters, *function.results)):
            return None

        def effects_of(name: str) -> Effects | None:
            callee = self._find(key[0], name)
            return self._effects.get(callee) if callee else None

        variables = self._modules[key[0]].variables
        return FunctionStores(function, statements, variables, self._origins, effects_of).effects()

    def _find(self, module: int, name: str) -> _Key | None:
        return (module, name) if (module, name) in self._functions else self._exported.get(name)
