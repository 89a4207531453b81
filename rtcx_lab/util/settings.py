"""Settings, as traitlets, each with an `RTCX_*` environment variable behind it."""

from __future__ import annotations

import os
from typing import Any

from traitlets import Bool, CaselessStrEnum, Float, Int, TraitError, Unicode
from traitlets.config import Configurable

from rtcx_lab.errors import RtcxError


def on_kaggle() -> bool:
    return "KAGGLE_KERNEL_RUN_TYPE" in os.environ


class Rtcx(Configurable):
    """Change one with `rtcx.settings.timeout = 120`, `%config Rtcx.timeout = 120` or `RTCX_TIMEOUT=120`."""

    device = CaselessStrEnum(
        ["auto", "gpu", "cpu"],
        "auto",
        help="Where launches run: on the GPU, on the simulator (cpu), or on the GPU if there is one.",
    ).tag(config=True)
    guard = Bool(False, help="Whether every launch on a GPU is guarded, so that no kernel can force a restart.").tag(
        config=True
    )
    cache_dir = Unicode("", help="The default cache's folder. Empty means the user's cache folder.").tag(config=True)
    cache_limit_mb = Int(2048, min=0, help="MiB that the default cache may hold on disk.").tag(config=True)
    timeout = Float(60.0, min=0.001, help="Seconds that one compile or link may take.").tag(config=True)
    memory_limit_mb = Int(8192, min=1, help="MiB of memory that one compile or link may take.").tag(config=True)
    simulator_heap_mb = Int(8, min=0, help="MiB that malloc and new can give to simulated kernels.").tag(config=True)
    # Kaggle has no switch for custom widgets, and JupyterLab shows an error in place of one that it cannot load.
    widgets = Bool(not on_kaggle(), help="Whether views are widgets. If not, they are plain HTML.").tag(config=True)

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        for name, trait in self.traits(config=True).items():
            variable = f"RTCX_{name.upper()}"
            if not (text := os.environ.get(variable)):
                continue
            try:
                setattr(self, name, text if isinstance(trait, Unicode) else trait.from_string(text.strip()))
            except (TraitError, ValueError):
                raise RtcxError(f"{variable}={text} is not valid: it takes {trait.info()}. {trait.help}") from None


settings = Rtcx()
