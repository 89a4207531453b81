"""One row of the assembler's form."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Option:
    value: str
    text: str
    disabled: bool = False


@dataclass(frozen=True)
class Field:
    key: str
    """The choice is stored under this."""
    label: str
    value: str
    options: tuple[Option, ...] | None = None
    """None for a text box, which holds a Python expression."""
    suggestion: str = ""
    """What an empty text box stands for."""
    prompt: str = ""
    """What an empty field shows if it has no suggestion."""
    problem: str = ""
    """Why the value cannot be used now."""
    note: str = ""
    is_code: bool = True
    """Whether the label is C++."""

    @property
    def expression(self) -> str:
        return self.value.strip() or self.suggestion

    @property
    def text(self) -> str:
        """What the field shows."""
        return next((option.text for option in self.options or () if option.value == self.value), self.expression)


def including(options: list[Option], value: str, text: str) -> tuple[Option, ...]:
    """Add the chosen value if it is no longer on offer, so that the list goes on showing it."""
    is_listed = not value or any(option.value == value for option in options)
    return tuple(options if is_listed else [Option(value, text, disabled=True), *options])
