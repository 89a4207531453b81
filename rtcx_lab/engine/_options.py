"""Reads options as nvcc spells them, and says what each means to NVRTC and to nvJitLink."""

from __future__ import annotations

import difflib
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from rtcx_lab.errors import CompileError, LinkError


@dataclass(frozen=True)
class _Option:
    long: str
    short: str
    takes: Literal["nothing", "switch", "value", "values"] = "nothing"
    """A switch is true, or `=true` or `=false`. Only `values` can be given more than once."""
    stage: Literal["compile", "link", "both", "host"] = "compile"
    """`host` options concern nvcc's host compiler, or are always on here: they are accepted and dropped."""
    pattern: str = r".+"
    example: str = ""


_COUNT = r"[0-9]{1,4}"
_TABLE = (
    _Option("gpu-architecture", "arch", "value", "both"),
    _Option("define-macro", "D", "values"),
    _Option("undefine-macro", "U", "values"),
    _Option("include-path", "I", "values"),
    _Option("pre-include", "include", "values"),
    _Option("std", "std", "value", pattern=r"c\+\+(03|11|14|17|20|23)", example="c++17"),
    _Option("relocatable-device-code", "rdc", "switch"),
    _Option("device-c", "dc"),
    _Option("dlink-time-opt", "dlto", stage="host"),
    _Option("device-debug", "G", stage="both"),
    _Option("dopt", "dopt", "value", pattern="on", example="on"),
    _Option("generate-line-info", "lineinfo", "switch", "both"),
    _Option("use_fast_math", "use_fast_math", stage="both"),
    _Option("fmad", "fmad", "switch", "both"),
    _Option("ftz", "ftz", "switch", "both"),
    _Option("prec-div", "prec-div", "switch", "both"),
    _Option("prec-sqrt", "prec-sqrt", "switch", "both"),
    _Option("maxrregcount", "maxrregcount", "value", "both", _COUNT, "32"),
    _Option("ptxas-options", "Xptxas", "values", "both"),
    _Option("jump-table-density", "jtd", "value", "both", _COUNT, "50"),
    _Option("split-compile", "split-compile", "value", "both", _COUNT, "4"),
    _Option("extra-device-vectorization", "extra-device-vectorization"),
    _Option("device-stack-protector", "device-stack-protector", "switch"),
    _Option("device-as-default-execution-space", "default-device"),
    _Option("device-int128", "device-int128"),
    _Option("device-float128", "device-float128"),
    _Option("restrict", "restrict"),
    _Option("disable-warnings", "w"),
    _Option("diag-error", "diag-error", "values"),
    _Option("diag-suppress", "diag-suppress", "values"),
    _Option("diag-warn", "diag-warn", "values"),
    _Option("optimize", "O", "value", "host", "[0-3]", "3"),
    _Option("debug", "g", stage="host"),
    _Option("compiler-options", "Xcompiler", "values", "host"),
    _Option("expt-relaxed-constexpr", "expt-relaxed-constexpr", stage="host"),
    _Option("extended-lambda", "extended-lambda", stage="host"),
    _Option("expt-extended-lambda", "expt-extended-lambda", stage="host"),
    _Option("minimal", "minimal", stage="host"),
    _Option("link-time-opt", "lto", stage="host"),
)
_BY_NAME = {name: option for option in _TABLE for name in (option.long, option.short)}
_BY_NAME["fma"] = _BY_NAME["fmad"]  # nvJitLink's spelling
_ATTACHED = re.compile(r"-([DUIO])(?!=)(.+)", re.DOTALL)
_NAMED = re.compile(r"--?([\w-]+)(?:(?:=|\s+)(.*))?", re.DOTALL)
# The other surrogates are how Python holds the bytes of a path or a command line that is not UTF-8.
_HALF_A_PAIR = re.compile("[\ud800-\udc7f\udd00-\udfff]")
_SWITCH = {"true": "true", "1": "true", "false": "false", "0": "false"}
_FAST_MATH = {"ftz": "true", "prec-div": "false", "prec-sqrt": "false", "fmad": "true"}


