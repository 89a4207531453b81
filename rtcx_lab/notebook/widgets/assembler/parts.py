"""Which of the notebook's fragments make up a kernel."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from rtcx_lab.api.fragment import Fragment
from rtcx_lab.api.handles import record_of
from rtcx_lab.cxx.interface import Declaration
from rtcx_lab.engine.compiler.views import known_interface
from rtcx_lab.engine.linker.abi.long_adapters import with_one_long
from rtcx_lab.notebook.session.cells import FragmentCell
from rtcx_lab.notebook.session.live import cell_of
from rtcx_lab.notebook.session.workspace import Workspace


class Part(NamedTuple):
    fragment: Fragment
    link_input: Fragment | FragmentCell
    declarations: tuple[Declaration, ...]


class Need(NamedTuple):
    declaration: Declaration
    needed_by: str
    providers: list[str]
    chosen: str | None


def available(workspace: Workspace, variables: Mapping[str, Any]) -> dict[str, Part]:
    """Return the cells that compiled and the fragments in variables, by the name that a `%%link` cell lists."""
    inputs: dict[str, Fragment | FragmentCell] = dict(workspace.fragments)
    for name, value in list(variables.items()):
        if name in inputs and isinstance(cell := cell_of(value), FragmentCell):
            inputs[name] = cell
        elif issubclass(type(value), Fragment) and not name.startswith("_"):
            inputs[name] = value
    parts = {}
    for name, item in inputs.items():
        if fragment := (None if item.failure else item.latest) if isinstance(item, FragmentCell) else item:
            parts[name] = Part(fragment, item, known_interface(record_of(fragment)).declarations)
    return parts


def kernels(parts: Mapping[str, Part]) -> dict[str, tuple[str, Declaration]]:
    """Return each kernel with its fragment's name, by a key that stays the same across edits."""
    declared = ((name, d) for name, part in parts.items() for d in part.declarations)
    return {f"{name}: {d.identity}": (name, d) for name, d in declared if d.kind == "kernel" and d.defined}


def needs(parts: Mapping[str, Part], first: str, choices: Mapping[str, str]) -> list[Need]:
    """Return what the fragment `first` needs, and what the fragments chosen for that need in turn."""
    providers: dict[str, list[str]] = {}
    for name, part in parts.items():
        for declaration in part.declarations:
            if declaration.defined and declaration.exported:
                providers.setdefault(declaration.identity, []).append(name)
    alike = {with_one_long(identity): names for identity, names in providers.items()}
    found: dict[str, Need] = {}
    used = [first]
    for name in used:
        for wanted in parts[name].declarations:
            if wanted.defined or not wanted.exported or wanted.identity in found:
                continue
            able = providers.get(wanted.identity) or alike.get(with_one_long(wanted.identity), [])
            # One that is linked anyway comes first, since a second definition would be an error.
            chosen = next((one for one in (choices.get(choice_key(wanted)), *used, *able) if one in able), None)
            found[wanted.identity] = Need(wanted, name, able, chosen)
            if chosen and chosen not in used:
                used.append(chosen)
    return list(found.values())


def choice_key(needed: Declaration) -> str:
    return f"needs {needed.identity}"
