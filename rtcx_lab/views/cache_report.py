"""A cache's state as plain text and data, for `rtcx-lab cache`, `%cuda_cache` and the side panel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

from rtcx_lab.engine.cache.cache import BuildCache
from rtcx_lab.engine.cache.records import CacheEntry
from rtcx_lab.engine.cache.resident import MAX_BYTES

_LATEST = 20


class Meter(NamedTuple):
    name: str
    used: int
    limit: int
    text: str


class Holdings(NamedTuple):
    """What takes a walk of the cache's folder to find."""

    entries: list[CacheEntry]
    bytes_on_disk: int


def holdings(cache: BuildCache) -> Holdings:
    return Holdings(cache.entries(), sum(file.size for file in cache.store.files()) if cache.store else 0)


def usage(cache: BuildCache, held: Holdings) -> dict[str, Any]:
    """For a front end to draw."""
    sizes = [("in memory", cache.bytes_in_memory, MAX_BYTES)]
    if cache.store:
        sizes.insert(0, ("on disk", held.bytes_on_disk, cache.store.limit.size))
    count = len(held.entries)
    meters = [
        Meter("entries", count, cache.max_entries, f"{count:,} of {cache.max_entries:,}"),
        *(Meter(name, used, limit, f"{size_text(used)} of {size_text(limit)}") for name, used, limit in sizes),
    ]
    saved = sum(entry.time_saved for entry in held.entries)
    return {"place": place(cache), "saved": saved, "meters": [meter._asdict() for meter in meters]}


def contents(cache: BuildCache, every: bool = False, held: Holdings | None = None) -> str:
    entries, bytes_on_disk = held or holdings(cache)
    fragments = sum(entry.kind == "fragment" for entry in entries)
    heading = (
        f"Cache in {place(cache)}\n"
        f"{counted(fragments, 'fragment')}, {counted(len(entries) - fragments, 'library', 'libraries')}, "
        f"{size_text(bytes_on_disk)} on disk, {sum(entry.time_saved for entry in entries):.1f} s saved"
    )
    if not entries:
        return heading
    shown = entries if every else entries[:_LATEST]
    rows = [("name", "kind", "target", "size", "hits", "last use", "time saved")]
    for entry in shown:
        when, saved = f"{entry.last_use.astimezone():%Y-%m-%d %H:%M}", f"{entry.time_saved:.2f} s"
        rows.append((entry.name, entry.kind, entry.target, size_text(entry.size), str(entry.hits), when, saved))
    more = f"\n… and {len(entries) - len(shown):,} more" * (len(shown) < len(entries))
    return f"{heading}\n\n{table(rows, left=3)}{more}"


def counters(cache: BuildCache) -> str:
    return table(counter_rows(cache), left=1)


def counter_rows(cache: BuildCache) -> list[tuple[str, ...]]:
    heading = ("", "memory hits", "memory misses", "disk hits", "disk misses")
    return [heading, *((kind, *map(str, astuple(counts))) for kind, counts in vars(cache.stats()).items())]


def preload_and_report(cache: BuildCache) -> str:
    return f"Read {counted(cache.preload(), 'entry', 'entries')} into memory."


def clear_and_report(cache: BuildCache) -> str:
    before = len(cache.entries())
    cache.clear()
    return f"Cleared {counted(max(0, before - len(cache.entries())), 'entry', 'entries')} from {place(cache)}."


def table(rows: Sequence[Sequence[str]], left: int) -> str:
    """The first `left` columns are text, and the others numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = ([(cell.ljust if i < left else cell.rjust)(widths[i]) for i, cell in enumerate(row)] for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in padded)


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def size_text(size: int) -> str:
    units = ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"))
    return next((f"{size / scale:,.1f} {unit}" for scale, unit in units if size >= scale), f"{size} B")


def place(cache: BuildCache) -> str:
    return cache.store.directory if cache.store else "memory"
