"""A cache's state as plain text, for `rtcx-lab cache` and `%cuda_cache`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple

from rtcx_lab.engine._cache import Cache

_LATEST = 20


def contents(cache: Cache, every: bool = False) -> str:
    entries = cache.entries()
    fragments = sum(entry.kind == "fragment" for entry in entries)
    on_disk = sum(file.size for file in cache._store.files()) if cache._store else 0
    heading = (
        f"Cache in {_place(cache)}\n"
        f"{counted(fragments, 'fragment')}, {counted(len(entries) - fragments, 'library', 'libraries')}, "
        f"{size_text(on_disk)} on disk, {sum(entry.time_saved for entry in entries):.1f} s saved"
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


def counters(cache: Cache) -> str:
    rows = [("", "memory hits", "memory misses", "disk hits", "disk misses")]
    return table([*rows, *((kind, *map(str, astuple(counts))) for kind, counts in vars(cache.stats()).items())], left=1)


def clear_and_report(cache: Cache) -> str:
    before = len(cache.entries())
    cache.clear()
    return f"Cleared {counted(max(0, before - len(cache.entries())), 'entry', 'entries')} from {_place(cache)}."


def table(rows: Sequence[Sequence[str]], left: int) -> str:
    """The first `left` columns are text, and the others numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = ([(cell.ljust if i < left else cell.rjust)(widths[i]) for i, cell in enumerate(row)] for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in padded)


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def size_text(size: int) -> str:
    return f"{size} B" if size < 2**10 else f"{size / 2**10:.1f} KiB" if size < 2**20 else f"{size / 2**20:,.1f} MiB"


def _place(cache: Cache) -> str:
    return cache._store.directory if cache._store else "memory"
