"""Keeps the linker from merging different definitions.

Inline functions, methods, template instances and inline variables are weak symbols, of which a linker keeps the first
that it meets. This compares the compiled code of every copy. Functions that differ get names of their own, and what
cannot have two names, such as a variable that the host reads, is an error.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rtcx_lab.cxx.layouts import argument_classes, is_from_driver, is_from_library
from rtcx_lab.cxx.type_text import parse_function
from rtcx_lab.cxx.types import plain_name
from rtcx_lab.engine.compiler.views import may_have_weak_symbols, users_variables
from rtcx_lab.engine.linker.abi.ptx_definitions import Fingerprint
from rtcx_lab.engine.linker.abi.type_difference import Comparison
from rtcx_lab.engine.linker.abi.unit_definitions import ReadableUnit, Symbols, cached_for, read_ltoir
from rtcx_lab.engine.linker.inputs.units import Renames, link_input
from rtcx_lab.engine.parallel import map_over_cores
from rtcx_lab.errors import Diagnostic, Severity
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.ptx.symbols import weak_symbols_in

_NAMES_SHOWN = 3
_ADVICE = "Rename one, or put it in an unnamed namespace."


class _Copy(NamedTuple):
    """One unit's definition of a symbol."""

    owner: ReadableUnit
    code: Fingerprint

    @property
    def meaning(self) -> tuple[str, str]:
        return self.code.whole, self.owner.key if self.code.private_state else ""

    @property
    def file(self) -> str | None:
        fragment, path = self.owner.fragment, self.code.file
        return fragment.source_map.file_name(path) if fragment and path else path

    def at(self, severity: Severity, message: str) -> Diagnostic:
        fragment, line = self.owner.fragment, self.code.line
        shown = fragment.source_line(self.file, line) if fragment else None
        return Diagnostic(severity, message, self.file, line, None, shown)


def may_merge_definitions(units: Sequence[ReadableUnit]) -> bool:
    """A quick test that needs no compile. It is false for a plain operator and the fragment that calls it."""
    fragments = [unit.fragment for unit in units if unit.fragment]
    if len(units) < 2:
        return False
    if len(fragments) < len(units):
        return True
    suspects = [fragment for fragment in fragments if may_have_weak_symbols(fragment)]
    if len(suspects) != 1 or not all(fragment.interface.complete for fragment in fragments):
        return bool(suspects)
    needed = {d.identity for d in suspects[0].interface.declarations if not d.defined}
    others = (d for fragment in fragments if fragment is not suspects[0] for d in fragment.interface.declarations)
    return any(d.defined and d.exported and d.identity not in needed for d in others)


def separate_definitions(units: Sequence[ReadableUnit]) -> tuple[Renames, list[Diagnostic]]:
    """Compares the copies of each weak symbol, and chooses new names for those that differ."""
    if not may_merge_definitions(units):
        return {}, []
    # The largest come first, and so keep their names and stay LTO-IR.
    ordered = sorted(units, key=lambda unit: (not unit.is_ltoir, -len(link_input(unit.part).data), unit.key))
    renames, rows = cached_for(ordered, "separation", {}, lambda: _Separator(ordered).run())
    return renames, [Diagnostic(*row) for row in rows]


