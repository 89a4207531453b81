"""Runs NVRTC once on a unit: chooses the flags, the prelude and the headers to hand over."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rtcx_lab.engine.compiler.dialect.attributes import (
    ALIGNMENT,
    alignment_macro,
    with_ignored_attributes_as_errors,
)
from rtcx_lab.engine.compiler.dialect.gnu_preprocessor import macro_stack_headers
from rtcx_lab.engine.compiler.dialect.prelude import Changes, Dialect
from rtcx_lab.engine.compiler.unit import HeadersNamed, Unit
from rtcx_lab.engine.headers.check import headers_named
from rtcx_lab.engine.headers.empty_headers import empty_header_note
from rtcx_lab.engine.headers.includes import MAIN, PRELUDE
from rtcx_lab.engine.headers.integer_types import integer_headers
from rtcx_lab.engine.headers.lazy_ptx import mentions_ptx
from rtcx_lab.engine.headers.preamble import find_preamble
from rtcx_lab.engine.headers.rewriting import generated_headers, with_has_include_reported
from rtcx_lab.engine.headers.stand_ins import implied_parts, parts_text, parts_used
from rtcx_lab.engine.toolchain import pool
from rtcx_lab.engine.toolchain.include_report import HAS_INCLUDE, REPORTING_MACROS
from rtcx_lab.engine.toolchain.jobs import CompileJob, Outcome
from rtcx_lab.engine.toolchain.options import Options
from rtcx_lab.engine.toolchain.worker import Limits, WorkerCrash
from rtcx_lab.errors import CompileError
from rtcx_lab.formats.logs import parse_log

# With more, making the precompiled header again costs far more than a few unused declarations do.
_MANY_HEADERS = 100
# What `--minimal` leaves out, and ways to spell it that a search would miss.
_NEEDS_FULL_RUNTIME = re.compile(r"\bcuda\w|\bCU|tex|surf|<<<|MINIMAL|_H__\b|##|\\\n\w")


@dataclass(frozen=True)
class CompilerCall:
    unit: Unit
    file: str
    texts: Mapping[str, str]
    """The unit's own, or a prepared form of them."""
    limits: Limits
    prelude: str = ""
    expressions: tuple[str, ...] = ()
    may_be_minimal: bool = False
    """Allows `--minimal`. If the compile then fails, only a run without it shows whether the source is at fault."""
    as_program: bool = False
    """Adds what a program's host headers would bring along."""
    header_paths: Mapping[str, str] = field(default_factory=dict)
    """Where the in-memory headers lie on disk."""
    changes: Changes = frozenset()
    """What an earlier compile of the same source changed in the dialect."""

    def run(self) -> Outcome:
        """Compiles, and tries again if the errors show that the source clashes with the dialect's prelude."""
        unit, dialect = self.unit, self._first_dialect()
        outcome = self._compile(dialect)
        while outcome.data is None and (changes := dialect.changes_after(outcome.log)) != dialect.changes:
            dialect = replace(dialect, changes=changes)
            retried = self._compile(dialect)
            if _errors(retried) > _errors(outcome):
                break
            outcome = retried
        if outcome.data is None:
            return replace(outcome, log=outcome.log + empty_header_note(outcome.log, unit.includes.stand_ins))
        return outcome

    def precompile(self) -> None:
        """Starts to precompile the headers that `run` would parse, and compiles nothing else."""
        pool.compilers.precompiler.start_if_new(self._job(self._first_dialect()), self.limits)

    def _first_dialect(self) -> Dialect:
        unit, toolkit = self.unit, self.unit.includes.toolkit
        is_heavy = toolkit is not None and len(toolkit.watched) > _MANY_HEADERS
        return Dialect(unit.originals, unit.request.options, self.changes, is_whole=is_heavy)

    def _compile(self, dialect: Dialect) -> Outcome:
        includes, name = self.unit.includes, self.unit.request.name
        job = self._job(dialect)
        outcome = self._outcome(job)
        if includes.toolkit and includes.toolkit.stamps and not includes.toolkit.unchanged():
            raise CompileError(f"'{name}' cannot be built as it was: a CUDA header has changed. Compile it again.")
        names = {path: header for header, path in self.header_paths.items()} | {self.file: MAIN}
        if (named := headers_named(outcome, includes, job.headers, names)) != includes.snapshot.named:
            raise HeadersNamed(named)
        log = with_ignored_attributes_as_errors(outcome.log)
        return replace(outcome, data=outcome.data if log == outcome.log else None, log=log, dialect=dialect.changes)

    def _outcome(self, job: CompileJob) -> Outcome:
        name = self.unit.request.name
        # A link follows nearly every first compile, and the two workers can start side by side.
        pool.compilers.start_if_unused(job.library)
        pool.linkers.start_if_unused(self.unit.toolchain.linker.path)
        try:
            return pool.compilers.run(job, self.limits, f"Compiling '{name}'")
        except WorkerCrash as crash:
            # NVRTC crashes on a name expression for a template whose declaration has an error.
            if job.expressions and (plain := self._outcome(replace(job, expressions=()))).data is None:
                return plain
            raise CompileError(f"The compiler crashed on '{name}' ({crash}).") from None

    def _job(self, dialect: Dialect) -> CompileJob:
        unit, request = self.unit, self.unit.request
        used = parts_used([*request.options.all("define-macro"), *self.texts.values()], unit.includes.stand_ins)
        uses_ptx = unit.includes.toolkit is not None and mentions_ptx([*unit.originals, *request.instantiate])
        headers = generated_headers(unit.includes, used, dialect.hiding, request.path or request.name, uses_ptx)
        if unit.includes.stand_ins or unit.includes.toolkit or self.as_program:
            headers |= integer_headers(dialect.wide)
        given = [" ".join(m.split("=", 1)) if "=" in m else f"{m} 1" for m in request.options.all("define-macro")]
        headers |= macro_stack_headers(self.texts.values(), given)
        headers |= {name: text for name, text in self.texts.items() if name != MAIN}
        flags = dialect.adjusted(_flags(unit))
        if prelude := self._prelude(dialect, used) + headers.get(PRELUDE, ""):
            headers[PRELUDE] = prelude
            flags.append(f"--pre-include={PRELUDE}")
        if self.may_be_minimal and _can_be_minimal(unit):
            flags.append("--minimal")
        source = self.texts[MAIN]
        preamble = find_preamble(unit.includes, source, headers, flags, self.header_paths)
        for name, path in self.header_paths.items():
            headers[path], headers[name] = headers[name], f'#include "{path}"'
        library = unit.toolchain.compiler.path
        return CompileJob(library, self.file, source, tuple(flags), request.output, headers, self.expressions, preamble)

    def _prelude(self, dialect: Dialect, used: frozenset[str]) -> str:
        late = (macro.partition("=") for macro in _late_macros(self.unit.request.options))
        macros = with_has_include_reported(
            "".join(f"#define {name} {value if equals else 1}\n" for name, equals, value in late)
        )
        hide, show = dialect.hiding
        aligns = any(ALIGNMENT in text for text in self.texts.values())
        reports = self.unit.includes.computed or any(HAS_INCLUDE in text for text in (macros, *self.texts.values()))
        return "".join(
            [
                self.prelude,
                REPORTING_MACROS if reports else "",
                alignment_macro(filter(str.isdigit, dialect.changes)) if aligns else "",
                dialect.declarations,
                f"#include <rtcx/host_code.h>\n{hide}{parts_text(implied_parts(used))}{show}"
                if self.as_program
                else "",
                dialect.host_macros,
                macros,
            ]
        )