@dataclass(frozen=True)
class Options:
    """Checked options under their long names, in the order given. A flag's value is empty."""

    items: tuple[tuple[str, str], ...] = ()

    def get(self, name: str) -> str | None:
        return next((value for key, value in reversed(self.items) if key == name), None)

    def all(self, name: str) -> list[str]:
        return [value for key, value in self.items if key == name]

    def has(self, name: str) -> bool:
        return self.get(name) is not None

    def without(self, *names: str) -> Options:
        return Options(tuple(item for item in self.items if item[0] not in names))

    def plus(self, name: str, value: str = "") -> Options:
        return Options((*self.items, (name, value)))

    def flags(self) -> list[str]:
        return [f"--{name}={value}" if value else f"--{name}" for name, value in self.items]


def parse_options(words: str | Iterable[str], stage: Literal["compile", "link"]) -> Options:
    error = CompileError if stage == "compile" else LinkError
    try:
        items = list(_read(iter(shlex.split(words) if isinstance(words, str) else words), stage))
    except ValueError as cause:
        raise error(str(cause)) from None
    given = {name for name, _ in items}
    if "use_fast_math" in given:
        items += [item for item in _FAST_MATH.items() if item[0] not in given]
    if "device-c" in given:
        items.append(("relocatable-device-code", "true"))
    # The last of a repeated option wins, as in nvcc; NVRTC would warn or refuse.
    last = {name: index for index, (name, _) in enumerate(items)}
    kept = (item for i, item in enumerate(items) if _BY_NAME[item[0]].takes == "values" or last[item[0]] == i)
    return Options(tuple(kept)).without("device-c")


def without_forced_inlining(options: Options) -> Options:
    """A debug compile with these inlines nothing."""
    return options.plus("define-macro", "always_inline=unused").plus("define-macro", "__always_inline__=unused")


def takes_next_word(word: str) -> bool:
    """Whether this is an option whose value is the word after it."""
    named = _NAMED.fullmatch(word)
    option = _BY_NAME.get(named[1]) if named and named[2] is None else None
    return option is not None and option.takes in ("value", "values")


def option_spellings(stage: Literal["compile", "link"]) -> list[str]:
    return [f"-{option.short}" for option in _TABLE if option.stage in (stage, "both")]


def _read(words: Iterator[str], stage: str) -> Iterator[tuple[str, str]]:
    for word in words:
        if not isinstance(word, str):
            raise ValueError(f"An option is a string such as '-std=c++20', not {word!r}.")
        option, value = _find(word.strip())
        if option.stage not in (stage, "both", "host"):
            raise ValueError(f"{word} is a compiler option: give it to the fragment, not to the link.")
        if value is None and option.takes in ("value", "values"):
            value = next(words, None)
        value = _checked_value(option, value, word)
        if option.stage != "host":
            yield option.long, value


def _find(word: str) -> tuple[_Option, str | None]:
    named = _NAMED.fullmatch(word)
    if named and named[1] in _BY_NAME:
        return _BY_NAME[named[1]], named[2]
    if attached := _ATTACHED.fullmatch(word):
        return _BY_NAME[attached[1]], attached[2]
    name = named[1] if named else word
    if name in ("gencode", "generate-code", "code"):
        raise ValueError(f"The option {word} is not supported: name one target, as in -arch=sm_90.")
    close = difflib.get_close_matches(name[:40], _BY_NAME, 1)
    raise ValueError(f"Unknown option {word}" + (f": did you mean -{close[0]}?" if close else "."))


def _checked_value(option: _Option, value: str | None, word: str) -> str:
    if option.takes == "nothing":
        if value is not None:
            raise ValueError(f"The option -{option.short} takes no value, but was given as {word}.")
        return ""
    if option.takes == "switch":
        if (switch := _SWITCH.get("true" if value is None else value.lower())) is None:
            raise ValueError(f"The option -{option.short} takes true or false, not {value!r}.")
        return switch
    if not isinstance(value, str) or not value:
        raise ValueError(f"The option -{option.short} needs a value.")
    if _HALF_A_PAIR.search(value):
        raise ValueError(f"The option -{option.short} takes text, and {value!r} holds half of a surrogate pair.")
    if "\0" in value or not re.fullmatch(option.pattern, value):
        hint = f"a value such as {option.example}" if option.example else "one line of text"
        raise ValueError(f"The option -{option.short} takes {hint}, not {value!r}.")
    return value
