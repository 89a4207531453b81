"""Resolves a compile request into all that decides its output, and runs NVRTC on it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from rtcx_lab._tracing import span
from rtcx_lab.engine import _pool
from rtcx_lab.engine._arch import Arch
from rtcx_lab.engine._cache import Cache
from rtcx_lab.engine._empty_headers import empty_header_note
from rtcx_lab.engine._host_options import check_host_macros
from rtcx_lab.engine._includes import MAIN, PRELUDE, Includes, SearchPath, find_includes
from rtcx_lab.engine._jobs import CompileJob, Outcome, Output
from rtcx_lab.engine._options import Options
from rtcx_lab.engine._preamble import find_preamble
from rtcx_lab.engine._recipe import REVISION, Recipe
from rtcx_lab.engine._stand_ins import FOR_TOOLKIT, implied_parts, parts_text, parts_used, stand_in_texts
from rtcx_lab.engine._toolchain import Toolchain, toolchain
from rtcx_lab.engine._worker import Limits, WorkerCrash
from rtcx_lab.errors import CompileError

# What `--minimal` leaves out, and ways to spell it that a search would miss.
_NEEDS_FULL_RUNTIME = re.compile(r"\bcuda\w|\bCU|tex|surf|<<<|MINIMAL|_H__\b|##|\\\n\w")


@dataclass(frozen=True)
class CompileRequest:
    name: str
    source: str
    base: str
    """The folder of the source's file, or else the working folder."""
    arch: Arch
    output: Output
    options: Options
    """Without the target; include folders are absolute."""
    headers: Mapping[str, str] = field(default_factory=dict)
    instantiate: tuple[str, ...] = ()
    path: str | None = None

    @property
    def relocatable(self) -> bool:
        default = "true" if self.output in ("ltoir", "ptx") else "false"
        return self.output == "ltoir" or (self.options.get("relocatable-device-code") or default) == "true"


@dataclass(frozen=True)
class Unit:
    """A request, with the toolchain and the headers as they were at one moment."""

    request: CompileRequest
    toolchain: Toolchain
    includes: Includes

    def recipe(self) -> Recipe:
        request, includes = self.request, self.includes
        recipe = {
            "name": request.name,
            "path": request.path,
            "source": includes.files[MAIN].digest,
            "options": request.options.flags(),
            "instantiate": list(request.instantiate),
            "output": request.output,
            "target": str(request.arch),
            "compiler": self.toolchain.compiler.identity,
            "headers": includes.digests(),
            "links": includes.resolution(),
            "toolkit": includes.toolkit and includes.toolkit.digest,
            "revision": REVISION,
        }
        return {**recipe, "unknowable": includes.unknowable} if includes.unknowable else recipe


def resolve(request: CompileRequest, cache: Cache) -> Unit:
    with span("cache", request.name, "headers"):
        return _resolve(request, cache)


def _resolve(request: CompileRequest, cache: Cache) -> Unit:
    tools = toolchain(cache)
    user_dirs = tuple(d for d in request.options.all("include-path") if os.path.realpath(d) not in tools.include_dirs)
    memory = request.headers
    forced = "".join(f'#include "{name}"\n' for name in request.options.all("pre-include"))
    if forced:
        memory = {**memory, PRELUDE: forced}
    search = SearchPath(request.base, memory, user_dirs, tools.include_dirs)
    macros = request.options.all("define-macro")
    includes = find_includes(request.source, search, macros, cache)
    check_host_macros(request.options.all("compiler-options"), (file.text for file in includes.files.values()))
    return Unit(request, tools, includes)


