"""A cache's statistics and listings."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Literal


@dataclass(frozen=True)
class Counters:
    """A lookup that misses in memory goes on to the disk. One that misses there too is a build."""

    memory_hits: int
    memory_misses: int
    disk_hits: int
    disk_misses: int


@dataclass(frozen=True)
class CacheStats:
    """The lookups of one `Cache` object, since it was made."""

    fragments: Counters
    libraries: Counters


@dataclass(frozen=True)
class CacheEntry:
    name: str
    kind: Literal["fragment", "library"]
    target: str
    size: int
    """In bytes."""
    hits: int
    """By all processes that share the folder."""
    last_use: datetime
    time_saved: float
    """In seconds: the time of its build, once for each hit."""
    key: str
