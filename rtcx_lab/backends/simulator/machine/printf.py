"""C's `printf`, over arguments in simulated memory."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable
from typing import Any

from rtcx_lab.backends.simulator.machine.types import align

_CONVERSION = re.compile(rb"%([-+ #0]*)(\*|[0-9]*)(?:\.(\*|[0-9]*))?(hh|h|ll|l|z|j|t|L)?([diouxXcspfFeEgGaA%])")
_INTEGER_BITS = {"": 32, "hh": 8, "h": 16}
MOST_OUTPUT_BYTES = 32 << 20
"""The limit on what a launch prints, so that an endless loop cannot fill memory."""
_WIDEST_FIELD = 1 << 16


def output_text(output: bytearray) -> str:
    note = f"\n[output stopped after {MOST_OUTPUT_BYTES >> 20} MiB]\n" if len(output) > MOST_OUTPUT_BYTES else ""
    return output.decode(errors="replace") + note


def format_message(
    template: bytes, argument_bytes: Callable[[int, int], bytes], string_at: Callable[[int], bytes]
) -> tuple[bytes, int]:
    """Returns the text and the number of arguments used. `argument_bytes` takes an offset and a size."""
    end = count = 0

    def take(code: str) -> Any:
        nonlocal end, count
        size = struct.calcsize(code)
        end = align(end, size) + size
        count += 1
        return struct.unpack(code, argument_bytes(end - size, size))[0]

    def convert(match: re.Match[bytes]) -> bytes:
        flags, width_text, digits, length, letter = (part.decode() for part in match.groups(b""))
        if letter == "%":
            return b"%"
        width = take("<i") if width_text == "*" else int(width_text or 0)
        precision = -1 if match[3] is None else take("<i") if digits == "*" else int(digits or 0)
        precision = min(precision, _WIDEST_FIELD)
        prefix, may_zero_fill = "", False
        if letter == "c":
            body = bytes([take("<i") & 0xFF])
        elif letter == "s":
            address = take("<q")
            body = string_at(address)[: precision if precision >= 0 else None] if address else b"(null)"
        elif letter == "p":
            address = take("<Q")
            body = f"{address:#x}".encode() if address else b"(nil)"
        elif letter in "diouxX":
            bits = _INTEGER_BITS.get(length, 64)
            prefix, text = _integer(take("<Q" if bits == 64 else "<I"), bits, letter, flags, precision)
            body, may_zero_fill = text.encode(), precision < 0
        else:
            value = take("<d")
            prefix, text = _float(value, letter, flags, precision)
            body, may_zero_fill = text.encode(), math.isfinite(value)
        room = min(abs(width), _WIDEST_FIELD)
        if "-" in flags or width < 0:
            return (prefix.encode() + body).ljust(room)
        if "0" in flags and may_zero_fill:
            body = body.rjust(room - len(prefix), b"0")
        return (prefix.encode() + body).rjust(room)

    return _CONVERSION.sub(convert, template), count


def _sign(is_negative: bool, flags: str) -> str:
    return "-" if is_negative else "+" if "+" in flags else " " if " " in flags else ""


def _integer(raw: int, bits: int, letter: str, flags: str, precision: int) -> tuple[str, str]:
    value = raw % (1 << bits)
    prefix = ""
    if letter in "di":
        is_negative = bool(value >> (bits - 1))
        prefix, value = _sign(is_negative, flags), (1 << bits) - value if is_negative else value
    digits = format(value, letter if letter in "oxX" else "d") if value or precision else ""
    digits = digits.zfill(precision)
    if "#" in flags and letter in "xX" and value:
        prefix = "0" + letter
    elif "#" in flags and letter == "o" and not digits.startswith("0"):
        digits = "0" + digits
    return prefix, digits


def _float(value: float, letter: str, flags: str, precision: int) -> tuple[str, str]:
    prefix = _sign(math.copysign(1, value) < 0, flags)
    if letter in "aA" and math.isfinite(value):
        prefix, text = prefix + "0x", _hexadecimal(abs(value), precision)
    else:
        style = "f" if letter in "aA" else letter.lower()
        text = f"%{'#' * ('#' in flags)}.{6 if precision < 0 else precision}{style}" % abs(value)
    return (prefix.upper(), text.upper()) if letter.isupper() else (prefix, text)


def _hexadecimal(value: float, precision: int) -> str:
    mantissa, exponent = value.hex()[2:].split("p")
    whole, fraction = mantissa.split(".")
    if precision < 0:
        fraction = fraction.rstrip("0")
    elif precision < len(fraction):
        rounded = round(int(whole + fraction, 16) / 16 ** (len(fraction) - precision))
        digits = f"{rounded:0{precision + 1}x}"
        whole, fraction = digits[0], digits[1:]
    fraction = fraction.ljust(precision, "0")
    return f"{whole}{'.' if fraction else ''}{fraction}p{exponent}"
