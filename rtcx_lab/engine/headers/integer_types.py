"""Writes <stdint.h> and <limits.h> as they are on 64-bit Linux. libcu++ has other types under the same names."""

from __future__ import annotations

import functools
import platform
from collections.abc import Iterator, Mapping
from typing import NamedTuple

STDINT, LIMITS = "rtcx/stdint.h", "rtcx/limits.h"


class Integer(NamedTuple):
    spelling: str
    bits: int
    suffix: str

    @property
    def largest(self) -> str:
        return f"{2 ** (self.bits - 1) - 1}{self.suffix}"

    @property
    def smallest(self) -> str:
        return f"(-{self.largest} - 1)"

    @property
    def unsigned_suffix(self) -> str:
        return f"U{self.suffix}" if self.bits >= 32 else ""

    @property
    def unsigned_largest(self) -> str:
        return f"{2**self.bits - 1}{self.unsigned_suffix}"


CHAR, SHORT, INT = Integer("char", 8, ""), Integer("short", 16, ""), Integer("int", 32, "")
LONG, LONG_LONG = Integer("long", 64, "L"), Integer("long long", 64, "LL")
IS_ARM = platform.machine() == "aarch64"


def sized_integers(wide: Integer) -> Iterator[tuple[str, Integer]]:
    """Each name between `int` and `_t`, with its type. `wide` has 64 bits."""
    for integer in (CHAR, SHORT, INT, wide):
        yield f"{integer.bits}", integer
        yield f"_least{integer.bits}", integer
        yield f"_fast{integer.bits}", CHAR if integer is CHAR else wide
    yield from (("ptr", wide), ("max", wide))


@functools.cache
def stdint_types(wide: Integer) -> dict[str, str]:
    return {
        f"{prefix}int{name}_t": f"{sign} {integer.spelling}"
        for name, integer in sized_integers(wide)
        for prefix, sign in (("", "signed"), ("u", "unsigned"))
    }


@functools.cache
def stdint_macros(wide: Integer) -> dict[str, str]:
    """By name and parameters. With the formats of <inttypes.h>."""
    macros = {"SIZE_MAX": LONG.unsigned_largest, "PTRDIFF_MIN": LONG.smallest, "PTRDIFF_MAX": LONG.largest}
    for name, integer in sized_integers(wide):
        stem = f"INT{name.upper()}"
        macros |= {f"{stem}_MIN": integer.smallest, f"{stem}_MAX": integer.largest}
        macros[f"U{stem}_MAX"] = integer.unsigned_largest
        if name.isdigit() or name == "max":
            macros |= {f"{stem}_C(n)": pasted(integer.suffix), f"U{stem}_C(n)": pasted(integer.unsigned_suffix)}
        if "_" not in name:
            macros |= {f"PRI{form}{name.upper()}": f'"{integer.suffix.lower()}{form}"' for form in "diouxX"}
    return macros


@functools.cache
def limits_macros() -> dict[str, str]:
    macros = {"CHAR_BIT": "8", "CHAR_WIDTH": "8", "MB_LEN_MAX": "16"}
    macros |= {"CHAR_MIN": "0", "CHAR_MAX": "255"} if IS_ARM else {"CHAR_MIN": CHAR.smallest, "CHAR_MAX": CHAR.largest}
    for stem, integer in {"SCHAR": CHAR, "SHRT": SHORT, "INT": INT, "LONG": LONG, "LLONG": LONG_LONG}.items():
        unsigned = "UCHAR" if integer is CHAR else f"U{stem}"
        macros |= {f"{stem}_MIN": integer.smallest, f"{stem}_MAX": integer.largest}
        macros[f"{unsigned}_MAX"] = integer.unsigned_largest
        macros[f"{stem}_WIDTH"] = macros[f"{unsigned}_WIDTH"] = str(integer.bits)
    return macros


@functools.cache
def integer_headers(wide: Integer) -> dict[str, str]:
    types = stdint_types(wide)
    typedefs = "".join(f"typedef {spelling} {name};\n" for name, spelling in types.items())
    in_std = "".join(f"using ::{name}; " for name in types)
    macros = _defines(stdint_macros(wide))
    return {
        STDINT: f'#pragma once\n{typedefs}extern "C++" {{ namespace std {{ {in_std}}} }}\n{macros}',
        LIMITS: f"#pragma once\n{_defines(limits_macros())}",
    }


def pasted(suffix: str) -> str:
    return f"n##{suffix}" if suffix else "n"


def _defines(macros: Mapping[str, str]) -> str:
    return "".join(
        f"#ifndef {name.partition('(')[0]}\n#define {name} {value}\n#endif\n" for name, value in macros.items()
    )
