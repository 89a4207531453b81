"""Puts GCC's attributes where NVRTC obeys them. It ignores one that follows a class's closing brace."""

from __future__ import annotations

import functools
import re
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from rtcx_lab.engine._directives import LEXEMES, directives, without_comments

_SPELLINGS = ("__attribute__", "__attribute", "__align__", "__builtin_align__")
_MAY_HAVE_ONE = re.compile(r"__attribute|_align__|gnu_{0,2}\s*::")
_OF_LAYOUT = re.compile(r"packed|align")
_DEFINITION = re.compile(r"(\w+)(?:\(([^)]*)\))?[= ]?(.*)", re.DOTALL)
_CLASS_KEY = re.compile(r"(?<![<,(\s])\s*\b(enum\s+(?:class|struct)|struct|class|union|enum)\b")
_WORD = re.compile(r"[\s\\]*(\w+)")
_DIRECTIVES = re.compile(r"\s*#[\s#]*")
_CLOSES = re.compile(r"[\s\\]*\)")
_CALL = re.compile(r"\b(\w+)\s*\(")
_PARENTHESIS = re.compile(r"[()]")
_OPENS = re.compile(r"[\s\\]*\(")
_ENDS_A_DECLARATION = re.compile(r"[\s\\]*(?:\w+[\s\\]*)?(?:[;,]|\Z)")
_IN_BRACKETS = re.compile(r"\[\[([^\[\]]{1,500})\]\]")
_GNU_ITEM = re.compile(r"\b(?:gnu|__gnu__)\s*::\s*(\w+(?:\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))?)")
_VECTOR_SIZE = re.compile(r"(?<=[(,])\s?(?:vector_size|__vector_size__)\s*\((?:[^()\n]|\([^()\n]*\))*\)(?=\s*[,)])")
_MAX_HEAD = 2000
_REFUSAL = '; static_assert(false, "NVRTC ignores an attribute after the brace: write it after the word struct"); '
_NO_VECTORS = "rtcx: NVRTC has no vector_size attribute"
_IGNORED = re.compile(
    r'\): (?:warning|remark)[^:\n]*: (?:unknown attribute "(?:gnu::)?(?:__)?'
    r'(no_unique_address|ms_struct|cleanup|alias|copy|packed|aligned)(?:__)?"'
    rf'|.* was declared deprecated \("{_NO_VECTORS}"\))'
)
UNSUPPORTED = frozenset(("no_unique_address", "ms_struct", "cleanup", "vector_size", "__vector_size__"))
REPORTED_WITHOUT_WARNINGS = "#pragma nv_diag_remark 1097, 1444\n"

Edit = tuple[int, int, str]


class AttributeMacros(NamedTuple):
    """The user's macros that may stand for attributes, in any of their definitions."""

    plain: frozenset[str]
    of_layout: frozenset[str]
    """Those that may start with an attribute that packs or aligns."""
    appending: frozenset[str]
    """Those that put an attribute of layout after their argument, as `PACK(struct S {...})` does."""
    only_appending: frozenset[str]
    """Those of `appending` that do nothing else."""


def attribute_macros(texts: Iterable[str], defines: Iterable[str]) -> AttributeMacros | None:
    """None if nothing has an attribute."""
    texts, defines = list(texts), list(defines)
    if not any(map(_has_attribute, (*texts, *defines))):
        return None
    return _attribute_macros((*defines, *(line for text in texts for line in _definitions(text))))


@functools.lru_cache(maxsize=4096)
def with_attributes_placed(text: str, macros: AttributeMacros) -> str:
    """Every line keeps its number."""
    if _has_attribute(text):
        text = _edited(text, _respellings(_masked(text)))
    code = _masked(text)
    found = list(directives(code))
    outside = _edited(code, ((one.start, one.end, "#".ljust(one.end - one.start)) for one in found), keep_lines=False)
    edits = list(_moves(outside, 0, macros))
    for directive in found:
        if directive.name == "define":
            edits += _moves(code[directive.argument_start : directive.end], directive.argument_start, macros)
    return _edited(text, ((start, end, _filled(new, text)) for start, end, new in edits))


def with_ignored_attributes_as_errors(log: str) -> str:
    """For those that would change a layout or a value."""

    def error(match: re.Match[str]) -> str:
        name = match[1] or "vector_size"
        advice = ": compile with -std=c++20" if name == "no_unique_address" else ""
        return f"): error: NVRTC would ignore the attribute {name} here, and nvcc does not{advice}"

    return _IGNORED.sub(error, log) if "attribute" in log else log


@functools.lru_cache(maxsize=4096)
def _has_attribute(text: str) -> bool:
    return _MAY_HAVE_ONE.search(text) is not None


@functools.lru_cache(maxsize=4096)
def _definitions(text: str) -> tuple[str, ...]:
    found = directives(without_comments(text)) if "define" in text else ()
    return tuple(directive.argument for directive in found if directive.name == "define")


