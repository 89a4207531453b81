"""Maps the compiler's paths and lines to the names and editor lines that the user knows."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.engine.headers.includes import PRELUDE
from rtcx_lab.engine.toolchain.discovery import toolchain
from rtcx_lab.errors import Diagnostic

# As in "(declared at line 3)" and "(previous definition at line 3 of point.cuh)".
_CITED_LINE = re.compile(r"(?<= at line )(\d{1,9})(?=(?: of ([^()\n]{1,300}))?\))")
# In any release and any copy of them.
_CCCL_OR_BUILT_IN = re.compile(r"/include/(cccl/|cub/|thrust/|cuda/std/|cuda/__)|__nv_nvrtc_builtin")


@dataclass(frozen=True)
class SourceMap:
    names: Mapping[str, str] = field(default_factory=dict)
    """From the compiler's path to the name of a fragment, or of a header of the user's."""
    lines_above: Mapping[str, int] = field(default_factory=dict)
    """For a cell, by name: how many lines its editor shows above the source."""

    @staticmethod
    def of_all(parts: Iterable[SourceMap]) -> SourceMap:
        maps = list(parts)
        names = {path: name for part in maps for path, name in part.names.items()}
        return SourceMap(names, {name: count for part in maps for name, count in part.lines_above.items()})

    def file_name(self, path: str) -> str:
        # Line information puts the worker's folder, which is the root, before a relative name.
        return self.names.get(path) or self.names.get(path.lstrip("/"), path)

    def user_file(self, path: str) -> str | None:
        """As `file_name`, but None for one of CUDA's headers, or the prelude."""
        is_built_in = _CCCL_OR_BUILT_IN.search(path) or path.endswith(PRELUDE)
        if is_built_in or (path not in self.names and _is_cuda_header(path)):
            return None
        return self.file_name(path)

    def place(self, file: str, line: int) -> str:
        return f"{file}:{line + self.lines_above.get(file, 0)}"

    def shown(self, diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
        return tuple(
            replace(item, _lines_above=self.lines_above.get(item.file or "", 0), _shown_message=self._message(item))
            for item in diagnostics
        )

    def _message(self, item: Diagnostic) -> str:
        def as_in_editor(cited: re.Match[str]) -> str:
            return str(int(cited[1]) + self.lines_above.get(cited[2] or item.file or "", 0))

        return _CITED_LINE.sub(as_in_editor, item.message)


def _is_cuda_header(path: str) -> bool:
    """Goes by the name under `include/`, since prebuilt code has the paths of another toolkit."""
    folders = toolchain(default_cache()).include_dirs
    if path.startswith(tuple(f"{folder}/" for folder in folders)):
        return True
    _, found, name = path.rpartition("/include/")
    return bool(found) and any(os.path.isfile(os.path.join(folder, name)) for folder in folders)
