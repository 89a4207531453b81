"""The user's files, and which of them a path in the line information means."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.engine.source_map import SourceMap
from rtcx_lab.formats.rows import Frame, Row
from rtcx_lab.views.inspector.colouring import coloured_source

_MOST_PLACES = 3


class File(NamedTuple):
    name: str
    above: int = 0
    """How many lines a cell's editor shows above the source."""
    source: int | None = None
    """Its index in `Sources.texts`. None if the text is not at hand."""
    toolkit: bool = False

    @property
    def short_name(self) -> str:
        return os.path.basename(self.name) if os.path.isabs(self.name) else self.name

    def place(self, line: int) -> str:
        return f"{self.short_name}:{line + self.above}" if line else self.short_name

    def data(self) -> dict[str, Any]:
        return {**self._asdict(), "name": self.short_name, "path": self.name}


class Sources:
    """The source texts as they were compiled. A file on disk may have changed since."""

    def __init__(self, fragments: Sequence[CompiledFragment]) -> None:
        self.texts: list[tuple[File, str]] = []
        self._by_name: dict[str, File] = {}
        self._by_path: dict[str, File] = {}
        self._places = SourceMap.of_all(fragment.source_map for fragment in fragments)
        known: dict[tuple[str, str], File] = {}
        for fragment in fragments:
            own = {}
            for name, text in sorted(fragment.texts.items(), key=lambda item: item[0] != fragment.name):
                if (name, text) not in known:
                    known[name, text] = File(name, fragment.source_map.lines_above.get(name, 0), len(self.texts))
                    self.texts.append((known[name, text], text))
                own[name] = known[name, text]
            self._by_name.update(own)
            # Two fragments may share a name, but never a path.
            self._by_path.update({path: own.get(name, File(name)) for path, name in fragment.source_map.names.items()})

    def named(self, name: str) -> File:
        return self._by_name.get(name) or File(name, toolkit=self._places.user_file(name) is None)

    def at(self, path: str) -> File:
        if path not in self._by_path:
            self._by_path[path] = self._by_path.get(path.lstrip("/")) or self.named(self._places.file_name(path))
        return self._by_path[path]

    def user_line(self, frames: Iterable[Frame]) -> tuple[File, int] | None:
        """Return the innermost line outside CUDA's headers. Line 0, which marks merged code, is skipped."""
        return next(((self.at(path), line) for path, line in frames if line and not self.at(path).toolkit), None)

    def user_lines(self, row: Row) -> list[tuple[File, int]]:
        """Return the line of an instruction, or each line that it may belong to or is called from."""
        return list(dict.fromkeys(filter(None, map(self.user_line, row.candidates or [row.frames]))))

    def place(self, row: Row) -> str:
        places = [file.place(line) for file, line in self.user_lines(row)]
        if len(places) > _MOST_PLACES:
            places[_MOST_PLACES - 1 :] = [f"{len(places) - _MOST_PLACES + 1} more"]
        return f"called from {', '.join(places)}" if row.is_called and places else " or ".join(places)

    def lines(self, file: File) -> list[str]:
        return [] if file.source is None else self.texts[file.source][1].removesuffix("\n").split("\n")

    def data(self) -> dict[str, Any]:
        return {"files": [{**file.data(), "lines": coloured_source(self.lines(file))} for file, _ in self.texts]}
