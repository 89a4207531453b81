"""Arguments that hold an array and say how to read it, such as a tensor map."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtcx_lab.cxx.types import CType
    from rtcx_lab.launch.values import ValueWriter


class Descriptor(ABC):
    """Keeps its array alive. Each launch reads the array again, and treats it as it does one passed for a pointer."""

    def __init__(self, array: Any) -> None:
        self._array = array

    @property
    def array(self) -> Any:
        return self._array

    @abstractmethod
    def write(self, writer: ValueWriter, offset: int, ctype: CType) -> None:
        """Writes itself as a value of `ctype`, or raises ArgumentMismatch."""