def _errors(outcome: Outcome) -> int:
    return sum(diagnostic.severity == "error" for diagnostic in parse_log(outcome.log))


def _late_macros(options: Options) -> list[str]:
    """The macros to define in the prelude: as an option, a plain name like `T` would rewrite NVRTC's own header."""
    early = {"NDEBUG", *options.all("undefine-macro")}
    names = ((macro, macro.partition("=")[0]) for macro in options.all("define-macro"))
    return [
        macro
        for macro, name in names
        if (name.isalnum() and name.isidentifier() and name not in early) or "__has_include" in macro
    ]


def _flags(unit: Unit) -> list[str]:
    request, search = unit.request, unit.includes.search
    own = request.options.without("include-path", "pre-include", "generate-line-info", "relocatable-device-code")
    target = str(request.arch).replace("sm_", "compute_") if request.output == "ptx" else request.arch
    late = {f"--define-macro={macro}" for macro in _late_macros(request.options)}
    flags = [
        f"--gpu-architecture={target}",
        *(flag for flag in own.flags() if flag not in late),
        "--time=-",
    ]
    if unit.toolchain.compiler.release >= (12, 9):  # the first with a cache of its own
        flags.append("--no-cache")
    # None of the user's folders is searched: the compiler must ask for a header that it was not handed.
    flags += [f"--include-path={folder}" for folder in search.toolkit_dirs]
    # The compiler writes a path's quotes into its line information unescaped, which the linker cannot read.
    can_have_lines = not any('"' in name for name in (request.path or "", *unit.includes.files))
    if can_have_lines and request.options.get("generate-line-info") != "false" and not own.has("device-debug"):
        flags.append("--generate-line-info")
    if request.relocatable:
        flags.append("--relocatable-device-code=true")
    if request.output == "ltoir":
        flags.append("--dlink-time-opt")
    elif request.output != "ptx":
        flags.append("--ptxas-options=--verbose")
    return flags


def _can_be_minimal(unit: Unit) -> bool:
    return unit.includes.toolkit is None and not any(map(_NEEDS_FULL_RUNTIME.search, unit.originals))
