"""A cache's state as plain text and data, for `rtcx-lab cache`, `%cuda_cache` and the side panel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple

from rtcx_lab.engine.cache.cache import BuildCache
from rtcx_lab.engine.cache.records import CacheEntry
from rtcx_lab.engine.cache.resident import MAX_BYTES
from rtcx_lab.util.amounts import counted, size_text
from rtcx_lab.util.tables import Table

_LATEST = 20


class Holdings(NamedTuple):
    """A cache's entries and size. Finding them walks its folder."""

    entries: list[CacheEntry]
    bytes_on_disk: int
    only_in_memory: set[str]
    """The keys of the entries that the folder lacks, as after another process has cleared it."""


def holdings(cache: BuildCache) -> Holdings:
    entries, files = cache.entries(), cache.store.files() if cache.store else []
    only_in_memory = {entry.key for entry in entries} - {file.key for file in files}
    return Holdings(entries, sum(file.size for file in files), only_in_memory)


def usage(cache: BuildCache, held: Holdings) -> dict[str, Any]:
    """Return the cache's folder, the time saved, and its sizes against their limits."""
    sizes = [("in memory", cache.bytes_in_memory, MAX_BYTES)]
    count = "entries", len(held.entries)
    if cache.store:
        sizes.insert(0, ("on disk", held.bytes_on_disk, cache.store.limit.size))
        count = "entries on disk", len(held.entries) - len(held.only_in_memory)
    meters = [_meter(*count, cache.max_entries, "{:,}".format)]
    meters += [_meter(*size, size_text) for size in sizes]
    saved = sum(entry.time_saved for entry in held.entries)
    return {"place": place(cache), "saved": saved, "meters": meters}


def contents(cache: BuildCache, every: bool = False, held: Holdings | None = None) -> str:
    entries, bytes_on_disk, _ = held or holdings(cache)
    fragments = sum(entry.kind == "fragment" for entry in entries)
    heading = (
        f"Cache in {place(cache)}\n"
        f"{counted(fragments, 'fragment')}, {counted(len(entries) - fragments, 'library', 'libraries')}, "
        f"{size_text(bytes_on_disk)} on disk, {sum(entry.time_saved for entry in entries):.1f} s saved"
    )
    if not entries:
        return heading
    shown = entries if every else entries[:_LATEST]
    rows = []
    for entry in shown:
        when, saved = f"{entry.last_use.astimezone():%Y-%m-%d %H:%M}", f"{entry.time_saved:.2f} s"
        rows.append((entry.name, entry.kind, entry.target, size_text(entry.size), str(entry.hits), when, saved))
    table = Table(("name", "kind", "target", "size", "hits", "last use", "time saved"), rows, range(3))
    more = f"\n… and {len(entries) - len(shown):,} more" if len(shown) < len(entries) else ""
    return f"{heading}\n\n{table.text()}{more}"


def counters(cache: BuildCache) -> Table:
    rows = [(kind, *counts.values()) for kind, counts in asdict(cache.stats()).items()]
    return Table(("", "memory hits", "memory misses", "disk hits", "disk misses"), rows, [0])


def preload_and_report(cache: BuildCache) -> str:
    return f"Read {counted(cache.preload(), 'entry', 'entries')} into memory."


def clear_and_report(cache: BuildCache, name_folder: bool = True) -> str:
    before = len(cache.entries())
    cache.clear()
    cleared = counted(max(0, before - len(cache.entries())), "entry", "entries")
    return f"Cleared {cleared} from {place(cache)}." if name_folder else f"Cleared {cleared}."


def place(cache: BuildCache) -> str:
    return cache.store.directory if cache.store else "memory"


def _meter(name: str, used: int, limit: int, text: Callable[[int], str]) -> dict[str, Any]:
    return {"name": name, "used": used, "limit": limit, "text": f"{text(used)} of {text(limit)}"}
