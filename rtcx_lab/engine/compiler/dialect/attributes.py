"""Respells GCC's attributes so that NVRTC does with them what nvcc does.

NVRTC ignores one that follows a class's closing brace, and it lets `aligned` lower an alignment.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Iterator

from rtcx_lab.cxx.directives import find_directives
from rtcx_lab.cxx.editing import Edit, edited
from rtcx_lab.cxx.index import view
from rtcx_lab.cxx.lexer import LEXEMES, blank_comments, without_comments, words_of
from rtcx_lab.engine.compiler.dialect.attribute_macros import (
    NEXT_WORD,
    AttributeMacros,
    has_attribute,
    is_of_layout,
    only_aligns,
    past_attributes,
)

_CLASS_KEY = re.compile(r"(?<![<,(\s])\s*\b(enum\s+(?:class|struct)|struct|class|union|enum)\b")
_DIRECTIVES = re.compile(r"\s*#[\s#]*")
_CLOSES = re.compile(r"[\s\\]*\)")
_CALL = re.compile(r"\b(\w+)\s*\(")
_ENDS_A_DECLARATION = re.compile(r"[\s\\]*(?:\w+[\s\\]*)?(?:[;,]|\Z)")
_IN_BRACKETS = re.compile(r"\[\[([^\[\]]{1,500})\]\]")
_GNU_ITEM = re.compile(r"\b(?:gnu|__gnu__)\s*::\s*(\w+(?:\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))?)")
_BRACE_OR_WORD = re.compile(r"[{}]|\b[^\W\d]\w*")
_END_OF_HEAD = re.compile(r"[;{}]")
_ACCESS = re.compile(r"[\s#]*(?:public|protected|private)\s*:|[\s#]*")
_NOT_A_PLAIN_MEMBER = re.compile(r"[(,#]|(?<!:):(?!:)|\b(?:typedef|using|static|friend|template)\b")
_LINE_BREAK = re.compile(r"\\?\n")
_OLD_TEXT = re.compile(r"@(\d+):(\d+)")
ALIGNMENT = "__rtcx_alignment"
TOO_LOW = re.compile(rf"alignas\({ALIGNMENT}\(([1-9]\d*),")
_MAX_HEAD = 2000
_REFUSAL = '; static_assert(false, "NVRTC ignores an attribute after the brace: write it after the word struct"); '
_IGNORED = re.compile(
    r'\): warning[^:\n]*: unknown attribute "(?:gnu::)?(?:__)?'
    r'(no_unique_address|vector_size|ms_struct|cleanup|alias|copy|packed|aligned)(?:__)?"'
)
UNSUPPORTED = frozenset(("no_unique_address", "ms_struct", "cleanup", "vector_size", "__vector_size__"))
"""The compiler only warns of these."""


@view()
def with_attributes_placed(text: str, macros: AttributeMacros) -> str:
    """Moves and respells a text's attributes. Every line keeps its number."""
    if has_attribute(text):
        text = _edited(text, _respellings(_masked(text)))
    if words_of(text).isdisjoint(macros.plain | macros.of_layout | macros.appending) and "__attribute" not in text:
        return text
    for find_edits in (_moves, _alignments):
        code = _masked(text)
        found = list(find_directives(code))
        marks = ((one.start, one.end, "#".ljust(one.end - one.start)) for one in found)
        edits = list(find_edits(edited(code, marks), 0, macros))
        for one in found:
            if one.name == "define":
                edits += find_edits(code[one.argument_start : one.end], one.argument_start, macros)
        text = _edited(text, [(start, end, _filled(new, text)) for start, end, new in edits])
    return text


def alignment_macro(lower: Iterable[str]) -> str:
    """Defines the macro inside `alignas`. Like GCC, it ignores the sites in `lower`, whose alignment is too low."""
    raises = " && ".join(["alignof(char __VA_ARGS__) > 1", *(f"site != {site}" for site in sorted(lower))])
    return f"#define {ALIGNMENT}(site, ...) ({raises} ? alignof(char __VA_ARGS__) : 0)\n"


def with_ignored_attributes_as_errors(log: str) -> str:
    """Turns the warning on an ignored attribute into an error, if that attribute changes a layout or a value."""

    def error(match: re.Match[str]) -> str:
        name = match[1]
        advice = ": compile with -std=c++20" if name == "no_unique_address" else ""
        return f"): error: NVRTC would ignore the attribute {name} here, and nvcc does not{advice}"

    return _IGNORED.sub(error, log) if "attribute" in log else log


def _respellings(code: str) -> Iterator[Edit]:
    """Turns `[[gnu::...]]`, which NVRTC lacks, into `__attribute__`."""
    for match in _IN_BRACKETS.finditer(code):
        if (items := _GNU_ITEM.findall(match[1])) and '"' not in match[1]:
            others = _GNU_ITEM.sub("", match[1]).strip(", \t\n")
            spelled = f"__attribute__(({', '.join(items)}))"
            yield *match.span(), " ".join((f"[[{others}]] {spelled}" if others else spelled).split())


