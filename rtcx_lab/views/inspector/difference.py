"""The data of the difference between two builds."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from operator import attrgetter
from typing import Any, NamedTuple

from rtcx_lab.errors import RtcxError
from rtcx_lab.formats.cubin_data import attribute_lines
from rtcx_lab.formats.opcodes import Language
from rtcx_lab.views.inspector.build import Build, Entry
from rtcx_lab.views.inspector.colouring import PLAIN, coloured_source
from rtcx_lab.views.inspector.listing import coloured_rows
from rtcx_lab.views.inspector.resources import AMOUNTS, amount_text, amounts, mixes
from rtcx_lab.views.inspector.sources import File

SAME, CHANGED, REMOVED, ADDED, HEADING = "=", "~", "-", "+", "#"
_DATA_HEADING = "Constants and attributes"
_GUTTERS = {"ptx": "d", "sass": "04x"}
_Aligned = tuple[str, str | None, str, str | None, str]
"""A mark, then the coloured text and the gutter of each side."""
Pair = tuple[int | None, int | None]
"""A line's index before and after. One side is None where a line was added or removed."""

_NUMBERED = re.compile(r"(?<![\w.$%])(U?[RP]|B|%(?:rd|rs|rq|fd|hh|[rfph]))\d+\b")
_LABEL = re.compile(r"(\.L_x_|\$L__[A-Za-z]+|\$__internal_)\d+(?:_\d+)?")
_PARAMETER = re.compile(r"[\w$]+_(param_\d+)\b")


class _Side(NamedTuple):
    compared: Sequence[str]
    coloured: Sequence[str]
    gutter: Sequence[str]


def counterparts(before: Build, after: Build) -> dict[str, Entry]:
    """Map each label in `after` to a function in `before`: the same one, one of its name, or the only one left."""
    old, new, pairs = dict(before.entries), dict(after.entries), {}
    for key in (attrgetter("label", "identity"), attrgetter("identity"), attrgetter("name")):
        free = {key(entry): entry for entry in reversed(old.values())}
        for label, entry in list(new.items()):
            if partner := free.pop(key(entry), None):
                pairs[label] = old.pop(partner.label)
                del new[label]
    if len(old) == len(new) == 1:
        pairs[next(iter(new))] = next(iter(old.values()))
    return pairs


def changed_functions(before: Build, after: Build, pairs: Mapping[str, Entry]) -> dict[str, Any]:
    """List the kernels whose machine code changed, and the functions that only one build has."""
    paired = {old.label for old in pairs.values()}
    kernels = ((pairs[label], new) for label, new in after.entries.items() if label in pairs and new.kernel)
    return {
        "changed": [new.label for old, new in kernels if not have_same_code(old, new)],
        "added": [label for label in after.entries if label not in pairs],
        "removed": [label for label in before.entries if label not in paired],
    }


def have_same_code(old: Entry, new: Entry) -> bool:
    """Compare two kernels' machine code byte for byte, without disassembling it, and then the data that it reads."""
    if old.kernel is None or new.kernel is None:
        return False
    is_same = old.code.machine_code(old.symbol) == new.code.machine_code(new.symbol)
    return is_same and _changed_data(old, new, "sass") is None


def _changed_data(old: Entry, new: Entry, language: Language) -> list[list[str]] | None:
    """Return each side's constants, initial values and attributes, or None if they are equal."""
    # Finding which variables a kernel uses takes a link, and seldom does any variable differ.
    for used_only in (False, True):
        sides = [entry.code.data(language, entry.symbol, used_only) for entry in (old, new)]
        if old.kernel and new.kernel:
            sides = [attribute_lines(old.kernel.code) + sides[0], attribute_lines(new.kernel.code) + sides[1]]
        if sides[0] == sides[1]:
            return None
    return sides


def summary(old: Entry, new: Entry) -> dict[str, Any]:
    was, now = amounts(old), amounts(new)
    resources = [_change(name, was[name], now[name]) for name in AMOUNTS if old.kernel or new.kernel]
    data: dict[str, Any] = {"before": old.label, "after": new.label, "resources": resources}
    try:
        language, (before, after), problem = mixes(old, new)
    except RtcxError as error:
        return {**data, "mix": {"problem": str(error)}}
    totals = (sum(ops.total() for ops in mix.values()) for mix in (before, after))
    resources.append(_change(f"{language.upper()} instructions", *totals))
    rows = []
    for name in {**after, **before}:
        ops_before, ops_after = before.get(name, Counter()), after.get(name, Counter())
        moved = sorted({**ops_after, **ops_before}, key=lambda op: -abs(ops_after[op] - ops_before[op]))
        opcodes = [[op, ops_after[op] - ops_before[op]] for op in moved if ops_after[op] != ops_before[op]]
        rows.append({**_change(name, ops_before.total(), ops_after.total()), "opcodes": opcodes})
    return {**data, "mix": {"language": language, "rows": rows, "note": problem}}


