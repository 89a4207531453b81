"""Hands the process over to JupyterLab."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from rtcx_lab.errors import RtcxError


def open_lab(words: Sequence[str]) -> NoReturn:
    if importlib.util.find_spec("jupyterlab") is None:
        raise RtcxError("JupyterLab is not installed. Install it with: pip install jupyterlab")
    # The kernel's command is plain `python`, which must mean this environment's.
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
    sys.stdout.flush()
    os.execve(sys.executable, [sys.executable, "-m", "jupyterlab", *words], {**os.environ, "PATH": path})
