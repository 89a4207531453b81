"""How many blocks of a kernel one multiprocessor holds, worked out with no GPU."""

from __future__ import annotations

import functools
from typing import NamedTuple

from rtcx_lab.formats.arch import Arch
from rtcx_lab.formats.cubin import KernelCode

WARP = 32
MAX_BLOCK_THREADS = 1024
_USUAL_BLOCK = 256
_REGISTERS, _PARTITIONS, _REGISTER_GRAIN = 65536, 4, 256


class Multiprocessor(NamedTuple):
    warps: int
    blocks: int
    shared_kib: int
    reserved_shared: int = 1024
    """Bytes that the driver takes for each block."""
    shared_grain: int = 128
    block_shared_kib: int | None = None
    """Before sm_70, one block cannot have all the shared memory."""
    block_registers: int = _REGISTERS
    partitions: int = _PARTITIONS

    @property
    def max_block_shared(self) -> int:
        return (self.block_shared_kib or self.shared_kib) * 1024 - self.reserved_shared


# From the CUDA programming guide's table of compute capabilities, and cuda_occupancy.h.
_MULTIPROCESSORS = {
    50: Multiprocessor(64, 32, 64, 0, 256, 48),
    52: Multiprocessor(64, 32, 96, 0, 256, 48),
    53: Multiprocessor(64, 32, 64, 0, 256, 48, block_registers=32768),
    60: Multiprocessor(64, 32, 64, 0, 256, 48, partitions=2),
    61: Multiprocessor(64, 32, 96, 0, 256, 48),
    62: Multiprocessor(64, 32, 64, 0, 256, 48, block_registers=32768),
    70: Multiprocessor(64, 32, 96, 0, 256),
    75: Multiprocessor(32, 16, 64, 0, 256),
    80: Multiprocessor(64, 32, 164),
    86: Multiprocessor(48, 16, 100),
    87: Multiprocessor(48, 16, 164),
    88: Multiprocessor(48, 16, 100),
    89: Multiprocessor(48, 24, 100),
    90: Multiprocessor(64, 32, 228),
    100: Multiprocessor(64, 32, 228),
    101: Multiprocessor(48, 24, 228),
    103: Multiprocessor(64, 32, 228),
    110: Multiprocessor(48, 24, 228),
    120: Multiprocessor(48, 24, 100),
}


class Occupancy(NamedTuple):
    blocks: int
    fraction: float
    limiter: str
    """`warps`, `blocks`, `registers` or `shared memory`."""


@functools.cache
def multiprocessor(arch: Arch) -> Multiprocessor:
    return _MULTIPROCESSORS[max((n for n in _MULTIPROCESSORS if n <= arch.number), default=50)]


def max_threads(code: KernelCode) -> int:
    return min(code.max_threads or MAX_BLOCK_THREADS, _warps_by_registers(code) * WARP, MAX_BLOCK_THREADS)


def occupancy(code: KernelCode, arch: Arch, threads: int, dynamic_shared: int = 0) -> Occupancy:
    unit = multiprocessor(arch)
    warps = -(-threads // WARP)
    shared = _round_up(code.shared_bytes + dynamic_shared + unit.reserved_shared, unit.shared_grain)
    # A block must fit into four partitions, even on sm_60, which has two.
    has_registers = warps <= _warps_by_registers(code, unit.block_registers)
    has_shared = shared <= unit.max_block_shared + unit.reserved_shared
    limits = {
        "warps": unit.warps // warps if threads <= (code.max_threads or MAX_BLOCK_THREADS) else 0,
        "blocks": unit.blocks,
        "registers": _warps_by_registers(code, partitions=unit.partitions) // warps if has_registers else 0,
        "shared memory": unit.shared_kib * 1024 // max(shared, 1) if has_shared else 0,
    }
    limiter = min(limits, key=limits.__getitem__)
    return Occupancy(limits[limiter], limits[limiter] * warps / unit.warps, limiter)


def best_block(code: KernelCode, arch: Arch, dynamic_shared: int = 0) -> int:
    """The block size with the highest occupancy; among equals, the one nearest to 256."""
    sizes = range(WARP, max_threads(code) + 1, WARP) or [max_threads(code)]
    # Every card asks, and most kernels need no search.
    if _USUAL_BLOCK in sizes and occupancy(code, arch, _USUAL_BLOCK, dynamic_shared).fraction == 1:
        return _USUAL_BLOCK
    return max(sizes, key=lambda n: (occupancy(code, arch, n, dynamic_shared).fraction, -abs(n - _USUAL_BLOCK)))


def _warps_by_registers(code: KernelCode, registers: int = _REGISTERS, partitions: int = _PARTITIONS) -> int:
    per_warp = _round_up(max(code.registers, 1) * WARP, _REGISTER_GRAIN)
    return registers // partitions // per_warp * partitions


def _round_up(value: int, grain: int) -> int:
    return -(-value // grain) * grain
