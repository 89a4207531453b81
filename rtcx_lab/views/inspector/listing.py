"""The data of the listing: PTX and SASS in columns, each row tied to its source lines."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Generic, TypeVar

from rtcx_lab.errors import RtcxError
from rtcx_lab.formats.opcodes import Language, describe
from rtcx_lab.formats.rows import Chain, Row
from rtcx_lab.views.inspector.build import Build, Entry
from rtcx_lab.views.inspector.colouring import PLAIN, coloured_listing
from rtcx_lab.views.inspector.sources import File

Item = TypeVar("Item", bound=Hashable)
_Place = tuple[Chain, tuple[Chain, ...], bool]


class _Numbering(dict[Item, int], Generic[Item]):
    def __missing__(self, item: Item) -> int:
        self[item] = len(self)
        return self[item]


def listing(build: Build, entry: Entry) -> dict[str, Any]:
    """Return both panes. A row's `place` indexes `places`: lists of `frames` (file, line), the innermost first.

    A place that is in doubt, or in a called routine, has an entry in `shared`: an index into `candidates`, which are
    lists of places, and whether those call it.
    """
    chains: _Numbering[_Place] = _Numbering({((), (), False): 0})
    panes = {language: _pane(entry, language, chains) for language in ("ptx", "sass")}
    sets: _Numbering[tuple[Chain, ...]] = _Numbering()
    shared = {place: [sets[others], is_called] for (_, others, is_called), place in chains.items() if others}
    candidates = [[chains[chain, (), False] for chain in others] for others in sets]
    files: _Numbering[File] = _Numbering()
    frames: _Numbering[tuple[int, int]] = _Numbering()
    places = [[frames[files[build.sources.at(path)], line] for path, line in chain if line] for chain, _, _ in chains]
    return {
        **panes,
        "places": places,
        "shared": shared,
        "candidates": candidates,
        "frames": [list(frame) for frame in frames],
        "files": [file.data() for file in files],
        "note": unlinked_note(build, entry),
    }


def unlinked_note(build: Build, entry: Entry) -> str:
    note = "Compiled alone, before any link: calls between fragments are not yet inlined."
    return "" if entry.kernel else f"{note}\n{build.link_problem}".strip()


def coloured_rows(language: Language, rows: Sequence[Row], texts: Sequence[str]) -> list[str]:
    """Colour a listing's rows. Function headings are C++, and stay plain."""
    lexed = coloured_listing(language, texts)
    return [PLAIN + row.text if row.kind == "function" else line for row, line in zip(rows, lexed, strict=True)]


def _pane(entry: Entry, language: Language, chains: _Numbering[_Place]) -> dict[str, Any]:
    try:
        rows = entry.rows(language)
    except RtcxError as error:
        return {"problem": str(error)}
    mnemonics: _Numbering[str] = _Numbering({"": 0})
    return {
        "text": coloured_rows(language, rows, [row.text for row in rows]),
        "kind": "".join(row.kind[0] for row in rows),
        "position": [row.position for row in rows],
        "place": [chains[row.frames, row.candidates, row.is_called] for row in rows],
        "opcode": [mnemonics[row.mnemonic] for row in rows],
        "opcodes": [[mnemonic, *describe(language, mnemonic)] for mnemonic in mnemonics],
    }
