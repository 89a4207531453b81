"""How `copy` and `pickle` treat builds and kernels."""

from __future__ import annotations

from typing import Any, TypeVar

Same = TypeVar("Same")


class CopiedAsItself:
    """`copy` and `deepcopy` return the object itself, as for a function. `pickle` makes an independent one."""

    def __copy__(self: Same) -> Same:
        return self

    def __deepcopy__(self: Same, memo: Any) -> Same:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        from rtcx_lab.api.pickling import reduce

        return reduce(self)  # type: ignore[arg-type]
