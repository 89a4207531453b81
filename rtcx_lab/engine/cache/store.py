"""The cache's folder. Files are written atomically, checked when read, and evicted least recently used first.

Nothing here waits for another process, except to share a build. A reader whose file is evicted just has a miss.
"""

from __future__ import annotations

import contextlib
import os
import re
import stat
import threading
import time
import warnings
from collections.abc import Collection
from typing import NamedTuple

from rtcx_lab.engine.cache import drafts, entry_file
from rtcx_lab.engine.cache.drafts import Draft, opened
from rtcx_lab.engine.cache.entry_file import FORMAT_VERSION, Entry, Label
from rtcx_lab.engine.cache.trust import SHARED_FOLDER, distrust
from rtcx_lab.engine.cache.usage import Usage, add_usage, lock_briefly, usage_bytes
from rtcx_lab.errors import RtcxWarning
from rtcx_lab.util.digest import digest

COUNTED_KINDS = ("fragments", "libraries")
_KINDS = (*COUNTED_KINDS, "views", "notes", "sources")
_KEY = re.compile(r"[0-9a-f]{32}")
_DRAFT = re.compile(rf"([0-9a-f]{{32}}|usage|cleared)(\.[0-9a-f]{{16}})?{re.escape(drafts.SUFFIX)}")
_MAX_CLEARED_NOTES = 4096


class File(NamedTuple):
    used_ns: int
    kind: str
    key: str
    path: str
    size: int


