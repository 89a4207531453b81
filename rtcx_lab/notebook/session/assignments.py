"""Remembers the globals that a user assigned, and sets them again in each new link."""

from __future__ import annotations

import weakref
from typing import Any

from rtcx_lab.api.handles import executable_of
from rtcx_lab.api.library import Library
from rtcx_lab.backends.current import current_backend
from rtcx_lab.errors import ArgumentError
from rtcx_lab.launch.variables import Value, same_layout
from rtcx_lab.util.settings import settings


class Assignments:
    def __init__(self, owner: str) -> None:
        self._owner = owner
        self.made: dict[str, Value] = {}
        self._applied: weakref.WeakKeyDictionary[Library, set[tuple[str, str]]] = weakref.WeakKeyDictionary()

    def assign(self, library: Library, name: str, value: Any) -> None:
        variables, backend = executable_of(library).variables, current_backend()
        variables.write(name, made := variables.encode(name, value, backend), backend)
        self.made[name] = made
        self._applied.setdefault(library, set()).add((name, settings.device))

    def apply(self, library: Library) -> None:
        applied, variables = self._applied.setdefault(library, set()), executable_of(library).variables
        for name, made in self.made.items():
            if (name, settings.device) in applied or name not in variables:
                continue
            now = variables.find(name).type
            if not same_layout(now, made.type):
                change = (
                    "its members have changed"
                    if now.spelling == made.type.spelling
                    else f"it is now {now.declare(name)}"
                )
                raise ArgumentError(
                    f"{self._owner}: you assigned {made.type.declare(name)}, but {change}. "
                    f'Assign it again, or drop the old value with del {self._owner}.globals["{name}"].'
                )
            variables.write(name, made, current_backend())
            applied.add((name, settings.device))
