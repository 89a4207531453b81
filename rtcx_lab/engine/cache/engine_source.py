"""A hash of the code that builds. It is part of every cache key, so a changed engine never reuses an older build."""

from __future__ import annotations

import os

from rtcx_lab.util.digest import digest, digest_json

_PACKAGES = ("engine", "cxx", "formats")
_SUFFIXES = (".py", ".h", ".cuh", ".txt")


def source_digest(root: str) -> str:
    """Hash the engine's files under `root` by relative path and content, so the result is the same on any machine."""
    paths = [f"{root}/errors.py"]  # entries hold its diagnostics
    for package in _PACKAGES:
        for folder, subfolders, names in os.walk(f"{root}/{package}"):
            subfolders[:] = [name for name in subfolders if not name.startswith((".", "__pycache__"))]
            paths += [f"{folder}/{name}" for name in names if name.endswith(_SUFFIXES) and not name.startswith(".")]
    return digest_json({path.removeprefix(root): _file_digest(path) for path in paths})


def _file_digest(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return digest(file.read())


# On import, not at the first build: by then an upgrade may have replaced the files of the code that is running.
ENGINE_DIGEST = source_digest(os.path.abspath(os.path.join(__file__, "../../..")))
