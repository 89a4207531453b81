"""Parses PTX text into records. It knows the grammar, and nothing of what instructions mean.

A module's function bodies are read one at a time, by `parse_body`, because a reader seldom needs all.
"""

from __future__ import annotations

import re

from rtcx_lab.formats.ptx.inlining import LocationReader
from rtcx_lab.formats.ptx.operands import IDENTIFIER, LINKAGES, parse_declaration, parse_operands
from rtcx_lab.formats.ptx.syntax import (
    Function,
    Instruction,
    Label,
    Module,
    Name,
    PtxSyntaxError,
    Scope,
    Statement,
    Variable,
)

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_NUMBER = r"([0-9]{1,9})"
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*[\s\S]*?\*/")
_BRACE = re.compile(rf"{_STRING}|[{{}}]")
_BLANK = re.compile(r"[\s\0;]*")

_SETTING = re.compile(r"\.(version|target|address_size)[ \t]+([\w.]+)[^\n]*")
_FILE = re.compile(rf"\.file\s+{_NUMBER}\s+({_STRING})[^\n]*")
_SECTION = re.compile(r"\.section\s[^{}]*\{[^}]*\}")
_PRAGMA = re.compile(rf"\.pragma\s*{_STRING}(?:\s*,\s*{_STRING})*\s*;")
_ALIAS = re.compile(rf"\.alias\s+({IDENTIFIER})\s*,\s*({IDENTIFIER})\s*;")
_FUNCTION = re.compile(
    rf"(?:\.({'|'.join(LINKAGES)})\s+)?\.(entry|func)\s*(?:\.attribute\s*\((?:[^()]|\([^()]*\))*\)\s*)?"
    rf"(?:\(([^()]*)\)\s*)?({IDENTIFIER})\s*(?:\(([^()]*)\))?((?:{_PRAGMA.pattern}|[^;{{()])*)([;{{])"
)
_FUNCTION_DIRECTIVE = re.compile(r"\.(\w+)([\s0-9,]*)")
_DECLARATION = re.compile(r"\.[^;]*;")

_POSITION = rf"{_NUMBER}\s+{_NUMBER}\s+{_NUMBER}"
_LOC = re.compile(rf"\.loc\s+{_POSITION}(?:\s*,\s*function_name([^,\n]*),\s*inlined_at\s+{_POSITION})?")
_LABEL = re.compile(rf"({IDENTIFIER})\s*:(?:\s*\.(branchtargets|calltargets|callprototype)\b([^;]*);)?")
_INSTRUCTION = re.compile(rf"(?:@\s*(!?)\s*({IDENTIFIER})\s+)?([a-z]\w*)((?:\s*\.[\w:]+)*)(?![\w.:])([^;]*);")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")


class _Scanner:
    def __init__(self, text: str, first_line: int) -> None:
        self.text = text
        self.position = 0
        self._line = first_line
        self._counted_to = 0

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.position)
        if found:
            self.position = found.end()
        return found

    def has_more(self) -> bool:
        self.match(_BLANK)
        return self.position < len(self.text)

    def line(self) -> int:
        self._line += self.text.count("\n", self._counted_to, self.position)
        self._counted_to = self.position
        return self._line

    def error(self, problem: str) -> PtxSyntaxError:
        excerpt = self.text[self.position : self.position + 60].partition("\n")[0]
        return PtxSyntaxError(f"PTX line {self.line()}: {problem} `{excerpt}`")

    def until_closing_brace(self) -> str:
        depth = 1
        for brace in _BRACE.finditer(self.text, self.position):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if depth == 0:
                start, self.position = self.position, brace.end()
                return self.text[start : brace.start()]
        raise self.error("no closing brace for the body at")


