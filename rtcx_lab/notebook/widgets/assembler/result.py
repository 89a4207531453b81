"""Runs a plan's launch line, and describes what came of it."""

from __future__ import annotations

import contextlib
import io
import math
from typing import Any

import numpy as np
from IPython.core.getipython import get_ipython

from rtcx_lab.api import functions
from rtcx_lab.backends.cuda.device_output import device_output
from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook.hooks.gpu_watch import GpuWatch
from rtcx_lab.notebook.session.live import LiveLibrary
from rtcx_lab.notebook.widgets.assembler.arguments import describe
from rtcx_lab.notebook.widgets.assembler.plan import Plan

_VALUES_SHOWN = 8
_POINTS_PLOTTED = 256
_MAX_PRINTED = 20_000


def launch(plan: Plan, library: LiveLibrary, variables: dict[str, Any]) -> dict[str, Any]:
    """Run the launch line that the widget shows, and return its output and previews. It binds no variable."""
    printed, watch = io.StringIO(), GpuWatch(get_ipython())
    result: dict[str, Any] = {"problem": "", "arrays": []}
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        watch.cell_started()
        device_output.wanted = True
        try:
            plan.check()
            eval(plan.launch_line, {**variables, plan.name: library})
            functions.synchronize()
            written = dict.fromkeys(a.value for a in plan.arguments if a.is_written and a.value != "None")
            result["arrays"] = [_preview(name, variables[name]) for name in written]
        except Exception as error:
            result["problem"] = str(error) if type(error) is RtcxError else f"{type(error).__name__}: {error}"
        finally:
            watch.cell_ended(None)
    text = printed.getvalue()
    return {**result, "printed": text if len(text) <= _MAX_PRINTED else text[:_MAX_PRINTED] + "\n…"}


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
