"""Finds the first way in which two fragments' views of one symbol disagree."""

from __future__ import annotations

from dataclasses import dataclass, field

from rtcx_lab.cxx.interface import Declaration
from rtcx_lab.cxx.types import CType, Member, plain_name
from rtcx_lab.cxx.unstable_types import WHY_TAGS_DIFFER, tag_difference

_CLASSES = ("record", "union", "enum", "opaque")


@dataclass
class Comparison:
    """Messages name the two sides `one` and `other`. `const`, typedefs and a class's own name never count."""

    one: str
    other: str
    warnings: list[str] = field(default_factory=list)
    _seen: set[tuple[CType, CType]] = field(default_factory=set)

    def difference(self, a: Declaration, b: Declaration) -> str | None:
        if a.kind != b.kind:
            return self._is("it", f"a {a.kind}", f"a {b.kind}")
        if a.type.kind != "function" or b.type.kind != "function":
            return self._types(a.name, a.type, b.type)
        return self._functions("", a.type, b.type, a.param_names or b.param_names)

    def _is(self, what: str, ours: object, theirs: object, verb: str = "is") -> str:
        return f"{what} {verb} {ours} in {self.one}, but {theirs} in {self.other}"

    def _functions(self, owner: str, a: CType, b: CType, names: tuple[str, ...] = ()) -> str | None:
        if len(a.params) != len(b.params):
            return self._is(f"the number of parameters{owner}", len(a.params), len(b.params))
        for index, pair in enumerate(zip(a.params, b.params, strict=True)):
            name = f" ({names[index]})" if index < len(names) and names[index] else ""
            if found := self._types(f"parameter {index + 1}{name}{owner}", *pair):
                return found
        return self._types(f"the return type{owner}", a.target, b.target)

    def _types(self, what: str, a: CType, b: CType, whole: tuple[CType, CType] | None = None) -> str | None:
        """`whole` holds the pointers or arrays that `a` and `b` were reached through."""
        shown = whole or (a, b)
        mismatch = self._is(what, shown[0].spelling, shown[1].spelling)
        if tags := tag_difference(a.name, b.name):
            return f"{self._is(what, *tags)}: {WHY_TAGS_DIFFER}"
        if "opaque" in (a.kind, b.kind):
            unknown = "auto" in (a.name, b.name)
            return None if unknown or (a.kind in _CLASSES and b.kind in _CLASSES) else mismatch
        if a.kind != b.kind:
            return mismatch
        if a.kind == "pointer" and (a.target.kind == "void") != (b.target.kind == "void"):
            self.warnings.append(mismatch)
            return None
        if a.kind == "array" and None not in (a.count, b.count) and a.count != b.count:
            return mismatch
        if a.kind in ("pointer", "reference", "array"):
            return self._types(what, a.target, b.target, shown)
        if a.kind == "function":
            return self._functions(f" of {what}", a, b)
        if a.kind == "scalar":
            return None if a.dtype == b.dtype and ("128" not in a.name or a.name == b.name) else mismatch
        if a.passed_by_address != b.passed_by_address:
            ours, theirs = ("a copy constructor or destructor" if t.passed_by_address else "neither" for t in (a, b))
            return f"{self._is(plain_name(a.name), ours, theirs, verb='has')}, so {what} is passed in two ways"
        if a.kind == "void" or (a, b) in self._seen:
            return None
        self._seen.add((a, b))
        found = self._enums(a, b) if a.kind == "enum" else self._records(a, b)
        return found and f"in {what}, {found}"

    def _enums(self, a: CType, b: CType) -> str | None:
        name, theirs = plain_name(a.name), dict(b.enumerators)
        if a.size != b.size:
            return self._is(f"the size of {name}", a.size, b.size)
        if {a.is_signed, b.is_signed} == {True, False}:
            return self._is(name, *("signed" if side.is_signed else "unsigned" for side in (a, b)))
        changed = ((key, value) for key, value in a.enumerators if theirs.get(key, value) != value)
        return next((self._is(f"{name}::{key}", value, theirs[key]) for key, value in changed), None)

    def _records(self, a: CType, b: CType) -> str | None:
        name = plain_name(a.name) or "an unnamed struct"
        their_positions = {member.name: index for index, member in enumerate(b.fields)}
        their_fields = b.fields
        if a.kind == "union" and their_positions.keys() == {member.name for member in a.fields}:
            their_fields = tuple(b.fields[their_positions[member.name]] for member in a.fields)  # order means nothing
        for index, (ours, theirs) in enumerate(zip(a.fields, their_fields, strict=False)):
            our_names = (member.name for member in a.fields)
            # A member that was only renamed keeps its meaning; one that moved does not.
            if ours.name != theirs.name and (ours.name in their_positions or theirs.name in our_names):
                return self._is(f"member {index + 1} of {name}", ours.name, theirs.name)
            if found := self._types(f"{name}::{ours.name}", ours.type, theirs.type):
                return found
            if (ours.offset, ours.bits) != (theirs.offset, theirs.bits):
                return self._is(f"{name}::{ours.name}", _position(ours), _position(theirs))
        if len(a.fields) != len(b.fields):
            here, there = (f"{len(side.fields)} members ({side.size} bytes)" for side in (a, b))
            return self._is(name, here, there, verb="has")
        if a.size != b.size:
            return self._is(f"the size of {name}", a.size, b.size)
        if a.alignment_is_exact and b.alignment_is_exact and a.alignment != b.alignment:
            return self._is(f"the alignment of {name}", a.alignment, b.alignment)
        return None


def _position(member: Member) -> str:
    place = f"at byte {member.offset}"
    return f"{member.bits[1]} bits from bit {member.bits[0]} {place}" if member.bits else place
