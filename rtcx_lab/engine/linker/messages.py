"""Rewrites the linker's messages with source names and lines, and suggests what a missing symbol may have meant."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rtcx_lab.cxx.interface import Declaration
from rtcx_lab.cxx.lexer import blank_comments
from rtcx_lab.cxx.scan import scan
from rtcx_lab.cxx.type_text import parse_function
from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.engine.compiler.target_advice import REFUSED_INSTRUCTION, target_advice
from rtcx_lab.engine.compiler.views import known_interface
from rtcx_lab.engine.linker.inputs.containers import LinkInput
from rtcx_lab.engine.linker.inputs.file_symbols import file_symbols
from rtcx_lab.engine.linker.inputs.units import Part
from rtcx_lab.engine.toolchain.discovery import Tool
from rtcx_lab.engine.toolchain.installing import EXTRAS, install_command, linker_requirement
from rtcx_lab.errors import Diagnostic, LinkError
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.elf import Elf, MalformedInput
from rtcx_lab.formats.logs import parse_log

Parts = Sequence[Part]
UNDEFINED = re.compile(
    r"(?:Unresolved extern (?:function|variable)|Undefined reference to|Cannot take address of function) '([^']+)'"
)
DUPLICATE = re.compile(r"(?:Linking globals named|Multiple definition of) '([^']+)'")
_TOO_NEW = re.compile(r"may need newer version|Unsupported \.version|newer than toolkit")


def check_compilers(fragments: Sequence[CompiledFragment], linker: Tool) -> None:
    for fragment in fragments:
        major, minor = map(int, fragment.compiler_version.split(".")[:2])
        made = f"'{fragment.name}' was compiled by NVRTC {major}.{minor}, and the linker is nvJitLink {linker.version}"
        is_other_major = major != linker.release[0]
        if is_other_major and fragment.output == "ltoir":
            rule = "LTO-IR links only within one major version"
        elif (major, minor) > linker.release:
            rule = "The linker must be at least as new"
        else:
            continue
        advice = "Compile it again here."
        if major in EXTRAS:
            # The extra holds the linker to its own minor release, so a newer one is a step of its own.
            steps = [install_command(major)] if is_other_major else []
            command = " && ".join([*steps, install_command(major, linker_requirement(major, minor), installed=())])
            advice = f"Compile it again here, or run this and restart Python: {command}"
        raise LinkError(f"{made}. {rule}. {advice}")


def failure(log: str, parts: Parts, linker: Tool) -> list[Diagnostic]:
    found: list[Diagnostic] = []
    for diagnostic in parse_log(log):
        if match := UNDEFINED.search(diagnostic.message):
            name = demangle(match[1])
            found += _undefined(name, parts) or [Diagnostic("error", diagnostic.message)]
            found += _near_misses(name, parts)
        elif match := DUPLICATE.search(diagnostic.message):
            found += _duplicate(demangle(match[1]), parts) or [diagnostic]
        elif match := REFUSED_INSTRUCTION.search(diagnostic.message):
            found.append(_where_written(diagnostic, match[1], parts))
        else:
            found.append(diagnostic)
    found += target_advice(found)
    if _TOO_NEW.search(log):
        files = ", ".join(part.name for part in parts if isinstance(part, LinkInput)) or "an input"
        message = (
            f"nvJitLink {linker.version} cannot read {files}: it is damaged, or from a newer compiler. "
            "The linker must be at least as new as every input, and LTO-IR links only within one major version."
        )
        found.insert(0, Diagnostic("error", message))
    if not any(diagnostic.severity == "error" for diagnostic in found):
        reason = " ".join(row for row in log.splitlines() if row.startswith("ERROR"))
        found.append(Diagnostic("error", reason or "the linker gave no reason"))
    return list(dict.fromkeys(found))


def _where_written(diagnostic: Diagnostic, instruction: str, parts: Parts) -> Diagnostic:
    """The linker gives no line for an instruction. This is the first string in the sources that has its name."""
    written = re.compile(rf'"[^"]*\b{re.escape(instruction)}\b')
    for fragment in (part for part in parts if isinstance(part, CompiledFragment)):
        for file, text in fragment.texts.items():
            for line, row in enumerate(blank_comments(text).split("\n") if instruction in text else (), 1):
                if written.search(row):
                    return fragment.diagnostic(diagnostic.severity, diagnostic.message, file, line)
    return diagnostic


def _declarations(parts: Parts) -> Iterator[tuple[CompiledFragment, Declaration]]:
    for fragment in parts:
        if isinstance(fragment, CompiledFragment):
            yield from ((fragment, declaration) for declaration in known_interface(fragment).declarations)


def _definitions_in_files(parts: Parts) -> Iterator[tuple[str, str]]:
    for module in (module for part in parts if isinstance(part, LinkInput) for module in part.modules):
        yield from ((module.name, demangle(symbol.mangled)) for symbol in file_symbols(module) or () if symbol.defined)


def _undefined(name: str, parts: Parts) -> list[Diagnostic]:
    found = (
        fragment.diagnostic("error", f"'{fragment.name}' needs {name}, and no input defines it.", item.file, item.line)
        for fragment, item in _declarations(parts)
        if item.identity == name and not item.defined
    )
    return [replace(diagnostic, kind="undefined", symbol=name) for diagnostic in found]


def _near_misses(wanted: str, parts: Parts) -> Iterator[Diagnostic]:
    word = _last_word(wanted)
    for fragment, declaration in _declarations(parts):
        if declaration.defined and declaration.exported and _last_word(declaration.identity) == word:
            message = _near_miss(wanted, declaration.identity, f"'{fragment.name}'")
            yield fragment.diagnostic("note", message, declaration.file, declaration.line)
    for file, identity in _definitions_in_files(parts):
        if _last_word(identity) == word:
            yield Diagnostic("note", _near_miss(wanted, identity, file))
    for module in (module for part in parts if isinstance(part, LinkInput) for module in part.modules):
        with contextlib.suppress(MalformedInput):  # in a form that the link did not use
            if any(code.kind == "cubin" and not Elf(code.load()).relocatable for code in module.forms):
                yield Diagnostic("note", f"{module.name} exports only kernels: it was compiled without -rdc=true")
    for fragment in (part for part in parts if isinstance(part, CompiledFragment)):
        for file, text in fragment.texts.items():
            for site in scan(text, False).sites if word in text else ():
                if site.name == word and site.defined and (site.local or "" in site.scope):
                    message = f"'{fragment.name}' has {word}, but keeps it to itself: remove static or inline"
                    yield fragment.diagnostic("note", message, file, site.line)


def _near_miss(wanted: str, found: str, owner: str) -> str:
    if "(" in wanted and "(" not in found:
        return f'{owner} defines {found} as extern "C", and the declaration lacks extern "C"'
    if "(" in found and "(" not in wanted:
        return f'{owner} defines {found}, without the extern "C" that the declaration has'
    is_elsewhere = parse_function(wanted).name != parse_function(found).name
    return f"{found} is defined in {owner}" + (", in another namespace" if is_elsewhere else "")


def _last_word(identity: str) -> str:
    return parse_function(identity).name.partition("<")[0].rpartition("::")[2]


def _duplicate(name: str, parts: Parts) -> list[Diagnostic]:
    pairs = [(f, d) for f, d in _declarations(parts) if d.identity == name and d.defined and d.exported]
    owners = [f"'{fragment.name}'" for fragment, _ in pairs]
    owners += [file for file, identity in _definitions_in_files(parts) if identity == name]
    if len(owners) < 2:
        return []
    message = f"{name} is defined in {' and '.join(owners)}. Link only one, or make it static or inline."
    return [Diagnostic("error", message), *(f.diagnostic("note", "defined here", d.file, d.line) for f, d in pairs)]
