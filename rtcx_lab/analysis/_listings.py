"""PTX and SASS as text, for a whole library or for one kernel and what it calls."""

from __future__ import annotations

import functools
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping

from rtcx_lab.analysis._sass import sections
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


def disassemble(cubin: bytes, live_registers: bool = False) -> str:
    """SASS with source lines, inlined calls included; or, as nvdisasm cannot print both, with live registers."""
    notes = ["--life-range-mode", "count"] if live_registers else ["--print-line-info-inline"]
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [find_tool("nvdisasm") or "nvdisasm", "--print-code", *notes, file.name]
        try:
            result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_SECONDS)
        except FileNotFoundError:
            raise ToolchainError("SASS needs nvdisasm. Install it with: pip install nvidia-cuda-nvdisasm") from None
        except subprocess.TimeoutExpired:
            raise ToolchainError(f"nvdisasm was stopped after {_SECONDS} s.") from None
    if result.returncode:
        raise ToolchainError(f"nvdisasm failed: {result.stderr.strip()}. It must be as new as the linker.")
    return result.stdout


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
