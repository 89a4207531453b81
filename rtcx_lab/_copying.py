"""How `copy` and `pickle` treat builds and kernels."""

from __future__ import annotations

from typing import Any, TypeVar

Same = TypeVar("Same")


class CopiedAsItself:
    """As a Python function is, so that whatever holds one can be copied."""

    def __copy__(self: Same) -> Same:
        return self

    def __deepcopy__(self: Same, memo: Any) -> Same:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(
            f"{self!r} cannot be pickled. Compile it again in the other process, which then finds it in the cache, "
            "or use Fragment.save and rtcx.load."
        )
