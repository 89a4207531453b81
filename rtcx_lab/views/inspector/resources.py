"""The data of the resources: amounts, the instruction mix, live registers and occupancy."""

from __future__ import annotations

from collections import Counter
from typing import Any

from rtcx_lab.engine.advice import occupancy as _occupancy
from rtcx_lab.errors import RtcxError
from rtcx_lab.formats.opcodes import Language, instruction_mix
from rtcx_lab.launch.shapes import whole_number
from rtcx_lab.views.card import kernel_resources
from rtcx_lab.views.inspector.build import Build, Entry
from rtcx_lab.views.inspector.listing import unlinked_note

AMOUNTS = {"Registers": "", "Shared memory": " B", "Stack": " B", "Spills": " B", "Best occupancy": "%"}
"""Each resource's name and unit."""


def amounts(entry: Entry) -> dict[str, int | None]:
    """Return what the cubin says of a kernel. An amount is None if it is unknown, as all are before a link."""
    if entry.kernel is None:
        return dict.fromkeys(AMOUNTS)
    return dict(zip(AMOUNTS, kernel_resources(entry.kernel)[0], strict=True))


def amount_text(name: str, value: int | None, sign: str = "") -> str:
    unit = AMOUNTS.get(name, "")
    return "–" if value is None else f"{value:{sign},}{unit}"


def mixes(*entries: Entry) -> tuple[Language, list[dict[str, Counter[str]]], str]:
    """Return the SASS's instruction mixes; or the PTX's, with the reason why there is no SASS."""
    try:
        return "sass", [instruction_mix("sass", entry.rows("sass")) for entry in entries], ""
    except RtcxError as error:
        return "ptx", [instruction_mix("ptx", entry.rows("ptx")) for entry in entries], str(error)


def resources(build: Build, entry: Entry) -> dict[str, Any]:
    tiles = [
        {"name": name, "value": amount_text(name, value), "warn": name == "Spills" and bool(value)}
        for name, value in amounts(entry).items()
        if entry.kernel
    ]
    data: dict[str, Any] = {"tiles": tiles, "note": unlinked_note(build, entry)}
    try:
        language, (mix,), problem = mixes(entry)
    except RtcxError as error:
        return {**data, "mix": {"problem": str(error)}}
    rows = [{"name": name, "count": ops.total(), "opcodes": ops.most_common()} for name, ops in mix.items()]
    total = sum(ops.total() for ops in mix.values())
    tiles.append({"name": f"{language.upper()} instructions", "value": f"{total:,}"})
    return {**data, "mix": {"language": language, "rows": rows, "total": total, "note": problem}}


def pressure(build: Build, entry: Entry, allow_slow: bool) -> dict[str, Any]:
    """The live registers at each instruction, with its row in the SASS listing."""
    rows = entry.rows("sass")
    names = dict.fromkeys(row.symbol for row in rows)
    if not allow_slow and not entry.code.has_quick_live_registers(names):
        return {"problem": "For code this long, nvdisasm may take minutes to find the live registers.", "slow": True}
    counts = {name: entry.code.live_registers(name) for name in names}
    known = [(i, row) for i, row in enumerate(rows) if row.kind == "instruction" and row.position in counts[row.symbol]]
    if not known:
        raise RtcxError("nvdisasm gives no live registers for this code.")
    return {
        "live": [counts[row.symbol][row.position or 0] for _, row in known],
        "row": [index for index, _ in known],
        "text": [row.text for _, row in known],
        "place": [build.sources.place(row) for _, row in known],
        "allocated": entry.kernel and entry.kernel.code.registers,
    }


def occupancy(build: Build, entry: Entry, dynamic_shared: object) -> dict[str, Any]:
    if entry.kernel is None:
        raise RtcxError("Occupancy belongs to a linked kernel. Inspect a library that holds this code.")
    code, shared = entry.kernel.code, whole_number(entry.name, "dynamic shared memory", dynamic_shared, 0)
    bound = code.max_threads or _occupancy.MAX_BLOCK_THREADS
    points = []
    for threads in sorted({*range(_occupancy.WARP, _occupancy.MAX_BLOCK_THREADS + 1, _occupancy.WARP), bound}):
        blocks, fraction, limiter = _occupancy.occupancy(code, build.arch, threads, shared)
        # Where warps are the limit, they are all in use or the block size leaves some over.
        limiter = "launch bounds" if threads > bound else "none" if fraction == 1 else limiter
        limiter = {"warps": "block size", "blocks": "block count"}.get(limiter, limiter)
        points.append({"threads": threads, "fraction": fraction, "blocks": blocks, "limiter": limiter})
    return {"points": points, "best": _occupancy.best_block(code, build.arch, shared)}
