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
    races = group.batch.races
    if races is not None and access.queue is None:
        for place in places:
            if place.space == "shared":
                races.read(place, access)
    if access.is_strong:
        group.batch.run.polls += 1
        if races is not None:
            races.acquire(group.lanes)
    # An element further on is the same index into memory that starts further on.
    sources = [(place.storage.typed(dtype), indices(place, dtype)) for place in places]
    return [
        gather(group, places, [memory[element:][index] for memory, index in sources])
        for element in range(access.size // dtype.itemsize)
    ]


def store_to(access: Access, places: list[Place], values: Sequence[Array]) -> None:
    values = [as_bits(value) for value in values]
    dtype, unset = values[0].dtype, places[0].group.batch.unset
    if unset.replay_origins is not None:
        unset.replay_store(access, places, values)
        return
    for place in places:
        unset.stored(access, place, dtype.itemsize)
        batch = place.group.batch
        races = batch.races
        if races is not None and access.ordering == "release":
            races.release(place.group.lanes)
        memory, index = place.storage.typed(dtype), spread(indices(place, dtype), place.group.size)
        columns = [(memory[element:], place.share(value)) for element, value in enumerate(values)]
        is_watched = races is not None and place.space == "shared"
        changed = _differs(columns, index) if is_watched else None
        for column, value in columns:
            column[index] = value
        if races is not None and is_watched:
            races.write(place, access, changed, lost=_differs(columns, index))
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


def _differs(columns: list[tuple[Array, Array]], index: Array) -> Array:
    return np.asarray(np.logical_or.reduce([column.take(index) != value for column, value in columns]))
