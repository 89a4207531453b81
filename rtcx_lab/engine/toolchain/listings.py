"""PTX and SASS as text, for a whole library or for one kernel and what it calls."""

from __future__ import annotations

import functools
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from rtcx_lab.engine.toolchain.tools import find_nvdisasm
from rtcx_lab.errors import ToolchainError
from rtcx_lab.formats.elf import Elf
from rtcx_lab.formats.ptx.parser import parse_module
from rtcx_lab.formats.ptx.syntax import PtxSyntaxError
from rtcx_lab.formats.sass import sections, without_repeated_marks
from rtcx_lab.util.nameless_file import nameless_file
from rtcx_lab.util.waiting import pass_time

_WORD = re.compile(r"[\w$]+")
_SECONDS, _POLL_SECONDS = 300, 0.05


def ptx_of_kernel(modules: Sequence[str], symbol: str) -> str:
    """Return the PTX of a kernel and its callees, or all the PTX if it cannot be parsed."""
    try:
        bodies = {name: body for text in modules for name, body in _ptx_functions(text).items()}
    except PtxSyntaxError:
        return "\n".join(modules)
    return _with_callees(bodies, symbol)


@functools.lru_cache(maxsize=4)
def _ptx_functions(text: str) -> dict[str, str]:
    lines = text.split("\n")
    defined = (function for function in parse_module(text).functions.values() if function.body is not None)
    return {f.name: "\n".join(lines[f.first_line - 1 : f.last_line]) + "\n" for f in defined}


def sass_of_kernel(sass: str, symbol: str) -> str:
    return _with_callees(sections(sass), symbol)


def disassemble(cubin: bytes) -> str:
    """Return SASS with source lines, inlined calls included."""
    return _nvdisasm(cubin, "--print-line-info-inline")


def life_ranges(cubin: bytes, symbol_index: int | None = None) -> str:
    """Return SASS with counts of live registers, for one function or for all. It cannot have source lines too."""
    only = () if symbol_index is None else ("--cuda-function-index", str(symbol_index))
    try:
        return _nvdisasm(cubin, "--life-range-mode", "count", *only)
    except ToolchainError as error:
        if "switching to Old format" in str(error):
            raise ToolchainError("This nvdisasm finds no live registers in CUDA 12's code. They need cu13.") from None
        raise


def _nvdisasm(cubin: bytes, *options: str) -> str:
    tool = find_nvdisasm(Elf(cubin).arch)
    with open(nameless_file(), "wb") as file, open(nameless_file(), "w+", errors="replace") as errors:
        file.write(cubin)
        file.flush()
        command = [tool, "--print-code", *options, "/proc/self/fd/0"]
        process = subprocess.Popen(
            command, stdin=file, stdout=subprocess.PIPE, stderr=errors, text=True, errors="replace"
        )
        deadline = time.monotonic() + _SECONDS
        # Read on another thread, so that this one can be interrupted while the tool is silent.
        with process, ThreadPoolExecutor(1) as reader:
            try:
                reading = reader.submit(lambda: "".join(without_repeated_marks(process.stdout or ())))
                while not wait([reading], _POLL_SECONDS).done:
                    pass_time()
                    if time.monotonic() >= deadline:
                        raise ToolchainError(f"nvdisasm was stopped after {_SECONDS} s.")
                sass = reading.result()
                process.wait()
            finally:
                process.kill()
        errors.seek(0)
        if process.returncode:
            raise ToolchainError(f"{tool} failed: {errors.read().strip()}. Run `rtcx-lab doctor`.")
    return sass


def _with_callees(bodies: Mapping[str, str], symbol: str) -> str:
    return "\n".join(bodies[name] for name in symbols_reached(bodies, symbol))


def symbols_reached(bodies: Mapping[str, str], symbol: str) -> list[str]:
    """Return `symbol`, then every function that it refers to, directly or not."""
    reached = [symbol] if symbol in bodies else []
    seen = set(reached)
    for name in reached:
        callees = [word for word in dict.fromkeys(_WORD.findall(bodies[name])) if word in bodies and word not in seen]
        seen.update(callees)
        reached += callees
    return reached
