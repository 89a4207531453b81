"""Plans and compiles what `rtcx-lab build` puts in a bundle or a file of code."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rtcx_lab.api.matrix import variants
from rtcx_lab.api.requests import buildable_targets, compile_request
from rtcx_lab.cli.notebook_file import read_cells
from rtcx_lab.cxx.lexer import without_comments
from rtcx_lab.engine import defaults
from rtcx_lab.engine.bundles.saved_fragment import stored_parts
from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.compiler.fragment import CompiledFragment, compile_fragment
from rtcx_lab.engine.compiler.portable import portable
from rtcx_lab.engine.compiler.request import instance_name
from rtcx_lab.engine.compiler.unit import resolve
from rtcx_lab.engine.compiler.views import debug_interface, relocatable_ptx
from rtcx_lab.engine.parallel import map_over_cores
from rtcx_lab.engine.toolchain.options import Options, parse_options
from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook.magics.line import MagicLine
from rtcx_lab.util.text import read_source

_HEADER_SUFFIXES = (".cuh", ".h", ".hpp", ".hxx", ".inl", ".inc")


@dataclass(frozen=True)
class Source:
    name: str
    code: str | Path
    origin: Path
    line: MagicLine = field(default_factory=MagicLine)
    """A cell's own options."""


class _PortableBuilder(FragmentBuilder):
    @cached_property
    def _header_paths(self) -> dict[str, str]:
        """Line information must not point into this machine's cache."""
        return {}


def read_inputs(words: Sequence[str]) -> tuple[list[Source], dict[str, str]]:
    """Return the sources to compile, and the headers to ship."""
    sources: dict[str, Source] = {}
    headers: dict[str, str] = {}
    for path in dict.fromkeys(Path(os.path.expanduser(word)) for word in words):
        found, texts = _read_input(path)
        for source in found:
            if (first := sources.setdefault(source.name, source)) is not source:
                raise RtcxError(f"{first.origin} and {path} both give a fragment named '{source.name}'. Rename one.")
        for name, text in texts.items():
            if headers.setdefault(name, text) != text:
                raise RtcxError(f"{path} and an earlier input both give a header named {name}. Rename one.")
    return list(sources.values()), headers


def plan(
    sources: Sequence[Source],
    headers: dict[str, str],
    targets: Sequence[str],
    combinations: list[dict[str, Any]],
    options: Sequence[str],
    instantiate: Sequence[str],
    timeout: float | None,
) -> list[FragmentBuilder]:
    """Return one builder for each source, target and combination of macros."""
    cache = default_cache()
    builders: list[FragmentBuilder] = []
    unused = set(instantiate)
    shared = parse_options(options, "compile")
    for target in targets:  # unlike the old targets in a pasted -gencode list, each of these must be built
        buildable_targets(target, cache)
    for source in sources:
        own = parse_options(source.line.options, "compile")
        # The command's targets win over a cell's own.
        named = [*targets, *shared.all("gpu-architecture")] or own.all("gpu-architecture")
        words = Options(own.items + shared.items).without("gpu-architecture").words()
        archs: Sequence[str | None] = [str(arch) for arch in buildable_targets(",".join(named), cache)]
        for arch in archs or [None]:
            request = compile_request(source.code, name=source.name, arch=arch, options=words, cache=cache)
            request = replace(
                request, base=os.path.abspath(source.origin.parent), headers={**headers, **request.headers}
            )
            texts = [file.text for file in resolve(request, cache).includes.files.values()]
            wanted = [name for name in instantiate if len(sources) == 1 or _is_named_in(texts, name)]
            unused.difference_update(wanted)
            instances = tuple(dict.fromkeys(map(instance_name, [*source.line.instantiate, *wanted])))
            limits = defaults.limits(timeout or source.line.timeout)
            for variant in variants(replace(request, instantiate=instances), combinations):
                builders.append(_PortableBuilder(portable(resolve(variant, cache, limits=limits)), cache, limits, {}))
    if unused:
        raise RtcxError(f"--instantiate names {min(unused)}, and no input has such a template.")
    return builders


def build(
    builders: Sequence[FragmentBuilder], progress: Callable[[], object], for_a_bundle: bool
) -> list[CompiledFragment]:
    def compiled(builder: FragmentBuilder) -> CompiledFragment:
        fragment = compile_fragment(builder)
        _check_instances(fragment)
        if for_a_bundle:
            stored_parts(fragment, with_texts=False)  # so that the progress bar covers these compiles too
        return fragment

    return map_over_cores(compiled, builders, progress)


def _check_instances(fragment: CompiledFragment) -> None:
    """Raise if a template has no instance: the output has no source to instantiate it from later."""
    if not any("template" in text for text in fragment.texts.values()):
        return
    # Only the debug compile lists explicit instances of kernels.
    provided = [d for d in debug_interface(fragment).declarations if d.defined and (d.exported or d.kind == "kernel")]
    if any(declaration.kind == "kernel" for declaration in provided):
        return
    # A header's template kernels may be for other sources.
    source = fragment.request.source
    kernels = [name for name in fragment.interface.templates if not provided or _is_named_in([source], name)]
    if kernels:
        raise RtcxError(
            f"'{fragment.name}' has the template kernel {kernels[0]} and no instance, so it would ship no kernel. "
            f"Name one with --instantiate '{kernels[0]}<...>'."
        )
    if (
        not provided
        and re.search(r"\btemplate\b", without_comments(source))
        and ".func" not in relocatable_ptx(fragment)
    ):
        raise RtcxError(
            f"'{fragment.name}' has templates and no instance of them, so it would ship no code. "
            "Instantiate them explicitly in the source, or name the file .cuh to ship it as a header."
        )


def _read_input(path: Path) -> tuple[list[Source], dict[str, str]]:
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.suffix.lower() in _HEADER_SUFFIXES and file.is_file())
        names = {file.relative_to(path).as_posix(): file for file in files}
        # Jupyter keeps copies in .ipynb_checkpoints.
        texts = {name: read_source(file) for name, file in names.items() if "/." not in f"/{name}"}
        if not texts:
            raise RtcxError(f"{path} holds no headers. A folder ships its headers: list .cu files one by one.")
        return [], texts
    if path.suffix.lower() in _HEADER_SUFFIXES:
        return [], {path.name: read_source(path)}
    if path.suffix.lower() == ".ipynb":
        cells, headers = read_cells(path)
        return [Source(name, code, path, line) for name, (line, code) in cells.items()], headers
    return [Source(path.stem, path, path)], {}


def _is_named_in(texts: Sequence[str], instance: str) -> bool:
    template = re.escape(instance.partition("<")[0].rpartition("::")[2].strip())
    return any(re.search(rf"__global__[^;{{]*\b{template}\s*\(", text) for text in texts)