class _Separator:
    def __init__(self, units: Sequence[ReadableUnit]) -> None:
        self._units = units
        self._spared = self._costliest_to_list()
        self._renames: dict[str, dict[str, str]] = {}
        self._diagnostics: list[Diagnostic] = []
        self._separated: dict[tuple[ReadableUnit, ReadableUnit], list[tuple[str, _Copy, _Copy]]] = {}

    def run(self) -> list[Any]:
        """Returns the renames and the diagnostics, as JSON data."""
        spared = self._spared
        others = [unit for unit in self._units if unit is not spared]
        lists = zip(others, map_over_cores(ReadableUnit.weak, others), strict=True)
        listed = {unit: weak for unit, weak in lists if weak is not None}
        unlisted = [unit for unit in self._units if unit not in listed]
        known = {**listed, **{unit: unit.weak_in_output for unit in unlisted if unit is not spared}}
        kinds = {name: kind for unit in self._units for name, kind in {**unit.strong, **known.get(unit, {})}.items()}

        copies = self._copies(known, unlisted, kinds)
        optimised = self._optimised(copies, kinds)
        for name, group in sorted(copies.items()):
            if kinds[name] not in ("func", "entry"):
                self._compare_variables(name, group)
            else:
                self._compare_code(name, group, optimised.get(name, {}))
        if len(unlisted) > 1:
            self._compare_with_whole(unlisted)
        self._report_separated()
        return [self._renames, [diagnostic.as_row() for diagnostic in self._diagnostics]]

    def _costliest_to_list(self) -> ReadableUnit | None:
        """Picks the one unit whose weak symbols need no listing, since the linker finds the others' symbols in it.

        Of those with CUDA's headers, that is the one being edited: the others' lists stay in the cache.
        """
        sources = {}
        for unit in self._units:
            if unit.is_ltoir and unit.fragment and unit.fragment.builder:
                if may_have_weak_symbols(unit.fragment):
                    sources[unit] = unit.fragment.builder.unit.includes.toolkit is not None, unit.fragment.started
            elif unit.is_ltoir and unit.weak() is None:
                return None
        return max(sources, key=sources.__getitem__, default=None)

    def _copies(
        self, weak: Mapping[ReadableUnit, Symbols], unlisted: Sequence[ReadableUnit], kinds: Symbols
    ) -> dict[str, list[_Copy]]:
        """Reads the copies of each symbol that several units define, at least one of them weakly."""
        read: dict[ReadableUnit, dict[str, Fingerprint]] = {}
        for unit in unlisted:
            others = (other for other in self._units if other is not unit)
            asked = {name for other in others for name in (*weak.get(other, ()), *other.strong)}
            read[unit] = self._read(unit, {name: kinds[name] for name in asked if name not in unit.needed})
        owners: dict[str, list[ReadableUnit]] = {}
        for unit in self._units:
            for name in read[unit] if unit in read else {*weak[unit], *unit.strong}:
                owners.setdefault(name, []).append(unit)
        shared = {
            name: group
            for name, group in owners.items()
            if len(group) > 1 and sum(name in unit.strong for unit in group) < 2  # else the linker reports a duplicate
        }
        asked_of: dict[ReadableUnit, dict[str, str]] = {}
        for name, group in shared.items():
            for unit in group:
                asked_of.setdefault(unit, {})[name] = kinds[name]
        read |= {unit: self._read(unit, asked) for unit, asked in asked_of.items() if unit not in read}
        found = {name: [_Copy(u, read[u][name]) for u in group if name in read[u]] for name, group in shared.items()}
        return {name: group for name, group in found.items() if len(group) > 1}

    def _read(self, unit: ReadableUnit, symbols: Symbols) -> dict[str, Fingerprint]:
        if (found := unit.read(symbols)) is None:
            self._separate_whole(unit, "its definitions could not be read")
            found = unit.read_ptx({name: kind for name, kind in symbols.items() if kind in ("global", "const")})
        return found or {}

    def _optimised(
        self, copies: Mapping[str, list[_Copy]], kinds: Symbols
    ) -> dict[str, dict[ReadableUnit, tuple[str, str]]]:
        """Reads differing copies again, optimised: only then does a debug build's code equal another build's."""
        asked: dict[ReadableUnit, dict[str, str]] = {}
        for name, group in copies.items():
            linked = [copy for copy in group if copy.owner.ltoir is not None]
            # The optimiser may fold a private variable, since it does not see the code that writes it.
            if len({copy.meaning for copy in linked}) > 1 and not any(c.code.private_state for c in linked):
                for copy in linked:
                    asked.setdefault(copy.owner, {})[name] = kinds[name]
        meanings: dict[str, dict[ReadableUnit, tuple[str, str]]] = {}
        # A variable that is not asked for may be folded into the code.
        variables = {name: kinds[name] for name, group in copies.items() if group[0].code.kind == "variable"}
        for unit, symbols in asked.items():
            for name, code in (unit.read({**symbols, **variables}, optimised=True) or {}).items():
                meanings.setdefault(name, {})[unit] = code.whole, "optimised"
        return meanings

    def _compare_variables(self, name: str, group: list[_Copy]) -> None:
        first, identity = group[0], demangle(name)

        def differs(copy: _Copy) -> bool:
            are_comparable = (first.owner.reader == "cubin") == (copy.owner.reader == "cubin")
            return first.code.size != copy.code.size or (are_comparable and first.meaning != copy.meaning)

        def is_constant() -> bool:
            declared = [
                found for copy in group if first.code.kind != "table" and (found := copy.owner.variable(identity))
            ]
            if declared:
                return all(declaration.type.const for declaration in declared)
            return first.code.kind == "table" or not any(copy.owner.uses(name) for copy in group)

        other = next(filter(differs, group), None)
        if other and is_constant():
            for copy in (copy for copy in group if copy.owner.uses(name) and name not in copy.owner.strong):
                self._separate(name, other if copy is first else first, copy)
            return
        if other:
            self._refuse(name, first, other, f"with another type or value, and a program has one {identity}")
            return
        # The spared unit counts as a user, since asking it would cost a compile.
        users = (copy.owner is self._spared or copy.owner.uses(name) for copy in group)
        if first.code.kind == "table" or sum(users) < 2 or is_constant():
            return
        # Bytes that are alike may still be of two types, and `count<P>` is two variables for two structs named P.
        for part in (identity, *argument_classes(identity)):
            typed = [(copy, found) for copy in group if (found := copy.owner.variable(part))]
            for copy, declaration in typed[1:]:
                comparison = Comparison(typed[0][0].owner.name, copy.owner.name)
                if difference := comparison.difference(typed[0][1], declaration):
                    self._refuse(name, typed[0][0], copy, f"over different types: {difference}")

    def _compare_code(self, name: str, group: list[_Copy], optimised: Mapping[ReadableUnit, object]) -> None:
        def is_fixed(copy: _Copy) -> bool:
            return name in copy.owner.strong or (copy.owner.fragment is None and copy.owner.ptx is None)

        kept = min(group, key=lambda copy: (name not in copy.owner.strong, not is_fixed(copy)))
        for copy in group:
            are_optimised_alike = kept.owner in optimised and optimised[kept.owner] == optimised.get(copy.owner)
            if copy.meaning == kept.meaning or are_optimised_alike:
                continue
            surely_differs = copy.owner.reader == kept.owner.reader
            has_statics = kept.code.has_statics and copy.code.has_statics and not is_from_library(demangle(name))
            caller = next((unit for unit in self._units if name in unit.needed), None)
            if surely_differs and copy.code.own != kept.code.own and self._report_versions(name, kept, copy):
                continue
            if copy.code.kind == "kernel" or is_fixed(copy):
                if surely_differs:
                    why = "a kernel has one name" if copy.code.kind == "kernel" else "neither has PTX to rename it in"
                    self._refuse(name, kept, copy, f"differently, and {why}")
                else:
                    sides = f"{kept.owner.name} and {copy.owner.name}"
                    self._report("note", f"{sides} each define {_shown(name)}, in forms that cannot be compared.")
            elif surely_differs and has_statics:
                self._refuse(name, kept, copy, "differently, and the two would share its static variables")
            elif surely_differs and caller and name not in kept.owner.strong:
                self._refuse(name, kept, copy, f"differently, and {caller.name} could mean either")
            else:
                self._separate(name, kept, copy)

    def _separate(self, name: str, kept: _Copy, moved: _Copy) -> None:
        if moved.owner.ptx is None:
            self._refuse(name, kept, moved, f"differently, and {moved.owner.name} has no PTX to rename it in")
            return
        self._rename(moved.owner, [name])
        if moved.owner.is_ltoir:
            self._separated.setdefault((kept.owner, moved.owner), []).append((name, kept, moved))

    def _compare_with_whole(self, units: Sequence[ReadableUnit]) -> None:
        """Checks units whose weak symbols cannot be listed: each one's code must be the same alone and linked."""
        units = [unit for unit in units if unit.key not in self._renames]
        if len(units) < 2:
            return
        needed = self._needed_functions(units)
        exported = {*needed, *(name for unit in units for name in unit.strong)}
        roots = {}
        for unit in units:
            functions = needed if unit.ptx is None else {n: kind for n, kind in unit.strong.items() if kind == "func"}
            roots[unit] = {**functions, **unit.weak_in_output}
        every_root = {name: kind for own in roots.values() for name, kind in own.items()}

        def alone(unit: ReadableUnit) -> dict[str, Fingerprint] | None:
            return read_ltoir([unit], roots[unit], exported, False, every_kernel=True)

        whole = read_ltoir(units, every_root, exported, False, every_kernel=True)
        state_so_far: set[str] = set()
        for unit, own in zip(units, map_over_cores(alone, units), strict=True):
            if whole is None or own is None:
                self._separate_whole(unit, "its definitions could not be read")
                continue
            changed = [name for name, code in own.items() if name in whole and whole[name].whole != code.whole]
            state = {name for code in own.values() for name in code.private_state}
            if changed and unit.ptx is None:
                message = (
                    f"{unit.name} and another input each define something that {_shown(changed[0])} uses, "
                    f"differently, and it has no PTX to rename it in. {_ADVICE}"
                )
                self._report("error", message)
            elif changed:
                self._separate_whole(
                    unit, f"another input defines something that {_shown(changed[0])} uses differently"
                )
            elif twice := sorted(state & state_so_far):
                self._separate_whole(unit, f"another input has a static variable {twice[0]} too")
            state_so_far |= state

    def _needed_functions(self, units: Sequence[ReadableUnit]) -> Symbols:
        """Collects needed functions in rounds, since bare LTO-IR shows a function's needs only when asked for it."""
        needed = {name: kind for unit in self._units for name, kind in unit.needed.items() if kind == "func"}
        bare = [unit for unit in units if unit.ptx is None]
        while True:
            symbols = (symbol for unit in bare for symbol in unit.file_symbols(needed) or ())
            functions = (s.mangled for s in symbols if not s.defined and s.sizes and s.sizes.params is not None)
            if not (more := {name for name in functions if name not in needed and not is_from_driver(name)}):
                return needed
            needed |= dict.fromkeys(more, "func")

    def _separate_whole(self, unit: ReadableUnit, why: str) -> None:
        if unit.ptx is None:
            self._report("note", f"{unit.name} is linked unchecked: {why}.")
            return
        needed = {name for other in self._units for name in other.needed}
        self._rename(
            unit, [name for name, kind in unit.weak_in_output.items() if kind == "func" and name not in needed]
        )
        if unit.is_ltoir:
            message = f"{unit.name} is linked as PTX, and calls to and from it are not inlined: {why}."
            self._report("warning", message)

    def _rename(self, unit: ReadableUnit, names: Sequence[str]) -> None:
        """Renames functions, with their shared arrays, CUDA's constants, and the vtables that may point to them."""
        owned = tuple(f"_ZZ{name[2:]}E" for name in names)
        tables = [
            name
            for name, kind in weak_symbols_in(unit.ptx or "").items()
            if (kind == "shared" and name.startswith(owned)) or (kind == "global" and not users_variables({name: kind}))
        ]
        # Messages and listings leave out a suffix of this form.
        suffix = f"$0{self._units.index(unit)}"
        self._renames.setdefault(unit.key, {}).update({name: name + suffix for name in (*names, *tables)})

    def _report_separated(self) -> None:
        for (kept, moved), found in self._separated.items():
            # The causes come first: the user's own, and what differs in itself.
            found.sort(key=lambda row: (row[1].code.own == row[2].code.own, is_from_library(demangle(row[0]))))
            causes = [name for name, ours, theirs in found if ours.code.own != theirs.code.own] or [found[0][0]]
            names = list(dict.fromkeys(map(_shown, causes)))
            listed = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
            _, ours, theirs = found[0]
            message = (
                f"{kept.name} and {moved.name} each define {listed}, differently. Each keeps its own, but "
                f"{moved.name} is then linked as PTX, and calls to and from it are not inlined. {_ADVICE}"
            )
            self._diagnostics += [theirs.at("warning", message), ours.at("note", f"the other {names[0]}")]

    def _report_versions(self, name: str, *sides: _Copy) -> bool:
        """Reports copies that differ because a header was edited between two compiles. Returns whether they do."""
        header, fragments = sides[0].file or "", [side.owner.fragment for side in sides]
        versions = {fragment.header_digests.get(header) if fragment else None for fragment in fragments}
        if sides[1].file != header or None in versions or len(versions) < 2:
            return False
        sides = tuple(sorted(sides, key=lambda side: side.owner.name))
        who = " and ".join(side.owner.name for side in sides)
        message = f"{who} took {_shown(name)} from different versions of {header}. Compile both again."
        notes = (side.at("note", f"as {side.owner.name} has it") for side in sides)
        self._diagnostics += [Diagnostic("error", message), *notes]
        return True

    def _refuse(self, name: str, one: _Copy, other: _Copy, how: str) -> None:
        who = " and ".join(sorted(copy.owner.name for copy in (one, other)))
        self._report("error", f"{who} each define {_shown(name)}, {how}. {_ADVICE}")
        self._diagnostics += [c.at("note", f"as {c.owner.name} has it") for c in (one, other) if c.file]

    def _report(self, severity: Severity, message: str) -> None:
        self._diagnostics.append(Diagnostic(severity, message))


def _shown(symbol: str) -> str:
    identity = demangle(symbol)
    return plain_name(identity if symbol.startswith("_ZZ") else parse_function(identity).name)
