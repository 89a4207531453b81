"""What fragments, libraries and kernels share: how they are shown, copied and pickled."""

from __future__ import annotations

from typing import Any, TypeVar

from rtcx_lab import _service

Same = TypeVar("Same")


class BaseHandle:
    """`copy` and `deepcopy` return the object itself, as for a function. `pickle` makes an independent one."""

    def inspect(self, other: Any = None) -> Any:
        """Opens the inspector on this, or on its difference from `other`."""
        return _service("Inspector")(self, other)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return dict(_service("card_bundle")(self))

    def _snapshot(self: Same) -> Same:
        return self

    def __copy__(self: Same) -> Same:
        return self

    def __deepcopy__(self: Same, memo: Any) -> Same:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        from rtcx_lab.api.pickling import reduce

        return reduce(self)  # type: ignore[arg-type]
