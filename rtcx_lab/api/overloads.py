"""Kernels that share a name. A launch picks the one that its arguments fit."""

from __future__ import annotations

import enum
import operator
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from rtcx_lab.api.kernel import Kernel, Launcher
from rtcx_lab.backends.memories import memory_for
from rtcx_lab.engine import defaults
from rtcx_lab.errors import ArgumentError, RtcxError
from rtcx_lab.launch.arguments import Slot
from rtcx_lab.launch.scalars import enumerators_like, is_integer
from rtcx_lab.launch.shapes import split_config


class Overloads(Kernel):
    def __init__(self, candidates: Sequence[Kernel]) -> None:
        self._candidates = candidates
        self._library = candidates[0]._library
        self._name = candidates[0].name

    def __getitem__(self, config: Any) -> Launcher:
        split_config(self.name, config)
        return lambda *args: self._choose(args, defaults.on_gpu())[config](*args)

    def forall(self, n: int, *, shared_mem: int = 0, stream: Any = None) -> Launcher:
        return lambda *args: self._choose(args, defaults.on_gpu()).forall(n, shared_mem=shared_mem, stream=stream)(
            *args
        )

    def __repr__(self) -> str:
        return f"<Kernel {' | '.join(str(kernel._quick_signature) for kernel in self._candidates)}>"

    @property
    def _code(self) -> NoReturn:  # type: ignore[override]
        """All that belongs to a single kernel starts from its code."""
        raise RtcxError(f"{self.name} is overloaded.{self._listed(self._candidates)}")

    def _bind(self, *config: Any, **named: Any) -> Launcher:
        return lambda *args: self._choose(args, defaults.on_gpu())._bind(*config, **named)(*args)

    def _until(self, config: Any, expired: object, afterwards: Launcher) -> Launcher:
        return afterwards

    def _choose(self, args: Sequence[Any], on_gpu: bool) -> Kernel:
        scores: dict[Kernel, list[int]] = {}
        refusals = []
        for kernel in self._candidates:
            try:
                kernel._signature.pack(args, memory_for(on_gpu))
                scores[kernel] = list(map(_closeness, kernel._signature.slots, args))
            except ArgumentError as error:
                reason = str(error).splitlines()[0].removeprefix(f"{self.name}: ")
                refusals.append(f"\n  {kernel._signature}: {reason}")
        if not scores:
            raise ArgumentError(f"{self.name}: no overload takes these arguments.{''.join(refusals)}")
        # As in C++, one overload beats another only if no argument is closer to the other.
        best = [
            kernel
            for kernel, ours in scores.items()
            if not any(theirs != ours and all(map(operator.ge, theirs, ours)) for theirs in scores.values())
        ]
        if len(best) > 1:
            raise ArgumentError(f"{self.name}: these arguments fit {len(best)} overloads.{self._listed(best)}")
        return best[0]

    def _listed(self, kernels: Sequence[Kernel]) -> str:
        twins = len({kernel._identity for kernel in kernels}) < len(kernels)
        rows = ((k._quick_signature, k._code.symbol if twins else k._identity) for k in kernels)
        return " Pick one by its full name:" + "".join(f'\n  {signature}: ["{key}"]' for signature, key in rows)


def _closeness(slot: Slot, value: Any) -> int:
    """A value's own type beats its own kind of number, which beats a conversion."""
    if slot.type.kind == "pointer":
        return {"void": 0, "scalar": 2}.get(slot.type.target.kind, 1)
    if slot.type.kind == "enum" and isinstance(value, enum.Enum):
        return 2 * bool(enumerators_like(slot.type, value))
    if slot.type.kind != "scalar" or slot.type.dtype is None:
        return 0
    if isinstance(value, np.ndarray):  # with no dimensions, since it fits
        value = value[()]
    if isinstance(value, np.generic | bool) and np.dtype(type(value)) == slot.type.dtype:
        return 2
    return int(is_integer(slot.type) == isinstance(value, int | np.integer | np.bool_) and slot.type.dtype.kind != "b")
