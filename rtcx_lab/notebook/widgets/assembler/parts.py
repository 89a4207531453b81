"""The notebook's fragments, as the assembler offers them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from rtcx_lab.api.fragment import Fragment
from rtcx_lab.api.handles import record_of
from rtcx_lab.cxx.interface import Declaration
from rtcx_lab.engine.compiler.views import known_interface
from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook.session.fragment_cell import FragmentCell
from rtcx_lab.notebook.session.live import cell_of
from rtcx_lab.notebook.session.workspace import Workspace

_ORPHAN = "The cell that last defined {} no longer does. This is its earlier code."


class Part(NamedTuple):
    name: str
    """What a `%%link` cell lists."""
    link_input: Fragment | FragmentCell
    fragment: Fragment
    """For a cell, its last good build. It only says what to offer: a launch takes the cell's current build."""
    declarations: tuple[Declaration, ...]
    note: str

    @property
    def kernels(self) -> list[Declaration]:
        return [one for one in self.declarations if one.kind == "kernel" and one.defined]

    @property
    def stale(self) -> str | None:
        return self.link_input.stale() if isinstance(self.link_input, FragmentCell) else None

    @property
    def problem(self) -> str:
        cell = self.link_input
        # A launch builds again what is stale or was interrupted.
        failed = isinstance(cell, FragmentCell) and cell.failure and not (cell.was_interrupted or self.stale)
        return f"The cell of {self.name} failed. Fix it, and run it again." if failed else ""


def available(workspace: Workspace, variables: Mapping[str, Any]) -> dict[str, Part]:
    """Return the cells that ever compiled, and the fragments in variables.

    As in a `%%link` cell, a variable hides the cell of its name. It gets another key, so it never inherits a choice.
    """
    inputs: dict[str, Fragment | FragmentCell] = dict(workspace.fragments)
    for name, value in variables.items():
        if name in inputs and isinstance(cell := cell_of(value), FragmentCell):
            inputs[name] = cell
        elif issubclass(type(value), Fragment) and (name in inputs or not name.startswith("_")):
            inputs[name] = value
    cells_have_ids = any(cell.cell_id for cell in list(workspace.fragments.values()))
    parts = {}
    for name, item in inputs.items():
        if not isinstance(item, FragmentCell):
            parts[f"{name} (a variable)"] = Part(name, item, item, _declarations(item), "")
        elif latest := item.latest:
            is_orphan = cells_have_ids and item.cell_id is None
            note = _ORPHAN.format(item.name) if is_orphan else ""
            key = name if name == item.name else f"{name} (= {item.name})"
            parts[key] = Part(name, item, latest, _declarations(latest), note)
    return parts


def why_missing(key: str, parts: Mapping[str, Part]) -> str:
    name = key.partition(" ")[0]
    if any(part.name == name for part in parts.values()):
        return f"The name {name} now stands for another fragment. Choose again."
    return f"There is no fragment {name} any more."


def _declarations(fragment: Fragment) -> tuple[Declaration, ...]:
    try:
        return known_interface(record_of(fragment)).declarations
    except RtcxError:  # one fragment's failed debug compile must not take the form down
        return record_of(fragment).interface.declarations