def parse_module(text: str) -> Module:
    """Reads a module's declarations. Raises `PtxSyntaxError`, with the line, on anything else."""
    scanner = _Scanner(_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n") or " ", text), 1)
    settings: dict[str, str] = {}
    files: dict[int, str] = {}
    variables: dict[str, Variable] = {}
    functions: dict[str, Function] = {}
    aliases: dict[str, str] = {}
    while scanner.has_more():
        if found := scanner.match(_SETTING):
            settings[found[1]] = found[2]
        elif found := scanner.match(_FILE):
            files[int(found[1])] = unescaped_path(found[2][1:-1])
        elif found := scanner.match(_ALIAS):
            aliases[found[1]] = found[2]
        elif found := scanner.match(_FUNCTION):
            function = _function(found, scanner)
            if function.body is not None or function.name not in functions:
                functions[function.name] = function
        elif scanner.match(_SECTION) or scanner.match(_PRAGMA) or scanner.match(_LOC):
            continue
        elif found := scanner.match(_DECLARATION):
            for variable in _declaration(found, scanner, ()):
                if variable.linkage != "extern" or variable.name not in variables:
                    variables[variable.name] = variable
        else:
            raise scanner.error("cannot read")
    if "version" not in settings or "target" not in settings:
        raise PtxSyntaxError("this is not PTX: it lacks a .version or a .target directive")
    return Module(settings["version"], settings["target"], files, variables, functions, aliases)


def file_table(text: str) -> dict[int, str]:
    """`parse_module(text).files`, without reading the rest."""
    return {int(number): unescaped_path(path[1:-1]) for number, path in _FILE.findall(text)}


def parse_body(function: Function) -> list[Statement]:
    """Reads a function's declarations, labels and instructions, in order."""
    scanner = _Scanner(function.body or "", function.body_line)
    statements: list[Statement] = []
    scope: Scope = ()
    locations = LocationReader()
    while scanner.has_more():
        line = scanner.line()
        if (character := scanner.text[scanner.position]) in "{}":
            scope = (*scope, scanner.position) if character == "{" else scope[:-1]
            scanner.position += 1
        elif found := scanner.match(_LOC):
            call = (int(found[5]), int(found[6]), int(found[7])) if found[5] else None
            locations.read_loc((int(found[1]), int(found[2]), int(found[3])), found[4], call)
        elif found := scanner.match(_LABEL):
            targets = re.findall(IDENTIFIER, found[3]) if found[2] == "branchtargets" else ()
            statements.append(Label(found[1], scope, tuple(targets)))
        elif found := scanner.match(_INSTRUCTION):
            guard = Name(found[2], bool(found[1])) if found[2] else None
            modifiers = tuple("".join(found[4].split()).split(".")[1:])
            operands, location = parse_operands(found[5]), locations.locate(found[3])
            statements.append(Instruction(found[3], modifiers, operands, guard, scope, location, line))
        elif scanner.match(_PRAGMA):
            continue
        elif found := scanner.match(_DECLARATION):
            statements += _declaration(found, scanner, scope)
        else:
            raise scanner.error("cannot read")
    return statements


def _declaration(found: re.Match[str], scanner: _Scanner, scope: Scope) -> list[Variable]:
    try:
        return parse_declaration(found[0][:-1], scope)
    except PtxSyntaxError as error:
        scanner.position = found.start()
        raise PtxSyntaxError(f"PTX line {scanner.line()}: {error}") from None


def _function(header: re.Match[str], scanner: _Scanner) -> Function:
    linkage, kind, results, name, parameters, directives, ending = header.groups()
    body_line = scanner.line()
    return Function(
        name=name,
        is_kernel=kind == "entry",
        linkage=linkage,
        parameters=_parameters(parameters),
        results=_parameters(results),
        directives={
            word: tuple(map(int, re.findall(_NUMBER, numbers)))
            for word, numbers in _FUNCTION_DIRECTIVE.findall(_PRAGMA.sub("", directives))
        },
        body=scanner.until_closing_brace() if ending == "{" else None,
        body_line=body_line,
        first_line=body_line - header[0].count("\n"),
    )


def _parameters(text: str | None) -> tuple[Variable, ...]:
    return tuple(parse_declaration(item)[0] for item in (text or "").split(",") if item.strip())


def unescaped_path(string: str) -> str:
    """Paths arrive with backslash escapes, and their non-ASCII bytes in octal. SASS has them as its PTX did."""
    raw = _ESCAPE.sub(
        lambda found: bytes([int(found[1], 8)]) if len(found[1]) == 3 else found[1],
        string.encode(errors="replace"),
    )
    return raw.decode(errors="replace")
