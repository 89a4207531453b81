"""Finds which pointer parameter an access is computed from, where the code leaves no doubt.

Views of one buffer keep their offsets, so `x[n]` may be a valid address inside the view `y`.
Knowing that the access came from `x` lets the bounds check catch it all the same.
"""

from __future__ import annotations

from collections import defaultdict

from rtcx_lab.backends.simulator.machine.decoder import Decoder
from rtcx_lab.backends.simulator.machine.names import KernelParameter
from rtcx_lab.backends.simulator.machine.registers import Register
from rtcx_lab.formats.ptx.syntax import Address, Name
from rtcx_lab.util.graphs import reachable

_COPIES = ("mov", "cvta", "selp")


def trace_pointers(decoders: list[Decoder]) -> None:
    """Fills in `Site.origins` for a kernel's accesses."""
    origins: dict[Register, frozenset[int]] = defaultdict(frozenset)
    readers: dict[Register, list[Decoder]] = defaultdict(list)
    pending = []
    for decoder in decoders:
        offset = _loaded_parameter(decoder)
        if offset is not None:
            for position, register in enumerate(decoder.writes):
                origins[register] |= {offset + 8 * position}
                pending.append(register)
        elif decoder.opcode not in ("ld", "ldu", "atom"):
            for register in decoder.reads:
                readers[register].append(decoder)

    # A register's origins are all the 64-bit parameters that any path computes it from.
    while pending:
        source = pending.pop()
        for register in (register for decoder in readers[source] for register in decoder.writes):
            if register.dtype.kind != "b" and not origins[source] <= origins[register]:
                origins[register] |= origins[source]
                pending.append(register)

    doubtful = _mixed_with_other_pointers(decoders, origins, readers)
    for decoder in decoders:
        for operand in decoder.operands:
            base = decoder.meaning(Name(operand.base or "")) if isinstance(operand, Address) else None
            if isinstance(base, Register) and base not in doubtful:
                decoder.site.origins = origins[base]


def _loaded_parameter(decoder: Decoder) -> int | None:
    address = decoder.operands[1] if decoder.opcode == "ld" else None
    if not isinstance(address, Address) or not decoder.instruction.modifiers[-1].endswith("64"):
        return None
    parameter = decoder.meaning(Name(address.base or ""))
    return parameter.offset + address.offset if isinstance(parameter, KernelParameter) else None


def _mixed_with_other_pointers(
    decoders: list[Decoder], origins: dict[Register, frozenset[int]], readers: dict[Register, list[Decoder]]
) -> set[Register]:
    """The registers that may instead hold a pointer from elsewhere, such as one loaded from memory."""
    doubtful: set[Register] = set()
    for decoder in decoders:
        if _loaded_parameter(decoder) is not None:
            continue
        sources = [origins[register] for register in decoder.reads if register.dtype.kind != "b"]
        for register in decoder.writes:
            is_loaded = decoder.opcode in ("ld", "ldu", "atom")
            is_partial = decoder.opcode in _COPIES and any(source != origins[register] for source in sources)
            if origins[register] and (is_loaded or is_partial or not any(sources)):
                doubtful.add(register)
    return reachable(
        doubtful, lambda source: (each for user in readers[source] for each in user.writes if each.dtype.kind != "b")
    )
