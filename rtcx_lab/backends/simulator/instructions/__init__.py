"""The instruction set. Importing a module registers its decoders."""

from __future__ import annotations

from rtcx_lab.backends.simulator.instructions import (  # noqa: F401
    allocation,
    async_copy,
    atomic,
    barrier,
    bits,
    bulk_copy,
    cluster,
    compare,
    control,
    convert,
    device_runtime,
    float,
    integer,
    load_store,
    matrix_move,
    mbarrier,
    mma,
    move,
    proxy,
    texture,
    warp,
    wgmma,
)
from rtcx_lab.backends.simulator.machine.code import Ending, Step
from rtcx_lab.backends.simulator.machine.decoder import DECODERS, Decoder
from rtcx_lab.backends.simulator.machine.types import FLOATS, Unsupported


def decode(decoder: Decoder) -> Step | Ending:
    families = DECODERS.get(decoder.opcode, {})
    if named := [modifier for modifier in decoder.modifiers if modifier in families]:
        family = named[0]
    elif "cc" in decoder.modifiers:
        family = "carry"
    elif any(modifier in FLOATS for modifier in decoder.modifiers):
        family = "float"
    else:
        family = "packed" if any(modifier in integer.PAIRS for modifier in decoder.modifiers) else "integer"
    if (function := families.get(family) or families.get("")) is None:
        raise Unsupported
    return function(decoder)
