"""Built fragments and libraries, kept in memory and on disk under the hash of their recipe."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from rtcx_lab.engine._digest import digest, digest_json
from rtcx_lab.engine._recipe import Recipe, explain_miss
from rtcx_lab.engine._store import Artifact, Store

Kind = Literal["fragments", "libraries", "views"]
"""A view is made on demand from one of the others: PTX, SASS, or struct layouts."""
CacheState = Literal["miss", "memory", "disk"]


@dataclass(frozen=True)
class Built:
    key: str
    artifact: Artifact
    state: CacheState
    reason: str | None = None
    """Why it missed."""


class Cache:
    """A cache in `directory`, or in memory alone if that is None."""

    def __init__(self, directory: str | os.PathLike[str] | None, max_entries: int = 16384) -> None:
        self._store = None if directory is None else Store(os.path.abspath(os.path.expanduser(directory)))
        self._max_entries = max_entries
        self._memory: OrderedDict[str, Artifact] = OrderedDict()
        self._lock = threading.Lock()

    def _fetch(self, kind: Kind, name: str, recipe: Recipe, build: Callable[[], Artifact]) -> Built:
        key = digest_json([kind, recipe])
        with self._lock:
            if (artifact := self._memory.get(key)) is not None:
                self._memory.move_to_end(key)
                return Built(key, artifact, "memory")
        if self._store and (artifact := self._store.read(kind, key)):
            self._keep(key, artifact)
            return Built(key, artifact, "disk")
        artifact = build()
        self._keep(key, artifact)
        if self._store:
            self._store.write(kind, key, artifact)
        if kind == "views":
            return Built(key, artifact, "miss")
        topic = digest_json(["recipe", kind, name, recipe.get("output")])
        reason = explain_miss(self._recall(topic), recipe)
        self._remember(topic, recipe)
        return Built(key, artifact, "miss", reason)

    def _recall(self, topic: str) -> dict[str, Any] | None:
        """A note is a fact that was slow to find. Any note may be gone."""
        note = self._store.read("notes", topic) if self._store else self._memory.get(topic)
        return note.meta if note else None

    def _remember(self, topic: str, note: dict[str, Any]) -> None:
        if self._store:
            self._store.write("notes", topic, Artifact(b"", note))
        else:
            self._keep(topic, Artifact(b"", note))

    def _source_path(self, file_name: str, text: str) -> str | None:
        """Puts a cell's text on disk, where profilers and sanitizers look for it."""
        if self._store is None:
            return None
        path = os.path.join(self._store.path("sources", digest(text)[:16]), file_name)
        if not os.path.exists(path):
            self._store.write_file(path, text.encode())
        return path

    def _keep(self, key: str, artifact: Artifact) -> None:
        with self._lock:
            self._memory[key] = artifact
            while len(self._memory) > self._max_entries:
                self._memory.popitem(last=False)


NO_CACHE = Cache(None, max_entries=0)
