"""Turns source files, however they were saved, into the text that the compiler sees."""

import codecs
import os

from rtcx_lab.errors import CompileError

MAX_SOURCE_BYTES = 16 * 2**20

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Where Latin-1 has control codes, Windows has curly quotes and dashes.
_WINDOWS_1252 = {code: bytes([code]).decode("cp1252", "ignore") or chr(code) for code in range(0x80, 0xA0)}


def read_source(path: str | os.PathLike[str]) -> str:
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            data = file.read(MAX_SOURCE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise CompileError(f"Cannot read {name}: {getattr(error, 'strerror', error)}.") from None
    _check_size(len(data), name)
    return clean_source(decode(data), name)


def decode(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, "replace")
    # Without a mark, UTF-16 shows as a zero in every other byte of ASCII text.
    head = data[:256]
    for zeros, encoding in ((head[1::2], "utf-16-le"), (head[::2], "utf-16-be")):
        if zeros.count(0) * 2 > len(zeros):
            return data.decode(encoding, "replace")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.removeprefix(codecs.BOM_UTF8).decode("latin-1").translate(_WINDOWS_1252)


def clean_source(text: str, name: str) -> str:
    """Drops a byte-order mark and gives every line the same ending."""
    _check_size(len(text), name)
    try:
        _check_size(len(text.encode()), name)
    except UnicodeEncodeError as error:
        raise _bad_character(text, error.start, name, "half of a surrogate pair") from None
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    # The compiler would take a NUL for the end of the source, and say nothing.
    if "\0" in text:
        raise _bad_character(text, text.index("\0"), name, "a NUL character")
    return text


def _check_size(size: int, name: str) -> None:
    if size > MAX_SOURCE_BYTES:
        raise CompileError(f"{name} is larger than the limit of 16 MiB for one source. Split it into fragments.")


def _bad_character(text: str, index: int, name: str, what: str) -> CompileError:
    line = text.count("\n", 0, index) + 1
    return CompileError(f"{name} is not source text: line {line} holds {what}.")