class Store:
    def __init__(self, directory: str, limit: Usage) -> None:
        self.directory = directory
        self.root = os.path.join(directory, f"v{FORMAT_VERSION}")
        self._usage_path = os.path.join(self.root, "usage")
        self._cleared_path = os.path.join(self.root, "cleared")
        self.limit = limit
        self._first_warning = threading.Lock()

    def path(self, kind: str, key: str) -> str:
        return f"{self.root}/{kind}/{key}"

    def read(self, kind: str, key: str) -> Entry | None:
        """Return an entry, or None if it is missing, damaged or stored under the wrong key."""
        content = self._content(self.path(kind, key)) if self.is_trusted(kind) else None
        return None if content is None else entry_file.decode(key, content)

    def is_trusted(self, kind: str) -> bool:
        """Check the folder's permissions, on every use: entries are code, and notes name libraries to load."""
        if reason := distrust(self.directory, self.root, f"{self.root}/{kind}"):
            self._warn_once(
                f"The cache in {self.directory} is not used, because {reason}: builds stay in memory only. "
                "Set RTCX_CACHE_DIR to a folder of your own."
            )
        return reason is None

    def heading(self, file: File) -> tuple[Label, int] | None:
        """Read only an entry's label and hit count."""
        if self.is_trusted(file.kind):
            with contextlib.suppress(OSError, *entry_file.DAMAGE), opened(file.path, os.O_RDONLY) as descriptor:
                return entry_file.heading(os.pread(descriptor, entry_file.MAX_HEADING_BYTES, 0))
        return None

    def claim(self, kind: str, key: str, timeout: float) -> Draft | None:
        """Take the lock for building an entry. Return None if the folder cannot be written."""
        return self._draft(self.path(kind, key), timeout) if self.is_trusted(kind) else None

    def write(self, kind: str, key: str, content: bytes, draft: Draft | None = None) -> None:
        if draft or self.is_trusted(kind):
            self._put(kind, self.path(kind, key), self.path(kind, key), content, draft)

    def source_path(self, file_name: str, text: str) -> str:
        # The second half of the folder's name says which file in it is the cache's own.
        return f"{self.path('sources', digest(text)[:24] + digest(file_name)[:8])}/{file_name}"

    def write_source(self, path: str, text: str) -> None:
        if self._content(path) != (content := text.encode()):
            self._put("sources", os.path.dirname(path), path, content, None)
        else:
            with contextlib.suppress(OSError):
                os.utime(path)

    def record_use(self, kind: str, key: str, hits: int, used_ns: int) -> None:
        """Add to an entry's hit count, and store the time of its last use as its modification time."""
        if not self.is_trusted(kind):
            return
        with contextlib.suppress(OSError), opened(self.path(kind, key), os.O_RDWR) as descriptor:
            lock_briefly(descriptor)
            latest = max(used_ns, os.fstat(descriptor).st_mtime_ns)
            entry_file.add_hits(descriptor, hits)
            os.utime(descriptor, ns=(latest, latest))

    def files(self, kinds: tuple[str, ...] = _KINDS, sweep: bool = False) -> list[File]:
        """List the cache's files, least recently used first. `sweep` also removes killed processes' drafts."""
        found = []
        for kind in ("", *kinds) if sweep else kinds:  # the usage file's drafts are in the root
            for item in _listing(os.path.join(self.root, kind)):
                with contextlib.suppress(OSError):
                    if kind and _KEY.fullmatch(item.name):
                        found += _own_files(kind, item, sweep)
                    elif sweep and _DRAFT.fullmatch(item.name):
                        drafts.remove_if_abandoned(item.path)
        return sorted(found)

    def clear(self) -> None:
        """Remove every entry. Only the notes' keys are kept, so that a later miss is not called a first build."""
        files = self.files(sweep=True)
        for file in files:
            self._remove(file)
        with contextlib.suppress(OSError):
            os.unlink(self._usage_path)
        notes = [file.key.encode() for file in reversed(files) if file.kind == "notes"]
        if notes and self.is_trusted("notes") and (draft := self._draft(self._cleared_path, None)):
            latest = list(dict.fromkeys([*notes, *self._cleared_notes()]))[:_MAX_CLEARED_NOTES]
            with contextlib.suppress(OSError), contextlib.closing(draft):
                draft.publish(b"\n".join(latest), self._cleared_path)

    def was_cleared(self, note_key: str) -> bool:
        return note_key.encode() in self._cleared_notes()

    def _cleared_notes(self) -> list[bytes]:
        return (self._content(self._cleared_path) or b"").split()

    def evict(self, keys: Collection[str]) -> set[str]:
        """Remove these entries, and return the keys that were present."""
        files = [file for file in self.files(COUNTED_KINDS) if file.key in keys]
        for file in files:
            self._remove(file)
        return {file.key for file in files}

    def _put(self, kind: str, stem: str, path: str, content: bytes, draft: Draft | None) -> None:
        if len(content) > self.limit.size or (draft := draft or self._draft(stem, None)) is None:
            return
        try:
            if stem != path:
                self._make_folders(stem)
            draft.publish(content, path)
        except FileNotFoundError:
            return  # cleared meanwhile
        except OSError as error:
            self._warn(error)
            return
        finally:
            draft.close()
        total = add_usage(self._usage_path, _usage_of(kind, len(content)))
        if total is None or total.exceeds(self.limit):
            self._trim()

    def _trim(self) -> None:
        """Recount the folder's usage. Near a limit, free a tenth of it, so that this is seldom needed."""
        before = add_usage(self._usage_path, Usage())
        files = self.files(sweep=True)
        total = Usage(*map(sum, zip(*(_usage_of(file.kind, file.size) for file in files), strict=True)))
        pairs = zip(total, self.limit, strict=True)
        goal = Usage(*(most - most // 10 if now > most - most // 20 else most for now, most in pairs))
        for file in files:
            if not total.exceeds(goal):
                break
            over = total.entries > goal.entries if file.kind in COUNTED_KINDS else total.others > goal.others
            if over or total.size > goal.size:
                self._remove(file)
                total = total.plus(Usage(*(-part for part in _usage_of(file.kind, file.size))))
        # What others wrote during the count may be counted twice, which only brings the next count nearer.
        if before and (after := add_usage(self._usage_path, Usage())):
            total = total.plus(Usage(*(max(0, new - old) for new, old in zip(after, before, strict=True))))
        if draft := self._draft(self._usage_path, None):
            with contextlib.suppress(OSError), contextlib.closing(draft):
                draft.publish(usage_bytes(total, time.time()), self._usage_path)

    def _remove(self, file: File) -> None:
        try:
            os.unlink(file.path)
        except FileNotFoundError:
            pass
        except OSError as error:
            self._warn(error)
        if file.kind == "sources":
            with contextlib.suppress(OSError):
                os.rmdir(os.path.dirname(file.path))

    def _draft(self, stem: str, timeout: float | None) -> Draft | None:
        def make() -> Draft:
            mode = 0o660 if self._is_shared() else 0o600
            return Draft.unshared(stem, mode) if timeout is None else Draft.claim(stem, mode, timeout)

        try:
            try:
                return make()
            except FileNotFoundError:
                self._make_folders(os.path.dirname(stem))
                return make()
        except OSError as error:
            self._warn(error)
            return None

    def _is_shared(self) -> bool:
        """Return whether the folder is group-writable and set-group-ID, which marks it as a group's."""
        try:
            return os.stat(self.directory).st_mode & SHARED_FOLDER == SHARED_FOLDER
        except OSError:
            return False

    def _make_folders(self, folder: str) -> None:
        try:
            os.mkdir(folder, 0o700)
        except FileExistsError:
            return
        except FileNotFoundError:
            self._make_folders(os.path.dirname(folder))
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder, 0o700)
        if folder.startswith(self.root) and self._is_shared():
            with contextlib.suppress(OSError):
                os.chmod(folder, 0o2770)

    def _content(self, path: str) -> bytes | None:
        try:
            with opened(path, os.O_RDONLY) as descriptor:
                status = os.fstat(descriptor)
                fits = stat.S_ISREG(status.st_mode) and status.st_size <= self.limit.size
                return os.read(descriptor, status.st_size) if fits and not status.st_mode & stat.S_IWOTH else None
        except OSError:
            return None

    def _warn(self, error: OSError) -> None:
        self._warn_once(
            f"Cannot write to the cache in {self.directory} ({error.strerror}): builds stay in memory only."
        )

    def _warn_once(self, message: str) -> None:
        if self._first_warning.acquire(blocking=False):
            warnings.warn(message, RtcxWarning, stacklevel=3)


def _usage_of(kind: str, size: int) -> Usage:
    return Usage(1, 0, size) if kind in COUNTED_KINDS else Usage(0, 1, size)


def _own_files(kind: str, item: os.DirEntry[str], sweep: bool) -> list[File]:
    own = [item]
    if kind == "sources":
        inside = _listing(item.path) if item.is_dir(follow_symlinks=False) else []
        own = [file for file in inside if digest(file.name)[:8] == item.name[24:]]
        if sweep and not inside:
            os.rmdir(item.path)
    pairs = ((file, file.stat(follow_symlinks=False)) for file in own)
    return [File(s.st_mtime_ns, kind, item.name, file.path, s.st_size) for file, s in pairs if stat.S_ISREG(s.st_mode)]


def _listing(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as items:
            return list(items)
    except OSError:
        return []
