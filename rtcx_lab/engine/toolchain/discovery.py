"""The compiler, linker and headers that this process builds with."""

from __future__ import annotations

import json
import os
import site
import sys
import threading
from dataclasses import dataclass
from typing import Any

from rtcx_lab.engine.cache.cache import BuildCache
from rtcx_lab.engine.toolchain import pool
from rtcx_lab.engine.toolchain.jobs import OLDEST_CUDA, SurveyJob
from rtcx_lab.engine.toolchain.tools import wheel_folders
from rtcx_lab.engine.toolchain.worker import Limits, WorkerCrash
from rtcx_lab.errors import ToolchainError
from rtcx_lab.formats.arch import Arch
from rtcx_lab.util.digest import digest_json
from rtcx_lab.util.stamps import stamp

INSTALL_HINT = "`rtcx-lab doctor` gives the command that installs CUDA 13 or 12. Then restart Python."
STAND_IN_HEADERS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")
_SEARCH_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "LD_LIBRARY_PATH", "PYTHONPATH")


@dataclass(frozen=True)
class Tool:
    path: str
    version: str
    digest: str

    @property
    def release(self) -> tuple[int, int]:
        major, minor, *_ = self.version.split(".")
        return int(major), int(minor)

    @property
    def identity(self) -> str:
        return f"{self.version} ({self.digest[:12]})"


@dataclass(frozen=True)
class Toolchain:
    compiler: Tool
    linker: Tool
    archs: tuple[int, ...]
    include_dirs: tuple[str, ...]

    def target(self, value: object) -> Arch:
        """Parse an architecture. Raise `ValueError` if the compiler does not support it."""
        arch = Arch.parse(value)
        if arch is None or arch.number not in self.archs or arch.number < {"": 0, "a": 90, "f": 100}[arch.suffix]:
            supported = ", ".join(f"sm_{number}" for number in self.archs)
            raise ValueError(f"NVRTC {self.compiler.version} cannot build for {value}: it supports {supported}.")
        return arch


_lock = threading.Lock()
_found: Toolchain | None = None


def toolchain(cache: BuildCache) -> Toolchain:
    """Find the toolchain, once in a process. It is cached, so that a cache hit in a new process starts no worker."""
    global _found
    if _found is None:
        with _lock:
            _found = _found or _from_survey(_cached_survey(cache))
    return _found


def survey() -> dict[str, Any]:
    try:
        outcome = pool.compilers.run(SurveyJob(), Limits(), "The search for CUDA")
    except WorkerCrash as crash:
        raise ToolchainError(f"The search for CUDA crashed ({crash}).") from None
    found: dict[str, Any] = json.loads(outcome.data or b"{}")
    return found


def _cached_survey(cache: BuildCache) -> dict[str, Any]:
    # Installing or removing a package changes the stamp of the folder that holds it.
    packages = [*site.getsitepackages(), site.getusersitepackages(), *wheel_folders()]
    folders = [*packages, "/usr/local/cuda", "/etc/ld.so.cache"]
    topic = digest_json(["toolchain", sys.executable, [os.environ.get(name) for name in _SEARCH_VARIABLES]])

    def stamps(found: dict[str, Any]) -> str:
        tools = [found[tool]["path"] for tool in ("compiler", "linker")]
        return digest_json([stamp(path) for path in (*folders, *tools, found["cuda_headers"] or "")])

    note = cache.read_note(topic)
    if note is not None and note["stamps"] == stamps(note["found"]):
        return dict(note["found"])
    found = survey()
    if found.get("compiler") and found.get("linker"):
        cache.write_note(topic, {"found": found, "stamps": stamps(found)})
    return found


def _from_survey(found: dict[str, Any]) -> Toolchain:
    for part, name in (("bindings", "cuda-bindings"), ("compiler", "NVRTC"), ("linker", "nvJitLink")):
        if not found.get(part):
            raise ToolchainError(f"{name} is not installed. {INSTALL_HINT}")
    compiler = Tool(**found["compiler"])
    if compiler.release < OLDEST_CUDA:
        oldest = "{}.{}".format(*OLDEST_CUDA)
        raise ToolchainError(f"{compiler.path} is NVRTC {compiler.version}, and {oldest} is needed. {INSTALL_HINT}")
    folders = (found["cccl_headers"], found["cuda_headers"], *found["more_headers"], STAND_IN_HEADERS)
    return Toolchain(
        compiler=compiler,
        linker=Tool(**found["linker"]),
        archs=tuple(found["archs"]),
        include_dirs=tuple(dict.fromkeys(folder for folder in folders if folder)),
    )


def _unlock_after_fork() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock_after_fork)