@functools.lru_cache(maxsize=16)
def _attribute_macros(lines: tuple[str, ...]) -> AttributeMacros:
    definitions = [match.groups() for match in map(_DEFINITION.match, lines) if match]
    users: dict[str, list[tuple[str, str]]] = {}
    for name, _, body in definitions:
        for word in set(re.findall(r"\w+", body)):
            users.setdefault(word, []).append((name, body))
    plain, of_layout, pending = set(_SPELLINGS), set[str](), list(_SPELLINGS)
    while pending:
        for name, body in users.get(pending.pop(), ()):
            end = _past_attributes(body, 0, plain)
            for names, belongs in ((plain, not body[end:].strip()), (of_layout, _is_of_layout(body[:end], of_layout))):
                if belongs and name not in names:
                    names.add(name)
                    pending.append(name)
    appending, doing_more = set(), set()
    for name, params, body in definitions:
        param = (params or "").strip().replace("...", "__VA_ARGS__")
        at = body.find(param) + len(param) if param.isidentifier() and param in body else len(body)
        end = _past_attributes(body, at, plain)
        if _is_of_layout(body[at:end], of_layout):
            appending.add(name)
        # A definition for Microsoft's compiler is never the one in force.
        if (body[:at].strip() != param or body[end:].strip()) and not re.search("__pragma|__declspec", body):
            doing_more.add(name)
    return AttributeMacros(*map(frozenset, (plain, of_layout, appending, appending - doing_more)))


def _respellings(code: str) -> Iterator[Edit]:
    """NVRTC knows no `[[gnu::...]]`, and it would take a vector for a scalar."""
    for match in _IN_BRACKETS.finditer(code):
        if (items := _GNU_ITEM.findall(match[1])) and '"' not in match[1]:
            others = _GNU_ITEM.sub("", match[1]).strip(", \t\n")
            spelled = _VECTOR_SIZE.sub(f'deprecated("{_NO_VECTORS}")', f"__attribute__(({', '.join(items)}))")
            yield *match.span(), " ".join((f"[[{others}]] {spelled}" if others else spelled).split())
    for match in _VECTOR_SIZE.finditer(code):
        if "__attribute" in code[max(0, match.start() - 100) : match.start()].rpartition(";")[2]:
            yield *match.span(), f'deprecated("{_NO_VECTORS}")'


def _moves(code: str, offset: int, macros: AttributeMacros) -> Iterator[Edit]:
    """In `code`, each directive is a `#`. New text of the form `@start:end` is that part of the old."""
    opened: list[int] = []
    for brace in re.finditer(r"[{}]", code):
        if brace[0] == "{":
            opened.append(brace.start())
            continue
        opener, start = opened.pop() if opened else None, brace.end()
        end = _past_attributes(code, start, macros.plain)
        wrapper = _wrapper(code, opener, start, macros) if macros.appending and opener is not None else None
        conditional = _DIRECTIVES.match(code, end)
        later = _past_attributes(code, conditional.end(), macros.plain) if conditional else end
        # Such a macro may also end the declaration, and then it cannot be moved.
        hides_one = (word := _WORD.match(code, end)) is not None and word[1] in macros.of_layout
        if later == start and wrapper is None and not hides_one:
            continue
        key = None if opener is None else _class_key(code, opener, macros.plain)
        if key is not None and end > start:
            yield offset + key, offset + key, f"@{offset + start}:{offset + end}"
            yield offset + start, offset + end, " "
        elif _is_of_layout(code[start:end], macros.of_layout) and _ENDS_A_DECLARATION.match(code, end):
            yield offset + start, offset + start, _REFUSAL
        if key is not None and hides_one:
            yield offset + end, offset + end, _REFUSAL
        if key is not None and conditional and _is_of_layout(code[end:later], macros.of_layout):
            yield offset + conditional.end(), offset + conditional.end(), _REFUSAL
        if key is not None and wrapper:
            name, closing = wrapper
            if name[1] in macros.only_appending:
                yield offset + name.start(), offset + name.end(), " "
                yield offset + key, offset + key, f" {name[1]}() "
                yield offset + closing, offset + closing + 1, " "
            else:
                yield offset + start, offset + start, _REFUSAL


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
    rest = head[_past_attributes(head, keys[-1].end(), {*attributes, "alignas"}) :]
    name = re.split(r"(?<!:):(?!:)", rest, maxsplit=1)[0]
    return None if re.search(r"[(=]|(?<!#)#(?!#)", name.partition("<")[0]) else start + keys[-1].end() - 1


def _head_start(code: str, opener: int) -> int:
    limit = max(0, opener - _MAX_HEAD)
    return max(limit, *(code.rfind(mark, limit, opener) + 1 for mark in ";{}"))


def _past_attributes(code: str, position: int, names: Container[str]) -> int:
    while (word := _WORD.match(code, position)) and word[1] in names:
        position, depth = word.end(), 0
        for parenthesis in _PARENTHESIS.finditer(code, position, position + _MAX_HEAD):
            if not depth and not _OPENS.match(code, position):
                break
            depth += 1 if parenthesis[0] == "(" else -1
            if not depth:
                position = parenthesis.end()
                break
    return position


def _is_of_layout(attributes: str, macros: Container[str]) -> bool:
    return bool(_OF_LAYOUT.search(attributes)) or any(word in macros for word in re.findall(r"\w+", attributes))


def _masked(text: str) -> str:
    """The same length, without comments or the insides of literals."""
    return LEXEMES.sub(lambda literal: re.sub(r'[^"\n\\]', "_", literal[0]), without_comments(text))


def _filled(new: str, text: str) -> str:
    if not new.startswith("@"):
        return new
    start, end = map(int, new[1:].split(":"))
    return " {} ".format(" ".join(without_comments(text[start:end]).replace("\\\n", "").split()))


def _edited(text: str, edits: Iterable[Edit], keep_lines: bool = True) -> str:
    pieces, position = [], 0
    for start, end, new in sorted(edits):
        breaks = "".join(re.findall(r"\\?\n", text[start:end])) if keep_lines else ""
        pieces += [text[position:start], breaks, new]
        position = max(position, end)
    return "".join([*pieces, text[position:]])