def _moves(code: str, offset: int, macros: AttributeMacros) -> Iterator[Edit]:
    """Moves attributes from after a class's brace into its head.

    In `code`, each directive is a `#`. New text of the form `@start:end` stands for that part of the old.
    """
    opened: list[int] = []
    for brace in re.finditer(r"[{}]", code):
        if brace[0] == "{":
            opened.append(brace.start())
            continue
        opener, start = opened.pop() if opened else None, brace.end()
        end = past_attributes(code, start, macros.plain)
        wrapper = _wrapper(code, opener, start, macros) if macros.appending and opener is not None else None
        conditional = _DIRECTIVES.match(code, end)
        later = past_attributes(code, conditional.end(), macros.plain) if conditional else end
        # Such a macro may also end the declaration, and then it cannot be moved.
        hides_one = (word := NEXT_WORD.match(code, end)) is not None and word[1] in macros.of_layout
        if later == start and wrapper is None and not hides_one:
            continue
        key = None if opener is None else _class_key(code, opener, macros.plain)
        if key is not None and end > start:
            yield offset + key, offset + key, f"@{offset + start}:{offset + end}"
            yield offset + start, offset + end, " "
        elif is_of_layout(code[start:end], macros.of_layout) and _ENDS_A_DECLARATION.match(code, end):
            yield offset + start, offset + start, _REFUSAL
        if key is not None and hides_one:
            yield offset + end, offset + end, _REFUSAL
        if key is not None and conditional and is_of_layout(code[end:later], macros.of_layout):
            yield offset + conditional.end(), offset + conditional.end(), _REFUSAL
        if key is not None and wrapper:
            name, closing = wrapper
            if name[1] in macros.only_appending:
                yield offset + name.start(), offset + name.end(), " "
                yield offset + key, offset + key, f" {name[1]}() "
                yield offset + closing, offset + closing + 1, " "
            else:
                yield offset + start, offset + start, _REFUSAL


def _alignments(code: str, offset: int, macros: AttributeMacros) -> Iterator[Edit]:
    """Turns `aligned` on a class or a member into `alignas`, which the compiler refuses if it is too low."""
    opened: list[int] = []
    end = 0
    for token in _BRACE_OR_WORD.finditer(code) if macros.of_layout or "align" in code else ():
        if token[0] in ("{", "}"):
            opened[:] = [*opened, token.start()] if token[0] == "{" else opened[:-1]
        elif token[0] in macros.plain and token.start() >= end:
            start, end = token.start(), past_attributes(code, token.start(), {token[0]})
            aligns = only_aligns(code[start:end], macros.aligning)
            if aligns and (at := _alignas_place(code, start, end, opened, macros)):
                # One instance of a template may need what another must ignore.
                is_generic = any("template" in code[_head_start(code, one) : one] for one in (*opened, start))
                site = 0 if is_generic else zlib.crc32(code[at - 1 : end + 200].encode()) + at
                yield offset + at, offset + at, f" alignas({ALIGNMENT}({site},@{offset + start}:{offset + end})) "
                yield offset + start, offset + end, " "


def _alignas_place(code: str, start: int, end: int, opened: list[int], macros: AttributeMacros) -> int | None:
    """Returns where `alignas` goes, for an attribute on a class or on a plain member of one that is not packed."""
    if not (following := _END_OF_HEAD.search(code, end, end + _MAX_HEAD)):
        return None
    if following[0] == "{":
        key = _class_key(code, following.start(), macros.plain)
        return key if key and key <= start and "enum" not in code[_head_start(code, start) : key] else None
    key = _class_key(code, opened[-1], macros.plain) if opened else None
    first = _head_start(code, start)
    if key is None or following[0] != ";" or code[first - 1] == "}":
        return None
    first = label.end() if (label := _ACCESS.match(code, first)) else first
    member = f"{code[first:start]} {code[end : following.start()]}"
    others = re.findall(r"\w+", f"{code[key : opened[-1]]} {member}")
    is_packed = any("packed" in word or word in macros.of_layout - macros.aligning for word in others)
    return None if is_packed or _NOT_A_PLAIN_MEMBER.search(member) else first


def _wrapper(code: str, opener: int, after: int, macros: AttributeMacros) -> tuple[re.Match[str], int] | None:
    """The call of an appending macro whose argument ends with these braces, and where that call ends."""
    if not (closing := _CLOSES.match(code, after)):
        return None
    calls = _CALL.finditer(code, _head_start(code, opener), opener)
    return next(((call, closing.end() - 1) for call in calls if call[1] in macros.appending), None)


def _class_key(code: str, opener: int, attributes: frozenset[str]) -> int | None:
    """Where the word `struct` or its like ends, if this brace opens the body of a class or an enum."""
    start = _head_start(code, opener)
    head = ";" + code[start:opener]
    # The head of a wrapping macro's argument follows a parenthesis, as a parameter's type would.
    keys = list(_CLASS_KEY.finditer(re.sub(r"^(;[\s#\\]*\w+\s*)\(", r"\1;", head)))
    if not keys:
        return None
    rest = head[past_attributes(head, keys[-1].end(), {*attributes, "alignas"}) :]
    name = re.split(r"(?<!:):(?!:)", rest, maxsplit=1)[0]
    return None if re.search(r"[(=]|(?<!#)#(?!#)", name.partition("<")[0]) else start + keys[-1].end() - 1


def _head_start(code: str, opener: int) -> int:
    limit = max(0, opener - _MAX_HEAD)
    return max(limit, *(code.rfind(mark, limit, opener) + 1 for mark in ";{}"))


def _masked(text: str) -> str:
    """Blanks comments and the insides of literals. Offsets stay as they are."""
    return LEXEMES.sub(lambda literal: re.sub(r'[^"\n\\]', "_", literal[0]), without_comments(text))


def _filled(new: str, text: str) -> str:
    def old(span: re.Match[str]) -> str:
        words = blank_comments(text[int(span[1]) : int(span[2])]).replace("\\\n", "").split()
        return f" {' '.join(words)} "

    return _OLD_TEXT.sub(old, new)


def _edited(text: str, edits: Iterable[Edit]) -> str:
    """Applies the edits, and keeps the line breaks of what they replace."""
    return edited(text, [(a, b, "".join(_LINE_BREAK.findall(text, a, b)) + new) for a, b, new in edits])
