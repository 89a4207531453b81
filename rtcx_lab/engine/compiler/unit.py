"""Resolves a request into all that decides its output: the toolchain, and every header that it includes."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from functools import cached_property

from rtcx_lab.cxx.lexer import words_of
from rtcx_lab.cxx.mentions import uses_macro
from rtcx_lab.engine.cache.cache import BuildCache
from rtcx_lab.engine.cache.recipe import Recipe
from rtcx_lab.engine.compiler.dialect.attribute_macros import attribute_macros
from rtcx_lab.engine.compiler.dialect.attributes import (
    with_attributes_placed,
)
from rtcx_lab.engine.compiler.dialect.gnu_preprocessor import respelt
from rtcx_lab.engine.compiler.request import CompileRequest
from rtcx_lab.engine.headers.includes import MAIN, PRELUDE, Includes, SearchPath
from rtcx_lab.engine.headers.named import recall_named, remember_named
from rtcx_lab.engine.headers.rewriting import rewritten_texts
from rtcx_lab.engine.headers.snapshot import Snapshot, scanned
from rtcx_lab.engine.headers.walk import find_includes
from rtcx_lab.engine.toolchain.discovery import Toolchain, toolchain
from rtcx_lab.engine.toolchain.host_options import check_host_macros
from rtcx_lab.engine.toolchain.include_report import Named
from rtcx_lab.engine.toolchain.parsing import parsing_within
from rtcx_lab.engine.toolchain.worker import Limits
from rtcx_lab.tracing.ranges import span
from rtcx_lab.util.digest import digest_json

_LIBRARY_SIZE = 2**18


@dataclass(frozen=True)
class Unit:
    """A request, with the toolchain and the headers as they were at one moment."""

    request: CompileRequest
    toolchain: Toolchain
    includes: Includes

    @cached_property
    def texts(self) -> dict[str, str]:
        """The source and the user's headers, rewritten for NVRTC."""
        texts = {name: respelt(text) for name, text in rewritten_texts(self.includes).items()}
        if macros := attribute_macros(texts.values(), self.request.options.all("define-macro")):
            return {name: with_attributes_placed(text, macros) for name, text in texts.items()}
        return texts

    @cached_property
    def originals(self) -> tuple[str, ...]:
        """All that the user wrote: the files and the `-D` values."""
        return (*self.request.options.all("define-macro"), *(file.text for file in self.includes.files.values()))

    @cached_property
    def library_files(self) -> frozenset[str]:
        """The headers in each include folder that is large and knows of NVRTC, as CUTLASS's does."""
        folders = [os.path.realpath(folder) + "/" for folder in self.includes.search.user_dirs]
        files = self.includes.files
        groups = ([name for name in files if name.startswith(folder)] for folder in folders)
        large = (group for group in groups if sum(len(files[name].text) for name in group) >= _LIBRARY_SIZE)
        aware = (group for group in large if any("__CUDACC_RTC__" in words_of(files[name].text) for name in group))
        return frozenset(name for group in aware for name in group)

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
        }
        for macro, form in (("__TIME__", "%F %T"), ("__DATE__", "%F")):
            if uses_macro(macro, self.originals):
                return {**recipe, "time": time.strftime(form, time.localtime(request.made_at))}
        return recipe


class HeadersNamed(Exception):
    """The compiler read a header that the unit lacks. Compile again, with the unit that `completed` returns."""

    def __init__(self, named: Named) -> None:
        self.named = named


def resolve(
    request: CompileRequest, cache: BuildCache, snapshot: Snapshot | None = None, limits: Limits | None = None
) -> Unit:
    """Finds the toolchain and reads the headers. Files that `snapshot` holds are not read again."""
    with span("cache", request.name, "headers"), parsing_within(limits or Limits(), request.name):
        tools = toolchain(cache)
        options, memory = request.options, request.headers
        user_dirs = tuple(d for d in options.all("include-path") if os.path.realpath(d) not in tools.include_dirs)
        if forced := "".join(f'#include "{name}"\n' for name in options.all("pre-include")):
            memory = {**memory, PRELUDE: forced}
        search = SearchPath(request.base, memory, user_dirs, tools.include_dirs, request.bundled)
        snapshot = snapshot or Snapshot(named=recall_named(_named_headers_key(request), cache))
        includes = find_includes(request.source, search, options.all("define-macro"), snapshot, cache)
        check_host_macros(options.all("compiler-options"), (file.text for file in includes.files.values()))
        return Unit(request, tools, includes)


def completed(unit: Unit, named: Named, cache: BuildCache) -> Unit:
    remember_named(_named_headers_key(unit.request), named, cache)
    return resolve(unit.request, cache, unit.includes.snapshot.extended(named))


def _named_headers_key(request: CompileRequest) -> str:
    """The key under which headers named by macros are remembered. It survives edits, and gives only a first guess."""
    sites = [(site.name, site.form) for site in scanned(request.source).sites]
    return digest_json(["named headers", request.name, request.base, request.options.items, str(request.arch), sites])
