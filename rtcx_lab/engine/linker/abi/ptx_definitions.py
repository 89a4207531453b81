"""Fingerprints the functions and variables of a PTX module, so that two modules' copies can be compared."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from rtcx_lab.cxx.layouts import is_from_library
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.ptx.parser import parse_module
from rtcx_lab.formats.ptx.syntax import Function, Integer, Module, Name, Variable
from rtcx_lab.util.digest import digest

Kind = Literal["function", "kernel", "variable", "table"]
"""A table is a variable that is only part of some code: a vtable, shared memory, or a constant of CUDA's."""

_POSITION = re.compile(r"\.loc\s+(\d+)\s+(\d+)")
_FOR_DEBUGGERS = re.compile(r"\.loc\s[^\n]*|\$L__(?:tmp|func_begin|func_end)\d+:")
_TOKEN = re.compile(r"[%.]?[\w$]+|\S")
_NUMBERED_BY_MODULE = re.compile(r"\$L__\w+|__local_depot\d+|prototype_\d+|.*_param_\d+")
# The third argument of `__assertfail` is the line, as a number or in a register.
_ASSERTED_LINE = re.compile(r"\[param2(?:\+0)?\],\s*([%\w]+);(?=[^{}]{0,600}?\b__assertfail\b)")


class Fingerprint(NamedTuple):
    kind: Kind
    own: str
    """A hash of its own code or initial value. Positions in the source do not count."""
    whole: str
    """Also covers all that it reaches, up to the symbols that a program has only one of."""
    size: int = 0
    has_statics: bool = False
    """Whether it uses a static variable of its own."""
    private_state: Sequence[str] = ()
    """The variables that it reaches and that other modules cannot see."""
    file: str | None = None
    line: int | None = None


def fingerprints(
    ptx: str, names: Collection[str], is_exported: Callable[[str], bool], is_state: Callable[[str], bool]
) -> dict[str, Fingerprint]:
    """Fingerprints those of `names` that the module defines.

    `is_exported` tells the symbols that have one definition in a program, and `is_state` the private variables
    that may be written. A linker's output no longer shows linkage, so the variables among `names` count as weak.
    """
    module = parse_module(ptx)
    graph = _Graph(module, lambda name: is_exported(name) or (name in names and name in module.variables), is_state)
    return {name: graph.fingerprint(name) for name in names if graph.defines(name)}


class _Graph:
    def __init__(self, module: Module, is_exported: Callable[[str], bool], is_state: Callable[[str], bool]) -> None:
        self._module = module
        self._is_exported = is_exported
        self._is_state = is_state
        self._nodes: dict[str, tuple[str, list[str]]] = {}
        self._paths = {path.lstrip("/").encode(errors="replace") for path in module.files.values()}

    def defines(self, name: str) -> bool:
        if function := self._module.functions.get(name):
            return function.body is not None
        return name in self._module.variables and self._module.variables[name].linkage != "extern"

    def fingerprint(self, root: str) -> Fingerprint:
        numbers, reached, shapes = {root: 0}, [root], []
        for name in reached:
            shape, uses = self._node(name)
            for used in uses:
                if used not in numbers:
                    numbers[used] = len(reached)
                    reached.append(used)
            shapes.append((shape, [numbers[used] for used in uses]))
        own, whole = shapes[0][0], digest(repr(shapes))
        state = [demangle(name) for name in reached if self._is_private_state(name)]
        if variable := self._module.variables.get(root):
            kind: Kind = "table" if _is_table(variable) else "variable"
            return Fingerprint(kind, own, whole, variable.size, False, state)
        function = self._module.functions[root]
        position = _POSITION.search(function.body or "")
        file, line = (self._module.files.get(int(position[1])), int(position[2])) if position else (None, None)
        local = (word for word in _TOKEN.findall(function.body or "") if word.startswith(f"_ZZ{root[2:]}E"))
        has_statics = any(word in self._module.variables and self._is_named(word) for word in local)
        kind = "kernel" if function.is_kernel else "function"
        return Fingerprint(kind, own, whole, 0, has_statics, state, file, line)

    def _is_private_state(self, name: str) -> bool:
        variable = self._module.variables.get(name)
        if variable is None or _is_table(variable):
            return False
        return not (variable.linkage or self._is_exported(name)) and self._is_state(name)

    def _is_named(self, name: str) -> bool:
        """Whether the name means the same symbol in every module."""
        if not self.defines(name):
            return True
        if variable := self._module.variables.get(name):
            return (variable.linkage is not None or self._is_exported(name)) and not _is_table(variable)
        return self._is_exported(name)

    def _node(self, name: str) -> tuple[str, list[str]]:
        """Returns a hash of its tokens, and the symbols in them whose names mean nothing in another module."""
        if name not in self._nodes:
            function = self._module.functions.get(name)
            tokens = _function_tokens(function) if function else self._variable_tokens(self._module.variables[name])
            local: dict[str, str] = {}
            uses = []
            for index, token in enumerate(tokens):
                if token in self._module.functions or token in self._module.variables:
                    if not self._is_named(token):
                        uses.append(token)
                        tokens[index] = "<symbol>"
                elif _NUMBERED_BY_MODULE.fullmatch(token):
                    tokens[index] = local.setdefault(token, f"<{len(local)}>")
            self._nodes[name] = digest(" ".join(tokens)), uses
        return self._nodes[name]

    def _variable_tokens(self, variable: Variable) -> list[str]:
        values = list(variable.initializer)
        while values and values[-1] == Integer(0):
            values.pop()
        if variable.name.startswith("$str"):
            text = bytes(value.value % 256 for value in values if isinstance(value, Integer))
            if text.lstrip(b"/") in self._paths:
                return ["<__FILE__>"]
        tokens = [f".{variable.space}", f".{variable.type}", str(variable.count), str(variable.alignment)]
        for value in values:
            tokens += [value.text, repr(replace(value, text=""))] if isinstance(value, Name) else [repr(value)]
        return tokens


def _is_table(variable: Variable) -> bool:
    return variable.space == "shared" or variable.name.startswith("_ZT") or is_from_library(demangle(variable.name))


def _function_tokens(function: Function) -> list[str]:
    body = _FOR_DEBUGGERS.sub("", function.body or "")
    if "__assertfail" in body:
        lines = set(_ASSERTED_LINE.findall(body))
        body = _ASSERTED_LINE.sub("[param2], line;", body)
        body = re.sub(r"mov\.\w+\s+(%r\d+),\s*\d+;", lambda move: "" if move[1] in lines else move[0], body)
    passed = [[(p.type, p.count, p.alignment) for p in side] for side in (function.parameters, function.results)]
    names = [parameter.name for parameter in function.parameters]
    return [repr((passed, sorted(function.directives.items()))), *names, *_TOKEN.findall(body)]
