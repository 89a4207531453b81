"""Reads the options meant for nvcc's host compiler. It also preprocesses device code, so some of them reach that."""

from __future__ import annotations

import platform
import re
from collections.abc import Iterable, Iterator, Sequence

from rtcx_lab.cxx.directives import directives
from rtcx_lab.errors import CompileError

_WITH_A_VALUE = {
    "-D": "define-macro",
    "-U": "undefine-macro",
    "-I": "include-path",
    "-isystem": "system-include",
    "-idirafter": "system-include",
    "-include": "pre-include",
}
_DROPPED_WITH_A_VALUE = ("-MF", "-MT", "-MQ", "-Xlinker", "--param", "-L", "-l")
_STANDARD = re.compile(r"--?std=(?:c|gnu)(\+\+\w\w)")
_MACROS = {"-fopenmp": "_OPENMP=201511", "-ffast-math": "__FAST_MATH__=1", "-Ofast": "__FAST_MATH__=1"}
_USUAL_CHAR = "unsigned" if platform.machine() == "aarch64" else "signed"
# -Wp, would pass on any option of the preprocessor.
_HARMLESS = re.compile(
    rf"""-(W(?!p,)[\w=,+./$:@-]*|w|pedantic(-errors)?|O[0-9sgz]?|g[\w=-]*|pg?|pipe|pthread|v|M[MP]?D?|m64|mtune=.*
    |mcmodel=.*|m(no-)?omit-leaf-frame-pointer|[lL].+|shared|static[\w+-]*|rdynamic|(no-)?pie|-coverage|f{_USUAL_CHAR}-char
    |f(no-)?(pic|PIC|pie|PIE|plt|lto|common|rtti|exceptions|permissive|openmp-simd|strict-aliasing|omit-frame-pointer
      |(function|data)-sections|(asynchronous-)?unwind-tables|semantic-interposition|math-errno|trapping-math
      |unroll-loops|fat-lto-objects|gnu-unique|threadsafe-statics|test-coverage|cf-protection|fp-contract|max-errors
      |message-length|(debug|file)-prefix-map|(visibility|diagnostics|stack|sanitize|profile|template|inline|tree)[\w-]*
    )(=.*)?)""",
    re.VERBOSE,
)
_PROCESSOR = re.compile(r"-m(arch=.+|cpu=.+|(no-)?(s?sse|avx|amx|fma|f16c|bmi|popcnt|lzcnt|aes|pclmul|cx16)[\w.-]*)")
# These reach device code only through the macros that they define, which nearly no source tests.
_SET_MACROS = {
    _PROCESSOR: r"__(S?SSE[34]|AVX|AMX|FMA|F16C|BMI|POPCNT|LZCNT|AES|PCLMUL|ARM_FEATURE)\w*",
    re.compile(r"-O([1-9sgz]|fast)?"): r"__OPTIMIZE(_SIZE)?__",
    re.compile(r"-pthread|-fopenmp"): r"_REENTRANT",
    re.compile(r"-fsanitize=.*"): r"__SANITIZE_\w+",
}


def is_host_option(word: str) -> bool:
    """Whether the word is a known host compiler option. Build tools pass these to nvcc without `-Xcompiler`."""
    return bool(word in _MACROS or _HARMLESS.fullmatch(word) or _PROCESSOR.fullmatch(word))


def read_host_options(words: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yields the options that affect device code, under nvcc's long names. Raises ValueError if NVRTC lacks one."""
    rest = iter(words)
    for word in rest:
        if flag := next((flag for flag in _WITH_A_VALUE if word.startswith(flag)), None):
            yield _WITH_A_VALUE[flag], word.removeprefix(flag) or next(rest, "")
        elif word in _DROPPED_WITH_A_VALUE:
            next(rest, None)
        elif standard := _STANDARD.fullmatch(word):
            yield "std", f"c{standard[1]}"
        elif word in _MACROS:
            yield "define-macro", _MACROS[word]
        elif not is_host_option(word):
            raise ValueError(
                f"The host compiler's option {word} can change device code under nvcc, and NVRTC has no such option. "
                "Leave it out if the source does not depend on it."
            )
        if any(option.fullmatch(word) for option in _SET_MACROS):
            yield "compiler-options", word


def check_host_macros(words: Sequence[str], texts: Iterable[str]) -> None:
    """Raises if a text tests a macro that one of these host options defines under nvcc, and nothing defines here."""
    tested = [
        (word, re.compile(rf"\b(?:{macros})\b"))
        for word in words
        for option, macros in _SET_MACROS.items()
        if option.fullmatch(word)
    ]
    for text in texts if tested else ():
        for word, macros in tested:
            lines = directives(text) if macros.search(text) else ()
            if found := next(filter(None, (macros.search(line.argument) for line in lines)), None):
                raise CompileError(
                    f"The source tests {found[0]}, which {word} can define under nvcc, but not here. "
                    f"Leave {word} out, and pass -D{found[0]} if the source should see it."
                )
