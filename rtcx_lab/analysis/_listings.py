"""PTX and SASS as text, for a whole library or for one kernel and what it calls."""

from __future__ import annotations

import functools
import re
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping

from rtcx_lab.analysis._sass import sections, without_repeated_marks
from rtcx_lab.errors import ToolchainError

_PTX_FUNCTION = re.compile(
    r"^(?:\.(?:visible|weak)\s+)?\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$.]+)[^;{]*\{.*?^\}\n?",
    re.MULTILINE | re.DOTALL,
)
_WORD = re.compile(r"[\w$]+")
_SECONDS = 300


def ptx_of_kernel(ptx: str, symbol: str) -> str:
    return _with_callees({match[1]: match[0] for match in _PTX_FUNCTION.finditer(ptx)}, symbol)


def sass_of_kernel(sass: str, symbol: str) -> str:
    return _with_callees(sections(sass), symbol)


def disassemble(cubin: bytes) -> str:
    """SASS with source lines, inlined calls included."""
    return _nvdisasm(cubin, "--print-line-info-inline")


def life_ranges(cubin: bytes, symbol_index: int | None = None) -> str:
    """SASS with counts of live registers, for one function or for all. It cannot have source lines too."""
    only = () if symbol_index is None else ("--cuda-function-index", str(symbol_index))
    return _nvdisasm(cubin, "--life-range-mode", "count", *only)


def _nvdisasm(cubin: bytes, *options: str) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file, tempfile.TemporaryFile("w+", errors="replace") as errors:
        file.write(cubin)
        file.flush()
        command = [find_tool("nvdisasm") or "nvdisasm", "--print-code", *options, file.name]
        try:
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, errors="replace")
        except FileNotFoundError:
            raise ToolchainError("SASS needs nvdisasm. Install it with: pip install nvidia-cuda-nvdisasm") from None
        started, limit = time.monotonic(), threading.Timer(_SECONDS, process.kill)
        with process:
            try:
                limit.start()
                sass = "".join(without_repeated_marks(process.stdout or ()))
                process.wait()
            finally:
                limit.cancel()
                process.kill()
        errors.seek(0)
        if process.returncode and time.monotonic() - started >= _SECONDS:
            raise ToolchainError(f"nvdisasm was stopped after {_SECONDS} s.")
        if process.returncode:
            raise ToolchainError(f"nvdisasm failed: {errors.read().strip()}. It must be as new as the linker.")
    return sass


@functools.cache
def find_tool(name: str) -> str | None:
    from cuda import pathfinder

    return pathfinder.find_nvidia_binary_utility(name) or shutil.which(name)


def _with_callees(bodies: Mapping[str, str], symbol: str) -> str:
    return "\n".join(bodies[name] for name in symbols_reached(bodies, symbol))


def symbols_reached(bodies: Mapping[str, str], symbol: str) -> list[str]:
    """`symbol`, then every function that its text leads to."""
    reached = [symbol] if symbol in bodies else []
    seen = set(reached)
    for name in reached:
        callees = [word for word in dict.fromkeys(_WORD.findall(bodies[name])) if word in bodies and word not in seen]
        seen.update(callees)
        reached += callees
    return reached
