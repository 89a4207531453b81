"""Loads and stores. Every instruction reaches memory through these, and so gets the checks and the counters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rtcx_lab.backends.simulator.machine.access import Access, Place, locate
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.machine.types import Array, DType, as_bits, spread


def load(group: Group, access: Access, addresses: Array, dtype: DType) -> list[Array]:
    """Reads `access.size` bytes for each thread. Returns a value for each element of `dtype` in them."""
    return load_from(group, access, locate(group, access, addresses), dtype)


def store(group: Group, access: Access, addresses: Array, values: Sequence[Array]) -> None:
    """Writes the values, which are of one type and `access.size` bytes in all, one after another."""
    store_to(access, locate(group, access, addresses), values)


def load_from(group: Group, access: Access, places: list[Place], dtype: DType) -> list[Array]:
    unset = group.batch.unset
    if unset.replay_origins is not None:
        return unset.replay_load(group, access, places, dtype)
    if unset.is_listening:
        unset.listen(group, access, places, dtype)
    for place in places:
        group.batch.races.read(place, access)
    if access.is_strong:
        group.batch.run.polls += 1
    count = access.size // dtype.itemsize
    values = [_read(place, dtype, count) for place in places]
    return values[0] if len(places) == 1 else [gather(group, places, list(each)) for each in zip(*values, strict=True)]


def _read(place: Place, dtype: DType, count: int) -> list[Array]:
    memory = place.storage.typed(dtype)
    if place.is_contiguous:
        return [memory[part].copy() for part in _slices(place, dtype, count)]
    # An element further on is the same index into memory that starts further on.
    index = indices(place, dtype)
    return [memory[element:].take(index) for element in range(count)]


def _write(place: Place, values: list[Array]) -> None:
    dtype = values[0].dtype
    memory = place.storage.typed(dtype)
    if place.is_contiguous:
        for part, value in zip(_slices(place, dtype, len(values)), values, strict=True):
            memory[part] = value
        return
    index = spread(indices(place, dtype), place.group.size)
    for element, value in enumerate(values):
        memory[element:][index] = value


def _slices(place: Place, dtype: DType, count: int) -> list[slice]:
    first = int(place.offsets[0]) // dtype.itemsize
    return [slice(first + element, first + count * place.group.size, count) for element in range(count)]


def store_to(access: Access, places: list[Place], values: Sequence[Array]) -> None:
    values = [as_bits(value) for value in values]
    dtype, unset = values[0].dtype, places[0].group.batch.unset
    if unset.replay_origins is not None:
        unset.replay_store(access, places, values)
        return
    for place in places:
        unset.stored(access, place, dtype.itemsize)
        batch, own = place.group.batch, [place.share(value) for value in values]
        batch.races.write(place, access, own)
        _write(place, own)
        for notify in batch.on_shared_store if place.space == "shared" else ():
            notify(place, access)
        if place.space != "local":
            batch.run.memory_changes += 1


def gather(group: Group, places: list[Place], values: list[Array]) -> Array:
    """Joins what each place gave into one value."""
    if len(places) == 1:
        return values[0]
    joined = np.empty(group.size, values[0].dtype)
    for place, value in zip(places, values, strict=True):
        joined[place.positions] = value
    return joined


def indices(place: Place, dtype: DType) -> Array:
    return np.asarray(place.offsets >> (dtype.itemsize.bit_length() - 1))
