"""What kind of work each PTX and SASS instruction does, and a line that explains it."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from rtcx_lab.formats.rows import Row

Language = Literal["ptx", "sass"]

_PTX_TYPES = {"f64": "double", "f32": "float", **dict.fromkeys(("f16", "f16x2", "bf16", "bf16x2"), "half")}


class Opcode(NamedTuple):
    category: str
    meaning: str


@functools.lru_cache(maxsize=4096)
def describe(language: Language, mnemonic: str) -> Opcode:
    """Looks up an instruction. An entry such as `ld.global` matches every `ld` with that modifier."""
    table = _table(language)
    opcode, *modifiers = (part.partition("::")[0] for part in mnemonic.split("."))
    found = next((table[key] for key in (*(f"{opcode}.{m}" for m in modifiers), opcode) if key in table), None)
    if found is None and language == "sass" and opcode.endswith("32I"):
        return describe(language, mnemonic.replace("32I", "", 1))
    if found is None and language == "sass" and opcode.startswith("U") and opcode[1:] in table:
        plain = describe(language, mnemonic[1:])
        return Opcode("uniform", f"Once for the whole warp, on uniform registers: {_lowered(plain.meaning)}")
    if found is not None and found.category == "arithmetic":
        return found._replace(category=next((_PTX_TYPES[m] for m in modifiers if m in _PTX_TYPES), "integer"))
    return found or Opcode("other", "")


def instruction_mix(language: Language, rows: Iterable[Row]) -> dict[str, Counter[str]]:
    """How often each opcode stands in a listing, by category, the commonest first."""
    mix: dict[str, Counter[str]] = {}
    # ptxas loads constants with `HFMA2 R0, -RZ, RZ, ...`, in code that has no halves.
    kinds = Counter((row.mnemonic, ", -RZ, RZ, " in row.text) for row in rows if row.kind == "instruction")
    for (mnemonic, times_zero), count in kinds.items():
        opcode = mnemonic.partition(".")[0]
        category = "move" if opcode == "HFMA2" and times_zero else describe(language, mnemonic).category
        mix.setdefault(category, Counter())[opcode] += count
    return dict(sorted(mix.items(), key=lambda item: (-item[1].total(), item[0])))


def _lowered(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]


@functools.cache
def _table(language: Language) -> dict[str, Opcode]:
    table, category = {}, ""
    for line in Path(__file__).with_name(f"{language}_opcodes.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            category = line.strip("[]")
        elif line and not line.startswith("#"):
            names, _, meaning = line.partition(": ")
            table.update(dict.fromkeys(names.split(), Opcode(category, meaning)))
    return table
