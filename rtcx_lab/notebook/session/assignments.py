"""Remembers the globals that a user assigned, and sets them again in each new link."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Any

from rtcx_lab.api.library import Library
from rtcx_lab.cxx.types import CType
from rtcx_lab.errors import ArgumentError
from rtcx_lab.util.settings import settings


@dataclass(frozen=True)
class _Assignment:
    type: CType
    data: bytes
    arrays: Any


class Assignments:
    def __init__(self, owner: str) -> None:
        self._owner = owner
        self._made: dict[str, _Assignment] = {}
        self._applied: weakref.WeakKeyDictionary[Library, set[tuple[str, str]]] = weakref.WeakKeyDictionary()

    def assign(self, library: Library, name: str, value: Any) -> None:
        data, arrays = library.globals._encode(name, value)
        library.globals._write(name, data, arrays)
        self._made[name] = _Assignment(library.globals._variable(name).type, data, arrays)
        self._applied.setdefault(library, set()).add((name, settings.device))

    def forget(self, name: str) -> None:
        del self._made[name]

    def __bool__(self) -> bool:
        return bool(self._made)

    def apply(self, library: Library) -> None:
        applied = self._applied.setdefault(library, set())
        for name, made in self._made.items():
            if (name, settings.device) in applied or name not in library.globals:
                continue
            now = library.globals._variable(name).type
            if (now.spelling, now.size, now.dtype) != (made.type.spelling, made.type.size, made.type.dtype):
                change = (
                    "its members have changed"
                    if now.spelling == made.type.spelling
                    else f"it is now {now.declare(name)}"
                )
                raise ArgumentError(
                    f"{self._owner}: you assigned {made.type.declare(name)}, but {change}. "
                    f'Assign it again, or drop the old value with del {self._owner}.globals["{name}"].'
                )
            library.globals._write(name, made.data, made.arrays)
            applied.add((name, settings.device))
