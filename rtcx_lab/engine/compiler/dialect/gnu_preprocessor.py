"""Respells the literals and pragmas that GCC's preprocessor reads one way and NVRTC's another."""

from __future__ import annotations

import re
from collections.abc import Collection

from rtcx_lab.cxx.directives import directives, macro_name
from rtcx_lab.cxx.editing import edited
from rtcx_lab.cxx.index import view
from rtcx_lab.cxx.lexer import LEXEMES

_ODD_ESCAPE = re.compile(r"\\[eEuU]")
_ESCAPE = re.compile(r"\\(?:[eE]|u[0-9A-Fa-f]{4}|U00(?:0[0-9A-Fa-f]|10)[0-9A-Fa-f]{4}|.)|[^\0-\x7f]", re.DOTALL)
_PREFIX = re.compile(r"\b(?:[LuU]|u8)$")
_STACKING = re.compile(r'(push|pop)_macro\s*\(\s*"(\w+)"\s*\)')
_NAMED_PACKING = re.compile(r"(pack\s*\(\s*(?:push|pop)\s*,\s*)(?=[A-Za-z_])")
# NVRTC would warn of each, and a header that has a warning is not precompiled.
_FOR_THE_HOST = re.compile(r"GCC\s+(?:diagnostic|system_header|visibility|\w+_options|optimize|target|ivdep)\b")
_DIAGNOSTIC_OPERATOR = re.compile(r'\b_Pragma *\( *"GCC diagnostic(?:[^"\\\n]|\\.)*" *\)')
_STACK_HEADER = re.compile(r'#include "__rtcx_(?:push|pop)_macro/(\w+)"')
_MAY_NEED_RESPELLING = re.compile(r'"[A-Z]|"__|__extension__|<%|\w\\\n\w')
# To GCC a macro straight after a string, as in `extern "C"__global__` or `"%"PRId64`, is no literal's suffix.
_RESPELT = re.compile(
    rf"(?:{LEXEMES.pattern})(?P<macro>(?<=[^\"]\")(?=__|[A-Z]))? | (?P<extension>\b__extension__\b)"
    r"| (?P<digraph><%|%>) | (?P<split>\b\w+(?:\\\n\w+)+)",
    LEXEMES.flags,
)


@view()
def with_plain_tokens(text: str) -> str:
    """Removes `__extension__`, digraph braces and line breaks inside names, and parts a macro from a string."""

    def respelling(match: re.Match[str]) -> str:
        if match["extension"]:
            return " " * len(match[0])
        if match["digraph"]:
            return "{ " if match[0] == "<%" else " }"
        if match["split"]:
            return match[0].replace("\\\n", "") + "\\\n" * match[0].count("\n")
        return match[0] if match["macro"] is None else f"{match[0]} "

    return _RESPELT.sub(respelling, text) if _MAY_NEED_RESPELLING.search(text) else text


@view()
def respelt(text: str) -> str:
    """Respells a text's literals and pragmas for NVRTC. Every line keeps its number."""
    if not text.isascii() or _ODD_ESCAPE.search(text):
        text = LEXEMES.sub(_literal, text)
    if not any(word in text for word in ("_macro", "GCC ", "pack")):
        return text
    text = _DIAGNOSTIC_OPERATOR.sub("", text)
    pragmas = ((one.start, one.end, _pragma(one.argument)) for one in directives(text) if one.name == "pragma")
    return edited(text, [(start, end, new + "\n" * text.count("\n", start, end)) for start, end, new in pragmas if new])


def macro_stack_headers(texts: Collection[str], earlier: Collection[str]) -> dict[str, str]:
    """What takes the place of `#pragma push_macro` and `pop_macro`. `earlier` are the definitions before any file.

    A macro's value cannot be saved, so it is restored only if there is one definition that it can have had.
    """
    names = {name for text in texts if "_macro/" in text for name in _STACK_HEADER.findall(text)}
    if not names:
        return {}
    outer = {name: {line for line in earlier if macro_name(line) == name} for name in names}
    touched: set[str] = set()
    depth = dict.fromkeys(names, 0)
    for directive in (one for text in texts for one in directives(text)):
        if stacked := re.fullmatch(r'"__rtcx_(push|pop)_macro/(\w+)"', directive.argument):
            depth[stacked[2]] = max(0, depth[stacked[2]] + (1 if stacked[1] == "push" else -1))
        elif directive.name in ("define", "undef") and (name := macro_name(directive.argument)) in names:
            touched.add(name)
            if directive.name == "define" and not depth[name]:
                outer[name].add(" ".join(directive.argument.split()))
    headers: dict[str, str] = {}
    for name in names:
        push, pop = _stack(name, outer[name]) if name in touched else ("", "")
        headers |= {f"__rtcx_push_macro/{name}": push, f"__rtcx_pop_macro/{name}": pop}
    return headers


def _stack(name: str, definitions: set[str]) -> tuple[str, str]:
    pushed, was_defined = f"__RTCX_PUSHED_{name}", f"__RTCX_WAS_DEFINED_{name}"
    refusal = f"#error NVRTC has no push_macro, and {name} could have more than one value here: use undef and define\n"
    restored = "".join(f"#define {line}\n" for line in definitions) if len(definitions) == 1 else refusal
    return (
        f"#ifdef {pushed}\n{refusal}#endif\n#define {pushed}\n#ifdef {name}\n#define {was_defined}\n#endif\n",
        f"#ifdef {pushed}\n#undef {pushed}\n#undef {name}\n#endif\n"
        f"#ifdef {was_defined}\n#undef {was_defined}\n{restored}#endif\n",
    )


def _pragma(argument: str) -> str | None:
    if stacking := _STACKING.fullmatch(argument):
        return f'#include "__rtcx_{stacking[1]}_macro/{stacking[2]}"'
    if error := re.fullmatch(r"GCC\s+error\s+(.*)", argument):
        return f"#error {error[1]}"
    if _FOR_THE_HOST.match(argument):
        return "#pragma nv_diag_default 1"  # one that does nothing
    # To GCC this word names an entry of the stack, even if it is a macro.
    return "#pragma " + _NAMED_PACKING.sub(r"\1__rtcx_", argument) if _NAMED_PACKING.match(argument) else None


def _literal(lexeme: re.Match[str]) -> str:
    """Respells a literal's escapes: NVRTC takes each byte of a source for a character, and has no `\\e`."""
    if lexeme.lastgroup not in ("string", "char"):
        return lexeme[0]
    start = lexeme.start()
    before = lexeme.string[max(0, start - 12) : start]
    if before.rstrip().endswith("include"):
        return lexeme[0]
    is_encoded = _PREFIX.search(before) is not None

    def character(match: re.Match[str]) -> str:
        spelled = match[0]
        if spelled in ("\\e", "\\E"):
            return "\\033"
        if len(spelled) == 1 and is_encoded:
            return f"\\U{ord(spelled):08x}"
        if len(spelled) > 2 and not is_encoded:
            return "".join(f"\\{byte:03o}" for byte in chr(int(spelled[2:], 16)).encode(errors="replace"))
        return spelled

    return _ESCAPE.sub(character, lexeme[0])
