"""Runs a plan's launch line, and describes what came of it."""

from __future__ import annotations

import contextlib
import io
import math
import sys
import threading
from types import SimpleNamespace
from typing import Any, TextIO

import numpy as np
from IPython.core.getipython import get_ipython

from rtcx_lab.api import functions
from rtcx_lab.api.handles import linked_kernels
from rtcx_lab.api.library import Library
from rtcx_lab.backends.cuda.device_output import device_output
from rtcx_lab.errors import RtcxError
from rtcx_lab.formats.rows import Dim3
from rtcx_lab.launch.shapes import dimensions
from rtcx_lab.notebook.hooks.gpu_watch import GpuWatch
from rtcx_lab.notebook.widgets.assembler.arguments import describe
from rtcx_lab.notebook.widgets.assembler.grid import check_suggested
from rtcx_lab.notebook.widgets.assembler.plan import Plan

_VALUES_SHOWN = 8
_POINTS_PLOTTED = 256
_MAX_PRINTED = 20_000
_STOPPED = "The launch was stopped. Its arrays may be partly written."


class _ThreadOutput:
    """Takes what this thread writes. Other threads, such as that of a waiting cell, keep the real stream."""

    def __init__(self, stream: TextIO, taken: TextIO) -> None:
        self._streams, self._thread = (stream, taken), threading.current_thread()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._streams[threading.current_thread() is self._thread], name)


def refusal(reason: str) -> dict[str, Any]:
    return {"problem": f"Nothing was launched. {reason}"}


def launch(plan: Plan, library: Library, variables: dict[str, Any]) -> dict[str, Any]:
    """Run the launch line that the widget shows, and return its output and previews. It binds no variable."""
    printed, watch = io.StringIO(), GpuWatch(get_ipython())
    out, errors = _ThreadOutput(sys.stdout, printed), _ThreadOutput(sys.stderr, printed)
    result: dict[str, Any] = {"problem": ""}
    outcome = None
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(errors):
        watch.cell_started()
        device_output.wanted = True
        try:
            result["ran"] = _run(plan, {**variables, plan.name: library})
            result["arrays"] = [_preview(name, variables[name]) for name in plan.arguments.written]
        except KeyboardInterrupt as interrupt:
            result["problem"], outcome = _STOPPED, SimpleNamespace(error_in_exec=interrupt)
        except Exception as error:
            result["problem"] = str(error) if type(error) is RtcxError else f"{type(error).__name__}: {error}"
        finally:
            watch.cell_ended(outcome)  # after an interrupt it does not wait for the GPU again
    text = printed.getvalue()
    return {**result, "printed": text if len(text) <= _MAX_PRINTED else text[:_MAX_PRINTED] + "\n…"}


def _run(plan: Plan, scope: dict[str, Any]) -> str:
    """Evaluate the launch line piece by piece, so that the kernel and the shape are checked as they will be used."""
    assert plan.kernel is not None
    kernel, name = eval(plan.callee, scope), plan.kernel.name
    linked, *others = linked_kernels(kernel)
    if others or linked.identity != plan.kernel.identity:
        raise RtcxError(f"Nothing was launched. Another linked fragment also has a kernel {name}: rename one.")
    grid_field, block_field, shared_field = plan.shape
    block = dimensions(name, "block", eval(block_field.expression, scope))
    grid_value = eval(grid_field.expression, scope)
    grid = dimensions(name, "grid", grid_value)
    if not grid_field.value.strip():
        check_suggested(linked, grid, len(grid_value) if isinstance(grid_value, tuple) else 1)
    launcher = (kernel.guarded if plan.guarded else kernel)[grid, block, eval(shared_field.expression, scope)]
    launcher(*[eval(field.expression, scope) for field in plan.arguments.fields])
    functions.synchronize()
    return f"Ran {name} with a grid of {_extents(grid)} and a block of {_extents(block)}."


def _extents(sizes: Dim3) -> str:
    used = max((axis for axis, size in enumerate(sizes) if size > 1), default=0)
    return " × ".join(map(str, sizes[: used + 1]))


def _preview(name: str, array: Any) -> dict[str, Any]:
    """Describe an array by a few of its items, so that little is copied from the GPU."""
    flat, size = array.reshape(-1), math.prod(array.shape)
    first, last = (flat, flat[:0]) if size <= _VALUES_SHOWN + 1 else (flat[:_VALUES_SHOWN], flat[-1:])
    values = [*map(_number, _on_host(first)), *(["…"] if len(last) else []), *map(_number, _on_host(last))]
    sampled = _on_host(flat[:: -(-size // _POINTS_PLOTTED) or 1])
    is_real = sampled.dtype.kind in "biuf" and len(sampled) > _VALUES_SHOWN
    points = [float(value) if np.isfinite(value) else None for value in sampled] if is_real else []
    return {"name": name, "about": describe(array), "values": "  ".join(values), "points": points}


def _on_host(array: Any) -> np.ndarray[Any, Any]:
    return np.asarray(array.get() if hasattr(array, "get") else array.cpu() if hasattr(array, "cpu") else array)


def _number(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, np.inexact) else str(value)
