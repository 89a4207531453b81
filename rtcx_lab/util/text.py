"""Turns source files, however they were saved, into the text that the compiler sees."""

import codecs
import json
import os

from rtcx_lab.errors import CompileError

MAX_SOURCE_BYTES = 16 * 2**20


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
    """Decode UTF-8, UTF-16 or UTF-32, without the byte-order mark. Anything else is read as Windows-1252.

    A statistical detector is no use here: on a short source it can take UTF-8 for Windows-1252.
    """
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        return data.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")


def normalize(text: str) -> str:
    """Drop a leading byte-order mark, and end every line with a line feed."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def clean_source(text: str, name: str) -> str:
    """Return the text normalized. Raise `CompileError` if it is too large or is not text."""
    _check_size(len(text), name)
    try:
        _check_size(len(text.encode()), name)
    except UnicodeEncodeError as error:
        raise _bad_character(text, error.start, name, "half of a surrogate pair") from None
    text = normalize(text)
    # The compiler would take a NUL for the end of the source, and say nothing.
    if "\0" in text:
        raise _bad_character(text, text.index("\0"), name, "a NUL character")
    return text


def header_text(name: str, text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"headers maps names to text, but {name!r} has a {type(text).__name__}.")
    return clean_source(text, name)


def _check_size(size: int, name: str) -> None:
    if size > MAX_SOURCE_BYTES:
        raise CompileError(f"{name} is larger than the limit of 16 MiB for one source. Split it into fragments.")


def _bad_character(text: str, index: int, name: str, what: str) -> CompileError:
    line = text.count("\n", 0, index) + 1
    return CompileError(f"{name} is not source text: line {line} holds {what}.")