def run_compiler(
    unit: Unit,
    file: str,
    texts: Mapping[str, str],
    limits: Limits,
    *,
    prelude: str = "",
    expressions: Sequence[str] = (),
    may_be_minimal: bool = False,
    as_program: bool = False,
    header_paths: Mapping[str, str] | None = None,
) -> Outcome:
    """Compiles `texts`: the unit's own, or a prepared form of them. `prelude` goes before all else.

    If the compiler refuses under `may_be_minimal`, only a run without it tells whether the source is at fault.
    `as_program` adds what nvcc gives a program unasked. `header_paths` say where in-memory headers lie on disk.
    """
    request = unit.request
    headers = {name: text for name, text in texts.items() if name != MAIN}
    flags = _flags(unit)
    used = parts_used([*request.options.all("define-macro"), *_all_texts(unit, texts)], unit.includes.stand_ins)
    headers.update(_stand_ins(unit, used, as_program))
    if as_program:
        prelude += f"\n#include <rtcx/host_code.h>\n{parts_text(implied_parts(used))}"
    for macro in _late_macros(request.options):
        flags.remove(f"--define-macro={macro}")
        name, equals, value = macro.partition("=")
        prelude += f"\n#define {name} {value if equals else 1}\n"
    if prelude or PRELUDE in headers:
        headers[PRELUDE] = f"{prelude}\n{headers.get(PRELUDE, '')}"
        flags.append(f"--pre-include={PRELUDE}")
    if may_be_minimal and _can_be_minimal(unit):
        flags.append("--minimal")
    preamble = find_preamble(unit.includes, texts[MAIN], headers, flags, header_paths or {})
    for name, path in (header_paths or {}).items():
        headers[path], headers[name] = headers[name], f'#include "{path}"'
    library = unit.toolchain.compiler.path
    job = CompileJob(library, file, texts[MAIN], tuple(flags), request.output, headers, tuple(expressions), preamble)
    # A link follows nearly every first compile, and the two workers can start side by side.
    _pool.compilers.start_if_unused(library)
    _pool.linkers.start_if_unused(unit.toolchain.linker.path)
    try:
        outcome = _pool.compilers.run(job, limits, f"Compiling '{request.name}'")
    except WorkerCrash as crash:
        raise CompileError(f"The compiler crashed on '{request.name}' ({crash}).") from None
    if header := unit.includes.changed_on_disk():
        raise CompileError(f"'{request.name}' cannot be built as it was: {header} has changed. Compile it again.")
    if outcome.data is None:
        return replace(outcome, log=outcome.log + empty_header_note(outcome.log, unit.includes.stand_ins))
    return outcome


def _late_macros(options: Options) -> list[str]:
    """Those with a plain name, such as `T`: given as options, they would also rewrite NVRTC's built-in header."""
    early = {"NDEBUG", *options.all("undefine-macro")}
    names = ((macro, macro.partition("=")[0]) for macro in options.all("define-macro"))
    return [macro for macro, name in names if name.isalnum() and name.isidentifier() and name not in early]


def _all_texts(unit: Unit, texts: Mapping[str, str]) -> list[str]:
    return [texts.get(name, file.text) for name, file in unit.includes.files.items()]


def _stand_ins(unit: Unit, used: frozenset[str], as_program: bool) -> dict[str, str]:
    includes = unit.includes
    names = dict(includes.stand_ins)
    if includes.toolkit:
        own = (
            {*includes.search.memory, *map(os.path.basename, includes.files)} if includes.from_disk else includes.files
        )
        names.update({name: None for name in FOR_TOOLKIT if name not in own})
    # Code that asks whether a header exists may have a way to do without it, which NVRTC would have taken.
    withheld = () if as_program else includes.asked_about()
    return stand_in_texts({name: path for name, path in names.items() if name not in withheld}, used)


def _flags(unit: Unit) -> list[str]:
    request, search = unit.request, unit.includes.search
    own = request.options.without("include-path", "pre-include", "generate-line-info", "relocatable-device-code")
    target = str(request.arch).replace("sm_", "compute_") if request.output == "ptx" else request.arch
    flags = [f"--gpu-architecture={target}", *own.flags(), "--no-cache", "--time=-"]
    # Headers in the snapshot need no search. One that the snapshot lacks must not be found, for no key covers it.
    user_dirs = search.user_dirs if unit.includes.from_disk else ()
    flags += [f"--include-path={folder}" for folder in (*user_dirs, *search.toolkit_dirs)]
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
    texts = [*unit.request.options.all("define-macro"), *(file.text for file in unit.includes.files.values())]
    return unit.includes.toolkit is None and not any(map(_NEEDS_FULL_RUNTIME.search, texts))