def listing_changes(old: Entry, new: Entry, language: Language, normalise: bool) -> dict[str, Any]:
    sides, exact = [], []
    for entry in (old, new):
        rows = [row for row in entry.rows(language) if row.kind != "directive"]
        texts = [normalised(row.text) if normalise and row.kind != "function" else row.text for row in rows]
        positions = ("" if row.position is None else format(row.position, _GUTTERS[language]) for row in rows)
        sides.append(_Side(texts, coloured_rows(language, rows, texts), list(positions)))
        exact.append([row.text for row in rows])
    lines = _aligned_rows(*sides)
    if data := _changed_data(old, new, language):
        sides = [_Side(side, coloured_source(side), [""] * len(side)) for side in data]
        lines += [(HEADING, PLAIN + _DATA_HEADING, "", PLAIN + _DATA_HEADING, ""), *_aligned_rows(*sides)]
    return {**_columns(lines), "identical": exact[0] == exact[1] and not data}


def source_changes(before: Build, after: Build) -> dict[str, Any]:
    """Compare the two builds' sources. Files are paired by name, and the rest in order."""
    old, new = ([file for file, _ in build.sources.texts] for build in (before, after))
    if not old or not new:
        raise RtcxError(f"'{(after if old else before).name}' has no source to compare.")
    partners: dict[File, File] = {}
    for by_name in (True, False):
        for file in new:
            free = (item for item in old if item not in partners.values() and (item.name == file.name or not by_name))
            if file not in partners and (partner := next(free, None)):
                partners[file] = partner
    pairs = [*((partners.get(file), file) for file in new), *((f, None) for f in old if f not in partners.values())]
    rows = []
    for pair in pairs:
        sides = []
        for build, side in zip((before, after), pair, strict=True):
            lines = build.sources.lines(side) if side else []
            numbers = [str(number + side.above) for number in range(1, len(lines) + 1)] if side else []
            sides.append(_Side(lines, coloured_source(lines), numbers))
        if sides[0].compared != sides[1].compared:
            names = [PLAIN + side.short_name if side else None for side in pair]
            rows += [(HEADING, names[0], "", names[1], ""), *_aligned_rows(*sides)]
    return {**_columns(rows), "identical": not rows}


def _aligned_rows(old: _Side, new: _Side) -> list[_Aligned]:
    rows: list[_Aligned] = []
    for left, right in aligned(old.compared, new.compared):
        if left is None or right is None:
            mark = ADDED if left is None else REMOVED
        else:
            mark = SAME if old.compared[left] == new.compared[right] else CHANGED
        was: tuple[str | None, str] = (None, "") if left is None else (old.coloured[left], old.gutter[left])
        now: tuple[str | None, str] = (None, "") if right is None else (new.coloured[right], new.gutter[right])
        rows.append((mark, *was, *now))
    return rows


def _columns(rows: list[_Aligned]) -> dict[str, Any]:
    marks = "".join(row[0] for row in rows)
    names = ("before", "beforeGutter", "after", "afterGutter")
    columns = {name: [row[index] for row in rows] for index, name in enumerate(names, 1)}
    counts = {"changed": marks.count(CHANGED), "added": marks.count(ADDED), "removed": marks.count(REMOVED)}
    return {"marks": marks, **columns, "counts": counts}


def _change(name: str, before: int | None, after: int | None) -> dict[str, Any]:
    step = 0 if before is None or after is None else after - before
    verdict = "" if not step else "better" if (step > 0) == (name == "Best occupancy") else "worse"
    return {
        "name": name,
        "before": amount_text(name, before),
        "after": amount_text(name, after),
        "change": amount_text(name, step, "+").replace("-", "−") if step else "",  # noqa: RUF001
        "verdict": verdict,
    }


def normalised(text: str) -> str:
    """Replace the register and label numbers in a line of PTX or SASS with `#`. A small edit shifts them all."""
    text = _LABEL.sub(r"\1#", _NUMBERED.sub(r"\1#", text)).replace(".reuse", "")
    return _PARAMETER.sub(r"\1", text) if "_param_" in text else text


def aligned(before: Sequence[str], after: Sequence[str]) -> list[Pair]:
    """Pair the lines so that the fewest differ."""
    # difflib takes minutes on long listings, whose lines repeat.
    from rapidfuzz.distance import Levenshtein

    numbers: dict[str, int] = {}
    old, new = ([numbers.setdefault(line, len(numbers)) for line in side] for side in (before, after))
    steps = Levenshtein.opcodes(old, new, score_hint=64)
    return [
        pair
        for step in steps
        for pair in zip_longest(range(step.src_start, step.src_end), range(step.dest_start, step.dest_end))
    ]
