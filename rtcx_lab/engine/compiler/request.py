"""What a compile was asked for."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from rtcx_lab.engine.toolchain.jobs import Output
from rtcx_lab.engine.toolchain.options import Options
from rtcx_lab.errors import CompileError
from rtcx_lab.formats.arch import Arch

DEFAULT_DEVICE = "device-as-default-execution-space"
_NOT_IN_A_NAME = re.compile(r'[;#"\\\0\ud800-\udfff]|//|/\*')
_SPACE_BY_PUNCTUATION = re.compile(r" ?([^\w ]) ?")


@dataclass(frozen=True)
class CompileRequest:
    name: str
    source: str
    base: str
    """The folder of the source's file, or else the working folder."""
    arch: Arch
    output: Output
    options: Options
    """Without the target; include folders are absolute."""
    headers: Mapping[str, str] = field(default_factory=dict)
    instantiate: tuple[str, ...] = ()
    path: str | None = None
    bundled: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The `headers` that come from a bundle, each with the include folders that precede that bundle."""
    made_at: float = field(default_factory=time.time, compare=False)

    @property
    def relocatable(self) -> bool:
        default = "true" if self.output in ("ltoir", "ptx") else "false"
        return self.output == "ltoir" or (self.options.get("relocatable-device-code") or default) == "true"


def instance_name(name: str) -> str:
    """Normalises the spacing of an instance's name, and refuses anything else, since it goes into generated C++."""
    text = _SPACE_BY_PUNCTUATION.sub(r"\1", " ".join(str(name).split())).lstrip("&")
    unbalanced = any(text.count(a) != text.count(b) for a, b in ("()", "[]", "{}"))
    if not re.match(r"(::)?[^\W\d]", text) or _NOT_IN_A_NAME.search(text) or unbalanced:
        raise CompileError(f"{name!r} is not the name of a template instance, such as 'stamp<float, 3>'.")
    return text
