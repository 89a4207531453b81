"""Moves a launch's parameters to where PTX has them.

A cubin aligns each parameter within the constant bank, where the first does not start at 0. So one that is aligned to
more than 16 bytes, such as a tensor map, has another offset on each architecture.
"""

from __future__ import annotations

import bisect
from dataclasses import replace

from rtcx_lab.backends.simulator.machine.types import align
from rtcx_lab.formats.ptx.syntax import Function
from rtcx_lab.launch.records import PackedArguments


def at_ptx_offsets(kernel: Function, arguments: PackedArguments) -> PackedArguments:
    theirs, ours, data = arguments.offsets, [], b""
    for parameter, offset in zip(kernel.parameters, theirs, strict=False):
        ours.append(align(len(data), parameter.alignment))
        data = data.ljust(ours[-1], b"\0") + arguments.data[offset : offset + parameter.size]
    if ours == list(theirs):
        return arguments

    def moved(offset: int) -> int:
        index = bisect.bisect_right(theirs, offset) - 1
        return offset - theirs[index] + ours[index]

    arrays = (each if each.offset is None else replace(each, offset=moved(each.offset)) for each in arguments.arrays)
    return replace(arguments, data=data, arrays=tuple(arrays), offsets=ours)
