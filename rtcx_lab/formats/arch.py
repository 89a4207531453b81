"""GPU architectures, and which can stand in for which."""

from __future__ import annotations

import re
from typing import NamedTuple

_SPELLING = re.compile(r"(?:sm_?|compute_|lto_)?([0-9]{1,2})\.?([0-9])([af]?)")

_TEGRA = (53, 62, 72, 87, 101)
"""These share machine code with no other architecture."""


class Arch(NamedTuple):
    number: int
    suffix: str = ""
    """`a` for code tied to one architecture, `f` for code tied to its family."""

    @staticmethod
    def parse(value: object) -> Arch | None:
        match = _SPELLING.fullmatch(str(value).strip().lower())
        return Arch(int(match[1] + match[2]), match[3]) if match else None

    def __str__(self) -> str:
        return f"sm_{self.number}{self.suffix}"

    def compiles_for(self, target: Arch) -> bool:
        """Whether PTX or LTO-IR made for this architecture can become code for `target`."""
        return self.runs_on(target) if self.suffix else self.number <= target.number

    def runs_on(self, device: Arch) -> bool:
        """Whether machine code for this architecture runs on `device`."""
        if self.suffix == "a" or self.number in _TEGRA or device.number in _TEGRA:
            return self.number == device.number
        return self.number // 10 == device.number // 10 and self.number <= device.number
