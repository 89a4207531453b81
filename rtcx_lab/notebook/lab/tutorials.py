"""Copies the tutorials to where a learner can change them."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from rtcx_lab.errors import RtcxError
from rtcx_lab.util.saving import replace_file

FIRST_NOTEBOOK = "01-first-kernel.ipynb"
DEFAULT_FOLDER = "rtcx-tutorials"
# What was copied, by digest. It tells a file that a newer release may replace from one that the user has changed.
_RECORD = ".rtcx-tutorials.json"
_RECORD_VERSION = 1


def copy_tutorials(directory: Path, *, solutions: bool = True) -> Path:
    """Add missing files, update those that the user has not changed, and return the first notebook's path."""
    source, directory = shipped_folder(), Path(os.path.expanduser(directory))
    try:
        if directory.resolve() != source:
            _copy(source, directory, solutions)
    except OSError as error:
        raise RtcxError(
            f"The tutorials could not be copied to {directory}: {error.strerror} ({error.filename or directory}). "
            "Name a folder that you can write to."
        ) from None
    return directory / FIRST_NOTEBOOK


def changed_files(directory: Path) -> list[str]:
    """Return the course's files that the user has their own version of. A copy leaves these alone."""
    source, copied = shipped_folder(), _read_record(directory / _RECORD)
    present = (name for name in _file_names(source, solutions=True) if os.path.lexists(directory / name))
    return [
        name
        for name in present
        if directory.resolve() != source
        and _digest_of_copy(directory / name) not in (_digest((source / name).read_bytes()), copied.get(name, ""))
    ]


def shipped_folder() -> Path:
    package = Path(__file__).resolve().parents[2]
    for folder in (package / "_notebooks", package.parent / "notebooks"):
        if (folder / FIRST_NOTEBOOK).is_file():
            return folder
    raise RtcxError(f"The tutorials are missing from {package}. Install rtcx-lab again.")


def _copy(source: Path, directory: Path, solutions: bool) -> None:
    copied_before = _read_record(directory / _RECORD)
    copied = dict(copied_before)
    try:
        for name in _file_names(source, solutions):
            content, target = (source / name).read_bytes(), directory / name
            present = _digest_of_copy(target)
            untouched = present is not None and present == copied_before.get(name)
            if present != _digest(content):
                if os.path.lexists(target) and not untouched:
                    continue
                _write(target, content)
            copied[name] = _digest(content)
    finally:
        if copied != copied_before:
            _write(directory / _RECORD, json.dumps({"version": _RECORD_VERSION, "files": copied}, indent=1).encode())


def _file_names(source: Path, solutions: bool) -> Iterator[str]:
    for path in sorted(source.rglob("*")):
        parts = path.relative_to(source).parts
        litter = any(part.startswith(".") or part == "__pycache__" for part in parts)
        if path.is_file() and not litter and (solutions or parts[0] != "solutions"):
            yield "/".join(parts)


def _read_record(path: Path) -> dict[str, str]:
    """Return each copied file's digest. If the record cannot be read, every file counts as changed."""
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        record = json.loads(path.read_bytes())
        if record["version"] == _RECORD_VERSION:
            return dict(record["files"])
    return {}


def _digest_of_copy(path: Path) -> str | None:
    return _digest(path.read_bytes()) if path.is_file() and not path.is_symlink() else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _write(path: Path, content: bytes) -> None:
    # Whole or not at all: half a file would later pass for the user's own version.
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(str(path), [content])
