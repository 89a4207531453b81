"""What the side panel shows, as plain data. Making it never compiles or links."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
from typing import Any

from rtcx_lab import __version__
from rtcx_lab.api.fragment import Fragment
from rtcx_lab.api.handles import executable_of, kernel_names, linked_library, record_of
from rtcx_lab.api.library import Library
from rtcx_lab.backends.cuda import driver
from rtcx_lab.backends.current import why_no_gpu
from rtcx_lab.engine import defaults
from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.engine.toolchain.discovery import toolchain
from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook.session.cells import Cell, FragmentCell, LinkCell
from rtcx_lab.notebook.session.workspace import Workspace

_MAX_KERNELS = 50
_MAX_REASON = 300


def snapshot(workspace: Workspace) -> dict[str, Any]:
    with workspace.lock:
        return {
            "environment": _environment(),
            "fragments": [_build_row("fragment", cell) for cell in workspace.fragments.values()],
            "libraries": [_build_row("library", cell) for cell in workspace.libraries.values()],
            "headers": [{"kind": "header", "name": name, "cell": h.cell_id} for name, h in workspace.headers.items()],
            "counters": asdict(default_cache().stats()),
        }


def _environment() -> dict[str, Any]:
    facts: dict[str, Any] = {"tools": {"rtcx-lab": __version__}}
    try:
        tools = toolchain(default_cache())
        facts["tools"] = {"NVRTC": tools.compiler.version, "nvJitLink": tools.linker.version, **facts["tools"]}
        if (reason := why_no_gpu()) is None:
            gpu = driver.current_device()
            facts["tools"]["driver"] = "CUDA {}.{}".format(*driver.driver_version())
            facts.update(device=gpu.name, target=str(gpu.arch), remark=f"GPU {gpu.index}, {gpu.multiprocessors} SMs")
        else:
            facts.update(device="CPU simulator", target=str(defaults.ARCH_WITHOUT_GPU), remark=reason)
    except RtcxError as error:
        facts["problem"] = str(error)
    return facts


def _build_row(kind: str, cell: Cell[Any]) -> dict[str, Any]:
    build: Fragment | Library | None = None if cell.failure else cell.latest
    stale = cell.stale()
    kernels = _kernels(build) if build else []
    return {
        "kind": kind,
        "name": cell.name,
        "cell": cell.cell_id,
        "state": "stale" if stale else "current" if build else "failed",
        "reason": (stale or ("" if build else _first_error(cell.failure)))[:_MAX_REASON],
        "key": build and record_of(build).key,
        "target": build and (build.arch if isinstance(build, Fragment) else str(record_of(build).code.arch)),
        "inputs": _inputs(cell),
        "kernels": kernels[:_MAX_KERNELS],
        "more_kernels": len(kernels[_MAX_KERNELS:]),
    }


def _kernels(build: Fragment | Library) -> list[dict[str, Any]]:
    library = linked_library(build)
    if library is None:  # resources are known only after a link
        return [{"name": name} for name in dict.fromkeys(kernel_names(build))]
    kernels = executable_of(library).kernels
    overloads = Counter(kernel.name for kernel in kernels)
    return [
        {
            "name": kernel.name if overloads[kernel.name] == 1 else kernel.identity,
            "registers": kernel.code.registers,
            "shared": kernel.code.shared_bytes,
            "stack": kernel.code.stack_bytes,
        }
        for kernel in kernels
    ]


def _inputs(cell: Cell[Any]) -> list[str]:
    items = cell.definition.inputs if isinstance(cell, LinkCell) and cell.definition else ()
    return [item.name if isinstance(item, FragmentCell | Fragment) else item.rpartition("/")[2] for item in items]


def _first_error(failure: BaseException | None) -> str:
    errors = [message.message for message in getattr(failure, "diagnostics", ()) if message.severity == "error"]
    return (errors[0] if errors else str(failure or "")).partition("\n")[0] or "it was interrupted"
