"""Which kernel and which providers are chosen. Once a value has been shown, only the user replaces it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from rtcx_lab.cxx.interface import Declaration
from rtcx_lab.cxx.type_text import parse_function
from rtcx_lab.engine.linker.abi.long_adapters import with_one_long
from rtcx_lab.notebook.widgets.assembler.fields import Field, Option, including
from rtcx_lab.notebook.widgets.assembler.parts import Part, why_missing

KERNEL = "kernel"
_SEPARATOR = ": "


class ChosenKernel(NamedTuple):
    field: Field
    source: str
    """The key of its part."""
    declaration: Declaration | None
    """None if the part no longer has it."""


class Choices:
    def __init__(self, first: str | None = None) -> None:
        self.values: dict[str, str] = {}
        """By field key: what the user chose, and each default from the time that it was first shown."""
        self._first = first
        self._overloaded: set[tuple[str, str]] = set()
        """The part and name of each kernel that has been seen with an overload."""
        self._provider_of_name: dict[str, str] = {}

    def kernel(self, parts: Mapping[str, Part]) -> ChosenKernel | None:
        """Return None until there is a kernel to start with."""
        offered = {_key(source, d): (source, d) for source, part in parts.items() for d in part.kernels}
        names = Counter((source, _name(d.identity)) for source, d in offered.values())
        self._overloaded |= {name for name, count in names.items() if count > 1}
        if KERNEL not in self.values:
            starts = [key for key, (source, _) in offered.items() if self._first in (None, parts[source].name)]
            if not starts:
                return None
            self.values[KERNEL] = starts[0 if self._first else -1]
        source, _, identity = self.values[KERNEL].partition(_SEPARATOR)
        part = parts.get(source)
        found = self._find(source, identity, part.kernels) if part else None
        if found:
            self.values[KERNEL] = _key(source, found)
        if part is None:
            problem = why_missing(source, parts)
        else:
            problem = part.problem or ("" if found else f"{part.name} no longer has the kernel {identity}.")
        value = self.values[KERNEL]
        options = [Option(key, f"{d.signature.removeprefix('void ')} · {s}") for key, (s, d) in offered.items()]
        listed = including(options, value, f"{identity} · {source}")
        field = Field(KERNEL, "kernel", value, listed, problem=problem, note=part.note if part else "", is_code=False)
        return ChosenKernel(field, source, found)

    def _find(self, source: str, identity: str, kernels: list[Declaration]) -> Declaration | None:
        """Follow an edit of the parameters only where no overload could be mistaken for the kernel."""
        if exact := next((one for one in kernels if one.identity == identity), None):
            return exact
        name = _name(identity)
        namesakes = (one for one in kernels if _name(one.identity) == name)
        return None if (source, name) in self._overloaded else next(namesakes, None)

    def providers(self, parts: Mapping[str, Part], first: str) -> tuple[list[Field], list[str]]:
        """Return a field for each symbol that `first` and its providers need, and the parts to link."""
        exact: dict[str, list[str]] = {}
        alike: dict[str, list[str]] = {}
        for source, part in parts.items():
            for one in part.declarations:
                if one.defined and one.exported:
                    exact.setdefault(one.identity, []).append(source)
                    alike.setdefault(with_one_long(one.identity), []).append(source)
        needs: dict[str, tuple[Declaration, list[str]]] = {}
        used = [first]
        for source in used:
            for wanted in parts[source].declarations:
                if wanted.defined or not wanted.exported or (key := f"needs {wanted.identity}") in needs:
                    continue
                able = [*exact.get(wanted.identity, ()), *alike.get(with_one_long(wanted.identity), ())]
                needs[key] = wanted, list(dict.fromkeys(able))
                chosen = self._provider(key, wanted.name, needs[key][1])
                if chosen in parts and chosen not in used:
                    used.append(chosen)
        fields = []
        for key, (wanted, able) in needs.items():
            if chosen := self.values.get(key, ""):
                self._provider_of_name[wanted.name] = chosen
            rivals = [one for one in exact.get(wanted.identity, ()) if one in used and one != chosen]
            field = Field(
                key,
                wanted.signature,
                chosen,
                including([Option(one, one) for one in able], chosen, chosen),
                prompt="choose a fragment" if able else "no fragment provides it",
                problem=_provider_problem(wanted, chosen, able, rivals, parts),
                note=parts[chosen].note if chosen in able else "",
            )
            fields.append(field)
        return fields, used

    def _provider(self, key: str, name: str, able: list[str]) -> str:
        # A function whose parameters were edited keeps its provider, even if only another one fits now.
        if key not in self.values and (start := self._provider_of_name.get(name) or (len(able) == 1 and able[0])):
            self.values[key] = start
        return self.values.get(key, "")


def _name(identity: str) -> str:
    return parse_function(identity).name


def _key(source: str, kernel: Declaration) -> str:
    return f"{source}{_SEPARATOR}{kernel.identity}"


def _provider_problem(
    wanted: Declaration, chosen: str, able: list[str], rivals: list[str], parts: Mapping[str, Part]
) -> str:
    if not chosen:
        return ""
    if chosen not in parts:
        return why_missing(chosen, parts)
    if problem := parts[chosen].problem:
        return problem
    if chosen not in able:
        return f"{chosen} does not define {wanted.identity}."
    # If one of the two is weak, the linker would take the other without a word.
    return f"{rivals[0]} is linked too, and also defines {wanted.identity}." if rivals else ""
